"""The `python` grader: a user's function, which `adapters.python_host` runs."""

from typing import Any, Literal

import pydantic
from pydantic import PrivateAttr, ValidationInfo, model_validator

from tracegrade.core.errors import BadInput
from tracegrade.core.grading.base import Spec
from tracegrade.core.grading.fields import Field, FieldName
from tracegrade.core.grading.grader import CodeGrader, Grader
from tracegrade.core.grading.host import PythonHost, RunningFunction, python_host
from tracegrade.core.grading.judge_settings import JudgeSettings
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.schema import Duration
from tracegrade.core.traces.model import DETAILS, Trace


class PythonSpec(Spec):
    type: Literal["python"]
    function: str = pydantic.Field(pattern=r"^\w+(\.\w+)*:\w+$")
    of: FieldName | None = None  # by default the function gets the whole trace
    timeout: Duration = 1
    source: str  # of the function's module, read when the configuration is
    _host: PythonHost = PrivateAttr()

    @model_validator(mode="before")
    @classmethod
    def _read_source(cls, entry: Any, info: ValidationInfo) -> Any:
        if not isinstance(entry, dict):
            return entry
        module, _, name = str(entry.get("function", "")).replace(":", ".").rpartition(".")
        if not module or not all(part.isidentifier() for part in (*module.split("."), name)):
            raise ValueError("give `function` as an import path, such as my_checks:is_polite")
        entry = entry | {"function": f"{module}:{name}"}
        if "source" in entry:  # a stored version
            return entry
        return entry | {"source": python_host(info.context).source(entry["function"])}

    def model_post_init(self, context: Any) -> None:
        self._host = python_host(context)

    def build(self, name: str, judging: JudgeSettings | None = None) -> Grader:
        return PythonGrader(name, self, self._host.load(self.function, self.source, self.timeout))


class PythonGrader(CodeGrader):
    quotes_content = True

    def __init__(self, name: str, spec: PythonSpec, function: RunningFunction) -> None:
        self._function = function
        field = Field(spec.of or "output")

        def check(trace: Trace) -> Verdict:
            value = field.read(trace)
            if isinstance(value, Verdict):
                return value
            return function.run(value if spec.of else trace)

        super().__init__(name, spec.stored(), field.details if spec.of else DETAILS, check)

    def start(self) -> None:
        if problem := self._function.start():
            raise BadInput(f"graders.{self.name}: {problem}")
