import asyncio
import random
import time
from collections import Counter

import asyncpg
import pytest

from tests.support.kafka import unique
from tests.support.ledger import age_ledger, all_rows
from tests.support.postgres import PgBouncer
from tracegrade.adapters.store.checkpoints import claim, save_checkpoints
from tracegrade.adapters.store.database import Database, to_json
from tracegrade.adapters.store.installation import installation_id
from tracegrade.adapters.store.ledger import enter, graded_traces, last_trace_at, ledger_rows, upkeep
from tracegrade.adapters.store.ledger.tables import open_table, tables_in_use
from tracegrade.adapters.store.ledger.upkeep import (
    close_period,
    drop_unused_tables,
    maintain_ledger,
    pack_keys,
)
from tracegrade.adapters.store.migrate import _pending, migrate
from tracegrade.core.errors import BadInput
from tracegrade.core.pipeline.ledger import (
    DatedRow,
    LedgerEntry,
    LedgerRow,
    LedgerVerdict,
    pack_block,
    unpack_rows,
)

DAY = 86400


def row_of(trace_id):
    verdict = LedgerVerdict("g", "v", "pass", value=len(trace_id), label=trace_id[-1:])
    filtered = LedgerEntry("other", "p", "filtered", reason="`where` does not match")
    return LedgerRow("complete", len(trace_id), [filtered, LedgerEntry("m", "p", "graded", 1.0, [verdict])])


async def write(db, llm=(), idle=()):
    """Returns the ids that were new."""
    async with db.transaction() as tx:
        known = await enter(
            tx,
            {name: DatedRow(1.5, row_of(name)) for name in llm},
            {name: DatedRow(1.5, LedgerRow("rootless", 0, [])) for name in idle},
        )
    return {*llm, *idle} - known


async def pack(db):
    for llm_work in True, False:
        await close_period(db, llm_work, older_than=0)
        await pack_keys(db, llm_work, longest_run=DAY)


async def test_every_row_is_found_and_stays_unique_as_runs_merge(db, monkeypatch):
    monkeypatch.setattr(upkeep, "_KEYS_IN_STATEMENT", 500)
    chance, seen = random.Random(1), set()
    names = [f"{chance.getrandbits(128):x}" for _ in range(4000)] + ["", "é 日本", "a'b", "x" * 5000]
    for size in 1500, 1500, 1, 30, 30, 700, 4004:
        batch = set(chance.sample(names, size))
        assert await write(db, batch) == batch - seen
        seen |= batch
        await pack(db)
    found = await ledger_rows(db, [*names, "never"])
    assert {name: row for name, (_, row) in found.items()} == {name: row_of(name) for name in names}
    assert len([table for table in await tables_in_use(db) if table.kind == "run"]) <= 3


@pytest.fixture(params=["direct", "through PgBouncer"])
async def any_db(request, db, database_url):
    if request.param == "direct":
        yield db
        return
    with PgBouncer(database_url) as pooler:
        pooled = await Database.connect(pooler.url)
        yield pooled
        pooled.close()


async def test_concurrent_writers_enter_each_trace_once_while_periods_close(any_db):
    db = any_db
    names, entered = [str(n) for n in range(600)], Counter()

    async def writer(seed):
        chance = random.Random(seed)
        for start in range(0, 600, 30):
            entered.update(await write(db, chance.sample(names[start : start + 30], 30)))

    async def tender():
        for _ in range(8):
            await pack(db)

    await asyncio.gather(*map(writer, range(4)), tender(), tender())
    assert entered == Counter(names)
    assert len(await all_rows(db)) == 600


async def test_a_period_closes_only_after_its_writers_have_committed(db):
    await write(db, ["first"])
    async with db.transaction() as tx:
        await enter(tx, {"slow": DatedRow(0, row_of("slow"))}, {})
        closing = asyncio.create_task(pack(db))
        assert not (await asyncio.wait([closing], timeout=0.2))[0]
    await closing
    assert await write(db, ["slow"]) == set()


