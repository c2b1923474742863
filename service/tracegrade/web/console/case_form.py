"""A case as form fields, and back. A field that was left alone keeps its value exactly."""

from typing import Any, Literal, Self

import msgspec
from pydantic import BaseModel

from tracegrade.core.cases.model import Case, Fields
from tracegrade.core.errors import BadInput
from tracegrade.core.versions import content_version
from tracegrade.web.console.filters import indented_json, shown
from tracegrade.web.console.forms import EditConflict

Format = Literal["text", "json"]

_EDITABLE = ("input", "expected", "category", "graders")


class CaseForm(BaseModel):
    revision: str  # hashes of the case as it was shown, and of each editable key
    input: str = ""
    input_format: Format
    expected: str = ""
    expected_format: Format
    category: str = ""
    graders: str = ""
    state: Literal["enabled", "disabled"] | None = None  # from the Approve and Disable buttons

    @classmethod
    def of(cls, case: Case) -> Self:
        (input_text, input_format), (expected, expected_format) = (
            _field(case, "input"),
            _field(case, "expected"),
        )
        form = cls(
            revision="",
            input=input_text,
            input_format=input_format,
            expected=expected,
            expected_format=expected_format,
            category="" if case.get("category") is None else str(case["category"]),
            graders=", ".join(case.get("graders") or ()),
        )
        form.revision = ".".join([content_version(case), *form._hashes()])
        return form

    def changes_to(self, case: Case) -> tuple[Fields, list[str]]:
        """The keys to set, and those to remove."""
        was = self.of(case)
        if was.revision != self.revision:
            raise self._conflict(was)
        old, new = was._values(), self._values()
        changed = {
            key: new[key]
            for key in new
            if key not in old or indented_json(old[key]) != indented_json(new[key])
        }
        if self.state:
            changed["enabled"] = self.state == "enabled"
        return changed, [key for key in old if key not in new]

    def _conflict(self, present: "CaseForm") -> EditConflict:
        theirs = [
            f"`{key}` is now {shown(getattr(present, key), 300) or 'empty'}"
            for key in present._changed_since(self.revision)
        ]
        message = "someone changed this case while you were editing it, so nothing was saved"
        edited = [field for key in self._changed_since(self.revision) for field in (key, f"{key}_format")]
        return EditConflict(". ".join([message, *theirs, "Your text is below: save again to use it"]), edited)

    def _changed_since(self, revision: str) -> list[str]:
        before = dict(zip(_EDITABLE, revision.split(".")[1:], strict=False))
        return [key for key, now in zip(_EDITABLE, self._hashes(), strict=True) if now != before.get(key)]

    def _hashes(self) -> list[str]:
        return [content_version(getattr(self, key).replace("\r\n", "\n")) for key in _EDITABLE]

    def _values(self) -> Fields:
        values: dict[str, Any] = {}
        for key, text, kind in (
            ("input", self.input, self.input_format),
            ("expected", self.expected, self.expected_format),
        ):
            if not text.strip():  # an empty box removes the key; the JSON `""` is an empty answer
                continue
            if kind == "json":
                values[key] = _parsed(key, text)
            else:
                values[key] = text.replace("\r\n", "\n")  # a browser sends every line break as CRLF
        lists = {"category": self.category.strip(), "graders": self.graders.replace(",", " ").split()}
        return values | {key: value for key, value in lists.items() if value}


def _field(case: Fields, key: str) -> tuple[str, Format]:
    if key not in case:
        return "", "text"
    value = case[key]
    if (
        isinstance(value, str) and value.strip() and not {"\r", "\x00"} & set(value)
    ):  # a text area cannot hold these
        return value, "text"
    return indented_json(value), "json"


def _parsed(key: str, text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"`{key}` is marked as JSON, but {error}") from None
