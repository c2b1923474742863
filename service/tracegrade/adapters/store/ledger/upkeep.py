"""Closes the ledger's periods, packs their keys into runs, and drops what has expired.

Every step may be interrupted, or run by two processes at once. Writers are correct without any of them.
"""

import contextlib
from datetime import timedelta

import asyncpg

from tracegrade.adapters.store.checkpoints import pipeline_clock
from tracegrade.adapters.store.database import Database, Executor
from tracegrade.adapters.store.ledger.tables import LedgerTable, open_table, tables_in_use, unexpired

_PERIODS_IN_RETENTION = 96
_MAX_KEYS_BYTES = 64 * 2**20  # about 1.3 million traces
_SHARE_KEPT_WITHOUT_LLM_WORK = 1 / 24
_KEYS_IN_BUCKET = 48  # at most, on average: a bucket's row stays too small for PostgreSQL to compress it
_KEYS_IN_STATEMENT = 250_000
# Readers may still hold a list that names a table which has just gone out of use.
_RETIRE = "UPDATE ledger_tables SET drop_after = now() + interval '3 minutes' WHERE drop_after IS NULL"


async def maintain_ledger(db: Database, retention: float) -> int:
    """Returns how many traces expired."""
    expired, lifetimes = 0, {True: retention, False: retention * _SHARE_KEPT_WITHOUT_LLM_WORK}
    for llm_work, seconds in lifetimes.items():
        with contextlib.suppress(asyncpg.LockNotAvailableError):
            await close_period(db, llm_work, older_than=retention / _PERIODS_IN_RETENTION)
        expired += await _expire(db, llm_work, seconds)
    await drop_unused_tables(db)
    for llm_work, seconds in lifetimes.items():
        await pack_keys(db, llm_work, longest_run=seconds / 2)
    return expired


async def close_period(db: Database, llm_work: bool, older_than: float) -> None:
    """Open a new period, if the open one has grown large or its first trace is that many seconds old."""
    tables = await tables_in_use(db)
    keys, blocks = open_table(tables, "keys", llm_work), open_table(tables, "blocks", llm_work)
    if not await db.fetchval(
        f"""SELECT stored_at <= now() - make_interval(secs => $1) OR pg_relation_size('{keys.name}') > $2
            FROM {blocks.name} ORDER BY block LIMIT 1""",
        older_than,
        _MAX_KEYS_BYTES,
    ):
        return
    async with db.transaction() as tx:
        # Writers queue behind a request for the lock, so give up soon and try again the next time.
        await tx.execute("SET LOCAL lock_timeout = '2s'")
        await tx.execute("SELECT pg_advisory_xact_lock(hashtext('ledger period'))")
        if await tx.fetch(
            f"""UPDATE ledger_tables SET (since, until, traces) =
                    (SELECT min(stored_at), max(stored_at), sum(traces) FROM {blocks.name})
                WHERE number = $1 AND until IS NULL RETURNING 1""",
            blocks.number,
        ):
            await tx.execute("SELECT open_ledger_period($1)", llm_work)
            tables = await tables_in_use(tx)
            keys, blocks = open_table(tables, "keys", llm_work), open_table(tables, "blocks", llm_work)
            await _share(tx, f"{keys.name}, {blocks.name}", sequence=f"{blocks.name}_block_seq")


async def _share(tx: Executor, tables: str, sequence: str | None = None) -> None:
    """Whoever may read or add to `ledger_tables` may do so with new tables: other roles' users, and backups."""
    for privilege, users in await tx.fetch(
        """SELECT privilege_type,
                  string_agg(CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', ')
           FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
           WHERE oid = 'ledger_tables'::regclass AND privilege_type IN ('SELECT', 'INSERT') GROUP BY 1"""
    ):
        await tx.execute(f"GRANT {privilege} ON {tables} TO {users}")
        if sequence:
            use = "USAGE" if privilege == "INSERT" else "SELECT"
            await tx.execute(f"GRANT {use} ON SEQUENCE {sequence} TO {users}")


async def _expire(db: Executor, llm_work: bool, seconds: float) -> int:
    """A stream that is read again from its checkpoint, however much later, must find what it had finished.

    So must a repeat that was sent in time and waits in a backlog: for that, age goes by the slowest running
    stream's clock, or by the last to stop.
    """
    rows = await db.fetch(
        f"""{_RETIRE} AND llm_work = $1 AND until < now() - make_interval(secs => $2)
            AND NOT (llm_work AND EXISTS (
                SELECT FROM checkpoints
                WHERE coalesce(resume, 0) < high_water AND replay_since <= until AND updated_at >= since
                UNION ALL
                SELECT FROM checkpoints
                HAVING least(max(clock), to_timestamp($3)) - make_interval(secs => $2) <= until
                   AND max(updated_at) >= since))
            RETURNING kind, traces""",
        llm_work,
        seconds,
        await pipeline_clock(db),
    )
    return sum(traces for kind, traces in rows if kind == "blocks")


