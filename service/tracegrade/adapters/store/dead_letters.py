"""Input that could not be read: where it was and why, never its content."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.store.database import Executor, insert_rows, storable
from tracegrade.core.traces.model import Rejection

MAX_DEAD_LETTERS = 100_000
_MAX_BYTES = 500


class DeadLetter(Struct):
    position: str
    reason: str
    stored_at: datetime


async def insert_dead_letters(db: Executor, rejections: Iterable[Rejection]) -> int:
    """Returns how many are new: a replay brings the same positions again. The oldest make room."""
    rows = ((_cut(r.position, keep_end=True), _cut(r.reason), r.trace_id or None) for r in rejections)
    columns = {"position": "text", "reason": "text", "trace_id": "text"}
    new = len(await insert_rows(db, "dead_letters", columns, rows, "ON CONFLICT DO NOTHING RETURNING 1"))
    if new:
        await db.execute(
            """DELETE FROM dead_letters WHERE position = ANY(ARRAY(
                   SELECT position FROM dead_letters ORDER BY stored_at
                   LIMIT (SELECT greatest(kept - $1, 0) FROM dead_letter_count) FOR UPDATE SKIP LOCKED))""",
            MAX_DEAD_LETTERS,
        )
    return new


def _cut(text: str, *, keep_end: bool = False) -> str:
    data = storable(text).encode(errors="replace")
    return (data[-_MAX_BYTES:] if keep_end else data[:_MAX_BYTES]).decode(errors="ignore")


async def dead_letter_of(db: Executor, trace_id: str) -> DeadLetter | None:
    """The latest that names this trace."""
    row = await db.fetchrow(
        "SELECT position, reason, stored_at FROM dead_letters WHERE trace_id = $1 ORDER BY stored_at DESC LIMIT 1",
        trace_id,
    )
    return DeadLetter(*row) if row else None


async def recent_dead_letters(db: Executor, limit: int, offset: int = 0) -> list[DeadLetter]:
    rows = await db.fetch(
        "SELECT position, reason, stored_at FROM dead_letters ORDER BY stored_at DESC, position LIMIT $1 OFFSET $2",
        limit,
        offset,
    )
    return [DeadLetter(*row) for row in rows]
