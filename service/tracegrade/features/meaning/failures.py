"""Why things fail: failures in groups, by what was asked and by the grader's reason."""

import asyncio
from datetime import datetime

from msgspec import Struct, structs

from tracegrade.adapters.store.database import storable
from tracegrade.adapters.store.incidents import Incident, incident_verdicts
from tracegrade.adapters.store.weighted_units import UnitSelection, WeightedUnit, weighted_units
from tracegrade.core.errors import BadInput
from tracegrade.core.meaning.groups import Group, Grouping
from tracegrade.core.meaning.trend import Direction, trend
from tracegrade.core.meaning.vectors import vectors_name
from tracegrade.features.meaning.tables import turn, word_table
from tracegrade.features.meaning.units import Failure, as_failures, with_requests
from tracegrade.features.monitoring.kinds import KINDS
from tracegrade.features.reports.overview import require_names
from tracegrade.features.runtime import Runtime

MAX_UNITS = 10_000  # past these, a random sample is grouped
PAGE_UNITS = 2000
GROUPS_WITH_EXAMPLES = 50

_BACKGROUND = 500
_LISTED = 200


class FailureGroup(Struct):
    name: str
    share: float  # of all failures in the traffic, kept or not
    count: int  # failures in the traffic; an estimate unless all were kept
    direction: Direction
    trend: list[float]  # failures in equal steps from `start` to `end`
    examples: list[Failure]  # the most typical, then varied ones; only the 50 largest groups have them
    trace_ids: list[str]  # of all its kept units, newest first
    unit_ids: list[str]


class FailureGroups(Struct):
    groups: list[FailureGroup]  # by what was asked, largest first
    reasons: list[FailureGroup]  # the same failures, by the grader's explanation
    failures: int  # in the traffic
    kept: int
    grouped: int  # of those kept
    start: datetime | None  # of the first failure that was grouped
    end: datetime | None
    vectors: str


async def failure_groups(
    runtime: Runtime,
    monitor: str,
    grader: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    *,
    limit: int = MAX_UNITS,
    patience: float = 0.0,
) -> FailureGroups:
    """Without `grader`, a unit that fails several counts once."""
    await require_names(runtime, monitor, grader)
    if since and until and since >= until:
        raise BadInput("`since` must be before `until`")
    wanted = UnitSelection(
        monitor=storable(monitor),
        grader=grader and storable(grader),
        outcomes=["fail"],
        since=since,
        until=until,
    )
    return await _grouped(runtime, wanted, *await weighted_units(runtime.db, wanted, limit), patience)


async def incident_groups(runtime: Runtime, incident: Incident) -> FailureGroups:
    return await _grouped(runtime, *await _incident_units(runtime, incident))


async def incident_failures(runtime: Runtime, incident: Incident) -> list[list[Failure]]:
    """The groups as plain lists. Together they hold about 200 failures, each group its share of them."""
    wanted, units, kept = await _incident_units(runtime, incident)
    groups = (await _grouped(runtime, wanted, units, kept)).groups[:_LISTED]
    listed = [
        group.unit_ids if len(units) <= _LISTED else group.unit_ids[: max(1, round(group.share * _LISTED))]
        for group in groups
    ]
    ids = {unit_id for group in listed for unit_id in group}
    failures = await as_failures(runtime.db, [unit for unit in units if unit.unit_id in ids])
    return [[failures[unit_id] for unit_id in group if unit_id in failures] for group in listed]


async def _incident_units(
    runtime: Runtime, incident: Incident
) -> tuple[UnitSelection, list[WeightedUnit], int]:
    wanted = UnitSelection(
        monitor=incident.monitor,
        grader=incident.grader,
        outcomes=KINDS[incident.kind].outcomes,
        since=incident.started_at,
        until=incident.resolved_at,
    )
    units, kept = await weighted_units(runtime.db, wanted, PAGE_UNITS)
    if not units:  # its own examples are all that it has
        units = [
            WeightedUnit(one.unit_id, one.time, one.segment, one.grader, one.verdict, one.explanation, 1.0)
            for one in await incident_verdicts(runtime.db, incident, [], wanted.outcomes, _LISTED)
        ]
    return wanted, units, max(kept, len(units))


async def _grouped(
    runtime: Runtime, wanted: UnitSelection, units: list[WeightedUnit], kept: int, patience: float = 0.0
) -> FailureGroups:
    db = runtime.db
    async with turn():
        found = await with_requests(db, units)
        passes = (await weighted_units(db, structs.replace(wanted, outcomes=["pass"]), _BACKGROUND))[0]
        background = [request for *_, request in await with_requests(db, passes)] if found else []
        units, trace_ids = [unit for unit, *_ in found], [trace_id for _, trace_id, _ in found]

        def group() -> tuple[str, list[Group], list[Group]]:
            table = word_table(runtime.settings, patience if found else 0.0)
            asked = Grouping([request for *_, request in found], table, background).groups
            return vectors_name(table), asked, Grouping([unit.explanation for unit in units], table).groups

        vectors, *groupings = await asyncio.to_thread(group)
    if not any(unit.weight for unit in units):  # no random draw kept any, so each stands for itself
        units = [structs.replace(unit, weight=1.0) for unit in units]
    for groups in groupings:
        groups.sort(key=lambda one: (-sum(units[index].weight for index in one.members), -len(one.members)))
    shown = [index for groups in groupings for one in groups[:GROUPS_WITH_EXAMPLES] for index in one.examples]
    examples = await as_failures(db, [units[index] for index in shown])
    total, times = sum(unit.weight for unit in units), [unit.time.timestamp() for unit in units]

    def describe(rank: int, one: Group) -> FailureGroup:
        weights = [units[index].weight for index in one.members]
        steps, direction = trend([times[index] for index in one.members], weights, times[-1], times[0])
        own = (examples.get(units[index].unit_id) for index in one.examples if rank < GROUPS_WITH_EXAMPLES)
        return FailureGroup(
            name=one.name,
            share=sum(weights) / total,
            count=max(round(sum(weights)), len(one.members)),
            direction=direction,
            trend=steps,
            examples=[example for example in own if example],
            trace_ids=list(dict.fromkeys(trace_ids[index] for index in one.members)),
            unit_ids=[units[index].unit_id for index in one.members],
        )

    asked, reasons = ([describe(*ranked) for ranked in enumerate(groups)] for groups in groupings)
    start, end = (units[-1].time, units[0].time) if units else (None, None)
    return FailureGroups(asked, reasons, round(total), kept, len(units), start, end, vectors)
