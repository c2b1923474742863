"""The benchmark workload: agent traces of 5 spans, 55 OpenInference attributes and about 8 KB of protobuf.

Trace `index` of a `seed` is always the same, so a benchmark can check what came out against `answer`.
"""

import json
import random
import time
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SERVICE = "support-bot"
MODEL = "claude-haiku-5-5"
SPANS_PER_TRACE = 5
INPUT_TOKENS, OUTPUT_TOKENS = 930, 120
APOLOGY = "I am sorry, I cannot help with that."

_WORDS = (
    "order parcel refund invoice delivery warehouse sender address payment account return label "
    "tracking customer receipt balance discount voucher shipment replacement warranty the a for with your"
)
_VOCABULARY = _WORDS.split()


def trace_id(index: int, seed: int = 0) -> str:
    return blake2b(f"{seed}/{index}".encode(), digest_size=16).hexdigest()


def question(index: int, seed: int = 0) -> str:
    return _prose(f"question/{seed}/{index}", 150)


def fails(index: int, seed: int = 0) -> bool:
    """One answer in ten starts with APOLOGY."""
    return random.Random(f"fails/{seed}/{index}").random() < 0.1


def answer(index: int, seed: int = 0) -> str:
    text = _prose(f"answer/{seed}/{index}", 400)
    return f"{APOLOGY} {text}" if fails(index, seed) else text


def build_request(indexes: Iterable[int], seed: int = 0, start: float | None = None) -> bytes:
    """One OTLP protobuf request that holds these traces, each root last. They start now, or at `start`."""
    request = ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    resource.resource.attributes.add(key="service.name").value.string_value = SERVICE
    scope = resource.scope_spans.add()
    scope.scope.name = "openinference.instrumentation.workload"
    began = int((time.time() if start is None else start) * 1e9)
    for index in indexes:
        identity = bytes.fromhex(trace_id(index, seed))
        span_ids = [identity[:7] + bytes([number + 1]) for number in range(SPANS_PER_TRACE)]
        for number, (name, attributes) in enumerate(_spans(index, seed)):
            is_root = number == SPANS_PER_TRACE - 1
            span = scope.spans.add(
                trace_id=identity,
                span_id=span_ids[number],
                parent_span_id=b"" if is_root else span_ids[-1],
                name=name,
                start_time_unix_nano=began if is_root else began + number * 200_000_000 + 1000,
                end_time_unix_nano=began + (number + 1) * 200_000_000,
            )
            span.status.code = span.status.STATUS_CODE_OK
            for key, value in attributes.items():
                field = "int_value" if isinstance(value, int) else "string_value"
                setattr(span.attributes.add(key=key).value, field, value)
    return request.SerializeToString()


def build_trace(index: int, seed: int = 0, start: float | None = None) -> bytes:
    """A request that holds one trace."""
    return build_request([index], seed, start)


def has_llm_work(index: int) -> bool:
    """In traffic that is mostly a web shop's own."""
    return index % 20 == 0


def build_web_trace(index: int) -> bytes:
    """A request that holds one trace of 5 spans without LLM work: an HTTP request and its queries."""
    request = ExportTraceServiceRequest.FromString(build_trace(index))
    scope = request.resource_spans[0].scope_spans[0]
    scope.scope.name = "opentelemetry.instrumentation.workload"
    query = {"db.system.name": "postgresql", "db.query.text": "SELECT * FROM orders WHERE id = $1"}
    served = {"http.request.method": "GET", "http.route": "/orders/{id}", "url.path": f"/orders/{index}"}
    for span in scope.spans:
        span.name, attributes = ("SELECT", query) if span.parent_span_id else ("GET /orders/{id}", served)
        del span.attributes[:]
        for key, value in (attributes | {"server.address": "shop.example"}).items():
            span.attributes.add(key=key).value.string_value = value
    return request.SerializeToString()


def lengthened(payload: bytes, spans: int) -> bytes:
    """The same trace with earlier steps like its own, up to that many spans."""
    request = ExportTraceServiceRequest.FromString(payload)
    present = request.resource_spans[0].scope_spans[0].spans
    children = list(present[:-1])
    for number in range(spans - SPANS_PER_TRACE):
        copy = present.add()
        copy.CopyFrom(children[number % len(children)])
        copy.span_id = (number + 1).to_bytes(8)
        copy.start_time_unix_nano -= 10**9 * (number + 1)
        copy.end_time_unix_nano -= 10**9 * (number + 1)
    return request.SerializeToString()


def _prose(seed: str, length: int) -> str:
    words = random.Random(seed).choices(_VOCABULARY, k=length // 7)
    return " ".join(words).capitalize() + "."


def _spans(index: int, seed: int) -> list[tuple[str, dict[str, Any]]]:
    asked, answered = question(index, seed), answer(index, seed)
    documents = [_prose(f"document/{seed}/{index}/{number}", 680) for number in range(3)]
    arguments = json.dumps({"order": 100_000 + index})
    status = _prose(f"status/{seed}/{index}", 250)
    call = "llm.output_messages.0.message.tool_calls.0.tool_call"
    llm = {
        "openinference.span.kind": "LLM",
        "llm.model_name": MODEL,
        "llm.provider": "anthropic",
        "llm.invocation_parameters": '{"max_tokens": 1024}',
        "llm.input_messages.0.message.role": "system",
        "llm.input_messages.0.message.content": _prose("system", 600),
        "llm.input_messages.1.message.role": "user",
        "llm.input_messages.1.message.content": asked,
        "llm.output_messages.0.message.role": "assistant",
    }
    retriever = {"openinference.span.kind": "RETRIEVER", "input.value": asked}
    for number, content in enumerate(documents):
        prefix = f"retrieval.documents.{number}.document"
        retriever |= {f"{prefix}.id": f"kb-{number}", f"{prefix}.content": content}
    plan = llm | {
        f"{call}.id": "call_1",
        f"{call}.function.name": "find_order",
        f"{call}.function.arguments": arguments,
        "llm.token_count.prompt": 400,
        "llm.token_count.completion": 30,
        "llm.token_count.total": 430,
    }
    tool = {
        "openinference.span.kind": "TOOL",
        "tool.name": "find_order",
        "tool.description": "Looks up an order by its number.",
        "input.value": arguments,
        "input.mime_type": "application/json",
        "output.value": status,
        "output.mime_type": "text/plain",
    }
    reply = llm | {
        "llm.input_messages.2.message.role": "tool",
        "llm.input_messages.2.message.tool_call_id": "call_1",
        "llm.input_messages.2.message.content": status,
        "llm.output_messages.0.message.content": answered,
        "llm.finish_reason": "stop",
        "llm.token_count.prompt": INPUT_TOKENS - 400,
        "llm.token_count.completion": OUTPUT_TOKENS - 30,
        "llm.token_count.total": INPUT_TOKENS + OUTPUT_TOKENS - 430,
    }
    root = {
        "openinference.span.kind": "AGENT",
        "agent.name": "support",
        "session.id": f"session-{seed}-{index // 4}",
        "user.id": f"user-{index % 1000}",
        "input.value": asked,
        "input.mime_type": "text/plain",
        "output.value": answered,
        "output.mime_type": "text/plain",
    }
    return [("search", retriever), ("plan", plan), ("find_order", tool), ("reply", reply), ("support", root)]
