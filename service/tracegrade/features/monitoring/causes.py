"""Gives an incident its cause and its example traces. Live running and `backtest` both use this."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from tracegrade.adapters.store.buckets import DAY, SeriesKey, window_aggregates
from tracegrade.adapters.store.database import Executor, timestamp
from tracegrade.adapters.store.incidents import (
    CauseDetail,
    Incident,
    NewValue,
    example_traces,
    shift_examples,
)
from tracegrade.adapters.store.profiles import profiled_verdicts
from tracegrade.core.pipeline.aggregates import Aggregate
from tracegrade.core.pipeline.dimensions import OTHER
from tracegrade.core.pipeline.effects import ProfiledVerdict
from tracegrade.core.stats.causes.units import CauseFinding, Unit
from tracegrade.core.stats.clusters import design_effect
from tracegrade.features.monitoring.kinds import KINDS, Measure
from tracegrade.features.monitoring.shifts import restating_fields

EXAMPLES = 10  # trace ids in an incident

_LOOK_BACK = 3 * DAY  # or three times the incident's length, if that is more
_MAX_NEW_VALUES = 5
_PROFILE_BYTES = 2 * 2**20  # read for each side, compressed


class SeriesEvidence(Protocol):
    """What is known of one series' live verdicts. Times are minutes since the epoch, the end left out."""

    @property
    def version(self) -> str: ...

    async def profiles(self, start: int, end: int) -> Sequence[ProfiledVerdict]: ...

    async def counts(self, start: int, end: int) -> Aggregate: ...

    async def examples(self, incident: Incident, part: Mapping[str, str]) -> list[str]:
        """Trace ids from before it fired, those with these dimensions first."""


class StoredEvidence(NamedTuple):
    db: Executor
    series: SeriesKey
    late_since: int | None = None  # the earliest minute that the detector took as a later one

    @property
    def version(self) -> str:
        return self.series.grader_version

    async def profiles(self, start: int, end: int) -> Sequence[ProfiledVerdict]:
        monitor, grader, version = self.series
        found = await profiled_verdicts(self.db, monitor, start * 60, end * 60, grader, _PROFILE_BYTES)
        return [verdict for verdict in found if verdict.grader_version == version]

    async def counts(self, start: int, end: int) -> Aggregate:
        found = await window_aggregates(self.db, {self.series.monitor: start}, end, self.series.grader)
        return found.get(self.series) or Aggregate()

    async def examples(self, incident: Incident, part: Mapping[str, str]) -> list[str]:
        if incident.shift:
            return await shift_examples(self.db, incident, part, EXAMPLES)
        since = incident.started_at
        if self.late_since:
            since = min(since, timestamp(self.late_since * 60))
        return await example_traces(self.db, incident, KINDS[incident.kind].outcomes, since, part, EXAMPLES)


async def explain_incident(
    incident: Incident,
    end: int,
    evidence: SeriesEvidence,
    fields: Sequence[str],
    troubled: Sequence[tuple[int, int]] = (),
    alerted: Sequence[tuple[str, str]] = (),
) -> None:
    """Compares its minutes up to `end` with those before, less the `troubled` ones of earlier incidents.

    `fields` are the monitor's `segment_by`, and `alerted` the segments whose own tests raised the alert.
    """
    measure_of = KINDS[incident.kind].measure
    if measure_of is None:
        return
    finding = await _search(incident, measure_of(incident), end, evidence, fields, troubled, alerted)
    changed = finding.cause != incident.cause
    incident.cause, incident.cause_detail = finding.cause, None
    if finding.cause and finding.after is not None:
        incident.cause_detail = CauseDetail(
            _rounded(finding.before),
            round(finding.after, 6),
            round(finding.share_of_change, 6),
            round(finding.share_of_traffic, 6),
            _rounded(finding.grew_from),
        )
    incident.new_values = [NewValue(*value) for value in finding.new_values[:_MAX_NEW_VALUES]]
    part = configured_part(incident, fields)
    incident.segment = next(iter(part.values()), None)
    if changed or not incident.trace_ids:
        incident.trace_ids = await evidence.examples(incident, part) or incident.trace_ids


def configured_part(incident: Incident, fields: Sequence[str]) -> dict[str, str]:
    """As much of the cause as may reach a metric or an alert's text, in the order of `segment_by`."""
    cause = incident.cause or {}
    return {name: cause[name] for name in fields if name in cause}


async def _search(
    incident: Incident,
    measure: Measure,
    end: int,
    evidence: SeriesEvidence,
    fields: Sequence[str],
    troubled: Sequence[tuple[int, int]],
    alerted: Sequence[tuple[str, str]],
) -> CauseFinding:
    start = int(incident.started_at.timestamp() // 60)
    first = start - max(_LOOK_BACK, 3 * (end - start))

    def find(before: Iterable[Unit], after: Iterable[Unit]) -> CauseFinding:
        from tracegrade.core.stats.causes.search import find_cause

        return find_cause(
            list(before),
            list(after),
            numbers=measure.numbers,
            falling=measure.falling,
            usual=None if measure.numbers else incident.rate_before,
            preferred=fields,
            unnamed=[OTHER],
            alerted=alerted,
        )

    past = [] if measure.against_target else await evidence.profiles(first, start)
    calm = (one for one in past if not any(since * 60 <= one.time < until * 60 for since, until in troubled))
    drawn = await evidence.profiles(start, end)
    hidden = restating_fields(incident.shift, [*past, *drawn]) if incident.shift else set()
    # With no past to compare with, a part that was always worse would be blamed.
    finding = CauseFinding(None, [])
    if past or measure.against_target:
        finding = await asyncio.to_thread(find, _units(calm, measure, hidden), _units(drawn, measure, hidden))
    if finding.cause or measure.numbers or not fields:
        return finding

    # Profiles are a sample, which may hold too little of a small segment. The counts hold all of it.
    counts = await evidence.counts(start, end)
    if 2 * len(drawn) > counts.total().tally.verdicts and (past or measure.against_target):
        return finding
    before = (
        [] if measure.against_target else list(_counted(await evidence.counts(first, start), fields, measure))
    )
    if not before and not measure.against_target:
        return finding
    counted = await asyncio.to_thread(find, before, _counted(counts, fields, measure))
    return counted._replace(new_values=finding.new_values or counted.new_values)


def _units(verdicts: Iterable[ProfiledVerdict], measure: Measure, hidden: set[str]) -> Iterator[Unit]:
    for verdict in verdicts:
        if (outcome := measure.of(verdict)) is not None:
            attributes = verdict.attributes
            if hidden:
                attributes = {field: value for field, value in attributes.items() if field not in hidden}
            yield Unit(attributes, outcome, verdict.weight, verdict.cluster, verdict.time)


def _counted(aggregate: Aggregate, fields: Sequence[str], measure: Measure) -> Iterator[Unit]:
    """A unit for each cell and outcome, which stands for as many independent ones as its verdicts are worth."""
    effect = design_effect(aggregate.total().tally, aggregate.clusters)
    for values, delta in aggregate.by(*fields, unnamed=fields[0]).items():
        attributes, tally = dict(zip(fields, values, strict=True)), delta.tally
        for verdict, count, weight in tally.by_outcome():
            alike = ProfiledVerdict("", "", "", 0.0, weight, None, verdict, None, None, attributes)
            if count > 0 and weight > 0 and (outcome := measure.of(alike)) is not None:
                yield Unit(attributes, outcome, weight / count * effect, copies=count / effect)


def _rounded(rate: float | None) -> float | None:
    return None if rate is None else round(rate, 6)
