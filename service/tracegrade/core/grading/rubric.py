"""The `judge` entry under `graders`, and the rubrics that ship with tracegrade."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import pydantic
import yaml
from pydantic import ValidationInfo, field_validator, model_validator

from tracegrade.core.grading.base import OneOrMore, Spec, read_beside_config
from tracegrade.core.grading.fields import FieldName
from tracegrade.core.grading.grader import DEFAULT_SEES, Grader, JudgeGrader
from tracegrade.core.grading.prompt import INSTRUCTIONS
from tracegrade.core.schema import Fraction

_SHIPPED = Path(__file__).with_name("rubrics")


def shipped_rubrics() -> list[str]:
    return sorted(file.stem for file in _SHIPPED.glob("*.yaml"))


def _shipped(name: object) -> dict[str, Any]:
    stem = str(name).replace("_", "-")
    if stem not in shipped_rubrics():
        raise ValueError(f"there is no built-in rubric {name!r}; choose from {', '.join(shipped_rubrics())}")
    return dict(yaml.safe_load((_SHIPPED / f"{stem}.yaml").read_bytes()))


class JudgeSpec(Spec):
    type: Literal["judge"]
    rubric: str
    of: FieldName = "output"  # what is shown as the answer
    sees: OneOrMore[FieldName] = pydantic.Field(list(DEFAULT_SEES), min_length=1)
    also_sees: OneOrMore[FieldName] = []  # shown when the trace has them
    threshold: Fraction | None = None
    samples: int = pydantic.Field(1, ge=1, le=5)
    model: str | None = pydantic.Field(None, min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _find_rubric(cls, entry: Any, info: ValidationInfo) -> Any:
        if not isinstance(entry, dict):
            return entry
        if len(entry.keys() & {"rubric", "rubric_file", "builtin"}) != 1:
            raise ValueError("give exactly one of `rubric`, `rubric_file` and `builtin`")
        entry = dict(entry)
        if "rubric_file" in entry:
            entry["rubric"] = read_beside_config(entry.pop("rubric_file"), info)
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

    def build(self, name: str, judging: Mapping[str, Any]) -> Grader:
        return JudgeGrader(name, {**judging, **self.resolved(), "instructions": INSTRUCTIONS})
