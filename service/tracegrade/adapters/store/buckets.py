"""Rates over time: reading the minute, hour and day buckets."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

import asyncpg
import msgspec

from tracegrade.adapters.store.database import Executor, storable
from tracegrade.core.stats.tally import Tally

MINUTE, HOUR, DAY = SPANS = 1, 60, 1440
MINUTES_KEPT = 3 * DAY

_END_OF_TIME = 2**62

_FIELDS = msgspec.structs.fields(Tally)
TALLY_COLUMNS = ", ".join(field.name for field in _FIELDS)
TALLY_SUMS = ", ".join(
    "max(max_weight)"
    if field.name == "max_weight"
    else f"sum({field.name})::{'int8' if field.type is int else 'float8'}"
    for field in _FIELDS
)
SERIES = "monitor, grader, grader_version"


class SeriesKey(NamedTuple):
    monitor: str
    grader: str
    grader_version: str


class Total(NamedTuple):
    tally: Tally
    last_verdict: int | None  # minutes since the epoch


async def load_totals(db: Executor) -> dict[SeriesKey, Total]:
    rows = await db.fetch(f"SELECT {SERIES}, last_verdict, {TALLY_COLUMNS} FROM totals")
    return {SeriesKey(*row[:3]): Total(Tally(*row[4:]), row[3]) for row in rows}


async def window_tallies(db: Executor, since: Mapping[str, int]) -> dict[SeriesKey, dict[str, Tally]]:
    """Each segment's tally from a minute on. `since` gives that minute for each monitor."""
    tallies: dict[SeriesKey, dict[str, Tally]] = {}
    for row in await _over_windows(db, "buckets", f"{SERIES}, segment", TALLY_SUMS, since):
        tallies.setdefault(SeriesKey(*row[:3]), {})[row[3]] = Tally(*row[4:])
    return tallies


async def window_clusters(db: Executor, since: Mapping[str, int]) -> dict[SeriesKey, bytes]:
    rows = await _over_windows(db, "cluster_summaries", SERIES, "string_agg(summary, '')", since)
    return {SeriesKey(*row[:3]): row[3] for row in rows}


async def _over_windows(
    db: Executor, table: str, keys: str, aggregates: str, since: Mapping[str, int]
) -> list[asyncpg.Record]:
    ranges = [(monitor, *part) for monitor, minute in since.items() for part in _cover(minute)]
    if not ranges:
        return []
    return await db.fetch(
        f"""SELECT {keys}, {aggregates}
            FROM unnest($1::text[], $2::int4[], $3::int8[], $4::int8[]) AS part (name, width, low, high),
            LATERAL (
                SELECT * FROM {table} WHERE monitor = name AND span = width AND start >= low AND start < high
                OFFSET 0) found  -- OFFSET keeps the planner on one index range for each part
            GROUP BY {keys}""",
        *zip(*ranges, strict=True),
    )


def _cover(minute: int) -> Iterator[tuple[int, int, int]]:
    """The fewest buckets that hold everything from `minute` on, as (span, first start, end)."""
    hour, day = -(-minute // HOUR) * HOUR, -(-minute // DAY) * DAY
    yield from ((MINUTE, minute, hour), (HOUR, hour, day), (DAY, day, _END_OF_TIME))


async def tallies_over_time(
    db: Executor, monitor: str, grader: str, since: int, step: int, segment: str | None
) -> list[tuple[int, str, Tally, bytes]]:
    """For each `step` minutes and grader version: the first minute, the tally and its cluster summaries."""
    within = "monitor = $1 AND grader = $2 AND start >= $3 AND span = $5"
    rows = await db.fetch(
        f"""SELECT * FROM (
                SELECT start / $4 * $4 AS minute, grader_version, {TALLY_SUMS} FROM buckets
                WHERE {within} AND segment = coalesce($6, segment) GROUP BY 1, 2) tallies
            LEFT JOIN (
                SELECT start / $4 * $4 AS minute, grader_version, string_agg(summary, '')
                FROM cluster_summaries WHERE {within} AND $6 IS NULL GROUP BY 1, 2) clusters
            USING (minute, grader_version)
            ORDER BY 1, 2""",
        monitor,
        grader,
        since // step * step,
        step,
        max(span for span in SPANS if step % span == 0),
        segment and storable(segment),
    )
    return [(row[0], row[1], Tally(*row[2:-1]), row[-1] or b"") for row in rows]


async def expire_buckets(db: Executor, now: int, keep: int) -> None:
    """`now` and `keep` are in minutes."""
    for table, span in product(("buckets", "cluster_summaries"), SPANS):
        await db.execute(
            f"""DELETE FROM {table}
                WHERE monitor = ANY(ARRAY(SELECT DISTINCT monitor FROM totals))
                  AND span = $1 AND start < $2""",
            span,
            now - span - (min(keep, MINUTES_KEPT) if span == MINUTE else keep),
        )
    await db.execute("DELETE FROM segments WHERE last_seen < now() - interval '7 days'")
