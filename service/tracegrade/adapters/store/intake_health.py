"""What arrived unreadable or incomplete."""

from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.store.database import Executor


class DeadLetters(Struct):
    count: int
    last_at: datetime | None
    last_reason: str | None


class Gap(Struct):
    service: str
    reason: str
    last_seen: datetime


async def dead_letter_summary(db: Executor) -> DeadLetters:
    row = await db.fetchrow(
        """SELECT (SELECT kept FROM dead_letter_count), stored_at, reason
           FROM dead_letters ORDER BY stored_at DESC LIMIT 1"""
    )
    return DeadLetters(*row) if row else DeadLetters(0, None, None)


async def recent_gaps(db: Executor, since: datetime, limit: int) -> list[Gap]:
    rows = await db.fetch(
        "SELECT service, reason, last_seen FROM gaps WHERE last_seen >= $1 ORDER BY last_seen DESC LIMIT $2",
        since,
        limit,
    )
    return [Gap(*row) for row in rows]
