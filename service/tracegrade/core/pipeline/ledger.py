"""A trace's ledger row: how it closed and what each monitor decided. It holds no content."""

from typing import Literal

from msgspec import Struct

from tracegrade.core.grading.verdict import Outcome
from tracegrade.core.pipeline.assembly import Closing

Decision = Literal["graded", "pending", "filtered", "not_sampled", "incomplete"]


# Arrays keep the row thin. They are a stored format: add fields only at the end, with defaults.
class LedgerVerdict(Struct, array_like=True, gc=False):
    grader: str
    grader_version: str
    verdict: Outcome | None  # None when a judge was asked: its verdict is stored apart
    score: float | None = None
    explanation: str = ""
    value: float | None = None
    label: str | None = None  # only one that the grader's configuration lists: any other could be content


class LedgerEntry(Struct, array_like=True, gc=False):
    """One monitor's decision on the trace, or on one of its spans."""

    monitor: str
    policy_version: str
    decision: Decision
    probability: float | None = None
    verdicts: list[LedgerVerdict] = []
    reason: str = ""
    span_id: str | None = None


class LedgerRow(Struct, array_like=True, gc=False):
    closed: Closing
    spans: int
    entries: list[LedgerEntry]
