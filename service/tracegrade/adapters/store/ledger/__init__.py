"""One row for each trace. Entering it is what makes every effect of the trace happen once."""

from tracegrade.adapters.store.ledger.rows import enter, graded_traces, last_trace_at, ledger_rows

__all__ = ["enter", "graded_traces", "last_trace_at", "ledger_rows"]
