"""Why things fail: failures in groups, by what was asked and by the grader's reason."""

import re
import zlib
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct, structs

from tracegrade.adapters.store.database import storable
from tracegrade.adapters.store.incidents import Incident, incident_verdicts
from tracegrade.adapters.store.weighted_units import UnitSelection, WeightedUnit, weighted_units
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.meaning.groups import Group, Grouping, spread
from tracegrade.core.meaning.trend import Direction, trend
from tracegrade.core.meaning.vectors import vectors_name
from tracegrade.features.meaning.tables import compute, turn, word_table
from tracegrade.features.meaning.units import Failure, as_failures, with_requests
from tracegrade.features.monitoring.kinds import KINDS
from tracegrade.features.reports.overview import require_names
from tracegrade.features.runtime import Runtime

MAX_UNITS = 10_000  # past these, a random sample is grouped
PAGE_UNITS = 2000
GROUPS_WITH_EXAMPLES = 50

_BACKGROUND = 500
_LISTED = 200
_MARKED = 12  # members of a group, beside its examples, by which it is found again
# What the failures were grouped by, their verdicts, how many at most, and the marks of some members.
_KEY = re.compile(r"(request|reason):([a-z,]+):([0-9]{1,5}):([0-9a-f.]+)")


class FailureGroup(Struct):
    name: str
    share: float  # of all failures in the traffic, kept or not
    count: int  # failures in the traffic; an estimate unless all were kept
    direction: Direction
    trend: list[float]  # failures in equal steps from `start` to `end`
    examples: list[Failure]  # the most typical, then varied ones; only the 50 largest groups have them
    trace_ids: list[str]  # of all its kept units, newest first
    unit_ids: list[str]
    filters: dict[str, str] | None  # with which `verdicts` lists them; null if it cannot


class FailureGroups(Struct):
    groups: list[FailureGroup]  # by what was asked, largest first
    reasons: list[FailureGroup]  # the same failures, by the grader's explanation
    failures: int  # in the traffic
    kept: int
    grouped: int  # of those kept
    start: datetime | None  # of the first failure that was grouped
    end: datetime | None
    vectors: str


class _Grouped(NamedTuple):
    units: list[WeightedUnit]
    trace_ids: list[str]
    by: dict[str, list[Group]]  # `request`, `reason` or both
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
    return await _report(runtime, wanted, *await weighted_units(runtime.db, wanted, limit), limit, patience)


async def group_members(
    runtime: Runtime,
    key: str,
    monitor: str,
    grader: str | None,
    since: datetime | None,
    until: datetime | None,
) -> list[WeightedUnit]:
    """The arguments are a group's `filters`. No group is stored, so it is made again.

    It is the one that has most of the marked members, since some may have been erased or have expired.
    """
    if not (parts := _KEY.fullmatch(key)):
        raise BadInput("`group` must be as a group of failures gave it in its `filters`")
    by, outcomes, limit, marks = parts.groups()
    wanted = UnitSelection(
        monitor=storable(monitor),
        grader=grader and storable(grader),
        outcomes=outcomes.split(","),
        since=since,
        until=until,
    )
    units, _ = await weighted_units(runtime.db, wanted, min(int(limit), MAX_UNITS))
    grouped, marked = await _group(runtime, wanted, units, [by]), set(marks.split("."))
    groups = [[grouped.units[index] for index in group.members] for group in grouped.by[by]]
    matches = [sum(_mark(unit) in marked for unit in members) for members in groups]
    if not any(matches):
        raise NotFound("that group is not among these failures any more; open it again from their page")
    return groups[matches.index(max(matches))]


def _mark(unit: WeightedUnit) -> str:
    return f"{zlib.crc32(unit.unit_id.encode()):08x}"


def _marks(group: Group, units: list[WeightedUnit]) -> str:
    """The examples differ in wording and the others in time, so that few are one person's."""
    chosen = dict.fromkeys([*group.examples, *spread(group.members, _MARKED)])
    return ".".join(_mark(units[index]) for index in chosen)


async def incident_groups(runtime: Runtime, incident: Incident) -> FailureGroups:
    return await _report(runtime, *await _incident_units(runtime, incident))


