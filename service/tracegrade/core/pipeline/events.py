"""Live verdicts as the user's own systems are told of them. An event holds no content."""

from hashlib import blake2b

from msgspec import Struct

from tracegrade.core.grading.verdict import Judgement, Outcome, Verdict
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

    @classmethod
    def of(cls, subject: Subject, posting: SeriesAttribution, verdict: Verdict | Judgement) -> "VerdictEvent":
        return cls(
            subject.trace_id,
            subject.span_id,
            posting.time,
            posting.monitor,
            posting.grader,
            posting.grader_version,
            posting.policy_version,
            verdict.judge_model if isinstance(verdict, Judgement) else None,
            verdict.verdict,
            verdict.score,
            posting.weight,
        )

    @property
    def id(self) -> str:
        """The same on each delivery, and after a replay. A verdict that replaces an error has its own."""
        parts = self.trace_id, self.span_id or "", self.monitor, self.grader, self.grader_version
        return blake2b("\n".join([*parts, self.verdict]).encode(), digest_size=16).hexdigest()
