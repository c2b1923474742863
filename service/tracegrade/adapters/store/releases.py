"""Which version of the application is active, and who made it so."""

from datetime import datetime

import msgspec

from tracegrade.adapters.store.database import Executor, storable

_COLUMNS = "version, time, actor, gate, override_reason"


class Release(msgspec.Struct):
    version: str
    time: datetime
    actor: str
    gate: str  # what the gate said: pass, fail or unknown
    override_reason: str | None


async def insert_release(
    db: Executor, version: str, actor: str, gate: str, override_reason: str | None
) -> Release:
    [row] = await db.fetch(
        f"""INSERT INTO releases (version, actor, gate, override_reason) VALUES ($1, $2, $3, $4)
            RETURNING {_COLUMNS}""",
        storable(version),
        storable(actor),
        gate,
        override_reason and storable(override_reason),
    )
    return Release(*row)


async def list_releases(db: Executor, limit: int, offset: int = 0) -> list[Release]:
    """Newest first, so the first is the active one."""
    rows = await db.fetch(
        f"SELECT {_COLUMNS} FROM releases ORDER BY number DESC LIMIT $1 OFFSET $2", limit, offset
    )
    return [Release(*row) for row in rows]


async def active_version(db: Executor) -> str | None:
    return next((release.version for release in await list_releases(db, 1)), None)
