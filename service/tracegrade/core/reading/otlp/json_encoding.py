"""OTLP/JSON, read into objects with the field names of the protobuf messages, so one reader serves both."""

import base64
import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct, field

from tracegrade.core.errors import BadInput
from tracegrade.core.traces.embedded_json import parse_json
from tracegrade.core.traces.limits import MAX_NESTING, too_deep

_Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_TOO_DEEP = f"nested deeper than {MAX_NESTING} levels"
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Message(Struct, rename="camel", frozen=True, gc=False):
    pass


class _Value(_Message, frozen=True):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    array_value: "_Values | None" = None
    kvlist_value: "_Pairs | None" = None
    bytes_value: bytes | None = None

    def WhichOneof(self, _: str) -> str | None:
        for name in self.__struct_fields__:
            if getattr(self, name) is not None:
                return name
        return None


class _Pair(_Message, frozen=True):
    key: str = ""
    value: _Value = _Value()


class _Values(_Message, frozen=True):
    values: tuple[_Value, ...] = ()


class _Pairs(_Message, frozen=True):
    values: tuple[_Pair, ...] = ()


class _Named(_Message, frozen=True):
    """A resource, a scope or a span's event."""

    name: str = ""
    attributes: tuple[_Pair, ...] = ()


class _Status(_Message, frozen=True):
    message: str = ""
    code: int | str = 0


class _Span(_Named, frozen=True):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    trace_state: str = ""
    start_time_unix_nano: _Nanoseconds = 0
    end_time_unix_nano: _Nanoseconds = 0
    dropped_attributes_count: int = 0
    events: tuple[_Named, ...] = ()
    dropped_events_count: int = 0
    status: _Status = _Status()


class _SpanIds(_Message, frozen=True):
    trace_id: str = ""
    span_id: Any = ""  # of any type, so that even a malformed span names its trace
    parent_span_id: Any = ""
    kind: Any = 0
    flags: Any = 0


class _Log(_Message, frozen=True):
    trace_id: str = ""
    span_id: str = ""
    time_unix_nano: _Nanoseconds = 0
    observed_time_unix_nano: _Nanoseconds = 0
    event_name: str = ""
    body: _Value = _Value()
    attributes: tuple[_Pair, ...] = ()


class _ScopeItems(_Message, frozen=True):
    scope: Raw = field(default_factory=lambda: Raw(b"{}"))
    instrumentation_library: Raw = field(default_factory=Raw)  # the scope, before OTLP 0.15
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None


class _ResourceItems(_Message, frozen=True):
    resource: Raw = field(default_factory=lambda: Raw(b"{}"))
    scope_spans: list[_ScopeItems] | None = None
    scope_logs: list[_ScopeItems] | None = None
    # Their names before OTLP 0.15, which Grafana's downloads still use.
    instrumentation_library_spans: list[_ScopeItems] | None = None
    instrumentation_library_logs: list[_ScopeItems] | None = None

    def scopes(self) -> list[_ScopeItems]:
        current = self.scope_spans or self.scope_logs
        return current or self.instrumentation_library_spans or self.instrumentation_library_logs or []


class _Request(_Message, frozen=True):
    resource_spans: list[_ResourceItems] | None = None
    resource_logs: list[_ResourceItems] | None = None
    batches: list[_ResourceItems] | None = None  # Tempo's name for `resourceSpans`


_DECODE = {
    name: msgspec.json.Decoder(shape, strict=False).decode
    for name, shape in {
        "Request": _Request,
        "Resource": _Named | None,
        "Scope": _Named | None,
        "Span": _Span,
        "SpanIds": _SpanIds,
        "Log": _Log,
    }.items()
}
parse_span = _DECODE["Span"]


def split_request(payload: bytes, signal: str) -> Iterator[tuple[bytes, bytes, list[bytes]]]:
    """Each scope's resource, scope and items. A resource without scopes is given once, with no items."""
    key = "resourceSpans" if signal == "traces" else "resourceLogs"
    try:
        request, payload = _decode("Request", payload)
        if request == _Request():  # snake_case keys, or nothing of OTLP's
            payload = _normalise(payload)
            request, _ = _decode("Request", payload)
    except ValueError as error:
        raise BadInput(f"the data is not an OTLP/JSON request: {error}") from None
    spans = request.resource_spans if request.batches is None else request.batches
    resources = spans if signal == "traces" else request.resource_logs
    if resources is None and payload != b"{}":
        raise BadInput(f"the data is not an OTLP/JSON request for {signal}: it has no {key}")
    for resource in resources or ():
        for scope in resource.scopes() or [_ScopeItems()]:
            items = scope.spans or scope.log_records or ()
            named = scope.instrumentation_library or scope.scope
            yield bytes(resource.resource), bytes(named), [bytes(item) for item in items]


def parse(message: str, data: bytes) -> tuple[Any, bytes]:
    """The message, and its bytes in the form that the specification asks for. Raises ValueError."""
    parsed, data = _decode(message, data)
    # Only lists and maps nest, at most four JSON levels each.
    if (
        message != "SpanIds"
        and data.count(b'"values"') > MAX_NESTING // 5
        and too_deep(parse_json(data.decode(errors="replace")))
    ):
        raise ValueError(_TOO_DEEP)
    return parsed or _Named(), data


def _decode(message: str, data: bytes) -> tuple[Any, bytes]:
    try:
        return _DECODE[message](data), data
    except _UNREADABLE:
        data = _normalise(data)
    try:
        return _DECODE[message](data), data
    except _UNREADABLE as error:
        raise ValueError(str(error)) from None  # names a path and a type, never a value


def _normalise(data: bytes) -> bytes:
    """Valid text, camelCase keys and no nulls. Users' own keys are values in OTLP, so they are untouched."""
    try:
        return msgspec.json.encode(_camel_case(parse_json(data.decode("utf-8-sig", "replace"))))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _camel_case(value: Any) -> Any:
    if isinstance(value, list):
        return [_camel_case(item) for item in value]
    if isinstance(value, dict):
        return {
            re.sub("_(.)", lambda match: match[1].upper(), key) if "_" in key else key: _camel_case(item)
            for key, item in value.items()
            if item is not None
        }
    return value


def parse_id(value: str, size: int) -> bytes:
    """Hex, as OTLP specifies, or base64, as generic protobuf printers write."""
    try:
        if len(value) == 2 * size:
            return bytes.fromhex(value)
        return base64.b64decode(value, altchars="-_", validate=True)
    except ValueError:
        raise ValueError("an id is neither hex nor base64") from None
