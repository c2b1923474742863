"""The tables that make up the ledger, as `ledger_tables` lists them.

Traces are written to the open *period*, which has two tables:

- `blocks` holds their rows, a batch to a compressed block.
- `keys` maps the hash of each id to the *place* of its row. Its primary key decides between writers.

Random keys dirty every page of an index, and PostgreSQL logs each dirty page whole after a checkpoint.
So a period is short, and once it closes its keys are packed into a *run*, which is written in order and
never changed. Runs are merged, so that a lookup reads only a few.

Traces without LLM work have periods and runs of their own, since they expire sooner.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from tracegrade.adapters.store.database import Executor

# A place is one integer: the period's number, then the block's, then the row's position in the block.
POSITION_BITS = 10
PERIOD_SHIFT = 40


class LedgerTable(Struct):
    name: str
    kind: Literal["blocks", "keys", "run", "v1"]  # v1 is the first version's table, a row to a trace
    llm_work: bool
    number: int
    since: datetime | None
    until: datetime | None
    traces: int
    bucket_shift: int

    @property
    def is_open(self) -> bool:
        return self.until is None


_COLUMNS = ", ".join(LedgerTable.__struct_fields__)


async def tables_in_use(db: Executor) -> list[LedgerTable]:
    """Oldest first. A table outlives its use by minutes, so the list can be read from without a lock."""
    rows = await db.fetch(f"SELECT {_COLUMNS} FROM ledger_tables WHERE drop_after IS NULL ORDER BY until")
    return [LedgerTable(*row) for row in rows]


async def tables_for_writing(tx: Executor) -> list[LedgerTable]:
    """The open periods stay open until the transaction ends."""
    return [
        LedgerTable(*row) for row in await tx.fetch(f"SELECT {_COLUMNS} FROM ledger_tables_for_writing()")
    ]


def open_table(tables: list[LedgerTable], kind: str, llm_work: bool) -> LedgerTable:
    return next(t for t in tables if t.kind == kind and t.llm_work == llm_work and t.is_open)


def unexpired(tables: list[LedgerTable]) -> str:
    """A condition on `place`. A run may still hold the keys of periods whose blocks have expired."""
    periods = ",".join(str(table.number) for table in tables if table.kind == "blocks")
    return f"place >> {PERIOD_SHIFT} = ANY('{{{periods}}}'::int8[])"
