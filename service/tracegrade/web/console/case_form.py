"""A case as form fields, and back. A field that was left alone keeps its value exactly."""

from typing import Any, Literal, Self

import msgspec
from pydantic import BaseModel

from tracegrade.core.cases.model import Case, Fields
from tracegrade.core.errors import BadInput
from tracegrade.core.versions import content_version
from tracegrade.web.console.filters import indented_json

Format = Literal["text", "json", "none"]


class CaseForm(BaseModel):
    revision: str
    input: str = ""
    input_format: Format
    expected: str = ""
    expected_format: Format
    category: str = ""
    graders: str = ""

    @classmethod
    def of(cls, case: Case) -> Self:
        (input_text, input_format), (expected, expected_format) = (
            _field(case, "input"),
            _field(case, "expected"),
        )
        return cls(
            revision=content_version(case),
            input=input_text,
            input_format=input_format,
            expected=expected,
            expected_format=expected_format,
            category="" if case.get("category") is None else str(case["category"]),
            graders=", ".join(case.get("graders") or ()),
        )

    def changes_to(self, case: Case) -> tuple[Fields, list[str]]:
        """The keys to set, and those to remove."""
        was = self.of(case)
        if was.revision != self.revision:
            raise BadInput("someone changed this case while you were editing it; open it again")
        old, new = was._values(), self._values()
        changed = {
            key: new[key]
            for key in new
            if key not in old or indented_json(old[key]) != indented_json(new[key])
        }
        return changed, [key for key in old if key not in new]

    def _values(self) -> Fields:
        values: dict[str, Any] = {}
        for key, text, kind in (
            ("input", self.input, self.input_format),
            ("expected", self.expected, self.expected_format),
        ):
            if kind == "json":
                values[key] = _parsed(key, text)
            elif kind == "text" or text:
                values[key] = text.replace("\r\n", "\n")  # a browser sends every line break as CRLF
        lists = {"category": self.category.strip(), "graders": self.graders.replace(",", " ").split()}
        return values | {key: value for key, value in lists.items() if value}


def _field(case: Fields, key: str) -> tuple[str, Format]:
    if key not in case:
        return "", "none"
    value = case[key]
    if isinstance(value, str) and not {"\r", "\x00"} & set(value):  # a text area cannot hold these
        return value, "text"
    return indented_json(value), "json"


def _parsed(key: str, text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"`{key}` is marked as JSON, but {error}") from None
