"""The detector's input and its saved state."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import asyncpg
import msgspec

from tracegrade.adapters.store.buckets import SERIES, SeriesKey
from tracegrade.adapters.store.database import Executor, insert_rows, to_json
from tracegrade.core.pipeline.blocks import BLOCK, Block, MinuteBlock, merge_blocks, pack, unpack
from tracegrade.core.pipeline.effects import Deltas, Origin
from tracegrade.core.stats.tally import Tally

_QUEUE_COLUMNS = dict.fromkeys((*SeriesKey._fields, "origin"), "text") | {
    "minute": "int8",
    "decided": "int8",
    "block": "bytea",
}
_SEED_VERDICTS = 100_000


class WatchSummary(msgspec.Struct, frozen=True):
    """What reports need of the detector's state."""

    grader_version: str = ""
    warming_up: bool = True
    baseline: float | None = None
    detectable_drop: float | None = None


async def queue_for_detector(tx: Executor, minutes: Iterable[tuple[MinuteBlock, Tally]]) -> None:
    """Each block comes with its total."""
    rows = (
        (
            m.monitor,
            m.grader,
            m.grader_version,
            m.origin,
            m.minute,
            tally.passed + tally.failed,
            pack(m.block),
        )
        for m, tally in minutes
    )
    await insert_rows(tx, "detector_queue", _QUEUE_COLUMNS, rows)


async def oldest_unwatched(db: Executor) -> dict[tuple[str, str], int]:
    """The earliest waiting minute of each monitor and grader."""
    rows = await db.fetch(
        "SELECT monitor, grader, min(minute) FROM detector_queue WHERE origin = 'live' GROUP BY 1, 2"
    )
    return {(monitor, grader): minute for monitor, grader, minute in rows}


async def take_unwatched(tx: Executor, monitor: str, grader: str, before: int, limit: int) -> Deltas:
    """The earliest whole minutes before `before`, up to about `limit` rows."""
    series = "origin = 'live' AND monitor = $1 AND grader = $2"
    rows = await tx.fetch(
        f"""WITH taken AS (
                DELETE FROM detector_queue WHERE {series} AND minute <= (
                    SELECT max(minute) FROM (
                        SELECT minute FROM detector_queue WHERE {series} AND minute < $3
                        ORDER BY minute LIMIT $4) first)
                RETURNING *)
            SELECT {SERIES}, origin, minute, block FROM taken ORDER BY queued_at""",
        monitor,
        grader,
        before,
        limit,
    )
    return _deltas(rows)


async def seed_verdicts(db: Executor, monitor: str, version: str) -> Deltas:
    """What a version concluded as a shadow or in a regrade, under whatever name."""
    rows = await db.fetch(
        """SELECT monitor, '', grader_version, 'shadow', minute, block FROM detector_queue
            WHERE origin IN ('shadow', 'regrade') AND monitor = $1 AND grader_version = $2
            ORDER BY queued_at""",
        monitor,
        version,
    )
    return _deltas(rows)


async def earlier_verdicts(db: Executor, series: SeriesKey, before: int) -> Deltas:
    """What a version concluded when it was last live, as far as minute buckets are kept."""
    rows = await db.fetch(
        f"""SELECT {SERIES}, 'live', start, block FROM series_buckets
            WHERE ({SERIES}) = ($1, $2, $3) AND span = 1 AND start < $4""",
        *series,
        before,
    )
    return _deltas(rows)


def _deltas(rows: Iterable[asyncpg.Record]) -> Deltas:
    """The cells that hold verdicts."""
    minutes: defaultdict[tuple[str, str, str, Origin, int], list[Block]] = defaultdict(list)
    for row in rows:
        minutes[row[:5]].append(unpack(row["block"], BLOCK))
    deltas = Deltas()
    for key, blocks in minutes.items():
        MinuteBlock(*key, False, merge_blocks(blocks, observations=True)).add_to(deltas)
    return Deltas((key, delta) for key, delta in deltas.items() if delta.tally.verdicts)


async def lock_watch(tx: Executor, monitor: str, grader: str) -> bytes | None:
    """The saved state. Nobody else can move it, or its incidents, until the transaction ends."""
    await tx.execute("INSERT INTO watches VALUES ($1, $2) ON CONFLICT DO NOTHING", monitor, grader)
    state: bytes | None = await tx.fetchval(
        "SELECT state FROM watches WHERE monitor = $1 AND grader = $2 FOR UPDATE", monitor, grader
    )
    return state


async def save_watch(tx: Executor, monitor: str, grader: str, state: bytes, summary: WatchSummary) -> None:
    await tx.execute(
        "UPDATE watches SET state = $3, summary = $4 WHERE monitor = $1 AND grader = $2",
        monitor,
        grader,
        state,
        to_json(summary),
    )


async def watch_summaries(db: Executor) -> dict[tuple[str, str], WatchSummary]:
    rows = await db.fetch("SELECT monitor, grader, summary FROM watches WHERE summary IS NOT NULL")
    return {(monitor, grader): msgspec.json.decode(text, type=WatchSummary) for monitor, grader, text in rows}


async def expire_unwatched(db: Executor, before: datetime) -> None:
    """Also trims each version's seeds to the newest, which are all that a baseline needs."""
    await db.execute("DELETE FROM detector_queue WHERE queued_at < $1", before)
    await db.execute(
        """DELETE FROM detector_queue WHERE ctid = ANY(ARRAY(
               SELECT ctid FROM (
                   SELECT ctid, sum(decided) OVER (
                       PARTITION BY monitor, grader_version ORDER BY minute DESC
                       GROUPS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS newer
                   FROM detector_queue WHERE origin IN ('shadow', 'regrade')) seeds
               WHERE newer > $1))""",
        _SEED_VERDICTS,
    )
