"""Keeps a function from taking what a trace lacks for what did not happen. It runs in the child.

A function that looks at `gaps` itself is trusted with the incomplete fields.
"""

from collections.abc import Callable
from typing import Any, NoReturn

_OPERATIONS = """getattribute bool len iter reversed contains getitem eq ne lt le gt ge hash repr str format
    add radd sub rsub mul rmul truediv rtruediv or ror int float index""".split()  # noqa: SIM905


def call_watched(function: Callable[[Any], Any], value: Any) -> Any:
    """What the function returns, or `unknown` if that rests on an incomplete field."""
    gaps = value.get("gaps") if isinstance(value, dict) and "trace_id" in value else None
    if not gaps or not isinstance(gaps, dict):
        return function(value)
    trace = _WatchedTrace(value, gaps)
    try:
        result = function(trace)
    except Exception:  # such as by taking the first of no calls
        if not trace.misled_by():
            raise
    if fields := trace.misled_by():
        return None, f"{fields[0]} is incomplete: {gaps[fields[0]]}"
    return result


class _WatchedTrace(dict[str, Any]):
    """Gives a field that is asked for by name, and notes it.

    Unpacking, copying and C code take a dict's values unseen, so those of incomplete fields are tripwires.
    """

    def __init__(self, trace: dict[str, Any], gaps: dict[str, str]) -> None:
        super().__init__(trace)
        self._used: set[str] = set()
        self._withheld = {field: trace[field] for field in gaps if field in trace}
        self._trusted = False
        self.update({field: _tripwire(field, self._used) for field in self._withheld})
        if "tool_calls" in gaps and "messages" not in gaps:
            self["messages"] = [_WatchedMessage(each, self._used) for each in trace.get("messages", ())]

    def misled_by(self) -> list[str]:
        return [] if self._trusted else sorted(self._used)

    def __getitem__(self, key: str) -> Any:
        self._reading(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        self._reading(key)
        return super().get(key, default)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _reading(self, key: str) -> None:
        if key == "gaps":
            self._trusted = True
            self.update(self._withheld)
            self._withheld = {}
        elif key in self._withheld:
            self._used.add(key)
            self[key] = self._withheld.pop(key)


class _WatchedMessage(dict[str, Any]):
    """A message without calls is no evidence either, when the calls were not recorded."""

    def __init__(self, message: dict[str, Any], used: set[str]) -> None:
        super().__init__(message)
        self._used = used

    def __contains__(self, key: object) -> bool:
        self._reading(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        self._reading(key)
        return super().get(key, default)

    def _reading(self, key: object) -> None:
        if key == "tool_calls":
            self._used.add("tool_calls")


def _tripwire(field: str, used: set[str]) -> object:
    """It may be passed around and copied. Any other use is noted, and ends the call."""

    def trip(self: object, *arguments: object) -> Any:
        if arguments == ("__deepcopy__",):
            return lambda memo: self
        return _tripped(field, used)

    return type("Incomplete", (), {f"__{name}__": trip for name in _OPERATIONS})()


def _tripped(field: str, used: set[str]) -> NoReturn:
    used.add(field)
    raise LookupError(f"{field} is incomplete")
