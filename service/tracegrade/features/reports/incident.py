"""One incident, with what it touched and the rates to chart."""

import time
from collections.abc import Mapping
from statistics import median

from msgspec import Struct

from tracegrade.adapters.store.buckets import HOUR, MINUTES_KEPT, window_aggregates
from tracegrade.adapters.store.incidents import Incident, require_incident
from tracegrade.core.stats.tally import Tally
from tracegrade.features.meaning.failures import FailureGroups, incident_groups
from tracegrade.features.monitoring.causes import configured_part
from tracegrade.features.monitoring.history import History, load_history
from tracegrade.features.monitoring.kinds import KINDS
from tracegrade.features.monitoring.rates import live_series
from tracegrade.features.runtime import Runtime

_CHART_POINTS = 80
_LEAST_MARGIN = 1800  # seconds shown before an incident, and half as many after
_LEAST_MARGIN_IN_HOURS = 12 * 3600  # once its minutes have expired
_THIN = 0.25  # of the median step's verdicts


class Affected(Struct):
    """Weighted, so they estimate all the traffic, sampled or not."""

    units: int  # that failed, or have no verdict
    among: int


class IncidentReport(Struct):
    incident: Incident
    configured: bool  # whether anything still watches its series
    affected: Affected | None
    history: History
    part: dict[str, str]  # as much of the cause as the rates are split by
    part_history: History | None
    failures: FailureGroups


async def incident_report(runtime: Runtime, incident_id: str) -> IncidentReport:
    incident = await require_incident(runtime.db, incident_id)
    settings = runtime.config.monitors.get(incident.monitor)
    fields = settings.dimension_fields if settings else []
    part = configured_part(incident, fields)
    if incident.segment and fields and not incident.cause:  # as 0.1.0 stored it
        part = {fields[0]: incident.segment}
    watched = {series[:2] for series in live_series(runtime.config, runtime.graders)}
    return IncidentReport(
        incident=incident,
        configured=(incident.monitor, incident.grader) in watched,
        affected=await _affected(runtime, incident),
        history=await _history(runtime, incident, {}),
        part=part,
        part_history=await _history(runtime, incident, part) if part else None,
        failures=await incident_groups(runtime, incident),
    )


def _span(incident: Incident) -> tuple[float, float]:
    end = incident.resolved_at.timestamp() if incident.resolved_at else time.time()
    return incident.started_at.timestamp(), max(end, incident.fired_at.timestamp())


def _has_minutes(since: float) -> bool:
    return since > time.time() - MINUTES_KEPT * 60


async def _affected(runtime: Runtime, incident: Incident) -> Affected | None:
    outcomes = KINDS[incident.kind].outcomes
    start, end = _span(incident)
    first, last = int(start // 60), -int(-end // 60)
    if not _has_minutes(start):
        first = first // HOUR * HOUR
    if not _has_minutes(end):
        last = -(-last // HOUR) * HOUR
    found = await window_aggregates(runtime.db, {incident.monitor: first}, last, incident.grader)
    tally = Tally.total(aggregate.total().tally for aggregate in found.values())
    if not outcomes or not tally.verdicts:
        return None
    units = sum(weight for outcome, _, weight in tally.by_outcome() if outcome in outcomes)
    return Affected(round(units), round(tally.decided_weight + tally.missing_weight))


async def _history(runtime: Runtime, incident: Incident, part: Mapping[str, str]) -> History:
    """Around the incident, however long ago it was."""
    start, end = _span(incident)
    margin = max(_LEAST_MARGIN, end - start)
    if not _has_minutes(start - margin):
        margin = max(margin, _LEAST_MARGIN_IN_HOURS)
    until = max(end, min(time.time(), end + margin / 2))
    window = until - start + margin
    history = await load_history(
        runtime, incident.monitor, incident.grader, window, None, _CHART_POINTS, part, until
    )
    # A step that has only begun holds a few verdicts, and a few passes would look like a recovery.
    sizes = [point.passed + point.failed for point in history.points]
    if len(sizes) > 1 and sizes[-1] < median(sizes[:-1]) * _THIN:
        history.points.pop()
    return history
