"""Splits an OTLP export request into fragments that are known to be readable."""

from collections import Counter
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal

import msgspec

from tracegrade.core.errors import TooLarge
from tracegrade.core.reading.dialects.events import carries_content
from tracegrade.core.reading.otlp import json_encoding as otlp_json
from tracegrade.core.reading.otlp import protobuf_encoding as otlp_protobuf
from tracegrade.core.reading.otlp.duplicate_calls import SDK_SCOPE, mark_duplicate_calls
from tracegrade.core.reading.span import Origin, plain_pairs
from tracegrade.core.traces.limits import (
    MAX_DECOMPRESSED_BYTES,
    MAX_FRAGMENT_BYTES,
    MAX_ORIGIN_BYTES,
    MAX_REJECTIONS,
    MAX_REQUEST_PARTS,
    MIB,
)
from tracegrade.core.traces.model import Decoded, Encoding, Fragment, Rejection

Signal = Literal["traces", "logs"]
Format = Literal["protobuf", "json"]

_CODECS = {"protobuf": otlp_protobuf, "json": otlp_json}
_SPAN_ENCODINGS = {"protobuf": Encoding.SPAN_PROTOBUF, "json": Encoding.SPAN_JSON}
_LOG_ENCODINGS = {"protobuf": Encoding.LOG_PROTOBUF, "json": Encoding.LOG_JSON}
# Each entry of a list brings one of these, so counting them bounds the entries without parsing.
_PART_MARKS = {"protobuf": (b"\x12", b"\x0a\x00", b"\x92\x00"), "json": (b",",)}
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)


def decode_otlp(payload: bytes, signal: Signal, encoding: Format) -> Decoded:
    """Raises BadInput for a request that cannot be read at all. A bad span is rejected alone."""
    if len(payload) > MAX_DECOMPRESSED_BYTES:
        raise TooLarge(f"the request is larger than {MAX_DECOMPRESSED_BYTES // MIB} MiB")
    if (
        len(payload) > MAX_REQUEST_PARTS
        and sum(map(payload.count, _PART_MARKS[encoding])) > MAX_REQUEST_PARTS
    ):
        raise TooLarge(f"the request has over {MAX_REQUEST_PARTS:,} parts; send smaller batches")
    noun, to_fragment = ("span", _span) if signal == "traces" else ("log record", _log)
    fragments: list[Fragment] = []
    rejections: list[Rejection] = []
    position = 0
    may_hold_twins = has_resources = False
    for resource, scope, items in _CODECS[encoding].split_request(payload, signal):
        origin, problem = _origin_or_problem(resource, scope, encoding)
        has_resources = True
        may_hold_twins |= SDK_SCOPE in origin
        for data in items:
            position += 1
            try:
                if problem:
                    raise ValueError(problem)
                if len(data) > MAX_FRAGMENT_BYTES:
                    raise ValueError(f"larger than {MAX_FRAGMENT_BYTES // MIB} MiB")
                if fragment := to_fragment(data, origin, encoding):
                    fragments.append(fragment)
            except ValueError as error:
                stand_in = _stand_in(data, encoding) if signal == "traces" else []
                trace_id = stand_in[0].trace_id if stand_in else ""
                rejections.append(Rejection(f"{noun} {position}", str(error), trace_id))
                fragments += stand_in
                if len(rejections) > MAX_REJECTIONS:
                    raise TooLarge(f"over {MAX_REJECTIONS:,} {noun}s are unreadable: {error}") from None
    if has_resources and not position:
        where = "`scopeSpans[].spans`" if signal == "traces" else "`scopeLogs[].logRecords`"
        rejections.append(Rejection("request", f"it has resources, but no {noun}s under {where}"))
    if signal == "logs":
        _number_repeats(fragments)
    elif may_hold_twins:
        mark_duplicate_calls(fragments, _CODECS[encoding].parse)
    return Decoded(fragments, rejections)


def _origin_or_problem(resource: bytes, scope: bytes, encoding: Format) -> tuple[bytes, str]:
    if len(resource) + len(scope) > MAX_ORIGIN_BYTES:
        return b"", f"its resource and scope are larger than {MAX_ORIGIN_BYTES // 1024} KiB"
    try:
        return _origin(resource, scope, encoding), ""
    except ValueError as error:
        return b"", f"its resource or scope is unreadable: {error}"


@lru_cache(maxsize=256)
def _origin(resource: bytes, scope: bytes, encoding: Format) -> bytes:
    parse = _CODECS[encoding].parse
    attributes = plain_pairs(parse("Resource", resource)[0].attributes)
    service = attributes.get("service.name")
    origin = Origin(None if service is None else str(service), parse("Scope", scope)[0].name, attributes)
    return msgspec.json.encode(origin)


def _stand_in(data: bytes, encoding: Format) -> list[Fragment]:
    """Marks the trace of an unreadable span as incomplete, if the span names one."""
    try:
        ids, _ = _CODECS[encoding].parse("SpanIds", data)
    except ValueError:
        return []
    trace_id = _readable_id(ids.trace_id, 16, encoding)
    if trace_id is None:
        return []
    made_up = blake2b(data, digest_size=12).digest()
    span_id = _readable_id(ids.span_id, 8, encoding) or made_up
    is_root = not ids.parent_span_id or ids.parent_span_id in (_NO_SPAN, _NO_SPAN.hex())
    parent_id = b"" if is_root else _readable_id(ids.parent_span_id, 8, encoding) or made_up[:10]
    return [Fragment(trace_id.hex(), span_id, parent_id, Encoding.REJECTED, b"", b"")]


def _readable_id(given: Any, size: int, encoding: Format) -> bytes | None:
    try:
        value: bytes = otlp_json.parse_id(str(given), size) if encoding == "json" else given
    except ValueError:
        return None
    return value if len(value) == size and any(value) else None


def _span(data: bytes, origin: bytes, encoding: Format) -> Fragment:
    span, data = _CODECS[encoding].parse("Span", data)
    trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
    if encoding == "json":
        trace_id = otlp_json.parse_id(trace_id, 16)
        span_id, parent_id = otlp_json.parse_id(span_id, 8), otlp_json.parse_id(parent_id, 8)
    if len(trace_id) != 16 or trace_id == _NO_TRACE:
        raise ValueError("the trace id is missing, all zeros or not 16 bytes")
    if len(span_id) != 8 or span_id == _NO_SPAN:
        raise ValueError("the span id is missing, all zeros or not 8 bytes")
    if parent_id == _NO_SPAN:
        parent_id = b""
    return Fragment(trace_id.hex(), span_id, parent_id, _SPAN_ENCODINGS[encoding], data, origin)


def _log(data: bytes, origin: bytes, encoding: Format) -> Fragment | None:
    log, data = _CODECS[encoding].parse("Log", data)
    trace_id, span_id = log.trace_id, log.span_id
    if encoding == "json":
        trace_id, span_id = otlp_json.parse_id(trace_id, 16), otlp_json.parse_id(span_id, 8)
    if len(trace_id) != 16 or trace_id == _NO_TRACE or not span_id or not carries_content(log):
        return None
    digest = blake2b(data, digest_size=12).digest()
    return Fragment(trace_id.hex(), digest, span_id, _LOG_ENCODINGS[encoding], data, origin)


def _number_repeats(logs: list[Fragment]) -> None:
    """Under a coarse clock, a prompt that says "yes" twice gives two identical records. Both count."""
    seen: Counter[bytes] = Counter()
    for log in logs:
        seen[log.id] += 1
        log.id += seen[log.id].to_bytes(4)
