"""What spans tell that come after their trace's verdict."""

from collections.abc import Sequence

from msgspec import Struct

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.ledger import ledger_rows
from tracegrade.adapters.store.pauses import note_partial_verdicts, note_pauses
from tracegrade.core.pipeline.outcome import TraceOutcome


class Late(Struct):
    spans: dict[str, int] = {}  # by trace
    partial_verdicts: int = 0


async def record_late(tx: Executor, repeated: Sequence[TraceOutcome], max_age: float) -> Late:
    """A repeat is harmless if the trace came whole both times. Otherwise the verdict may lack these spans.

    If a rootless trace has gone on with LLM work or its root, that is stored, and so is its sender's pause.
    """
    late = Late()
    continued_at: dict[str, float] = {}
    pauses: dict[int, float] = {}
    rows = await ledger_rows(tx, [outcome.assembly.trace_id for outcome in repeated]) if repeated else {}
    for outcome in repeated:
        trace = outcome.assembly
        if trace.trace_id not in rows:
            continue
        closed_at, row = rows[trace.trace_id]
        if not trace.replayed and {trace.closed, row.closed} != {"complete"}:
            late.spans[trace.trace_id] = len(trace.fragments)
        graded = row.rootless
        if graded and (trace.rooted or not outcome.provisional) and graded.lacks_any(trace.fragments):
            continued_at.setdefault(trace.trace_id, max(trace.opened, closed_at.timestamp()))
            pause = graded.waited + continued_at[trace.trace_id] - closed_at.timestamp()
            if graded.sender and pause < max_age:  # no wait would have bridged a longer one
                pauses[graded.sender] = max(pause, pauses.get(graded.sender, 0))
    if continued_at:
        late.partial_verdicts = await note_partial_verdicts(tx, continued_at)
        await note_pauses(tx, pauses)
    return late
