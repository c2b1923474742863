"""One span, with the same accessors whether it came as protobuf or JSON. Values are converted on demand."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, partial
from typing import Any

from msgspec import Struct

from tracegrade.core.traces.embedded_json import maybe_json, parse_json
from tracegrade.core.traces.gaps import TRUNCATED

_FAILED = frozenset({2, "2", "STATUS_CODE_ERROR", "ERROR"})
_SUCCEEDED = frozenset({1, "1", "STATUS_CODE_OK", "OK"})
_LANGFUSE_LEVEL = "langfuse.observation.level"
# Emitters that leave the status unset mark a failure with one of these values.
_FAILURE_MARKS: dict[str, tuple[Any, ...]] = {
    _LANGFUSE_LEVEL: ("ERROR",),
    "level": ("ERROR", "error"),
    "error": (True, "true"),
    "otel.status_code": ("ERROR",),
    "genkit:state": ("error",),
    **dict.fromkeys(("gen_ai.tool.status", "tool.status", "tool.result_status"), ("error", "failed")),
    **dict.fromkeys(
        ("lk.function_tool.is_error", "tool.is_error", "mcp.tool.result.is_error"), (True, "true")
    ),
    **dict.fromkeys(("tool.success", "mcp.tool.success"), (False, "false")),
}
_MESSAGE_KEYS = ("langfuse.observation.status_message", "error.message", "error.type")
MAX_COUNT = 2**31
_JSON_START = re.compile(r'[\[{\s]*+"')


class CutShort(Exception):
    """Content that a length limit made unreadable, such as JSON without its end."""

    def __init__(self, reason: str = TRUNCATED) -> None:
        self.reason = reason


class Origin(Struct, array_like=True, frozen=True):
    """The resource and instrumentation scope that a span came from."""

    service: str | None
    scope: str
    attributes: dict[str, Any]
    is_duplicate: bool = False  # another trace holds the same call, with its content


class SpanEvent(Struct, gc=False):
    """A span event or a log record."""

    name: str
    attributes: dict[str, Any]
    body: Any = None


class Span(Struct, gc=False, eq=False):
    id: bytes
    parent_id: bytes
    raw: Any  # the OTLP message
    attributes: Mapping[str, Any]  # of OTLP values. Test with `in` first: indexing a protobuf map inserts.
    origin: Origin
    start: int
    end: int
    kind: str | None  # llm, tool, retriever and so on; None for a span that is not LLM work
    logs: tuple[Any, ...]  # OTLP log records, oldest first
    failure: str | None  # why it failed, where that is known from elsewhere

    def text(self, key: str) -> str | None:
        """A string attribute, unless it is absent or empty."""
        attributes = self.attributes
        return (attributes[key].string_value or None) if key in attributes else None

    def value(self, *keys: str) -> Any:
        """The first of these attributes that is set."""
        attributes = self.attributes
        for key in keys:
            if key in attributes:
                value = attributes[key]
                return value.string_value or plain(value)
        return None

    def label(self, keys: Iterable[str]) -> str | None:
        """The first of these attributes that holds a name or an id."""
        attributes = self.attributes
        for key in keys:
            if key in attributes:
                value = attributes[key]
                if found := value.string_value or value.int_value:
                    return str(found)
        return None

    def count(self, keys: Iterable[str]) -> int | None:
        attributes = self.attributes
        for key in keys:
            if key in attributes:
                value = attributes[key]
                number: int | None = value.int_value
                return number if number and 0 < number < MAX_COUNT else as_count(plain(value))
        return None

    def json(self, *keys: str) -> Any:
        """An attribute that is structured or always JSON. Raises CutShort."""
        attributes = self.attributes
        for key in keys:
            if key in attributes:
                value = attributes[key]
                return structured(value.string_value or plain(value))
        return None

    def indexed(self, prefix: str) -> list[dict[str, Any]]:
        """The list that was flattened into `prefix.0.a.b`, `prefix.1.a.b`... Inner lists keep int keys."""
        attributes = self.attributes
        items: dict[Any, Any] = {}
        paths = _paths_under(prefix)
        for key in attributes:
            if path := paths(key):
                node = items
                for step in path[0]:
                    child = node.get(step)
                    if type(child) is not dict:
                        child = node[step] = {}
                    node = child
                value = attributes[key]
                node.setdefault(path[1], value.string_value or plain(value))
        return [items[index] for index in sorted(items)]

    def events(self, prefix: str) -> list[SpanEvent]:
        """The span's own events whose names start with `prefix`."""
        if not (events := self.raw.events):
            return []
        return [
            SpanEvent(event.name, plain_pairs(event.attributes))
            for event in events[:]
            if event.name.startswith(prefix)
        ]

    @property
    def failed(self) -> bool:
        code = self.raw.status.code
        if code in _FAILED or self.failure:
            return True
        attributes = self.attributes
        if code in _SUCCEEDED and self.kind != "tool":  # only the application can know better
            return _LANGFUSE_LEVEL in attributes and self.text(_LANGFUSE_LEVEL) == "ERROR"
        for key in _FAILURE_MARKS:
            if key in attributes and self.value(key) in _FAILURE_MARKS[key]:
                return True
        if "error.type" not in attributes or code in _SUCCEEDED:
            return False
        return (self.label(("error.type",)) or "none").lower() != "none"

    @property
    def threw(self) -> bool:
        """An exception may have been handled, so it shows a failure only where nothing came of the span."""
        events = self.raw.events
        return bool(events) and any(event.name == "exception" for event in events[:])

    @property
    def error_message(self) -> str | None:
        thrown = (event.attributes.get("exception.message") for event in self.events("exception"))
        message = next(thrown, None) or self.raw.status.message or self.failure or self.label(_MESSAGE_KEYS)
        return str(message) if message else None


