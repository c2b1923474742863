"""Enters traces in the ledger, and finds them there."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

import msgspec

from tracegrade.adapters.store.database import Executor, timestamp
from tracegrade.adapters.store.ledger.tables import (
    PERIOD_SHIFT,
    POSITION_BITS,
    LedgerTable,
    open_table,
    tables_for_writing,
    tables_in_use,
    unexpired,
)
from tracegrade.core.pipeline.ledger import DatedRow, LedgerRow, ledger_key, pack_block, unpack_rows

_BLOCK_ROWS = 2**POSITION_BITS
_BLOCKS_IN_PERIOD = 2 ** (PERIOD_SHIFT - POSITION_BITS)
_WANTED = """wanted AS (
    SELECT high, low, trace_id, number - 1 AS position
    FROM unnest($1::int8[], $2::int8[], $3::text[]) WITH ORDINALITY AS given (high, low, trace_id, number))"""

_decode_v1 = msgspec.json.Decoder(LedgerRow).decode


async def enter(
    tx: Executor, with_llm_work: Mapping[str, DatedRow], without: Mapping[str, DatedRow]
) -> set[str]:
    """Record rows under their trace ids. Returns the ids that the ledger already had.

    A row without LLM work does not stand in the way of a later one with it, which then replaces it.
    """
    if not with_llm_work and not without:
        return set()
    tables = await tables_for_writing(tx)
    known = set()
    for llm_work, rows in (True, with_llm_work), (False, without):
        # All writers take their keys in one order, so that none deadlock.
        keyed = sorted([(*ledger_key(trace_id), trace_id) for trace_id in rows])
        for start in range(0, len(keyed), _BLOCK_ROWS):
            highs, lows, trace_ids = zip(*keyed[start : start + _BLOCK_ROWS], strict=True)
            block = pack_block(map(rows.__getitem__, trace_ids))
            entered = await tx.fetchval(_enter_query(tables, llm_work), highs, lows, trace_ids, block)
            if len(entered) < len(trace_ids):
                known |= set(trace_ids) - {trace_ids[position] for position in entered}
    return known


def _enter_query(tables: list[LedgerTable], llm_work: bool) -> str:
    keys, blocks = open_table(tables, "keys", llm_work), open_table(tables, "blocks", llm_work)
    earlier = [table for table in tables if table is not keys and (table.llm_work or not llm_work)]
    return f"""
        WITH {_WANTED},
        known AS ({_search(earlier, tables, only_llm_work=llm_work)}),
        numbered AS (SELECT nextval('{blocks.name}_block_seq') AS block),
        entered AS (
            INSERT INTO {keys.name}
            SELECT high, low, {keys.number << PERIOD_SHIFT} + (block << {POSITION_BITS}) + position
            FROM wanted, numbered WHERE position NOT IN (SELECT position FROM known) ORDER BY position
            ON CONFLICT DO NOTHING RETURNING place % {_BLOCK_ROWS} AS position),
        stored AS (
            INSERT INTO {blocks.name} (block, traces, data)
            SELECT (SELECT block FROM numbered), count(*), $4 FROM entered HAVING count(*) > 0)
        SELECT ARRAY(SELECT position FROM entered)"""


def _search(among: Iterable[LedgerTable], tables: list[LedgerTable], *, only_llm_work: bool) -> str:
    """A query for (position, place, llm_work) of the `wanted` that these tables hold. v1 rows have no place."""
    searches = ["SELECT 0::int8 AS position, 0::int8 AS place, false AS llm_work WHERE false"]
    for table in among:
        if table.kind == "keys":
            probe = f"""SELECT place, {table.llm_work} FROM {table.name}
                        WHERE high = wanted.high AND low = wanted.low AND {unexpired(tables)}"""
        elif table.kind == "run":
            probe = f"""SELECT place, {table.llm_work}
                        FROM {table.name}, unnest(highs, lows, places) AS packed (high, low, place)
                        WHERE bucket = wanted.high >> {table.bucket_shift} AND wanted.high = ANY(highs)
                          AND high = wanted.high AND low = wanted.low AND {unexpired(tables)}"""
        elif table.kind == "v1":
            probe = f"""SELECT NULL::int8, NOT provisional FROM {table.name}
                        WHERE trace_id = wanted.trace_id AND NOT (provisional AND {only_llm_work})"""
        else:
            continue
        # The limit keeps each probe an index lookup, whatever the planner believes of a new table.
        searches.append(f"SELECT position, found.* FROM wanted, LATERAL ({probe} LIMIT 1) AS found")
    return " UNION ALL ".join(searches)


async def _places(db: Executor, trace_ids: Collection[str], *, only_llm_work: bool) -> dict[str, int | None]:
    ids = list(trace_ids)
    tables = await tables_in_use(db) if ids else []
    among = [table for table in tables if table.llm_work or not only_llm_work]
    query = f"WITH {_WANTED} {_search(among, tables, only_llm_work=only_llm_work)} ORDER BY llm_work"
    places = {}
    for start in range(0, len(ids), _BLOCK_ROWS):
        some = ids[start : start + _BLOCK_ROWS]
        for position, place, _ in await db.fetch(query, *zip(*map(ledger_key, some), strict=True), some):
            places[some[position]] = place  # a row with LLM work comes last, and wins
    return places


async def graded_traces(db: Executor, trace_ids: Collection[str]) -> set[str]:
    """Those of these traces that the ledger has, with LLM work."""
    return set(await _places(db, trace_ids, only_llm_work=True))


async def ledger_rows(db: Executor, trace_ids: Collection[str]) -> dict[str, tuple[datetime, LedgerRow]]:
    """The time and row of each of these traces that the ledger has."""
    in_v1 = []
    periods: dict[int, dict[int, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    for trace_id, place in (await _places(db, trace_ids, only_llm_work=False)).items():
        if place is None:
            in_v1.append(trace_id)
        else:
            block = (place >> POSITION_BITS) % _BLOCKS_IN_PERIOD
            periods[place >> PERIOD_SHIFT][block][place % _BLOCK_ROWS] = trace_id

    found = {}
    for period, blocks in periods.items():
        query = f"SELECT block, data FROM ledger_blocks_{period} WHERE block = ANY($1::int[])"
        for block, data in await db.fetch(query, list(blocks)):
            ids = blocks[block]
            for trace_id, (time, row) in zip(ids.values(), unpack_rows(data, ids), strict=True):
                found[trace_id] = timestamp(time), row
    if in_v1:
        rows = await db.fetch("SELECT trace_id, time, outcome FROM ledger_v1 WHERE trace_id = ANY($1)", in_v1)
        found |= {trace_id: (time, _decode_v1(outcome)) for trace_id, time, outcome in rows}
    return found


async def last_trace_at(db: Executor) -> datetime | None:
    tables = await tables_in_use(db)
    times = [table.until for table in tables]
    for llm_work in True, False:
        blocks = open_table(tables, "blocks", llm_work)
        times.append(await db.fetchval(f"SELECT stored_at FROM {blocks.name} ORDER BY block DESC LIMIT 1"))
    return max(filter(None, times), default=None)
