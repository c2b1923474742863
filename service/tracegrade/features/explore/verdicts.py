"""The one query behind the Traces page, `tracegrade verdicts` and the API."""

import asyncio
import base64
from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from tracegrade.adapters.store.samples import load_samples, size_batches, units_without_verdict
from tracegrade.adapters.store.verdict_search import VerdictCursor
from tracegrade.adapters.store.verdicts import StoredVerdict
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.verdict import Outcome
from tracegrade.core.pipeline.effects import FEEDBACK, Origin
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.model import Trace
from tracegrade.features.explore.by_topic import TopicSieve, only_monitor_with_topics
from tracegrade.features.explore.indexing import index_units
from tracegrade.features.explore.matches import Matches
from tracegrade.features.explore.query import VerdictQuery, resolve
from tracegrade.features.explore.seen import count_seen
from tracegrade.features.meaning.failures import group_members
from tracegrade.features.runtime import Runtime

EXCERPT = 300  # characters
QUICK_COUNT = 10_000  # verdicts

_INDEXING_SECONDS = 0.3
_WITHOUT_VERDICT = 10  # units


class VerdictRow(Struct, kw_only=True):
    time: datetime
    trace_id: str
    unit_id: str
    monitor: str
    grader: str
    grader_version: str
    origin: Origin
    verdict: Outcome
    score: float | None
    value: float | None
    label: str | None
    explanation: str
    # How many units of the traffic it stands for, through sampling and keeping both.
    # 0 if it was kept for being unusual and not by a random draw; None if that is not known.
    weight: float | None
    dimensions: dict[str, str]
    input: str | None
    output: str | None
    trace_url: str | None  # in the user's own trace store


class UnitRow(Struct):
    time: datetime
    unit_id: str
    input: str | None
    output: str | None


class VerdictPage(Struct, kw_only=True):
    """A unit counts once for each monitor."""

    rows: list[VerdictRow]  # newest first, with the start of each input and output
    next: str | None  # the cursor of the next page
    seen: int | None  # units that matched, kept or not; None if the counts cannot tell
    seen_between: tuple[int, int] | None  # what they do tell
    kept: int
    kept_is_exact: bool  # or else at least that many
    unindexed: int  # units that this search could not look at yet
    # The newest that wait for a judge or were not sampled. Only where one page holds all that a time range has.
    without_verdict: list[UnitRow]
    since: datetime | None
    until: datetime | None


async def list_verdicts(
    runtime: Runtime, query: VerdictQuery, limit: int, cursor: str | None = None, *, thorough: bool = False
) -> VerdictPage:
    """`thorough` takes the time to count every match, and to index every unit that waits."""
    after = _decode(cursor) if cursor else None
    matches, unindexed = await _prepare(runtime, query, None if thorough else _INDEXING_SECONDS)
    wanted, most_read = matches.wanted, None if thorough else QUICK_COUNT
    if matches.topic:  # in turn, since the second reuses what the first has placed
        found, rest = await matches.page(limit, after, most_read)
        (kept, exact), seen = await matches.count(most_read), None
    else:
        (found, rest), (kept, exact), seen = await asyncio.gather(
            matches.page(limit, after), matches.count(most_read), count_seen(runtime, wanted)
        )
    is_everything = not (after or rest or query.filters().keys() - {"since", "until"})
    return VerdictPage(
        rows=[row async for rows in with_content(runtime, found, EXCERPT) for row in rows],
        next=_encode(rest) if rest else None,
        seen=seen.least if seen and seen.least == seen.most else None,
        seen_between=(seen.least, seen.most) if seen else None,
        kept=kept,
        kept_is_exact=exact,
        unindexed=unindexed,
        without_verdict=await _without_verdict(runtime, wanted.since, wanted.until) if is_everything else [],
        since=wanted.since,
        until=wanted.until,
    )


