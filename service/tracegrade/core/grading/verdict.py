"""What grading concludes."""

from typing import Literal

from msgspec import Struct

Outcome = Literal["pass", "fail", "unknown", "error"]
# What a grader's verdicts carry: a pass or a fail, a number in `value`, or a label in `label`.
Yields = Literal["pass_fail", "number", "label"]

# In the explanation of an `error` that is about the content itself. Such units are queued for review.
DECLINED = "the judge declined this content"


class JudgeCall(Struct, kw_only=True):
    """One call to a judge model, and what it cost."""

    verdict: Outcome
    score: float | None = None
    explanation: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None  # None when the model has no known price
    label: str | None = None  # one of the judge's `choices`


class Verdict(Struct, frozen=True, gc=False):
    """`unknown` means the evidence is missing; `error` means the grader could not do its job.

    A grader that only measures or sorts gives `pass` with its `value` or `label`, and has no pass rate.
    """

    verdict: Outcome
    score: float | None = None  # how good, from 0 to 1
    explanation: str = ""
    value: float | None = None  # a measurement, in the grader's own unit
    label: str | None = None
    judge_model: str | None = None
    calls: tuple[JudgeCall, ...] = ()  # a code grader makes none
    disagreement: bool = False  # among a judge's repeated calls
    votes: tuple[int, int] | None = None  # how many of them passed and decided, when several decided
    rated: bool = True  # False in a run, for a grader that only measures or sorts

    @property
    def number(self) -> float | None:
        """What is averaged: the measurement, or a judge's score."""
        return self.score if self.value is None and self.judge_model else self.value
