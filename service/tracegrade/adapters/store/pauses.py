"""Traces that went on after their verdict, and how long each sender's runs have paused."""

from collections.abc import Mapping
from datetime import datetime

from tracegrade.adapters.store.database import Executor, insert_rows
from tracegrade.core.pipeline.ledger import ledger_key

_MOST_SENDERS = 10_000


async def note_partial_verdicts(tx: Executor, continued_at: Mapping[str, float]) -> int:
    """Returns how many were not known yet."""
    rows = await tx.fetch(
        """INSERT INTO partial_verdicts (trace_key, continued_at)
           SELECT key, to_timestamp(time) FROM unnest($1::int8[], $2::float8[]) AS new (key, time) ORDER BY key
           ON CONFLICT DO NOTHING RETURNING true""",
        [ledger_key(trace_id)[0] for trace_id in continued_at],
        list(continued_at.values()),
    )
    return len(rows)


async def continued_at(db: Executor, trace_id: str) -> datetime | None:
    query = "SELECT continued_at FROM partial_verdicts WHERE trace_key = $1"
    found: datetime | None = await db.fetchval(query, ledger_key(trace_id)[0])
    return found


async def note_pauses(tx: Executor, by_sender: Mapping[int, float]) -> None:
    tail = """ON CONFLICT (sender, day) DO UPDATE SET seconds = excluded.seconds
              WHERE sender_pauses.seconds < excluded.seconds"""
    columns = {"sender": "int8", "seconds": "float8"}
    await insert_rows(tx, "sender_pauses", columns, sorted(by_sender.items()), tail)


async def load_pauses(db: Executor) -> dict[int, float]:
    query = "SELECT sender, max(seconds) FROM sender_pauses GROUP BY 1 ORDER BY max(day) DESC LIMIT $1"
    return {row[0]: row[1] for row in await db.fetch(query, _MOST_SENDERS)}