async def select(
    runtime: Runtime, query: VerdictQuery, picked: list[tuple[str, str, str]] | None = None
) -> Matches:
    """For an action on every match, which must miss none. `picked` narrows it to those rows."""
    if picked is not None:  # they were seen under the topic or group, which may have shifted since
        query = query.model_copy(update={"topic": None, "group": None})
    matches, _ = await _prepare(runtime, query, None)
    if picked is not None:
        matches.wanted.picked = picked
    return matches


async def _prepare(runtime: Runtime, query: VerdictQuery, patience: float | None) -> tuple[Matches, int]:
    """With the number of units that are still not indexed after `patience` seconds."""
    wanted = await resolve(runtime, query)
    unindexed = await index_units(runtime, patience) if wanted.terms else 0
    matches = Matches(runtime.db, wanted)
    if query.group:
        if not (monitor := wanted.monitor):
            raise BadInput("`group` needs the `monitor` whose failures it is among")
        members = await group_members(
            runtime, query.group, monitor, wanted.grader, wanted.since, wanted.until
        )
        wanted.picked = [(unit.unit_id, monitor, unit.grader) for unit in members]
        if wanted.until:  # a group includes its end
            wanted.until += timedelta(microseconds=1)
    if query.topic:
        wanted.monitor = wanted.monitor or only_monitor_with_topics(runtime)
        matches.topic = await TopicSieve.learn(runtime, wanted.monitor, wanted, query.topic)
    return matches, unindexed


async def _without_verdict(runtime: Runtime, since: datetime | None, until: datetime | None) -> list[UnitRow]:
    times = await units_without_verdict(runtime.db, since, until, _WITHOUT_VERDICT)
    samples = await load_samples(runtime.db, times)
    return [
        UnitRow(time, unit_id, _start(trace.input, EXCERPT), _start(trace.output, EXCERPT))
        for unit_id, time in times.items()
        if (trace := samples.get(unit_id))
    ]


async def with_content(
    runtime: Runtime, verdicts: Sequence[StoredVerdict], length: int | None = None
) -> AsyncIterator[list[VerdictRow]]:
    """In order, a few megabytes at a time. Units that were erased meanwhile are left out."""
    for part in await size_batches(runtime.db, [verdict.unit_id for verdict in verdicts]):
        samples = await load_samples(runtime.db, {verdict.unit_id for verdict in verdicts[part]})
        kept = (verdict for verdict in verdicts[part] if verdict.unit_id in samples)
        yield [_row(runtime, verdict, samples[verdict.unit_id], length) for verdict in kept]


def _row(runtime: Runtime, verdict: StoredVerdict, trace: Trace, length: int | None) -> VerdictRow:
    return VerdictRow(
        time=verdict.time,
        trace_id=trace.trace_id,
        unit_id=verdict.unit_id,
        monitor=verdict.monitor,
        grader=verdict.grader,
        grader_version=verdict.grader_version,
        origin=verdict.origin,
        verdict=verdict.verdict,
        score=verdict.score,
        value=verdict.value,
        label=verdict.label,
        explanation=verdict.explanation,
        weight=_weight(verdict),
        dimensions=verdict.dimensions,
        input=_start(trace.input, length),
        output=_start(trace.output, length),
        trace_url=runtime.config.console.link_to(trace.trace_id, trace.time or verdict.time, trace),
    )


def _start(content: object, length: int | None) -> str | None:
    return None if content is None else as_text(content)[:length]


def _weight(verdict: StoredVerdict) -> float | None:
    if verdict.grader == FEEDBACK:  # it is kept only where another grader kept the trace
        return None
    if verdict.keep_chance is None:  # every judged unit has always been kept
        return verdict.weight if verdict.judge_model else None
    return 1 / verdict.keep_chance if verdict.keep_chance else 0.0


def _encode(cursor: VerdictCursor) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(cursor)).decode().rstrip("=")


def _decode(cursor: str) -> VerdictCursor:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=VerdictCursor)
    except (ValueError, msgspec.DecodeError):
        raise BadInput("`cursor` must be the `next` of an earlier page") from None
