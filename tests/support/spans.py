"""Small OpenInference traces with known answers."""

import hashlib

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

_START = 1_798_000_000 * 10**9


def trace_id(name):
    return hashlib.md5(str(name).encode()).hexdigest()


def _attributes(values):
    return [KeyValue(key=key, value=AnyValue(string_value=value)) for key, value in values.items()]


def span(name, number, parent=None, attributes=None, **fields):
    return Span(
        trace_id=bytes.fromhex(trace_id(name)),
        span_id=number.to_bytes(8),
        parent_span_id=b"" if parent is None else parent.to_bytes(8),
        attributes=_attributes(attributes or {}),
        **{
            "name": f"span {number}",
            "start_time_unix_nano": _START + number,
            "end_time_unix_nano": _START + 10**9,
        }
        | fields,
    )


def agent_spans(
    name, answer="Your order is on its way.", question="Where is my order?", parent=None, **extra
):
    """A tool call, a model call and their root, in the order in which they end. Only the model call has text."""
    tool = {
        "openinference.span.kind": "TOOL",
        "tool.name": "lookup",
        "input.value": "{}",
        "output.value": "shipped",
    }
    model = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "support-1",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": question,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": answer,
    }
    root = {key.replace("_", "."): value for key, value in extra.items()}
    return [span(name, 2, 1, tool), span(name, 3, 1, model), span(name, 1, parent, root)]


def request(spans, service="support-bot"):
    export = ExportTraceServiceRequest()
    resource_spans = export.resource_spans.add()
    resource_spans.resource.attributes.extend(_attributes({"service.name": service}))
    resource_spans.scope_spans.add().spans.extend(spans)
    return export.SerializeToString()


def model_call(name, number, answer, parent=1, asks_for_tool=False, question="Fix it", **fields):
    """One step of an agent's run. Later numbers come later."""
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": question,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": answer,
    }
    if asks_for_tool:
        attributes["llm.output_messages.0.message.tool_calls.0.tool_call.function.name"] = "run_tests"
    times = {
        "start_time_unix_nano": _START + 1000 * number,
        "end_time_unix_nano": _START + 1000 * number + 900,
    }
    return span(name, number, parent, attributes, **times | fields)
