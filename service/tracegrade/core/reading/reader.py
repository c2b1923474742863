"""Reads the fragments of one trace into what graders see."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from tracegrade.core.reading.dialects import GENAI, PLAIN, dialect_of
from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.otlp import json_encoding as otlp_json
from tracegrade.core.reading.otlp import protobuf_encoding as otlp_protobuf
from tracegrade.core.reading.span import Origin
from tracegrade.core.reading.spans.calls import ModelCall, ancestors, find_calls, main_calls
from tracegrade.core.reading.spans.details import (
    Transcripts,
    fill_documents,
    fill_messages,
    read_attributes,
)
from tracegrade.core.reading.spans.exchange import fill_input, fill_output
from tracegrade.core.reading.spans.gaps import LengthLimit, why_missing
from tracegrade.core.reading.spans.tools import fill_tool_calls, read_tool, tool_spans
from tracegrade.core.traces.model import DETAILS, USAGE, Encoding, Fragment, Trace

OWN_SCOPE = "tracegrade"
_ANSWERING_KINDS = frozenset({"llm", "agent", "chain"})
_THRESHOLD = re.compile(r"(?:^|,)\s*ot=(?:[^,]*;)?th:([0-9a-f]{1,14})\s*(?:[;,]|$)")
_SPAN_PROTOBUF, _SPAN_JSON = Encoding.SPAN_PROTOBUF, Encoding.SPAN_JSON
_by_start = attrgetter("start", "id")
_read_origin = lru_cache(maxsize=256)(msgspec.json.Decoder(Origin).decode)
_read_record = msgspec.json.Decoder(Trace).decode


class _UnitSpans(msgspec.Struct, gc=False):
    """What one unit is read from: a whole trace, or one span."""

    spans: list[DialectSpan]
    line: list[DialectSpan]  # the path from the root to the answering call, or else to the outermost LLM work
    enclosing: list[DialectSpan]  # the LLM work on that line, without the call itself
    calls: list[ModelCall]
    main: list[ModelCall]  # those of the conversation with the user; the last one answered


def read_trace(fragments: Sequence[Fragment], details: frozenset[str] = DETAILS) -> Trace:
    """The fragments may come in any order. Of DETAILS, only the fields named are filled."""
    spans = parse_spans(fragments)
    if isinstance(spans, Trace):
        return spans
    if not spans:  # log records alone: their spans are late, or were sampled away
        return Trace(trace_id=fragments[0].trace_id)
    ordered = sorted(spans.values(), key=_by_start)
    calls = find_calls(spans)
    main = main_calls(calls, spans)
    focus = main[-1].spans[0] if main else _outermost_work(ordered, spans)
    line = [*ancestors(focus, spans), focus]
    root = line[0]
    if root.parent_id:
        root = next((span for span in ordered if not span.parent_id), root)
    ordered.remove(root)
    ordered.insert(0, root)

    trace = _describe(fragments[0].trace_id, root, ordered)
    trace.service = root.origin.service
    trace.session_id, trace.user_id = _identities(ordered)
    enclosing = [span for span in line if span.kind and (span is not focus or not main)]
    # A tool or retriever whose caller is absent is a piece of someone else's trace.
    is_work = focus.kind in _ANSWERING_KINDS or (focus.kind in ("tool", "retriever") and not root.parent_id)
    if is_work and (main or not focus.dialect.is_housekeeping(focus)) and not _is_exempt(ordered):
        trace.kind = enclosing[0].kind if enclosing else focus.kind
        _fill_unit(trace, _UnitSpans(ordered, line, enclosing, calls, main), LengthLimit(ordered), details)
    if "attributes" in details:
        trace.attributes = read_attributes(ordered)
    return trace


def read_spans(fragments: Sequence[Fragment], details: frozenset[str] = DETAILS) -> list[Trace]:
    """Each span as a unit of its own, in the order they started. A call recorded twice is given once."""
    spans = parse_spans(fragments)
    if isinstance(spans, Trace):
        return [spans]
    ordered = sorted(spans.values(), key=_by_start)
    identities = _identities(sorted(ordered, key=lambda span: bool(span.parent_id)))
    calls = {call.spans[0].id: call for call in find_calls(spans)}
    tools = {span.id for span in tool_spans(ordered)}
    exempt = _is_exempt(ordered)
    limit = LengthLimit(ordered)
    units = []
    for span in ordered:
        call = calls.get(span.id)
        if (span.kind == "llm" and not call) or (span.kind == "tool" and span.id not in tools):
            continue
        records = call.spans if call else [span]
        unit = _describe(fragments[0].trace_id, span, [span])
        unit.span_id, unit.service = span.id.hex(), span.origin.service
        unit.session_id, unit.user_id = identities
        if span.kind and not exempt:
            unit.kind = span.kind
            if span.kind == "tool":
                _fill_tool(unit, span, limit, details)
            elif call:
                _fill_unit(unit, _UnitSpans(records, [span], [], [call], [call]), limit, details)
            else:
                _fill_unit(unit, _UnitSpans(records, [span], [span], [], []), limit, details)
        if "attributes" in details:
            unit.attributes = read_attributes(records)
        units.append(unit)
    return units


def parse_spans(fragments: Sequence[Fragment]) -> dict[bytes, DialectSpan] | Trace:
    """The spans by id, each with its log records; or the first plain record, if there is one."""
    spans: dict[bytes, DialectSpan] = {}
    logs: dict[bytes, Fragment] = {}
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
        dialect = dialect_of(attributes, raw)
        origin = _read_origin(fragment.origin)
        start, end = raw.start_time_unix_nano, raw.end_time_unix_nano
        span = DialectSpan(
            fragment.id, fragment.parent_id, raw, attributes, origin, start, end, None, (), dialect
        )
        span.kind = dialect.kind(span)
        spans.setdefault(fragment.id, span)
    if logs:
        _attach_logs(spans, list(logs.values()))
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
        if span.dialect is PLAIN:
            span.dialect, span.kind = GENAI, "llm"


def _outermost_work(ordered: list[DialectSpan], spans: dict[bytes, DialectSpan]) -> DialectSpan:
    """The span to read input and output from, in a trace that has no model call."""

    def rank(span: DialectSpan) -> tuple[bool, bool, bool]:
        parent = spans.get(span.parent_id)
        return span.kind not in _ANSWERING_KINDS, span.kind is None, bool(parent and parent.kind)

    return min(ordered, key=rank)


def _is_exempt(spans: list[DialectSpan]) -> bool:
    """Whether this is one of tracegrade's own judge calls, or a call that is graded in another trace."""
    return any(span.origin.scope == OWN_SCOPE or span.origin.is_duplicate for span in spans)


