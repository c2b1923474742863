"""Every type of entry under `graders`."""

from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from tracegrade.core.grading.checks.equality import ExactSpec, JsonPathSpec
from tracegrade.core.grading.checks.python import PythonSpec
from tracegrade.core.grading.checks.runtime import NoErrorSpec, RangeSpec
from tracegrade.core.grading.checks.schemas import JsonSchemaSpec
from tracegrade.core.grading.checks.text import ContainsSpec, PiiSpec, RegexSpec
from tracegrade.core.grading.checks.tools import ToolsSpec
from tracegrade.core.grading.grader import Grader, JudgeGrader
from tracegrade.core.grading.rubric import JudgeSpec

GraderSpec = Annotated[
    ExactSpec
    | ContainsSpec
    | RegexSpec
    | JsonPathSpec
    | JsonSchemaSpec
    | RangeSpec
    | NoErrorSpec
    | PiiSpec
    | ToolsSpec
    | PythonSpec
    | JudgeSpec,
    Field(discriminator="type"),
]


def grader_from_spec(name: str, spec: dict[str, Any]) -> Grader:
    """The grader whose `.spec` this is, with the same version."""
    if spec["type"] == "judge":
        return JudgeGrader(name, spec)
    return _adapter().validate_python(spec).build(name, {})


@cache
def _adapter() -> TypeAdapter[GraderSpec]:
    return TypeAdapter(GraderSpec)