async def drop_unused_tables(db: Database) -> None:
    for (name,) in await db.fetch("SELECT name FROM ledger_tables WHERE drop_after <= now()"):
        with contextlib.suppress(asyncpg.LockNotAvailableError):
            async with db.transaction() as tx:
                if await tx.fetch(
                    "DELETE FROM ledger_tables WHERE name = $1 AND drop_after <= now() RETURNING 1", name
                ):
                    # A backup may hold it, and a parallel pg_dump fails if anyone waits for its tables.
                    await tx.execute(f"LOCK TABLE {name} NOWAIT; DROP TABLE {name}")


async def pack_keys(db: Database, llm_work: bool, longest_run: float) -> None:
    """Pack the keys of closed periods into one run, with the latest runs that are not much larger.

    Runs thus double in size, so a key is rewritten only a few times. One that spans `longest_run` seconds
    is left alone, so that it can be dropped soon after its first keys expire.
    """
    tables = await tables_in_use(db)
    closed = [table for table in tables if table.llm_work == llm_work and not table.is_open]
    sources = [table for table in closed if table.kind == "keys"]
    if not sources:
        return
    latest = sources[-1].until
    for run in reversed([table for table in closed if table.kind == "run"]):
        assert latest and run.since
        too_large = run.traces > 1.5 * sum(source.traces for source in sources)
        if too_large or latest - run.since > timedelta(seconds=longest_run):
            break
        sources.append(run)
    name = await _write_run(db, sources, unexpired(tables))
    names = [source.name for source in sources]
    async with db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock(hashtext('ledger runs'))")
        query = "SELECT count(*) FROM ledger_tables WHERE name = ANY($1) AND drop_after IS NULL"
        if await tx.fetchval(query, names) < len(names):  # another process was quicker
            await tx.execute("UPDATE ledger_tables SET drop_after = now() WHERE name = $1", name)
        elif await tx.fetch("UPDATE ledger_tables SET drop_after = NULL WHERE name = $1 RETURNING 1", name):
            await tx.execute(f"{_RETIRE} AND name = ANY($1)", names)


async def _write_run(db: Database, sources: list[LedgerTable], unexpired_place: str) -> str:
    """Returns the name of a table that is not yet in use. If this stops midway, the table is dropped in time."""
    traces = sum(source.traces for source in sources)
    bucket_shift = 64 - max(1, (traces // _KEYS_IN_BUCKET).bit_length())
    async with db.transaction() as tx:
        name: str = await tx.fetchval(
            """INSERT INTO ledger_tables
               SELECT 'ledger_run_' || number, 'run', $1, number, $2, $3, $4, $5, now() + interval '10 minutes'
               FROM nextval('ledger_table_numbers') AS number RETURNING name""",
            sources[0].llm_work,
            min(source.since for source in sources if source.since),
            max(source.until for source in sources if source.until),
            traces,
            bucket_shift,
        )
        await tx.execute(
            f"""CREATE TABLE {name} (bucket bigint PRIMARY KEY, highs bigint[], lows bigint[], places bigint[])
                WITH (autovacuum_enabled = false)"""  # nothing in it ever changes
        )
        await _share(tx, name)
    keys = " UNION ALL ".join(map(_keys_in_range, sources))
    step = 2 ** max(bucket_shift, 64 - (traces // _KEYS_IN_STATEMENT).bit_length())
    for first in range(-(2**63), 2**63, step):
        async with db.transaction() as tx:
            await tx.execute("SET LOCAL work_mem = '64MB'")
            await tx.execute(
                f"""INSERT INTO {name}
                    SELECT high >> {bucket_shift}, array_agg(high), array_agg(low), array_agg(place)
                    FROM ({keys}) AS keys WHERE high BETWEEN $1 AND $2 AND {unexpired_place}
                    GROUP BY 1 ORDER BY 1""",
                first,
                first + step - 1,
            )
            await tx.execute(
                "UPDATE ledger_tables SET drop_after = now() + interval '10 minutes' WHERE name = $1", name
            )
        # A row's first reader marks it as committed, which dirties its page. Do that while the pages are
        # still in memory, or lookups would write each of them out again and again.
        await db.execute(
            f"SELECT count(highs) FROM {name} WHERE bucket BETWEEN $1 AND $2",
            first >> bucket_shift,
            (first + step - 1) >> bucket_shift,
        )
    return name


def _keys_in_range(table: LedgerTable) -> str:
    if table.kind == "keys":
        return f"SELECT high, low, place FROM {table.name}"
    return f"""SELECT unnest(highs) AS high, unnest(lows) AS low, unnest(places) AS place FROM {table.name}
               WHERE bucket BETWEEN $1::int8 >> {table.bucket_shift} AND $2::int8 >> {table.bucket_shift}"""
