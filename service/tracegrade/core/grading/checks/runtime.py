"""Graders of how a request ran: `range` and `no_error`."""

import math
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import FiniteFloat, model_validator

from tracegrade.core.grading.base import CodeSpec, ValueSpec, failing, passing
from tracegrade.core.grading.fields import Field
from tracegrade.core.grading.grader import Check
from tracegrade.core.grading.values import as_json, is_number, length_of
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.traces.model import Trace


class RangeSpec(ValueSpec):
    type: Literal["range"]
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None
    measure: Literal["value", "length"] = "value"

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is greater than `max`, so nothing could pass")
        return self

    def compile(self, field: Field) -> Callable[[Any], Verdict]:
        low = -math.inf if self.min is None else self.min
        high = math.inf if self.max is None else self.max
        subject = field.name if self.measure == "value" else f"the length of {field.name}"
        inside = passing(f"{subject} is in range")
        below, above = failing(f"{subject} is below {low:.15g}"), failing(f"{subject} is above {high:.15g}")
        no_number = failing(f"{subject} is not a number")

        def test_length(value: Any) -> Verdict:
            length = length_of(value)
            return below if length < low else above if length > high else inside

        def test_number(value: Any) -> Verdict:
            number = as_json(value)
            if not is_number(number) or number != number:  # NaN is neither below nor above
                return no_number
            return below if number < low else above if number > high else inside

        def test_each(values: list[Any]) -> Verdict:
            return next((verdict for verdict in map(test_number, values) if verdict is not inside), inside)

        return test_length if self.measure == "length" else test_each if field.is_many else test_number


class NoErrorSpec(CodeSpec):
    type: Literal["no_error"]
    tools: bool = False  # a failed tool call counts, even if the application recovered

    def reads(self) -> list[Field]:
        return [Field("tool_calls")] if self.tools else []

    def check(self) -> Check:
        clean, failed = passing("no error was recorded"), failing("the trace ended in an error")
        tool_failed, calls = failing("a tool call failed"), Field("tool_calls")
        error = Field("error")

        def check(trace: Trace) -> Verdict:
            if trace.error:
                return failed
            if self.tools and any(call.error for call in trace.tool_calls):
                return tool_failed
            if not trace.gaps:
                return clean
            return error.gap(trace) or (self.tools and calls.gap(trace)) or clean

        return check