async def incident_failures(runtime: Runtime, incident: Incident) -> list[list[Failure]]:
    """The groups as plain lists. Together they hold about 200 failures, each group its share of them."""
    wanted, units, kept, limit = await _incident_units(runtime, incident)
    groups = (await _report(runtime, wanted, units, kept, limit)).groups[:_LISTED]
    listed = [
        group.unit_ids if len(units) <= _LISTED else group.unit_ids[: max(1, round(group.share * _LISTED))]
        for group in groups
    ]
    ids = {unit_id for group in listed for unit_id in group}
    failures = await as_failures(runtime.db, [unit for unit in units if unit.unit_id in ids])
    return [[failures[unit_id] for unit_id in group if unit_id in failures] for group in listed]


async def _incident_units(
    runtime: Runtime, incident: Incident
) -> tuple[UnitSelection, list[WeightedUnit], int, int | None]:
    wanted = UnitSelection(
        monitor=incident.monitor,
        grader=incident.grader,
        outcomes=KINDS[incident.kind].outcomes,
        since=incident.started_at,
        until=incident.resolved_at,
    )
    units, kept = await weighted_units(runtime.db, wanted, PAGE_UNITS)
    if units:
        return wanted, units, kept, PAGE_UNITS
    examples = [
        WeightedUnit(one.unit_id, one.time, one.segment, one.grader, one.verdict, one.explanation, 1.0)
        for one in await incident_verdicts(runtime.db, incident, [], wanted.outcomes, _LISTED)
    ]
    return wanted, examples, len(examples), None


async def _group(
    runtime: Runtime,
    wanted: UnitSelection,
    units: list[WeightedUnit],
    kinds: list[str],
    patience: float = 0.0,
) -> _Grouped:
    db = runtime.db
    async with turn():
        found = await with_requests(db, units)
        background = []
        if found and "request" in kinds:
            passes, _ = await weighted_units(db, structs.replace(wanted, outcomes=["pass"]), _BACKGROUND)
            background = [request for *_, request in await with_requests(db, passes)]
        units, trace_ids = [unit for unit, *_ in found], [trace_id for _, trace_id, _ in found]

        def group() -> _Grouped:
            table = word_table(runtime.settings, patience if found else 0.0)
            by = {}
            if "request" in kinds:
                by["request"] = Grouping([request for *_, request in found], table, background).groups
            if "reason" in kinds:
                by["reason"] = Grouping([unit.explanation for unit in units], table).groups
            return _Grouped(units, trace_ids, by, vectors_name(table))

        return await compute(group)


async def _report(
    runtime: Runtime,
    wanted: UnitSelection,
    units: list[WeightedUnit],
    kept: int,
    limit: int | None,
    patience: float = 0.0,
) -> FailureGroups:
    """`limit` is that with which `wanted` gave the units, or None if they come from elsewhere."""
    # A group's filters end here, or later failures would change the group.
    until = wanted.until or max([datetime.now(UTC), *(unit.time for unit in units)])
    units, trace_ids, by, vectors = await _group(
        runtime, structs.replace(wanted, until=until), units, ["request", "reason"], patience
    )
    scope = {
        "monitor": wanted.monitor,
        "grader": wanted.grader,
        "since": wanted.since and wanted.since.isoformat(),
        "until": until.isoformat(),
    }
    groupings = by.values()
    if not any(unit.weight for unit in units):  # no random draw kept any, so each stands for itself
        units = [structs.replace(unit, weight=1.0) for unit in units]
    for groups in groupings:
        groups.sort(key=lambda one: (-sum(units[index].weight for index in one.members), -len(one.members)))
    shown = [index for groups in groupings for one in groups[:GROUPS_WITH_EXAMPLES] for index in one.examples]
    examples = await as_failures(runtime.db, [units[index] for index in shown])
    total, times = sum(unit.weight for unit in units), [unit.time.timestamp() for unit in units]

    def describe(kind: str, rank: int, one: Group) -> FailureGroup:
        key = f"{kind}:{','.join(wanted.outcomes)}:{limit}:{_marks(one, units)}"
        filters = {name: value for name, value in scope.items() if value} | {"group": key}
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
            filters=filters if limit else None,
        )

    asked, reasons = ([describe(kind, *ranked) for ranked in enumerate(by[kind])] for kind in by)
    start, end = (units[-1].time, units[0].time) if units else (None, None)
    return FailureGroups(asked, reasons, round(total), kept, len(units), start, end, vectors)
