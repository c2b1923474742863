"""What the entries under `graders` share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import BeforeValidator, ValidationInfo

from tracegrade.core.grading.fields import Field, FieldName
from tracegrade.core.grading.grader import Check, CodeGrader, Grader
from tracegrade.core.grading.verdict import Verdict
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


def config_directory(info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("directory") or ".").absolute()


def read_beside_config(name: object, info: ValidationInfo) -> str:
    path = config_directory(info) / Path(str(name)).expanduser()
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


class Examples(Section):
    """Plain records that the grader must pass and must fail. `tracegrade check` runs them."""

    must_pass: list[dict[str, Any]] = []
    must_fail: list[dict[str, Any]] = []


class Spec(Section):
    examples: Examples = pydantic.Field(Examples(), exclude=True)

    @abstractmethod
    def build(self, name: str, judging: Mapping[str, Any]) -> Grader:
        """`judging` holds the settings outside this entry that shape a judge's verdicts."""

    def resolved(self) -> dict[str, Any]:
        """Without defaults, so that adding a key to the product changes no version."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class ValueSpec(Spec):
    """A code grader that tests one value of the trace."""

    of: FieldName = "output"

    @abstractmethod
    def compile(self, field: Field) -> Callable[[Any], Verdict]: ...

    def build(self, name: str, judging: Mapping[str, Any]) -> Grader:
        field = Field(self.of)
        return CodeGrader(name, self.resolved(), field.details, _on_value(field, self.compile(field)))


def _on_value(field: Field, test: Callable[[Any], Verdict]) -> Check:
    read = field.read

    def check(trace: Trace) -> Verdict:
        value = read(trace)
        return value if type(value) is Verdict else test(value)

    return check
