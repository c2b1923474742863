"""Python's printed dicts and lists, which some instrumentation records in place of JSON."""

import json
import re
from typing import Any

from tracegrade.core.reading.span import structured

_LITERAL = re.compile(r"""'[^'\\]*+(?:\\.[^'\\]*+)*+'?|"[^"\\]*+(?:\\.[^"\\]*+)*+"?|None|True|False""", re.S)
_CONSTANTS = {"None": "null", "True": "true", "False": "false"}


def from_repr(text: str | None) -> Any:
    """By way of JSON: `ast.literal_eval` is many times slower, and unsafe on large input."""
    if text is None:
        return None
    if '"' not in text and "\\" not in text:  # then every quote delimits a string
        pieces = text.split("'")
        between = (
            '"'.join(pieces[::2]).replace("None", "null").replace("True", "true").replace("False", "false")
        )
        pieces[::2] = between.split('"')
        return structured('"'.join(pieces))
    return structured(_LITERAL.sub(_as_json, text))


def _as_json(match: re.Match[str]) -> str:
    literal = match[0]
    if literal in _CONSTANTS:
        return _CONSTANTS[literal]
    text = literal[1:-1]
    if "\\" in text:
        text = text.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
    return json.dumps(text)
