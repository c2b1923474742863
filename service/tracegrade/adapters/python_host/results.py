"""Reads whatever a function returned into the fields of `core.grading.host.Returned`. It runs in the child."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import Any

from tracegrade.adapters.python_host.failures import is_temporary

_LONGEST_EXPLANATION = 2000
_LONGEST_LABEL = 100
_RESULT_KEYS = ("verdict", "score", "value", "label")
_EXPLANATION_KEYS = ("explanation", "reason", "comment")
_RETURN_HELP = (
    'return True, False, None, a score, (result, explanation) or {"verdict", "score", "explanation"}'
)


class _Unreadable(Exception):
    pass


def read_result(result: Any) -> dict[str, Any]:
    try:
        return _read(result)
    except _Unreadable as unreadable:
        return {"error": f"the function returned {unreadable}"}


def _read(result: Any) -> dict[str, Any]:
    if isinstance(result, tuple) and len(result) == 2:
        return _read(result[0]) | {"explanation": _text(result[1], _LONGEST_EXPLANATION)}
    parts = _named_parts(result)
    if not parts.keys() & _RESULT_KEYS:
        return _read_value(result)
    returned: dict[str, Any] = {"explanation": _text(_explanation(parts), _LONGEST_EXPLANATION)}
    if "verdict" in parts:
        return returned | _read_verdict(parts)
    if isinstance(error := parts.get("error"), Exception) and is_temporary(error):
        raise error  # autoevals returns what it caught
    if error:  # its text may quote the trace
        raise _Unreadable("a result that holds an error")
    for key in ("score", "value", "label"):
        returned |= _read_value(parts.get(key))
    return returned


def _named_parts(result: Any) -> Mapping[str, Any]:
    """Of a dict, or of an object such as autoevals' Score, Ragas' MetricResult or an EvaluationReason."""
    if isinstance(result, Mapping):
        return result
    if result is None or isinstance(result, bool | int | float | str | Enum):
        return {}
    names = (*_RESULT_KEYS, *_EXPLANATION_KEYS, "error", "metadata")
    return {name: getattr(result, name) for name in names if hasattr(result, name)}


def _explanation(parts: Mapping[str, Any]) -> Any:
    metadata = parts.get("metadata")
    rationale = metadata.get("rationale") if isinstance(metadata, Mapping) else None  # autoevals
    return next((parts[key] for key in _EXPLANATION_KEYS if parts.get(key)), rationale or "")


def _read_verdict(parts: Mapping[str, Any]) -> dict[str, Any]:
    """A stated verdict decides. No other key, such as the function's own `value` or `error`, overturns it."""
    verdict, score, label = (parts.get(key) for key in ("verdict", "score", "label"))
    read = _read_value("unknown" if verdict is None else verdict)
    if "passed" not in read and read.get("label") not in ("pass", "fail", "unknown"):
        raise _Unreadable('a "verdict" that is not pass, fail or unknown')
    beside = _read_value(label) if isinstance(label, str) else {}
    return beside | _read_value(float(score) if isinstance(score, bool) else score) | read


def _read_value(value: Any) -> dict[str, Any]:
    if isinstance(value, Enum):
        value = value.value
    if value is None:
        return {}
    if type(value).__name__ in ("bool", "bool_"):  # NumPy has a bool of its own
        return {"passed": bool(value)}
    if isinstance(value, str):
        return {"label": _text(value, _LONGEST_LABEL)} if value.strip() else {}
    if not hasattr(value, "__float__"):
        raise _Unreadable(f"{type(value).__name__}; {_RETURN_HELP}")
    if not math.isfinite(number := float(value)):
        raise _Unreadable(f"{number}, which is no finite number")
    return {"number": number}


def _text(value: Any, longest: int) -> str:
    return str(value)[:longest].encode(errors="replace").decode().replace("\x00", "\ufffd")
