"""Random values made once for an installation."""

import secrets

from tracegrade.adapters.store.database import Executor


async def installation_secret(db: Executor, name: str) -> bytes:
    """Writes only the first time, so that a role that may only read can ask too."""
    while (value := await db.fetchval("SELECT value FROM secrets WHERE name = $1", name)) is None:
        await db.execute(
            "INSERT INTO secrets VALUES ($1, $2) ON CONFLICT DO NOTHING", name, secrets.token_bytes(32)
        )
    return bytes(value)
