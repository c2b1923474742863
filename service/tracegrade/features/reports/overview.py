"""The state of everything and of one monitor, each with the rates to chart."""

import asyncio
import time
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.store.buckets import load_totals
from tracegrade.adapters.store.database import storable
from tracegrade.adapters.store.dead_letters import DeadLetter, recent_dead_letters
from tracegrade.adapters.store.incidents import Incident, find_incidents
from tracegrade.adapters.store.ledger import last_trace_at
from tracegrade.core.pipeline.effects import FEEDBACK
from tracegrade.core.window import Window
from tracegrade.features.judging.budget import BudgetStatus, budget_status
from tracegrade.features.monitoring.history import History, load_history
from tracegrade.features.monitoring.rates import Series, load_series
from tracegrade.features.reports.status import Status, status
from tracegrade.features.rubrics.versions import list_versions, require_monitor
from tracegrade.features.runtime import Runtime

_MAX_CHARTS = 12
_CHART_POINTS = 40  # each then holds enough verdicts for an interval, and a day reads hour buckets
_SHORTEST_CHART = 1800  # seconds
_RECENT = 5
_WORST_FIRST = ("fail", "unknown", "pass")

Histories = dict[tuple[str, str], History]  # by monitor and grader


class Overview(Struct):
    status: Status
    begun: bool  # there has been a verdict, at any time and under any version
    series: list[Series]  # those of the graders' current versions, worst first
    histories: Histories
    budget: BudgetStatus
    last_trace: datetime | None
    dead_letters: list[DeadLetter]


class MonitorReport(Struct):
    series: list[Series]
    histories: Histories
    incidents: list[Incident]
    factor: float  # by which the budget scales its sampling rate


async def overview(runtime: Runtime, window: Window | None) -> Overview:
    found = await status(runtime, window)
    series = sorted((one for one in found.series if one.current), key=lambda s: _WORST_FIRST.index(s.state))
    return Overview(
        status=found,
        begun=any(one.last_verdict_at for one in found.series)
        or any(total.last_verdict for total in (await load_totals(runtime.db)).values()),
        series=series,
        histories=await _histories(runtime, series[:_MAX_CHARTS], window),
        budget=await budget_status(runtime),
        last_trace=await last_trace_at(runtime.db),
        dead_letters=await recent_dead_letters(runtime.db, _RECENT),
    )


async def monitor_report(runtime: Runtime, name: str, window: Window | None) -> MonitorReport:
    await require_monitor(runtime.db, runtime.config, storable(name))
    series = [
        one for one in await load_series(runtime, window.seconds if window else None) if one.monitor == name
    ]
    return MonitorReport(
        series=series,
        histories=await _histories(runtime, [one for one in series if one.current], window),
        incidents=await find_incidents(runtime.db, name, limit=_RECENT),
        factor=(await budget_status(runtime)).factors.get(name, 1),
    )


async def require_names(runtime: Runtime, monitor: str | None, grader: str | None) -> None:
    """Raises NotFound for a name that never existed, lest an empty list be read as good news."""
    if monitor:
        await require_monitor(runtime.db, runtime.config, storable(monitor))
    if grader and grader != FEEDBACK:
        await list_versions(runtime.db, runtime.graders, grader)


async def _histories(runtime: Runtime, series: Sequence[Series], window: Window | None) -> Histories:
    found = await asyncio.gather(*(_history(runtime, one.monitor, one.grader, window) for one in series))
    return {(history.monitor, history.grader): history for history in found}


async def _history(runtime: Runtime, monitor: str, grader: str, window: Window | None) -> History:
    """Without a window, the monitor's own, or less if the series is far younger than that."""
    history = await load_history(
        runtime, monitor, grader, window.seconds if window else None, None, _CHART_POINTS
    )
    if window is None and history.points:
        age = _seconds_since(history.points[0].time)
        if 2 * age < (history.end - history.start).total_seconds():
            return await _history(runtime, monitor, grader, Window.last(age))
    return history


def _seconds_since(start: datetime) -> float:
    return max(_SHORTEST_CHART, time.time() - start.timestamp())
