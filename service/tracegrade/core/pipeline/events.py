"""Live verdicts as the user's own systems are told of them. An event holds no content."""

from hashlib import blake2b

from msgspec import Struct

from tracegrade.core.grading.verdict import Outcome, Verdict
from tracegrade.core.pipeline.effects import SeriesAttribution, Subject


class VerdictEvent(Struct, array_like=True, gc=False):
    trace_id: str
    span_id: str | None
    time: float
    monitor: str
    grader: str
    grader_version: str
    policy_version: str
    judge_model: str | None
    verdict: Outcome
    score: float | None
    weight: float
    value: float | None = None
    label: str | None = None
    rated: bool = True  # False if the grader only measures or sorts
    missing_since: float | None = None  # when a trace store first said that it lacks the trace

    @classmethod
    def of(cls, subject: Subject, attribution: SeriesAttribution, verdict: Verdict) -> "VerdictEvent":
        return cls(
            subject.trace_id,
            subject.span_id,
            attribution.time,
            attribution.monitor,
            attribution.grader,
            attribution.grader_version,
            attribution.policy_version,
            verdict.judge_model,
            verdict.verdict,
            verdict.score,
            attribution.weight,
            verdict.value,
            verdict.label,
            attribution.rated,
        )

    @property
    def id(self) -> str:
        """The same on each delivery, and after a replay. A verdict that replaces an error has its own."""
        parts = self.trace_id, self.span_id or "", self.monitor, self.grader, self.grader_version
        return blake2b("\n".join([*parts, self.verdict]).encode(), digest_size=16).hexdigest()
