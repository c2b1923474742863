"""The record of who changed what."""

from datetime import datetime
from typing import Any

import msgspec

from tracegrade.adapters.store.database import Executor, storable, to_json
from tracegrade.core.actor import Actor


class Change(msgspec.Struct):
    time: datetime
    actor: str
    action: str
    subject: str
    detail: dict[str, Any]


async def record_change(db: Executor, actor: Actor, action: str, subject: str, **detail: object) -> None:
    """`detail` must hold no trace content: erasure does not look here."""
    await db.execute(
        "INSERT INTO audit (actor, action, subject, detail) VALUES ($1, $2, $3, $4)",
        storable(actor.name),
        action,
        storable(subject),
        to_json(detail),
    )


async def recent_changes(db: Executor, limit: int, offset: int = 0) -> list[Change]:
    rows = await db.fetch(
        "SELECT time, actor, action, subject, detail FROM audit ORDER BY id DESC LIMIT $1 OFFSET $2",
        limit,
        offset,
    )
    return [
        Change(time, who, action, subject, msgspec.json.decode(detail))
        for time, who, action, subject, detail in rows
    ]
