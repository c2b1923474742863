"""What is asked about a canary, and what is answered."""

from datetime import datetime
from typing import Annotated, Literal, Self

from msgspec import Struct
from pydantic import Field, StringConstraints, ValidationError, field_validator, model_validator

from tracegrade.core.config.segments import check_segment
from tracegrade.core.errors import BadInput
from tracegrade.core.formats import amount, percent
from tracegrade.core.pipeline.sharing import Sides
from tracegrade.core.schema import Section
from tracegrade.core.traces.filters import FieldPath

Decision = Literal["worse", "not_worse", "undecided"]

STABLE, CANDIDATE = 0, 1
MARGIN, VALUE_MARGIN = 0.03, 0.1
COLUMNS = "Compares", "Stable", "Candidate", "Worse by", "Interval"

_Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")
]


class Question(Section):
    monitor: _Text
    field: _Text = Field(description="Named as in `segment_by`, such as `attributes.service.version`.")
    stable: _Text
    candidate: _Text
    margin: float = Field(MARGIN, description="How much more often the candidate may fail: 0.03 is 3 points.")
    value_margin: float = Field(VALUE_MARGIN, description="How much worse a mean may be: 0.1 is 10%.")
    since: _Text | None = Field(None, description="A duration ago, or a date. By default, since both ran.")
    graders: list[_Text] = Field([], max_length=100, description="By default, all that can be compared.")
    higher_is_better: list[_Text] = Field([], max_length=100, description="Graders whose number should rise.")

    @classmethod
    def of(cls, /, **given: object) -> Self:
        """Raises BadInput. What is None keeps its default."""
        try:
            return cls.model_validate({key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            problems = (
                ": ".join([*map(str, each["loc"][:1]), each["msg"].removeprefix("Value error, ")])
                for each in error.errors()
            )
            raise BadInput("; ".join(problems)) from None

    @property
    def sides(self) -> Sides:
        return Sides(self.field, self.stable, self.candidate)

    @field_validator("field")
    @classmethod
    def _holds_no_content(cls, field: str) -> str:
        check_segment(FieldPath(field))
        return field

    @field_validator("margin", "value_margin")
    @classmethod
    def _is_a_fraction(cls, margin: float) -> float:
        if not 0 <= margin < 1:
            raise ValueError("write a fraction from 0 to below 1, such as 0.03 for 3%")
        return margin

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if self.stable == self.candidate:
            raise ValueError("the stable value and the candidate are the same")
        return self


class Side(Struct):
    verdicts: int  # passes and failures, or numbers
    value: float | None  # the weighted failure rate, or the mean
    missing: float  # the share of its sampled units that are unknown, errors or still waiting


class GraderDecision(Struct, kw_only=True):
    grader: str
    compares: Literal["failure_rate", "mean"]
    decision: Decision
    # How much worse the candidate is: in failure rate, or as a share of the stable side's mean.
    difference: float | None = None
    interval: tuple[float, float] | None = None
    margin: float
    decided_after: int | None = None  # the candidate's verdicts when this decision was first reached
    verdicts_needed: int | None = None  # about how many more of the candidate's, if the difference holds
    reason: str
    stable: Side
    candidate: Side
    start: datetime | None = None  # of the period in which both sides ran
    end: datetime | None = None

    def cells(self) -> list[str]:
        """Under COLUMNS, in the terminal and the console alike."""
        shown = amount if self.compares == "mean" else percent
        sides = (
            f"{'-' if side.value is None else shown(side.value)} of {side.verdicts:,}"
            for side in (self.stable, self.candidate)
        )
        limits = " to ".join(signed(limit, self.compares) for limit in self.interval or [None])
        return [self.compares.replace("_", " "), *sides, signed(self.difference, self.compares), limits]


class Canary(Struct, kw_only=True):
    monitor: str
    field: str
    stable: str
    candidate: str
    decision: Decision
    reason: str
    graders: list[GraderDecision]
    not_compared: list[str] = []  # graders that give labels, or numbers with no known direction
    advice: str | None = None
    sharing_judge_calls: bool = False
    judge_cost_usd: float | None = None  # of a replay


def signed(difference: float | None, compares: str) -> str:
    if difference is None:
        return "-"
    return f"{difference:+.1%}" if compares == "mean" else f"{difference * 100:+.1f} points"
