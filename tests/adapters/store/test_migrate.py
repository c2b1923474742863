import pytest

from tracegrade.adapters.store.migrate import migrate
from tracegrade.core.errors import BadInput


async def test_a_newer_schema_is_refused(db, make_runtime):
    await db.execute("INSERT INTO migrations (name) VALUES ('9999_future.sql')")
    with pytest.raises(BadInput, match=r"newer tracegrade .*9999_future"):
        await migrate(db)
    with pytest.raises(BadInput, match="newer tracegrade"):
        await make_runtime("")


async def test_a_shared_database_is_upgraded_only_on_request(db, make_runtime):
    await db.execute("DROP TABLE outbox; DELETE FROM migrations WHERE name = '0006_outbox.sql'")
    with pytest.raises(BadInput, match="run `tracegrade migrate`"):
        await make_runtime("")
    assert await db.fetchval("SELECT to_regclass('outbox')") is None
    assert await migrate(db) == ["0006_outbox.sql"]
    await make_runtime("")
