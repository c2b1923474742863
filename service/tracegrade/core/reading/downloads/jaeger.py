"""A trace as Jaeger's UI and its `/api/traces` give it."""

from typing import Any

import msgspec
from msgspec import Struct, field

from tracegrade.core.errors import BadInput
from tracegrade.core.reading.downloads.otlp_shapes import Json, decode_resources, pairs, resource_spans
from tracegrade.core.traces.model import Decoded


class _Tag(Struct):
    key: str
    value: Any = None


class _Log(Struct):
    fields: list[_Tag] | None = None


class _Reference(Struct, rename={"kind": "refType", "trace_id": "traceID", "span_id": "spanID"}):
    kind: str
    trace_id: str
    span_id: str


class _Process(Struct, rename="camel"):
    service_name: str | None = None
    tags: list[_Tag] | None = None


class _Span(Struct, rename="camel"):
    trace_id: str = field(name="traceID")
    span_id: str = field(name="spanID")
    parent_id: str = field(name="parentSpanID", default="")
    process_id: str = field(name="processID", default="")
    process: _Process | None = None
    operation_name: str = ""
    start_time: float = 0  # microseconds, as is the duration
    duration: float = 0
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _Trace(Struct):
    spans: list[_Span]
    processes: dict[str, _Process] | None = None


def is_trace(value: Json) -> bool:
    return "traceID" in value and isinstance(value.get("spans"), list)


def decode_trace(value: Json) -> Decoded:
    try:
        trace = msgspec.convert(value, _Trace, strict=False)
        resources = [_resource_spans(span, trace.processes or {}) for span in trace.spans]
    except (ValueError, OverflowError) as error:  # these name a path and a type, never a value
        raise BadInput(f"not a trace as Jaeger writes one: {error}") from None
    return decode_resources(resources)


def _resource_spans(span: _Span, processes: dict[str, _Process]) -> Json:
    """Jaeger keeps a span's scope, status and trace state among its tags."""
    process = span.process or processes.get(span.process_id) or _Process()
    tags = _plain(span.tags)
    scope = tags.pop("otel.scope.name", None) or tags.pop("otel.library.name", "")
    code = tags.pop("otel.status_code", "")
    failed = tags.pop("error", None) in (True, "true") or code == "ERROR"
    status = {
        "code": 2 if failed else 1 if code == "OK" else 0,
        "message": tags.pop("otel.status_description", ""),
    }
    converted = {
        # Jaeger leaves out an id's leading zeros.
        "traceId": span.trace_id.zfill(32),
        "spanId": span.span_id.zfill(16),
        "parentSpanId": _parent(span).zfill(16),
        "traceState": tags.pop("w3c.tracestate", ""),
        "name": span.operation_name,
        "startTimeUnixNano": round(span.start_time) * 1000,
        "endTimeUnixNano": round(span.start_time + span.duration) * 1000,
        "status": status,
        "attributes": pairs(tags),
        "events": [_event(_plain(log.fields)) for log in span.logs or ()],
    }
    return resource_spans(_plain(process.tags) | {"service.name": process.service_name}, scope, converted)


def _parent(span: _Span) -> str:
    within = [each for each in span.references or () if each.trace_id.zfill(32) == span.trace_id.zfill(32)]
    within.sort(key=lambda each: each.kind != "CHILD_OF")
    return within[0].span_id if within else span.parent_id


def _event(fields: Json) -> Json:
    name = fields.pop("event", "")
    return {"name": str(name), "attributes": pairs(fields)}


def _plain(tags: list[_Tag] | None) -> Json:
    return {tag.key: tag.value for tag in tags or ()}
