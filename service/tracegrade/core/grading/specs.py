"""Every type of entry under `graders`. A new type is registered by adding it to `GraderSpec`."""

from typing import Annotated, get_args

from pydantic import Field

from tracegrade.core.grading.base import Spec
from tracegrade.core.grading.checks.equality import ExactSpec, JsonPathSpec
from tracegrade.core.grading.checks.measures import CategorySpec, MeasureSpec
from tracegrade.core.grading.checks.python import PythonSpec
from tracegrade.core.grading.checks.runtime import NoErrorSpec, RangeSpec
from tracegrade.core.grading.checks.schemas import JsonSchemaSpec
from tracegrade.core.grading.checks.text import ContainsSpec, PiiSpec, RegexSpec
from tracegrade.core.grading.checks.tools import ToolsSpec
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.host import PythonHost
from tracegrade.core.grading.judge_spec import JudgeSpec
from tracegrade.core.grading.revisions import StoredSpec
from tracegrade.core.versions import content_version

GraderSpec = Annotated[
    ExactSpec
    | ContainsSpec
    | RegexSpec
    | JsonPathSpec
    | JsonSchemaSpec
    | RangeSpec
    | MeasureSpec
    | CategorySpec
    | NoErrorSpec
    | PiiSpec
    | ToolsSpec
    | PythonSpec
    | JudgeSpec,
    Field(discriminator="type"),
]

SPEC_TYPES: dict[str, type[Spec]] = {
    get_args(spec.model_fields["type"].annotation)[0]: spec for spec in get_args(get_args(GraderSpec)[0])
}


def grader_from_spec(name: str, stored: StoredSpec, python: PythonHost) -> Grader:
    """The grader whose `.spec` this is, with the same version. Raises ValueError if it is no such thing."""
    if stored.get("type") not in SPEC_TYPES:
        raise ValueError(f"there is no grader type {stored.get('type')!r}")
    keys = {key: value for key, value in stored.items() if key != "revision"}
    grader = SPEC_TYPES[stored["type"]].build_stored(name, keys, {"python": python})
    version = content_version(stored)
    grader.spec, grader.version, grader.outdated = stored, version, version != grader.version
    return grader
