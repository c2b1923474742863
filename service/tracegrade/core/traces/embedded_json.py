"""JSON as emitters write it inside attributes: sometimes invalid, often not JSON at all."""

import json
import re
from typing import Any

import msgspec

from tracegrade.core.traces.limits import MAX_NESTING, too_deep

_decode = msgspec.json.Decoder().decode
_TOO_DEEP = f"[nested deeper than {MAX_NESTING} levels]"
_REPR = re.compile(
    r"""\[?[A-Z]\w+[(\[{]\s*\w+=  # a class with its fields, in Python, Kotlin or Java
    | <[A-Z]\w+\( | <[\w.<>\ ]{1,200}\ at\ 0x | \[object\ [A-Z]\w+\]$ | [a-z][\w.$]+\.[A-Z][\w$]+@[0-9a-f]+$
    | [\[(]?\{'[^'\n]{1,100}':\  # a dict
    | [a-z_]+=(?:['"\[{<]|None\b|True\b|False\b|[A-Z]\w+\(|[\d.]+\ [a-z_]+=)  # str() of a pydantic model
    """,
    re.VERBOSE,
)


def parse_json(text: str) -> Any:
    """Raises ValueError. Python's own NaN is read as null, and a lone surrogate is replaced."""
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError:
            lenient = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
            return _decode(lenient.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def maybe_json(value: Any, openers: str = "{[") -> Any:
    """What a text encodes, if it is JSON that starts with one of `openers`; else the value as it is."""
    if isinstance(value, str) and value and value[0] in openers:
        try:
            return parse_json(value)
        except ValueError:
            pass
    return value


def bounded(value: Any) -> Any:
    """A value that is safe to hand to code that recurses."""
    if isinstance(value, (dict, list)) and too_deep(value):
        return _TOO_DEEP
    return value


def is_repr(text: str) -> bool:
    """Whether this is how a program prints an object, which is what some instrumentors record of one."""
    return _REPR.match(text) is not None


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return msgspec.json.encode(value).decode()
    except RecursionError:
        return _TOO_DEEP
