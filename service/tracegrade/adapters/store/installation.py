"""The identity of the installation that a database belongs to."""

from tracegrade.adapters.store.database import Executor


async def installation_id(db: Executor) -> str:
    """A UUID, made with the schema and never changed. It is no secret."""
    return str(await db.fetchval("SELECT id FROM installation"))
