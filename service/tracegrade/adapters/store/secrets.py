"""Random values made once for an installation."""

import secrets

from tracegrade.adapters.store.database import Executor


async def installation_secret(db: Executor, name: str) -> bytes:
    await db.execute(
        "INSERT INTO secrets VALUES ($1, $2) ON CONFLICT DO NOTHING", name, secrets.token_bytes(32)
    )
    value: bytes = await db.fetchval("SELECT value FROM secrets WHERE name = $1", name)
    return value