@pytest.mark.parametrize("packed", [False, True])
async def test_only_a_row_without_llm_work_is_replaced(db, packed):
    await write(db, ["graded"], ["idle", "waiting"])
    if packed:
        await pack(db)
    assert await write(db, ["waiting"], ["graded", "idle"]) == {"waiting"}
    found = await ledger_rows(db, ["graded", "idle", "waiting"])
    assert {name: row.spans for name, (_, row) in found.items()} == {"graded": 6, "idle": 0, "waiting": 7}
    assert await graded_traces(db, found) == {"graded", "waiting"}


async def test_expiry_drops_tables_and_takes_traces_without_llm_work_first(db):
    assert await last_trace_at(db) is None
    await write(db, ["old"], ["idle"])
    await age_ledger(db, hours=2)
    assert await maintain_ledger(db, DAY) == 1
    await write(db, ["new"])
    await pack(db)  # one run now holds both keys
    assert (await ledger_rows(db, ["old", "new", "idle"])).keys() == {"old", "new"}
    await age_ledger(db, hours=23)
    await maintain_ledger(db, DAY)
    assert await write(db, ["old", "new"]) == {"old"}
    assert await last_trace_at(db) is not None
    for _ in range(2):
        await age_ledger(db, days=2)
        await maintain_ledger(db, DAY)
    stored = await db.fetchval("SELECT count(*) FROM pg_tables WHERE tablename ~ '^ledger_(blocks|keys|run)'")
    assert stored == 4  # the two open periods


async def test_expiry_keeps_what_a_stalled_stream_would_read_again(db):
    checkpoint = await claim(db, "stream")

    async def store(name, resume, high_water, hours_pass):
        checkpoint.resume, checkpoint.high_water = resume, high_water
        async with db.transaction() as tx:
            await save_checkpoints(tx, [checkpoint])
            await enter(tx, {name: DatedRow(0, row_of(name))}, {})
        await age_ledger(db, hours=hours_pass)
        await db.execute(
            """UPDATE checkpoints SET (replay_since, mark_time, updated_at) =
               (replay_since - $1 * interval '1h', mark_time - $1 * interval '1h', updated_at - $1 * interval '1h')""",
            hours_pass,
        )
        await maintain_ledger(db, DAY)

    await store("finished", 1, 1, 5)
    await store("also finished", 2, 2, 5)
    await store("behind an open trace", 2, 4, 30)
    await store("a day later", 2, 5, 30)
    names = ["finished", "behind an open trace", "a day later"]
    assert await graded_traces(db, names) == set(names[1:])
    await store("moving again", 6, 6, 1)
    assert await graded_traces(db, names) == set()


async def test_expiry_waits_for_a_backlog_that_may_hold_a_repeat(db):
    stream, abandoned = await claim(db, "stream"), await claim(db, "abandoned")

    async def read_up_to(checkpoint, hours_ago):
        checkpoint.resume = checkpoint.high_water = 1
        checkpoint.clock = time.time() - hours_ago * 3600
        await save_checkpoints(db, [checkpoint])
        await maintain_ledger(db, DAY)

    await write(db, ["before the outage"])
    await age_ledger(db, hours=60)
    await read_up_to(stream, 60)
    await read_up_to(abandoned, 60)
    await db.execute(
        "UPDATE checkpoints SET updated_at = now() - interval '1 hour' WHERE stream = 'abandoned'"
    )
    await read_up_to(await claim(db, "up to date"), 0)
    for hours_ago, kept in (60, True), (37, True), (35, False):
        await read_up_to(stream, hours_ago)
        assert bool(await graded_traces(db, ["before the outage"])) == kept