def plain(value: Any) -> Any:
    """An OTLP value as a JSON value."""
    which = value.WhichOneof("value")
    if which == "array_value":
        return [item.string_value or plain(item) for item in value.array_value.values[:]]
    if which == "kvlist_value":
        return plain_pairs(value.kvlist_value.values)
    if which == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    return getattr(value, which) if which else None


def plain_pairs(pairs: Any) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or plain(value) for pair in pairs[:]}


def log_name(log: Any) -> str:
    """Older SDKs put an event's name in an attribute."""
    names = (pair.value.string_value for pair in log.attributes if pair.key == "event.name")
    return log.event_name or next(names, None) or ""


def log_event(log: Any) -> SpanEvent:
    return SpanEvent(log_name(log), plain_pairs(log.attributes), plain(log.body))


def structured(value: Any) -> Any:
    """A value that is structured or always JSON. Text that never was JSON is left alone."""
    if not isinstance(value, str) or not value.startswith(("{", "[", '"')):
        return value
    try:
        return parse_json(value)
    except ValueError:
        if _JSON_START.match(value):
            raise CutShort from None
        return value


def as_count(value: Any) -> int | None:
    number = maybe_json(value, "0123456789")
    return int(number) if type(number) in (int, float) and 0 <= number < MAX_COUNT else None


# Levels of a flattened key that only repeat the name of their list.
_WRAPPERS = frozenset({"message", "message_content", "tool_call", "document"})


_Path = tuple[tuple[int | str, ...], int | str]


@cache
def _paths_under(prefix: str) -> Callable[[str], _Path | None]:
    return lru_cache(maxsize=4096)(partial(_path, prefix))


def _path(prefix: str, key: str) -> _Path | None:
    if not key.startswith(prefix):
        return None
    names = [name for name in key[len(prefix) :].split(".", 10) if name not in _WRAPPERS]
    # Only the list itself and those right inside its items are indexed.
    steps = [
        int(name) if level in (0, 2) and name.isdecimal() and len(name) < 10 else name
        for level, name in enumerate(names)
    ]
    return (tuple(steps[:-1]), steps[-1]) if len(steps) > 1 and isinstance(steps[0], int) else None
