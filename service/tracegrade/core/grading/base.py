"""What the entries under `graders` share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic
from pydantic import BeforeValidator

from tracegrade.core.grading.fields import Field, FieldName, details_of
from tracegrade.core.grading.grader import Check, CodeGrader, Grader
from tracegrade.core.grading.host import GraderContext
from tracegrade.core.grading.judge_settings import JudgeSettings
from tracegrade.core.grading.revisions import StoredSpec, stored_form
from tracegrade.core.grading.verdict import Verdict, Yields
from tracegrade.core.schema import Section
from tracegrade.core.traces.model import Trace

Item = TypeVar("Item")
OneOrMore = Annotated[
    list[Item], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


def passing(explanation: str) -> Verdict:
    return Verdict("pass", 1.0, explanation)


def failing(explanation: str) -> Verdict:
    return Verdict("fail", 0.0, explanation)


def either(negate: bool, yes: str, no: str) -> tuple[Verdict, Verdict]:
    """The verdicts for when a condition holds and for when it does not."""
    return (failing(yes), passing(no)) if negate else (passing(yes), failing(no))


class Examples(Section):
    """Plain records that the grader must pass and must fail. `tracegrade check` runs them."""

    must_pass: list[dict[str, Any]] = []
    must_fail: list[dict[str, Any]] = []


class Spec(Section):
    """An entry under `graders`. Each type has a subclass, whose fields are its keys."""

    first_defaults: ClassVar[Mapping[str, Any]] = {}  # of the keys whose default has changed since, or may

    examples: Examples = pydantic.Field(Examples(), exclude=True)

    @property
    def is_judge(self) -> bool:
        return False

    @property
    def revision(self) -> int:
        """Raise it when the same entry may give another verdict on the same trace."""
        return 1

    @property
    def needs_expected(self) -> bool:
        return False

    @abstractmethod
    def build(self, name: str, judging: JudgeSettings | None = None) -> Grader:
        """Only a judge needs `judging`."""

    def stored(self) -> StoredSpec:
        return stored_form(self, self.first_defaults, self.revision)

    @classmethod
    def build_stored(cls, name: str, stored: StoredSpec, context: GraderContext) -> Grader:
        return cls.model_validate({**cls.first_defaults, **stored}, context=context).build(name)


class CodeSpec(Spec):
    """A grader that is a quick function of the trace. Its explanations must not quote the trace."""

    @property
    def yields(self) -> Yields:
        return "pass_fail"

    @abstractmethod
    def reads(self) -> list[Field]:
        """Costly fields of a trace are parsed only if some grader names them here."""

    @abstractmethod
    def check(self) -> Check: ...

    def build(self, name: str, judging: JudgeSettings | None = None) -> Grader:
        return CodeGrader(name, self.stored(), details_of(self.reads()), self.check(), self.yields)


class ValueSpec(CodeSpec):
    """A code grader that tests one value of the trace. Where that is missing, the verdict is `unknown`."""

    of: FieldName = "output"

    @abstractmethod
    def compile(self, field: Field) -> Callable[[Any], Verdict]: ...

    def reads(self) -> list[Field]:
        return [Field(self.of)]

    def check(self) -> Check:
        [field] = self.reads()
        read, test = field.read, self.compile(field)

        def check(trace: Trace) -> Verdict:
            value = read(trace)
            return value if type(value) is Verdict else test(value)

        return check