async def test_new_tables_are_open_to_the_users_who_had_the_old_ones(db):
    writer, backup = (f'"{unique(name)}"' for name in ("Writer", "backup"))
    await db.execute(
        f"""CREATE ROLE {writer}; CREATE ROLE {backup};
            GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO {writer};
            GRANT SELECT ON ALL TABLES IN SCHEMA public TO {backup}"""
    )
    try:
        await write(db, ["old"], ["idle"])
        await pack(db)
        async with db.transaction() as tx:
            await tx.execute(f"SET LOCAL ROLE {writer}")
            assert await enter(tx, {n: DatedRow(0, row_of(n)) for n in ("old", "new")}, {}) == {"old"}
            await tx.execute(f"SET LOCAL ROLE {backup}")
            assert len(await ledger_rows(tx, ["old", "new", "idle"])) == 3
            blocks = open_table(await tables_in_use(tx), "blocks", True).name
            assert await tx.fetchval(f"SELECT last_value FROM {blocks}_block_seq") == 1
            assert not await tx.fetchval("SELECT has_table_privilege($1, 'INSERT')", blocks)
    finally:
        await db.execute(f"DROP OWNED BY {writer}, {backup}; DROP ROLE {writer}, {backup}")


async def test_dropping_never_queues_for_a_table_that_a_backup_holds(db):
    await write(db, ["old"], ["idle"])
    await pack(db)
    await age_ledger(db, hours=1)
    retired = "SELECT ARRAY(SELECT name FROM ledger_tables WHERE drop_after IS NOT NULL)"
    held, _ = await db.fetchval(retired)
    share = f"LOCK TABLE {held} IN ACCESS SHARE MODE NOWAIT"  # as pg_dump's leader and workers take it
    async with db.transaction() as leader:
        await leader.execute(share)
        dropping = asyncio.create_task(drop_unused_tables(db))
        await asyncio.wait([dropping], timeout=1)
        async with db.transaction() as worker:
            await worker.execute(share)
        await dropping
    assert await db.fetchval(retired) == [held]
    await drop_unused_tables(db)
    assert await db.fetchval(retired) == []


async def test_the_first_versions_rows_count_until_they_expire_and_its_code_is_stopped(database_url):
    db = await Database.connect(database_url)
    released = list((await _pending(db, True)).items())[:6]
    await db.execute("CREATE TABLE migrations (name text)")
    for name, sql in released:
        await db.execute(f"{sql}; INSERT INTO migrations VALUES ('{name}')")
    insert = """INSERT INTO ledger (trace_id, time, provisional, outcome) VALUES ($1, now(), $2, $3)
                ON CONFLICT (trace_id) DO UPDATE SET provisional = false WHERE ledger.provisional"""
    for name in "graded", "idle", "waiting":
        await db.execute(insert, name, name != "graded", to_json(row_of("v1")))
    await migrate(db)

    assert await write(db, ["graded", "waiting"], ["idle"]) == {"waiting"}
    found = await ledger_rows(db, ["graded", "idle", "waiting"])
    assert {name: row.spans for name, (_, row) in found.items()} == {"graded": 2, "idle": 2, "waiting": 7}
    for statement in (insert, "graded", False, ""), ("SELECT outcome FROM ledger",):
        with pytest.raises(asyncpg.RaiseError, match="upgrade tracegrade"):
            await db.execute(*statement)
    for _ in range(2):
        await age_ledger(db, days=2)
        await maintain_ledger(db, DAY)
    assert await db.fetchval("SELECT to_regclass('ledger_v1')") is None
    assert await write(db, ["graded"]) == {"graded"}
    db.close()


def test_a_block_of_a_later_format_is_refused():
    with pytest.raises(BadInput, match="newer tracegrade"):
        list(unpack_rows(b"\x02" + pack_block([])[1:], []))


async def test_an_installation_keeps_its_one_identity(db):
    identity = await installation_id(db)
    with pytest.raises(asyncpg.UniqueViolationError):
        await db.execute("INSERT INTO installation DEFAULT VALUES")
    await migrate(db)
    assert await installation_id(db) == identity != ""
