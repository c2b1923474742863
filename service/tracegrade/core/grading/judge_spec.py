"""The `judge` entry under `graders`, and the rubrics that ship with tracegrade."""

from importlib.resources import files
from typing import Any, Literal

import pydantic
from pydantic import ValidationInfo, field_validator, model_validator

from tracegrade.core.config.document import YamlDocument
from tracegrade.core.grading.base import OneOrMore, Spec
from tracegrade.core.grading.fields import FieldName
from tracegrade.core.grading.grader import Grader, JudgeGrader
from tracegrade.core.grading.host import GraderContext, read_named_file
from tracegrade.core.grading.judge_settings import JudgeSettings
from tracegrade.core.grading.labels import Label, check_choices
from tracegrade.core.grading.prompt import CHOICE_INSTRUCTIONS, INSTRUCTIONS
from tracegrade.core.grading.revisions import StoredSpec
from tracegrade.core.schema import Fraction

_SHIPPED = files("tracegrade.core.grading") / "rubrics"  # part of the package, like its code


def shipped_rubrics() -> list[str]:
    return sorted(
        file.name.removesuffix(".yaml") for file in _SHIPPED.iterdir() if file.name.endswith(".yaml")
    )


def _shipped(name: object) -> dict[str, Any]:
    stem = str(name).replace("_", "-")
    if stem not in shipped_rubrics():
        raise ValueError(f"there is no built-in rubric {name!r}; choose from {', '.join(shipped_rubrics())}")
    return dict(YamlDocument((_SHIPPED / f"{stem}.yaml").read_bytes()).data or {})


class JudgeSpec(Spec):
    type: Literal["judge"]
    rubric: str
    of: FieldName = "output"  # what is shown as the answer
    sees: OneOrMore[FieldName] = pydantic.Field(["input", "output"], min_length=1)
    also_sees: OneOrMore[FieldName] = []  # shown when the trace has them
    threshold: Fraction | None = None
    repeats: int = pydantic.Field(1, ge=1, le=5, alias="samples")  # calls for one verdict
    model: str | None = pydantic.Field(None, min_length=1)
    choices: list[Label] = []  # it answers with one of these, and not with pass or fail
    failing: OneOrMore[Label] = []

    @model_validator(mode="before")
    @classmethod
    def _find_rubric(cls, entry: Any, info: ValidationInfo) -> Any:
        if not isinstance(entry, dict):
            return entry
        if len(entry.keys() & {"rubric", "rubric_file", "builtin"}) != 1:
            raise ValueError("give exactly one of `rubric`, `rubric_file` and `builtin`")
        entry = dict(entry)
        if "rubric_file" in entry:
            entry["rubric"] = read_named_file(entry.pop("rubric_file"), info)
        elif "builtin" in entry:
            shipped = _shipped(entry.pop("builtin"))
            if entry.keys() & {"of", "sees"}:  # its examples may lack those fields
                del shipped["examples"]
            entry = shipped | entry
        return entry

    @field_validator("rubric")
    @classmethod
    def _has_words(cls, rubric: str) -> str:
        if not rubric.strip():
            raise ValueError("the rubric is empty; say what a good answer is")
        return rubric.strip()

    @model_validator(mode="after")
    def _shows_the_answer(self) -> "JudgeSpec":
        if self.of != "output" and "output" not in (*self.sees, *self.also_sees):
            raise ValueError("`of` chooses what is shown as the output, so `sees` must name output")
        return self

    @model_validator(mode="after")
    def _choices_agree(self) -> "JudgeSpec":
        check_choices(self.choices, self.failing)
        if len(self.choices) == 1 or (self.failing and not self.choices):
            raise ValueError("list at least two labels under `choices`")
        if self.choices and self.threshold is not None:
            raise ValueError("a judge with `choices` gives no score, so it has no `threshold`; use `failing`")
        return self

    @property
    def is_judge(self) -> bool:
        return True

    def build(self, name: str, judging: JudgeSettings | None = None) -> JudgeGrader:
        assert judging, "a judge is built with its settings"
        if self.choices and judging.instructions == INSTRUCTIONS:  # a stored version brings its own
            judging = judging.model_copy(update={"instructions": CHOICE_INSTRUCTIONS})
        return JudgeGrader(name, self, judging)

    @classmethod
    def build_stored(cls, name: str, stored: StoredSpec, context: GraderContext) -> Grader:
        settings = {key: value for key, value in stored.items() if key in JudgeSettings.model_fields}
        entry = {key: value for key, value in stored.items() if key not in settings}
        return cls.model_validate({**cls.first_defaults, **entry}).build(name, JudgeSettings(**settings))
