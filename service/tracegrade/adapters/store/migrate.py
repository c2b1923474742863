"""Applies the numbered SQL files in migrations/, each once, and records them by name."""

from importlib.resources import files

from tracegrade.adapters.store.database import Database, Executor
from tracegrade.core.errors import BadInput

_MIGRATION_LOCK = 0x7472_6163_6567


async def migrate(db: Database, *, upgrade: bool = True) -> list[str]:
    """Returns the names of the migrations that it applied.

    Raises BadInput if the schema is newer than this code or, without `upgrade`, older. An empty database
    is always set up, since no other process can depend on its schema.
    """
    if not await _pending(db, upgrade):
        return []
    async with db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
        await tx.execute(
            "CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY, applied_at timestamptz DEFAULT now())"
        )
        pending = await _pending(tx, upgrade)
        for name, sql in pending.items():
            await tx.execute(sql)
            await tx.execute("INSERT INTO migrations (name) VALUES ($1)", name)
    return list(pending)


async def _pending(db: Executor, upgrade: bool) -> dict[str, str]:
    applied = set()
    if await db.fetchval("SELECT to_regclass('migrations') IS NOT NULL"):
        applied = {row["name"] for row in await db.fetch("SELECT name FROM migrations")}
    scripts = {script.name: script for script in files(__package__).joinpath("migrations").iterdir()}
    if unknown := applied - scripts.keys():
        raise BadInput(
            f"a newer tracegrade has upgraded this database (migration {max(unknown)}): "
            "upgrade tracegrade here too"
        )
    pending = sorted(scripts.keys() - applied)
    if pending and applied and not upgrade:
        raise BadInput(
            "this database has the schema of an older tracegrade, and other processes may still use it: "
            "stop or upgrade them, then run `tracegrade migrate`"
        )
    return {name: scripts[name].read_text("utf-8") for name in pending}
