"""Reading and comparing the values that graders look at."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import UNSET

from tracegrade.core.traces.embedded_json import as_text


def searchable_texts(value: Any) -> Iterator[str]:
    """A structure as JSON, then each string inside it without JSON's escapes."""
    yield as_text(value)
    pending = [value] if isinstance(value, dict | list) else []
    while pending:
        container = pending.pop()
        for member in container.values() if isinstance(container, dict) else container:
            if isinstance(member, str):
                yield member
            elif isinstance(member, dict | list):
                pending.append(member)


def unfenced(text: str) -> str:
    """The inside of a text that is one Markdown code block; any other text as it is."""
    block = text.strip()
    if block.startswith("```") and block.endswith("```"):
        return block[3:-3].removeprefix("json").removeprefix("JSON")
    return text


def as_json(value: Any) -> Any:
    """Text parsed as JSON, or UNSET when it is not JSON. Other values are JSON already."""
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(unfenced(value))
    except (msgspec.DecodeError, RecursionError):
        return UNSET


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def length_of(value: Any) -> int:
    return len(value if isinstance(value, str | list | dict) else as_text(value))


def same(left: Any, right: Any) -> bool:
    """JSON equality: 1 is 1.0, but unlike in Python, it is not true."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def includes(actual: Any, wanted: Any) -> bool:
    """Like `same`, but objects may hold more keys than are wanted."""
    if isinstance(actual, dict) and isinstance(wanted, dict):
        return all(key in actual and includes(actual[key], value) for key, value in wanted.items())
    return same(actual, wanted)
