"""Reading the minute, hour and day buckets of the series."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.deltas import oldest_deltas
from tracegrade.core.pipeline.aggregates import Aggregate
from tracegrade.core.pipeline.blocks import BLOCK, MINUTE_BLOCKS, Block, merge_blocks, unpack
from tracegrade.core.stats.clusters import summarise
from tracegrade.core.stats.tally import Tally

MINUTE, HOUR, DAY = SPANS = 1, 60, 1440
MINUTES_KEPT = 3 * DAY
END_OF_TIME = 2**40 * DAY
SERIES = "monitor, grader, grader_version"

# A read adds this much of the deltas that await the fold. With more waiting, it lags until they are folded.
_UNFOLDED_BYTES = 4 * 2**20

_Range = tuple[str, int, int, int]  # the monitor, the span, the first start and the end


class SeriesKey(NamedTuple):
    monitor: str
    grader: str
    grader_version: str


class Total(NamedTuple):
    tally: Tally
    last_verdict: int | None  # minutes since the epoch


async def load_totals(db: Executor) -> dict[SeriesKey, Total]:
    """Of all time, and of folded deltas only, so that they never fall."""
    rows = await db.fetch(f"SELECT {SERIES}, last_verdict, {', '.join(Tally.__struct_fields__)} FROM totals")
    return {SeriesKey(*row[:3]): Total(Tally(*row[4:]), row[3]) for row in rows}


async def window_aggregates(
    db: Executor, since: Mapping[str, int], until: int = END_OF_TIME, grader: str | None = None
) -> dict[SeriesKey, Aggregate]:
    """Live verdicts from each monitor's minute in `since`, up to the minute `until`."""
    ranges = [(monitor, *part) for monitor, minute in since.items() for part in _cover(minute, until)]
    return {key: found for (key, _), found in (await _read(db, ranges, grader, END_OF_TIME)).items()}


async def window_tallies(db: Executor, since: Mapping[str, int]) -> dict[SeriesKey, dict[str, Tally]]:
    """Each segment's tally from a minute on. `since` gives that minute for each monitor."""
    return {
        key: {segment: delta.tally for segment, delta in aggregate.by_segment().items()}
        for key, aggregate in (await window_aggregates(db, since)).items()
    }


async def aggregates_over_time(
    db: Executor, monitor: str, grader: str, since: int, step: int, until: int = END_OF_TIME
) -> list[tuple[int, str, Aggregate]]:
    """For each `step` minutes and grader version, in order: the first minute, the version and the aggregate."""
    span = max(span for span in SPANS if step % span == 0)
    found = await _read(db, [(monitor, span, since // step * step, until)], grader, step)
    steps = [(minute, key.grader_version, aggregate) for (key, minute), aggregate in found.items()]
    return sorted(steps, key=lambda entry: entry[:2])


def _cover(since: int, until: int, spans: tuple[int, ...] = SPANS) -> Iterator[tuple[int, int, int]]:
    """The fewest buckets that hold these minutes, as (span, first start, end)."""
    if since >= until:
        return
    span = spans[-1]
    first, end = -(-since // span) * span, until // span * span
    if first >= end:
        yield from _cover(since, until, spans[:-1])
    else:
        yield from (*_cover(since, first, spans[:-1]), (span, first, end), *_cover(end, until, spans[:-1]))


async def _read(
    db: Executor, ranges: list[_Range], grader: str | None, step: int
) -> dict[tuple[SeriesKey, int], Aggregate]:
    if not ranges:
        return {}
    # One statement, so that a fold cannot make it see a delta twice or not at all.
    rows = await db.fetch(
        f"""SELECT {SERIES}, start / $6 * $6, array_agg(block), string_agg(clusters, '')
            FROM unnest($1::text[], $2::int4[], $3::int8[], $4::int8[]) AS part (name, width, low, high),
            LATERAL (
                SELECT * FROM series_buckets
                WHERE monitor = name AND span = width AND start >= low AND start < high
                  AND grader = coalesce($5, grader)
                OFFSET 0) found  -- OFFSET keeps the planner on one index range for each part
            GROUP BY 1, 2, 3, 4
            UNION ALL
            SELECT NULL, NULL, NULL, NULL, ARRAY[blocks], NULL FROM series_deltas
            WHERE id = ANY(ARRAY({oldest_deltas(_UNFOLDED_BYTES)}))""",
        *zip(*ranges, strict=True),
        grader,
        step,
    )
    wanted: defaultdict[str, list[range]] = defaultdict(list)
    for monitor, _, first, end in ranges:
        wanted[monitor].append(range(first, end))
    blocks: defaultdict[tuple[SeriesKey, int], list[Block]] = defaultdict(list)
    found: defaultdict[tuple[SeriesKey, int], Aggregate] = defaultdict(Aggregate)
    for *series, start, packed, clusters in rows:
        if start is not None:
            key = SeriesKey(*series), start
            blocks[key].append(merge_blocks([unpack(each, BLOCK) for each in packed]))
            found[key].clusters += clusters
            continue
        for delta in unpack(packed[0], MINUTE_BLOCKS):
            within = any(delta.minute in minutes for minutes in wanted[delta.monitor])
            if within and delta.origin == "live" and grader in (None, delta.grader):
                key = (
                    SeriesKey(delta.monitor, delta.grader, delta.grader_version),
                    delta.minute // step * step,
                )
                blocks[key].append(delta.block.summarised())
                found[key].clusters += summarise(b"".join(delta.block.observations))
                if delta.minute > (found[key].last_unfolded or 0) and delta.block.total().tally.verdicts > 0:
                    found[key].last_unfolded = delta.minute
    for key, parts in blocks.items():
        found[key].block = parts[0] if len(parts) == 1 else merge_blocks(parts)
    return dict(found)


async def expire_buckets(db: Executor, now: int, keep: int) -> None:
    """`now` and `keep` are in minutes."""
    for span in SPANS:
        await db.execute(
            """DELETE FROM series_buckets
               WHERE monitor = ANY(ARRAY(SELECT DISTINCT monitor FROM totals)) AND span = $1 AND start < $2""",
            span,
            now - span - (min(keep, MINUTES_KEPT) if span == MINUTE else keep),
        )
    await db.execute("DELETE FROM segments WHERE last_seen < now() - interval '7 days'")
