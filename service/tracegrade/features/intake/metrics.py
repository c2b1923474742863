"""This process's own view of the pipeline. Quality metrics come from PostgreSQL instead."""

import time
from collections.abc import Iterable
from typing import get_args

from prometheus_client import Counter, Gauge

from tracegrade.core.pipeline.assembly import Assembler, Closing

TRACES = Counter("tracegrade_traces", "Traces closed, by how.", ["closed"])
SPANS = Counter("tracegrade_spans", "Spans and records in closed traces.")
LATE_SPANS = Counter("tracegrade_late_spans", "Spans that came after their trace had closed.")
PARTIAL_VERDICTS = Counter("tracegrade_partial_verdicts", "Traces graded without a root that then went on.")
DEAD_LETTERS = Counter("tracegrade_dead_letters", "Input that could not be read.")
UNKEYED_RECORDS = Counter("tracegrade_unkeyed_records", "Records without a key on a topic declared keyed.")
FAILURES = Counter("tracegrade_consumer_failures", "Times that a Kafka consumer had to start over.")
LAG = Gauge("tracegrade_consumer_lag_records", "Records not yet read.", ["topic", "partition"])
CLOCK_LAG = Gauge("tracegrade_clock_lag_seconds", "How far this process's slowest clock is behind.")
BUFFER = Gauge("tracegrade_buffer_bytes", "Bytes of open traces.")
BUFFER_LIMIT = Gauge("tracegrade_buffer_limit_bytes", "The configured assembly buffer.")
MISSING_TOPICS = Gauge("tracegrade_missing_topics", "Configured source topics that do not exist.")

for _closing in (*get_args(Closing), "duplicate"):
    TRACES.labels(_closing)

_watched: dict[Assembler, float] = {}  # and since when


def watch(assembler: Assembler) -> None:
    _watched[assembler] = time.time()


def unwatch(assemblers: Iterable[Assembler]) -> None:
    for assembler in assemblers:
        del _watched[assembler]


def _clock_lag() -> float:
    """A clock that has yet to start is as far behind as it has been waiting."""
    clocks = (assembler.clock if assembler.clock > 0 else since for assembler, since in _watched.items())
    return time.time() - min(clocks) if _watched else 0


BUFFER.set_function(lambda: sum(assembler.size for assembler in _watched))
CLOCK_LAG.set_function(_clock_lag)
