"""Graders that record what they find: `measure` and `category`."""

import re
import sys
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import model_validator

from tracegrade.core.config.segments import holds_no_content
from tracegrade.core.grading.base import OneOrMore, ValueSpec
from tracegrade.core.grading.fields import Field, FieldName
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.judge_settings import JudgeSettings
from tracegrade.core.grading.labels import Label, check_choices, labelled
from tracegrade.core.grading.values import as_json, is_number, length_of
from tracegrade.core.grading.verdict import Verdict, Yields
from tracegrade.core.stats.measures import OTHER_LABEL
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.filters import FieldPath
from tracegrade.core.traces.model import Trace

_DOTTED_ATTRIBUTE = re.compile(r"attributes(\.[\w-]+){2,}")


class _Attribute(Field):
    """As in `segment_by`, the dots may be part of a key: `attributes.gen_ai.request.model`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._find = FieldPath(name).value

    def read(self, trace: Trace) -> Any:
        found = self._find(trace)
        return self.gap(trace) or (self.unmatched if found is None else found)


class _RecordingSpec(ValueSpec):
    def reads(self) -> list[Field]:
        return [_Attribute(self.of) if _DOTTED_ATTRIBUTE.fullmatch(self.of) else Field(self.of)]


class MeasureSpec(_RecordingSpec):
    type: Literal["measure"]
    measure: Literal["value", "length"] = "value"

    @property
    def yields(self) -> Yields:
        return "number"

    def compile(self, field: Field) -> Callable[[Any], Verdict]:
        no_number = Verdict("unknown", None, f"{field.name} is not a number")

        def length(value: Any) -> Verdict:
            return Verdict("pass", value=float(length_of(value)))

        def number(value: Any) -> Verdict:
            found = as_json(value)
            # NaN fails the comparison too.
            if is_number(found) and abs(found) <= sys.float_info.max:
                return Verdict("pass", value=float(found))
            return no_number

        def total(values: list[Any]) -> Verdict:
            numbers = [number(value).value for value in values]
            return no_number if None in numbers else number(sum(filter(None, numbers)))

        return length if self.measure == "length" else total if field.is_many else number


class CategorySpec(_RecordingSpec):
    type: Literal["category"]
    of: FieldName
    choices: list[Label] = []  # any other value is `(other)`
    failing: OneOrMore[Label] = []

    @model_validator(mode="after")
    def _labels_are_not_content(self) -> Self:
        check_choices(self.choices, self.failing)
        if not self.choices and not holds_no_content(self.of):
            raise ValueError(
                f"labels reach metrics, and `{self.of}` may hold content or name a person; "
                "list the labels that it can have under `choices`"
            )
        return self

    @property
    def yields(self) -> Yields:
        return "pass_fail" if self.failing else "label"

    def build(self, name: str, judging: JudgeSettings | None = None) -> Grader:
        grader = super().build(name, judging)
        grader.stated_labels = frozenset((*self.choices, *self.failing, OTHER_LABEL))
        return grader

    def compile(self, field: Field) -> Callable[[Any], Verdict]:
        stated = {
            label.casefold(): labelled(label, self.failing, f"{field.name} is {label}")
            for label in self.choices or self.failing
        }
        other = labelled(OTHER_LABEL, self.failing, f"{field.name} is none of the choices")
        no_label = Verdict("unknown", None, f"{field.name} is not a single value")

        def sort(value: Any) -> Verdict:
            if isinstance(value, list) and len(value) == 1:  # as OpenTelemetry records a finish reason
                value = value[0]
            if not isinstance(value, str | int | float):
                return no_label
            if not (label := as_text(value).strip()):
                return field.unmatched
            return stated.get(label.casefold()) or (other if self.choices else labelled(label, self.failing))

        return sort
