"""Input that could not be read: where it was and why, never its content."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.store.database import Executor, insert_rows, storable
from tracegrade.core.traces.model import Rejection

_MAX_LENGTH = 500


class DeadLetter(Struct):
    position: str
    reason: str
    stored_at: datetime


async def insert_dead_letters(db: Executor, rejections: Iterable[Rejection]) -> int:
    """Returns how many are new: a replay brings the same positions again."""
    rows = ((storable(r.position[-_MAX_LENGTH:]), storable(r.reason[:_MAX_LENGTH])) for r in rejections)
    columns = {"position": "text", "reason": "text"}
    return len(await insert_rows(db, "dead_letters", columns, rows, "ON CONFLICT DO NOTHING RETURNING 1"))


async def recent_dead_letters(db: Executor, limit: int, offset: int = 0) -> list[DeadLetter]:
    rows = await db.fetch(
        "SELECT position, reason, stored_at FROM dead_letters ORDER BY stored_at DESC, position LIMIT $1 OFFSET $2",
        limit,
        offset,
    )
    return [DeadLetter(*row) for row in rows]
