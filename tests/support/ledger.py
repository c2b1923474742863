"""Looks into the ledger's tables, fills them and ages them."""

import asyncio
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.ledger import enter
from tracegrade.adapters.store.ledger.tables import PERIOD_SHIFT, POSITION_BITS, tables_in_use
from tracegrade.adapters.store.ledger.upkeep import close_period, drop_unused_tables, pack_keys
from tracegrade.core.pipeline.ledger import pack_block, unpack_rows


async def all_rows(db, llm_work=True):
    """Every DatedRow, without its id, which the ledger does not keep."""
    tables = [table for table in await tables_in_use(db) if table.llm_work == llm_work]
    columns = {"keys": "place", "run": "unnest(places)"}
    places = {
        place
        for table in tables
        if table.kind in columns
        for (place,) in await db.fetch(f"SELECT {columns[table.kind]} FROM {table.name}")
    }
    rows = []
    for table in (table for table in tables if table.kind == "blocks"):
        for block, data in await db.fetch(f"SELECT block, data FROM {table.name}"):
            first = (table.number << PERIOD_SHIFT) + (block << POSITION_BITS)
            rows += unpack_rows(data, [n for n in range(2**POSITION_BITS) if first + n in places])
    return rows


def rows_at(database_url, llm_work=True):
    """`all_rows` for code that cannot await."""

    async def read():
        db = await Database.connect(database_url)
        try:
            return await all_rows(db, llm_work)
        finally:
            db.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, read()).result()


async def ledger_holds(db, text):
    """Whether the text is in any block, which SQL cannot see into."""
    for (name,) in await db.fetch("SELECT name FROM ledger_tables WHERE kind = 'blocks'"):
        for (data,) in await db.fetch(f"SELECT data FROM {name}"):
            if text.encode() in zlib.decompress(data[1:]):
                return True
    return False


async def age_ledger(db, **how_long):
    """As if everything in it had been stored that much earlier."""
    age = timedelta(**how_long)
    for (name,) in await db.fetch("SELECT name FROM ledger_tables WHERE kind = 'blocks' AND until IS NULL"):
        await db.execute(f"UPDATE {name} SET stored_at = stored_at - $1::interval", age)
    await db.execute(
        """UPDATE ledger_tables
           SET since = since - $1::interval, until = until - $1::interval, drop_after = drop_after - $1::interval""",
        age,
    )


async def forget_ledger(db):
    """As if all of it had expired."""
    for llm_work in True, False:
        await close_period(db, llm_work, older_than=0)
    await db.execute("UPDATE ledger_tables SET drop_after = now() WHERE until IS NOT NULL")
    await drop_unused_tables(db)


async def fill_ledger(db, traces, row, *, trace_ids=(), periods=1):
    """Traces with random keys that share one row, packed into a run, and `trace_ids` in the open period."""
    for _ in range(periods if traces else 0):
        tables = {t.kind: t for t in await tables_in_use(db) if t.llm_work and t.is_open}
        block = await db.fetchval(
            f"INSERT INTO {tables['blocks'].name} (traces, data) VALUES ($1, $2) RETURNING block",
            traces // periods,
            pack_block([row]),
        )
        await db.execute(  # ascending keys load far faster
            f"""INSERT INTO {tables["keys"].name}
                SELECT (((n + random()) / $1 - 0.5) * 1.8446e19)::int8, (random() * 9e18)::int8, $2
                FROM generate_series(0, $1::int - 1) AS n""",
            traces // periods,
            (tables["blocks"].number << PERIOD_SHIFT) + (block << POSITION_BITS),
        )
        await close_period(db, True, older_than=0)
        await pack_keys(db, True, longest_run=86400)
        await db.execute("UPDATE ledger_tables SET drop_after = now() WHERE drop_after IS NOT NULL")
        await drop_unused_tables(db)
    async with db.transaction() as tx:
        await enter(tx, dict.fromkeys(trace_ids, row), {})
