"""The overview, each monitor's page, and the record of changes."""

import asyncio
from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

from tracegrade.adapters.store.audit import recent_changes
from tracegrade.adapters.store.database import storable
from tracegrade.adapters.store.dead_letters import recent_dead_letters
from tracegrade.adapters.store.incidents import find_incidents
from tracegrade.adapters.store.ledger import last_trace_at
from tracegrade.features.judging.budget import budget_status
from tracegrade.features.monitoring.history import History
from tracegrade.features.monitoring.rates import Series, load_series, parse_window
from tracegrade.features.reports.status import status
from tracegrade.features.rubrics.versions import require_monitor
from tracegrade.features.runtime import Runtime
from tracegrade.web.console.charts import chart_data
from tracegrade.web.console.pages import PAGE_AND_ONE, page
from tracegrade.web.shell import Offset, RuntimeDep

router = APIRouter()

_MAX_CHARTS = 12
_RECENT = 5
_WORST_FIRST = ("fail", "unknown", "pass")


@router.get("/")
async def overview(request: Request, runtime: RuntimeDep, window: str | None = None) -> Response:
    seconds = parse_window(window)
    found = await status(runtime, seconds)
    series = sorted((one for one in found.series if one.current), key=lambda s: _WORST_FIRST.index(s.state))
    return page(
        request,
        "overview",
        status=found,
        series=series,
        histories=await _histories(runtime, series[:_MAX_CHARTS], seconds),
        budget=await budget_status(runtime),
        last_trace=await last_trace_at(runtime.db),
        dead_letters=await recent_dead_letters(runtime.db, _RECENT),
        window=window,
        address=f"{_scheme(request)}://{request.url.netloc}",
    )


@router.get("/monitors/{name}")
async def monitor(request: Request, runtime: RuntimeDep, name: str, window: str | None = None) -> Response:
    await require_monitor(runtime, storable(name))
    seconds = parse_window(window)
    series = [one for one in await load_series(runtime, seconds) if one.monitor == name]
    return page(
        request,
        "monitor",
        name=name,
        settings=runtime.config.monitors.get(name),
        series=series,
        histories=await _histories(runtime, [one for one in series if one.current], seconds),
        incidents=await find_incidents(runtime.db, name, limit=_RECENT),
        factor=(await budget_status(runtime)).factors.get(name, 1),
        window=window,
    )


@router.get("/changes")
async def changes(request: Request, runtime: RuntimeDep, offset: Offset = 0) -> Response:
    found = await recent_changes(runtime.db, PAGE_AND_ONE, offset)
    return page(request, "changes", changes=found, offset=offset)


async def _histories(
    runtime: Runtime, series: Sequence[Series], window: float | None
) -> dict[tuple[str, str], History]:
    found = await asyncio.gather(*(chart_data(runtime, one.monitor, one.grader, window) for one in series))
    return {(history.monitor, history.grader): history for history in found}


def _scheme(request: Request) -> str:
    return "https" if request.headers.get("x-forwarded-proto") == "https" else "http"
