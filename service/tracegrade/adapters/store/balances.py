"""Each partition's totals for the audit, written with its checkpoint."""

import math
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import astuple

from tracegrade.adapters.store.database import Executor
from tracegrade.core.pipeline.balance import Balance, Movements


class Holdings(Struct):
    """What a partition's owner has in memory, and a replay must bring back."""

    in_memory: int = 0
    resume_clock: float = -math.inf


async def load_holdings(db: Executor, stream: str) -> Holdings:
    row = await db.fetchrow(
        """INSERT INTO balances (stream) VALUES ($1) ON CONFLICT (stream) DO UPDATE SET stream = $1
           RETURNING in_memory, coalesce(resume_clock, '-infinity')""",
        stream,
    )
    assert row is not None
    return Holdings(*row)


async def save_balances(
    tx: Executor, movements: Mapping[str, Movements], holdings: Mapping[str, Holdings]
) -> None:
    """`holdings` are those of our own streams. Others move only when we finish what they had parked."""
    rows = [
        (stream, *astuple(moved), *(astuple(holdings[stream]) if stream in holdings else (None, None)))
        for stream, moved in sorted(movements.items())
    ]
    await tx.execute(
        """UPDATE balances old SET read = old.read + new.read, finished = old.finished + new.finished,
               repeats = old.repeats + new.repeats, dead_letters = old.dead_letters + new.dead_letters,
               in_memory = coalesce(new.in_memory, old.in_memory),
               resume_clock = coalesce(new.resume_clock, old.resume_clock)
           FROM unnest($1::text[], $2::int8[], $3::int8[], $4::int8[], $5::int8[], $6::int8[], $7::float8[])
               AS new (stream, read, finished, repeats, dead_letters, in_memory, resume_clock)
           WHERE old.stream = new.stream""",
        *zip(*rows, strict=True),
    )


async def load_balances(db: Executor) -> list[Balance]:
    """Parked spans are counted in their own table, so that one which goes missing there shows."""
    rows = await db.fetch(
        """SELECT stream, read, open, finished, repeats, dead_letters,
               read - open - finished - repeats - dead_letters
           FROM balances LEFT JOIN (SELECT stream, sum(spans) AS spans FROM parked GROUP BY 1) parked USING (stream),
               LATERAL (SELECT in_memory + coalesce(spans, 0) AS open) AS sums
           ORDER BY stream"""
    )
    return [Balance(*row) for row in rows]
