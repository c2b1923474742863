"""Turns the fragments of a trace into spans, each with its dialect, its kind and its log records."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

from tracegrade.core.reading.dialects import GENAI, PLAIN, dialect_of, stated_elsewhere
from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.dialects.kinds import PERHAPS_LLM, UNSTATED, operation_kind
from tracegrade.core.reading.otlp import json_encoding as otlp_json
from tracegrade.core.reading.otlp import protobuf_encoding as otlp_protobuf
from tracegrade.core.reading.span import Origin
from tracegrade.core.traces.model import Encoding, Fragment, Trace

_SPAN_PROTOBUF, _SPAN_JSON = Encoding.SPAN_PROTOBUF, Encoding.SPAN_JSON
_read_origin = lru_cache(maxsize=256)(msgspec.json.Decoder(Origin).decode)
_read_record = msgspec.json.Decoder(Trace).decode


def parse_spans(fragments: Sequence[Fragment]) -> dict[bytes, DialectSpan] | Trace:
    """The spans by id, each with its log records; or the first plain record, if there is one."""
    spans: dict[bytes, DialectSpan] = {}
    logs: dict[bytes, Fragment] = {}
    unsettled: list[DialectSpan] = []
    encoded_origin = None
    for fragment in fragments:
        encoding = fragment.encoding
        if encoding == _SPAN_PROTOBUF:
            raw = otlp_protobuf.parse_indexed_span(fragment.data)
            attributes = raw.attributes
        elif encoding == _SPAN_JSON:
            raw = otlp_json.parse_span(fragment.data)
            attributes = {pair.key: pair.value for pair in raw.attributes}
        elif encoding == Encoding.RECORD:
            return _read_record(fragment.data)
        else:
            if encoding != Encoding.REJECTED:
                logs[fragment.id] = fragment
            continue
        if fragment.origin is not encoded_origin:
            encoded_origin, origin = fragment.origin, _read_origin(fragment.origin)
        dialect = dialect_of(attributes, raw, origin.scope)
        start, end = raw.start_time_unix_nano, raw.end_time_unix_nano
        span = DialectSpan(
            fragment.id, fragment.parent_id, raw, attributes, origin, start, end, None, (), None, dialect
        )
        kind = span.kind = dialect.kind(span)
        if kind is UNSTATED:
            span.kind = stated_elsewhere(span)
        if fragment.id not in spans:
            spans[fragment.id] = span
            if kind is PERHAPS_LLM or dialect.reports_on_parent:
                unsettled.append(span)
    if logs:
        _attach_logs(spans, list(logs.values()))
    if unsettled:
        _settle(unsettled, spans)
    return spans


def _attach_logs(spans: dict[bytes, DialectSpan], logs: list[Fragment]) -> None:
    events: defaultdict[bytes, list[Any]] = defaultdict(list)
    for log in logs:
        if log.parent_id in spans:
            codec = otlp_json if log.encoding == Encoding.LOG_JSON else otlp_protobuf
            events[log.parent_id].append(codec.parse("Log", log.data)[0])
    for span_id, found in events.items():
        span = spans[span_id]
        span.logs = tuple(sorted(found, key=lambda log: log.time_unix_nano or log.observed_time_unix_nano))
        if span.dialect is PLAIN or span.kind is PERHAPS_LLM:
            span.dialect, span.kind = GENAI, "llm"


def _settle(unsettled: list[DialectSpan], spans: dict[bytes, DialectSpan]) -> None:
    """Decide what a dialect could not tell from one span alone."""
    has_calls = any(span.kind == "llm" for span in spans.values())
    for span in unsettled:
        if span.kind is PERHAPS_LLM:
            span.kind = "llm" if not has_calls or _is_another_call(span, spans.get(span.parent_id)) else None
        elif parent := spans.get(span.parent_id):
            span.dialect.report(span, parent)


def _is_another_call(span: DialectSpan, parent: DialectSpan | None) -> bool:
    """Whether a span without content is a call too. A gateway's bookkeeping also has a model and token counts."""
    has_tokens = span.dialect.tokens(span) != (None, None)
    if has_tokens and parent and parent.kind == "llm":
        return True
    return (has_tokens or span.failed) and bool(span.parent_id) and operation_kind(span.raw.name) == "llm"
