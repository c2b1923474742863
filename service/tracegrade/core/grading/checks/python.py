"""The `python` grader: a user's function, which `adapters.python_host` runs."""

import re
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal, Self

import pydantic
from pydantic import ByteSize, JsonValue, PrivateAttr, ValidationInfo, model_validator

from tracegrade.core.errors import BadInput
from tracegrade.core.grading.base import OneOrMore, Spec
from tracegrade.core.grading.fields import Field, FieldName
from tracegrade.core.grading.grader import FunctionCall, Grader, finished
from tracegrade.core.grading.host import (
    FunctionPlan,
    PythonHost,
    Returned,
    RunningFunction,
    TemporaryFailure,
    python_host,
)
from tracegrade.core.grading.judge_settings import JudgeSettings
from tracegrade.core.grading.labels import labelled
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.schema import Duration, Fraction
from tracegrade.core.traces.limits import MIB
from tracegrade.core.traces.model import DETAILS, Trace

_EVEN_SCORE = 0.5
_QUOTED = re.compile(r"""["']([\w][\w ./-]{0,79})(?=["'])""")  # a label that the module spells out
_MODEL_SECONDS, _LOCAL_SCORER_SECONDS = 60, 10  # scorers import much at their first call
_SCORER_FIELDS = ("input", "expected", "documents", "tool_calls", "attributes", "duration_ms")


class PythonSpec(Spec):
    type: Literal["python"]
    function: str = pydantic.Field(pattern=r"^\w+(\.\w+)*:\w+$")
    of: FieldName | None = None  # by default the function gets the whole trace
    scorer: bool = False  # of another library; found out from the source unless given
    arguments: dict[str, JsonValue] = pydantic.Field({}, alias="with")
    local: bool = True  # it calls no model, so it may see every trace, unredacted
    returns: Literal["verdict", "number", "label"] = "verdict"
    threshold: Fraction | None = None  # the lowest score that passes
    failing: OneOrMore[str] = []  # the labels that fail
    timeout: Duration = 1
    memory: ByteSize = pydantic.Field(ByteSize(512 * MIB), ge=16 * MIB)
    concurrency: int = pydantic.Field(8, ge=1, le=64, exclude=True)
    usd_per_call: float | None = pydantic.Field(None, ge=0, allow_inf_nan=False, exclude=True)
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
        host = python_host(info.context)
        entry["source"] = host.source(entry["function"])
        entry.setdefault("scorer", host.is_scorer(entry["function"], entry["source"]))
        if entry.setdefault("local", not entry["scorer"]) is False:
            entry.setdefault("timeout", _MODEL_SECONDS)
        elif entry["scorer"]:
            entry.setdefault("timeout", _LOCAL_SCORER_SECONDS)
        return entry

    @property
    def is_judge(self) -> bool:
        return not self.local

    def model_post_init(self, context: Any) -> None:
        self._host = python_host(context)

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.arguments and not self.scorer:
            raise ValueError("`with` holds the arguments of a scorer's class, so it needs `scorer: true`")
        if self.usd_per_call is not None and self.local:
            raise ValueError("`usd_per_call` is what its model costs, so it needs `local: false`")
        if self.failing and self.returns != "label":
            raise ValueError("`failing` names labels, so it needs `returns: label`")
        if self.threshold is not None and self.returns != "verdict":
            raise ValueError(
                f"`threshold` turns a score into a verdict; remove it, or `returns: {self.returns}`"
            )
        return self

    def build(self, name: str, judging: JudgeSettings | None = None) -> Grader:
        plan = FunctionPlan(
            function=self.function,
            source=self.source,
            scorer=self.scorer,
            arguments=self.arguments,
            timeout=self.timeout,
            memory=int(self.memory),
            concurrency=self.concurrency,
        )
        return PythonGrader(name, self, self._host.load(plan, self.conclude))

    def conclude(self, returned: Returned) -> Verdict:
        number, label, why = returned.number, returned.label, returned.explanation
        if returned.temporary and self.is_judge:
            raise TemporaryFailure(returned.error)
        if returned.error is not None:
            return Verdict("error", None, returned.error)
        if returned.passed is None and number is None and label is None:
            return Verdict("unknown", None, why)
        if self.returns == "verdict":
            return self._pass_or_fail(returned)
        if self.returns == "number" and number is not None:
            return Verdict("pass", None, why, value=number)
        if self.returns == "label" and label is not None:
            return labelled(label, self.failing, why)
        return Verdict("error", None, f"the function returned no {self.returns}")

    def _pass_or_fail(self, returned: Returned) -> Verdict:
        passed, score = returned.passed, returned.number
        if score is not None and not 0 <= score <= 1:
            advice = "for a measurement, set `returns: number`"
            return Verdict("error", None, f"the function returned a score outside 0 to 1; {advice}")
        if passed is None and returned.label == "unknown":
            return Verdict("unknown", score, returned.explanation)
        if passed is None and returned.label in ("pass", "fail"):
            passed = returned.label == "pass"
        if score is not None and (passed is None or self.threshold is not None):
            passed = score >= (_EVEN_SCORE if self.threshold is None else self.threshold)
        if passed is None:
            return Verdict("error", None, "the function returned text; for labels, set `returns: label`")
        return Verdict(
            "pass" if passed else "fail", float(passed) if score is None else score, returned.explanation
        )


class PythonGrader(Grader):
    quotes_content = True
    runs_apart = True

    def __init__(self, name: str, spec: PythonSpec, function: RunningFunction) -> None:
        self._function, self._spec = function, spec
        self._field = Field(spec.of or "output")
        self._evidence = [Field(name) for name in _SCORER_FIELDS] if spec.scorer else []
        self.is_judge, self.usd_per_call = spec.is_judge, spec.usd_per_call
        self.stated_labels = frozenset((*spec.failing, *_QUOTED.findall(spec.source)))
        if spec.returns != "verdict" and not spec.failing:
            self.yields = spec.returns
        super().__init__(name, spec.stored(), self._field.details if spec.of and not spec.scorer else DETAILS)

    def submit(self, trace: Trace) -> Future[Verdict]:
        argument = self._argument(trace)
        return finished(argument) if isinstance(argument, Verdict) else self._function.submit(argument)

    def grade(self, trace: Trace) -> Verdict:
        return self.submit(trace).result()

    def prepare(self, trace: Trace) -> Verdict | FunctionCall:
        if not self.is_judge:
            return self.grade(trace)
        argument = self._argument(trace)
        return (
            argument
            if isinstance(argument, Verdict)
            else FunctionCall(self, partial(self._function.submit, argument))
        )

    def _argument(self, trace: Trace) -> Any:
        """What the function gets, or the verdict itself when there is nothing to give it."""
        try:
            value = self._field.read(trace)
            if self._spec.scorer and not isinstance(value, Verdict):
                return scorer_evidence(trace, self._evidence, value)
        except Exception as error:  # one odd trace must not stop its neighbours
            return Verdict("error", None, f"the grader raised {type(error).__name__}")
        return value if self._spec.of or isinstance(value, Verdict) else trace

    def start(self) -> None:
        if problem := self._function.start():
            raise BadInput(f"graders.{self.name}: {problem}")


def scorer_evidence(trace: Trace, fields: list[Field], output: Any) -> dict[str, Any]:
    """A field that is missing or incomplete is left out. Documents are their texts."""
    read = {field.name: field.read(trace) for field in fields}
    evidence = {name: value for name, value in read.items() if not isinstance(value, Verdict)}
    if evidence.pop("documents", None):
        evidence["documents"] = [document.content for document in trace.documents]
    return evidence | {"output": output}