def _describe(trace_id: str, root: DialectSpan, spans: list[DialectSpan]) -> Trace:
    start, end = root.start, root.end
    if root.parent_id:
        start, end = min(span.start or start for span in spans), max(span.end for span in spans)
    trace = Trace(trace_id=trace_id, name=root.raw.name)
    if start:
        trace.time = datetime.fromtimestamp(start / 1e9, UTC)
        trace.duration_ms = (end - start) / 1e6 if end >= start else None
    if root.failed:
        trace.error, trace.error_message = True, root.error_message
    # A sampler further down the pipeline rewrites every span, and one in the SDK decides at the root.
    if (state := root.raw.trace_state) and (threshold := _THRESHOLD.search(state)):
        trace.upstream_probability = 1 - int(threshold[1].ljust(14, "0"), 16) / 2**56
    return trace


def _identities(spans: list[DialectSpan]) -> tuple[str | None, str | None]:
    session = user = conversation = None
    for span in spans:
        session = session or span.label(span.dialect.session_keys)
        user = user or span.label(span.dialect.user_keys)
        if session and user:
            break
        # Some libraries make up a conversation id, so the application's own session id goes first.
        if "gen_ai.conversation.id" in span.attributes:
            conversation = conversation or span.label(("gen_ai.conversation.id",))
    if spans and not (session and user):
        resource = spans[0].origin.attributes
        session = session or conversation or resource.get("session.id")
        user = user or resource.get("user.id")
    # MLflow quotes them.
    return str(session).strip('"') if session else None, str(user).strip('"') if user else None


def _fill_unit(trace: Trace, run: _UnitSpans, limit: LengthLimit, details: frozenset[str]) -> None:
    call = run.main[-1] if run.main else None
    failed_outright = trace.error
    for span in run.line:
        if not trace.error and span.failed:
            trace.error, trace.error_message = True, span.error_message
    fill_input(trace, run.enclosing, run.main, limit)
    if fill_output(trace, run.enclosing, call, limit) and not failed_outright:
        trace.error, trace.error_message = False, None  # the application recovered
    # Without model calls, an agent's span may still name its model and sum up its tokens.
    calls = run.calls or [ModelCall(run.line[-1:])]
    if "model" in details:
        trace.model = (call or calls[0]).model()
    if "input_tokens" in details or "output_tokens" in details:
        for each in calls:
            taken, given = each.tokens()
            if taken is not None:
                trace.input_tokens = taken + (trace.input_tokens or 0)
            if given is not None:
                trace.output_tokens = given + (trace.output_tokens or 0)
    if not details <= USAGE:
        transcripts = Transcripts(limit)
        if "messages" in details:
            fill_messages(trace, run.main, run.enclosing, transcripts, for_replay=details == DETAILS)
        if "tool_calls" in details:
            fill_tool_calls(trace, tool_spans(run.spans), run.calls, transcripts)
        if "documents" in details:
            fill_documents(trace, [span for span in run.spans if span.kind == "retriever"], limit)


def _fill_tool(unit: Trace, span: DialectSpan, limit: LengthLimit, details: frozenset[str]) -> None:
    call = read_tool(unit, span, limit).call
    unit.input, unit.error = call.arguments, call.error
    unit.output = None if call.error else call.result
    gap = unit.gaps.pop("tool_calls", None)
    if not gap and call.arguments is None and unit.output is None:
        gap = why_missing(span)
    if gap:
        unit.gaps = dict.fromkeys(
            ("input", "tool_calls") if call.error else ("input", "output", "tool_calls"), gap
        )
    if "tool_calls" in details:
        unit.tool_calls = [call]
