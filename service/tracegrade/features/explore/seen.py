"""How many units matched a query in all, kept or not. The series' counts tell, for the filters that they know."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from math import ceil, floor
from time import time
from typing import NamedTuple

from tracegrade.adapters.store.buckets import END_OF_TIME, HOUR, MINUTES_KEPT, load_totals, window_aggregates
from tracegrade.adapters.store.verdict_search import SEGMENT, VerdictFilter
from tracegrade.core.grading.verdict import Outcome
from tracegrade.core.pipeline.aggregates import Aggregate
from tracegrade.core.pipeline.dimensions import decode_dimensions, segment_of
from tracegrade.core.pipeline.effects import FEEDBACK, Delta
from tracegrade.core.pipeline.segments import CONTENT, may_hide
from tracegrade.core.stats.measures import OTHER_LABEL
from tracegrade.features.runtime import Runtime

_COUNT_OF = {None: "seen", "pass": "passed", "fail": "failed", "unknown": "unknown", "error": "errors"}


class Seen(NamedTuple):
    """Once for each monitor. The two are equal when the counts tell exactly."""

    least: int
    most: int


class _CannotTell(Exception):
    pass


async def count_seen(runtime: Runtime, wanted: VerdictFilter) -> Seen | None:
    has_text = len(wanted.terms) > len(wanted.dimensions)
    has_score = wanted.min_score is not None or wanted.max_score is not None
    if has_text or has_score or wanted.picked is not None:
        return None
    if wanted.origin != "live" or (wanted.label and wanted.verdict):
        return None
    since = wanted.since.timestamp() / 60 if wanted.since else 0
    until = wanted.until.timestamp() / 60 if wanted.until else END_OF_TIME
    # A bucket that the range cuts through may count or not.
    inner = ceil(since / _width(since)) * _width(since), floor(until / _width(until)) * _width(until)
    outer = floor(since / _width(since)) * _width(since), ceil(until / _width(until)) * _width(until)
    try:
        within = await _count(runtime, wanted, *inner)
        around = within if outer == inner else await _count(runtime, wanted, *outer)
    except _CannotTell:
        return None
    return Seen(within.least, around.most)


def _width(minute: float) -> int:
    return 1 if minute >= time() // 60 - MINUTES_KEPT else HOUR


async def _count(runtime: Runtime, wanted: VerdictFilter, since: int, until: int) -> Seen:
    configured = runtime.config.monitors
    names = {*configured, *(key.monitor for key in await load_totals(runtime.db))}
    starts = {name: since for name in names if wanted.monitor in (None, name)}
    certain: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by monitor, then grader
    possible: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for key, aggregate in (await window_aggregates(runtime.db, starts, until, wanted.grader)).items():
        if wanted.grader_version in (None, key.grader_version):
            fields = configured[key.monitor].dimension_fields if key.monitor in configured else ()
            matching, withheld = _matching(aggregate, wanted.dimensions, next(iter(fields), SEGMENT))
            certain[key.monitor][key.grader] += _units(matching, wanted.verdict, wanted.label)
            possible[key.monitor][key.grader] += _most_units(matching, wanted) + _most_units(withheld, wanted)
    return Seen(
        sum(_of_a_monitor(by_grader, wanted).least for by_grader in certain.values()),
        sum(_of_a_monitor(by_grader, wanted).most for by_grader in possible.values()),
    )


def _of_a_monitor(by_grader: Mapping[str, int], wanted: VerdictFilter) -> Seen:
    """A monitor's graders see the same units, but nothing tells whether they fail the same ones."""
    if wanted.verdict or wanted.label:
        return Seen(max(by_grader.values()), sum(by_grader.values()))
    graded = [count for grader, count in by_grader.items() if grader != FEEDBACK]
    seen = max(graded or by_grader.values())
    return Seen(seen, seen)


def _matching(
    aggregate: Aggregate, conditions: Mapping[str, list[str]], first_field: str
) -> tuple[Delta, Delta]:
    """The units that match, and those that may: any value counts as `(content)` while it is in doubt."""
    if not conditions:
        return aggregate.total(), Delta()
    total, withheld = Delta(), Delta()
    for cell, delta in aggregate.block.deltas():
        dimensions = decode_dimensions(cell)
        own = {name or first_field: value for name, value in dimensions} | {SEGMENT: segment_of(dimensions)}
        differing = [field for field, values in conditions.items() if own.get(field) not in values]
        if not differing:
            total.merge(delta)
        elif not (shown := [field for field in differing if own.get(field) != CONTENT]):
            withheld.merge(delta)
        elif all(_may_match(own.get(field), conditions[field]) for field in shown):
            raise _CannotTell
    return total, withheld


def _may_match(counted_as: str | None, values: list[str]) -> bool:
    """Whether units whose own value was not recorded may have had one of these."""
    return counted_as is None or any(may_hide(counted_as, value) for value in values)


def _most_units(counted: Delta, wanted: VerdictFilter) -> int:
    """A label too counts as `(content)` while it is in doubt."""
    units = _units(counted, wanted.verdict, wanted.label)
    if wanted.label not in (None, CONTENT) and counted.measures and CONTENT in counted.measures.labels:
        units += _units(counted, None, CONTENT)
    return units


def _units(counted: Delta, verdict: Outcome | None, label: str | None) -> int:
    if label is None:
        count: int = getattr(counted.tally, _COUNT_OF[verdict])
        return count
    labels = counted.measures.labels if counted.measures else {}
    if label not in labels and OTHER_LABEL not in labels:
        return 0
    if label not in labels or counted.tally.max_weight > 1:  # labels are summed by weight
        raise _CannotTell
    return round(labels[label])
