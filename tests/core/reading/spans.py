"""Builds OTLP requests with the official protobuf classes, and loads recorded cases."""

import json
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tracegrade.core.reading.otlp.requests import decode_otlp
from tracegrade.core.reading.reader import read_trace

CASES = Path(__file__).parents[2] / "data" / "traces"
TRACE_ID = bytes(range(1, 17))


def load_case(case):
    folder = CASES / case
    expected = json.loads((folder / "expected.json").read_text())
    folders = {folder.parent: "traces", folder: "logs"} if folder.name == "logs" else {folder: "traces"}
    fragments = []
    for where, signal in folders.items():
        for path in sorted(where.glob("[0-9]*")):
            decoded = decode_otlp(path.read_bytes(), signal, "json" if path.suffix == ".json" else "protobuf")
            assert not decoded.rejections
            fragments += decoded.fragments
    return [each for each in fragments if each.trace_id == expected["meta"]["trace_id"]], expected


def any_value(value):
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(any_value, value)))
    if isinstance(value, dict):
        return AnyValue(kvlist_value=KeyValueList(values=pairs(value)))
    fields = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}
    return AnyValue() if value is None else AnyValue(**{f"{fields[type(value)]}_value": value})


def pairs(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def span(number, attributes=None, parent=0, during=None, scope="test", error=None, events=(), **fields):
    """A span with its scope. By default it runs from second `number` to the next, or throughout if a root."""
    start, end = during or ((number, number + 1) if parent else (0, 10_000))
    built = Span(
        **{"trace_id": TRACE_ID, "span_id": number.to_bytes(8), "name": f"span {number}"} | fields,
        parent_span_id=parent.to_bytes(8) if parent else b"",
        start_time_unix_nano=int((1_800_000_000 + start) * 1e9),
        end_time_unix_nano=int((1_800_000_000 + end) * 1e9),
        attributes=pairs(attributes or {}),
        events=[Span.Event(name=name, attributes=pairs(values)) for name, values in events],
    )
    if error:
        built.status.code, built.status.message = 2, error
    return scope, built


def request(*spans):
    built = ExportTraceServiceRequest()
    resource = built.resource_spans.add()
    resource.resource.attributes.extend(pairs({"service.name": "shop", "region": "eu"}))
    for scope, each in spans:
        resource.scope_spans.add(scope={"name": scope}, spans=[each])
    return built


def fragments(*spans):
    return decode_otlp(request(*spans).SerializeToString(), "traces", "protobuf").fragments


def read(*spans):
    """The trace, which must be the same from protobuf and from JSON."""
    trace = read_trace(fragments(*spans))
    as_json = decode_otlp(MessageToJson(request(*spans)).encode(), "traces", "json")
    assert read_trace(as_json.fragments) == trace
    return trace


def chat(question, answer, tokens=(10, 2), **more):
    """A model call in the GenAI conventions."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(
            [{"role": "user", "parts": [{"type": "text", "content": question}]}]
        ),
        "gen_ai.usage.input_tokens": tokens[0],
        "gen_ai.usage.output_tokens": tokens[1],
    }
    if answer is not None:
        parts = [{"type": "text", "content": answer}] if isinstance(answer, str) else answer
        attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": parts}])
    return attributes | more
