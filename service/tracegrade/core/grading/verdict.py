"""What grading concludes."""

from typing import Literal

from msgspec import Struct

Outcome = Literal["pass", "fail", "unknown", "error"]


class Verdict(Struct, frozen=True, gc=False):
    """`unknown` means the evidence is missing; `error` means the grader could not do its job."""

    verdict: Outcome
    score: float | None = None
    explanation: str = ""


class JudgeCall(Struct, kw_only=True):
    """One call to a judge model, and what it cost."""

    verdict: Outcome
    score: float | None = None
    explanation: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None  # None when the model has no known price


class Judgement(Struct, kw_only=True):
    """A verdict with the calls behind it. A code grader's has no calls."""

    verdict: Outcome
    score: float | None = None
    explanation: str = ""
    judge_model: str | None = None
    calls: list[JudgeCall] = []
    disagreement: bool = False
