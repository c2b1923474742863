"""Which trace a typed id means."""

import re

from tracegrade.adapters.store.database import Executor, storable
from tracegrade.adapters.store.ledger import ledger_rows
from tracegrade.adapters.store.samples import units_of_trace

_OTLP_ID = re.compile("[0-9a-fA-F]{32}")


async def spellings(db: Executor, given: str) -> list[str]:
    """The ids that `given` may stand for, the likeliest first.

    OTLP's ids are stored in lower case, and plain records' as they were sent.
    """
    typed = storable(given.strip())
    lower = typed.lower()
    if typed == lower or await _is_known(db, typed):
        return [typed]
    return [lower, typed] if _OTLP_ID.fullmatch(typed) or await _is_known(db, lower) else [typed, lower]


async def _is_known(db: Executor, trace_id: str) -> bool:
    return bool(await ledger_rows(db, [trace_id]) or await units_of_trace(db, trace_id))
