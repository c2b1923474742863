"""Moves deltas into the buckets, the totals and the detector's queue, each exactly once."""

from collections import defaultdict
from collections.abc import Iterable

import asyncpg

from tracegrade.adapters.store.buckets import SERIES, SPANS, TALLY_COLUMNS, TALLY_SUMS
from tracegrade.adapters.store.database import Database, Executor, insert_rows
from tracegrade.core.stats.clusters import compact, summarise
from tracegrade.core.stats.tally import Tally

MAX_SEGMENTS = 100
OTHER_SEGMENT = "(other)"

_FOLD_LOCK = 0x7467_666F_6C64
_BATCH = 5000
_SUMMARY_KEY = {
    "monitor": "text",
    "grader": "text",
    "grader_version": "text",
    "span": "int4",
    "start": "int8",
}
_HAS_VERDICTS = "errors >= 0 AND passed + failed + unknown + errors > 0"
_ADDITIONS = ", ".join(
    f"{name} = greatest(old.{name}, excluded.{name})"
    if name == "max_weight"
    else f"{name} = old.{name} + excluded.{name}"
    for name in Tally.__struct_fields__
)

# A regrade takes back an error with a negative row. Rates heed it; the counters and the detector do not.
_FOLD = f"""
WITH taken AS (
    DELETE FROM deltas WHERE id = ANY(ARRAY(SELECT id FROM deltas ORDER BY id LIMIT $1)) RETURNING *
), candidates AS (
    SELECT monitor, segment, last_seen IS NOT NULL AS known,
           row_number() OVER (PARTITION BY monitor, last_seen IS NULL ORDER BY sum(seen) DESC) AS rank
    FROM taken LEFT JOIN segments USING (monitor, segment) GROUP BY monitor, segment, last_seen
), named AS (
    INSERT INTO segments (monitor, segment)
    SELECT monitor, segment FROM candidates c
    WHERE known OR rank + (SELECT count(*) FROM segments WHERE monitor = c.monitor) <= $2
    ON CONFLICT (monitor, segment) DO UPDATE SET last_seen = now()
    RETURNING monitor, segment, segment AS name
), merged ({SERIES}, origin, segment, minute, {TALLY_COLUMNS}, observations) AS (
    SELECT {SERIES}, origin, coalesce(name, $3), minute, {TALLY_SUMS},
           string_agg(observations, '' ORDER BY id)
    FROM taken LEFT JOIN named USING (monitor, segment) GROUP BY 1, 2, 3, 4, 5, 6, errors < 0
), to_watch AS (
    INSERT INTO unwatched ({SERIES}, origin, segment, minute, {TALLY_COLUMNS}, observations)
    SELECT * FROM merged WHERE {_HAS_VERDICTS}
), to_buckets AS (
    INSERT INTO buckets AS old ({SERIES}, segment, span, start, {TALLY_COLUMNS})
    SELECT {SERIES}, segment, span, minute - (minute % span + span) % span, {TALLY_SUMS}
    FROM merged, unnest($4::int4[]) AS span WHERE origin = 'live' GROUP BY 1, 2, 3, 4, 5, 6
    ON CONFLICT (monitor, span, start, grader, grader_version, segment) DO UPDATE SET {_ADDITIONS}
), to_totals AS (
    INSERT INTO totals AS old ({SERIES}, {TALLY_COLUMNS}, last_verdict)
    SELECT {SERIES}, {TALLY_SUMS}, max(minute) FILTER (WHERE {_HAS_VERDICTS})
    FROM merged WHERE origin = 'live' AND errors >= 0 GROUP BY 1, 2, 3
    ON CONFLICT ({SERIES}) DO UPDATE
    SET {_ADDITIONS}, last_verdict = greatest(old.last_verdict, excluded.last_verdict)
)
SELECT (SELECT count(*) FROM taken) AS taken, {SERIES}, minute,
       string_agg(observations, '') FILTER (WHERE origin = 'live') AS observations
FROM merged GROUP BY {SERIES}, minute"""


async def fold_deltas(db: Database) -> None:
    """On return, every delta committed before the call is in the buckets, whoever folded it."""
    more = await db.fetchval("SELECT EXISTS (SELECT FROM deltas)")
    while more:
        async with db.transaction() as tx:
            # Folds take turns, so that they neither deadlock on buckets nor overrun the segment cap.
            await tx.execute(f"SELECT pg_advisory_xact_lock({_FOLD_LOCK}); SET LOCAL jit = off")
            minutes = await tx.fetch(_FOLD, _BATCH, MAX_SEGMENTS, OTHER_SEGMENT, SPANS)
            await _add_cluster_summaries(tx, minutes)
        more = bool(minutes) and minutes[0]["taken"] == _BATCH


async def _add_cluster_summaries(tx: Executor, minutes: Iterable[asyncpg.Record]) -> None:
    summaries: defaultdict[tuple[object, ...], bytearray] = defaultdict(bytearray)
    for _, *series, minute, observations in minutes:
        if summary := observations and summarise(observations):
            for span in SPANS:
                summaries[*series, span, minute // span * span] += summary
    if not summaries:
        return
    key = ", ".join(_SUMMARY_KEY)
    stored = await tx.fetch(
        f"""SELECT {key}, summary FROM unnest($1::text[], $2::text[], $3::text[], $4::int4[], $5::int8[])
                AS wanted ({key}) JOIN cluster_summaries USING ({key})""",
        *zip(*summaries, strict=True),
    )
    for row in stored:
        summaries[row[:-1]] += row["summary"]
    await insert_rows(
        tx,
        "cluster_summaries",
        _SUMMARY_KEY | {"summary": "bytea"},
        ((*bucket, compact(bytes(joined))) for bucket, joined in summaries.items()),
        f"ON CONFLICT ({key}) DO UPDATE SET summary = excluded.summary",
    )
