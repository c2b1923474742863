"""One row for each trace. Its primary key is what makes every effect happen once."""

from collections.abc import Collection, Sequence
from datetime import datetime

import msgspec

from tracegrade.adapters.store.database import Executor
from tracegrade.core.pipeline.ledger import LedgerRow
from tracegrade.core.pipeline.outcome import TraceOutcome

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(LedgerRow).decode


async def enter(tx: Executor, outcomes: Sequence[TraceOutcome]) -> set[str]:
    """Record outcomes, which must have distinct ids. Returns the ids that the ledger already had."""
    if not outcomes:
        return set()
    traces = [outcome.assembly for outcome in outcomes]
    known = await tx.fetch(
        """WITH entered AS (
               INSERT INTO ledger (trace_id, time, provisional, outcome)
               SELECT trace_id, to_timestamp(time), provisional, outcome
               FROM unnest($1::text[], $2::float8[], $3::bool[], $4::text[])
                   AS new (trace_id, time, provisional, outcome)
               ORDER BY trace_id COLLATE "C"
               ON CONFLICT (trace_id) DO UPDATE
               SET time = excluded.time, stored_at = now(), provisional = false, outcome = excluded.outcome
               WHERE ledger.provisional AND NOT excluded.provisional
               RETURNING trace_id)
           SELECT unnest($1::text[]) COLLATE "C" EXCEPT SELECT trace_id FROM entered""",
        [trace.trace_id for trace in traces],
        [trace.time for trace in traces],
        [outcome.provisional for outcome in outcomes],
        [
            _encode(LedgerRow(trace.closed, len(trace.fragments), outcome.entries)).decode()
            for trace, outcome in zip(traces, outcomes, strict=True)
        ],
    )
    return {trace_id for (trace_id,) in known}


async def ledger_rows(db: Executor, trace_ids: Collection[str]) -> dict[str, tuple[datetime, LedgerRow]]:
    rows = await db.fetch(
        "SELECT trace_id, time, outcome FROM ledger WHERE trace_id = ANY($1::text[])", list(trace_ids)
    )
    return {trace_id: (time, _decode(outcome)) for trace_id, time, outcome in rows}


async def last_trace_at(db: Executor) -> datetime | None:
    stored_at: datetime | None = await db.fetchval("SELECT max(stored_at) FROM ledger")
    return stored_at
