"""Applies the numbered SQL files in migrations/, each once."""

from importlib.resources import files

from tracegrade.adapters.store.database import Database, Executor

_MIGRATION_LOCK = 0x7472_6163_6567


async def migrate(db: Database) -> list[str]:
    """Returns the names of the migrations that it applied."""
    if not await _pending(db):
        return []
    async with db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
        await tx.execute(
            "CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY, applied_at timestamptz DEFAULT now())"
        )
        pending = await _pending(tx)
        for name, sql in pending.items():
            await tx.execute(sql)
            await tx.execute("INSERT INTO migrations (name) VALUES ($1)", name)
    return list(pending)


async def _pending(db: Executor) -> dict[str, str]:
    applied = set()
    if await db.fetchval("SELECT to_regclass('migrations') IS NOT NULL"):
        applied = {row["name"] for row in await db.fetch("SELECT name FROM migrations")}
    scripts = sorted(files(__package__).joinpath("migrations").iterdir(), key=lambda script: script.name)
    return {script.name: script.read_text("utf-8") for script in scripts if script.name not in applied}
