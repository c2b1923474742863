"""Decoding requests: odd but valid forms are read, and bad input costs only itself."""

import contextlib
import gzip
import json
import tracemalloc

import pytest
from google.protobuf.json_format import MessageToDict, MessageToJson
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.core.reading.spans import TRACE_ID, any_value, chat, fragments, request, span
from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.reading.otlp.requests import decode_otlp
from tracegrade.core.reading.reader import read_trace
from tracegrade.core.traces.limits import MAX_DECOMPRESSED_BYTES, MAX_FRAGMENT_BYTES, MIB, gunzip
from tracegrade.core.traces.model import Encoding

GOOD = span(1, chat("Where is it?", "On its way."), error="boom")


def json_request(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def json_span(**fields):
    return {"traceId": TRACE_ID.hex(), "spanId": "00000000000000ab"} | fields


@pytest.mark.parametrize(
    "options", [{}, {"preserving_proto_field_name": True}, {"use_integers_for_enums": True}], ids=str
)
def test_generic_protobuf_json_reads_like_protobuf(options):
    decoded = decode_otlp(MessageToJson(request(GOOD), **options).encode(), "traces", "json")
    trace = read_trace(decoded.fragments)
    assert trace == read_trace(fragments(GOOD))
    assert (trace.trace_id, trace.error, trace.service) == (TRACE_ID.hex(), True, "shop")


def test_upper_case_ids_nulls_and_a_zero_parent():
    spans = [
        json_span(traceId=TRACE_ID.hex().upper(), parentSpanId=None, attributes=None, status=None),
        json_span(parentSpanId="0" * 16),
    ]
    decoded = decode_otlp(json_request(*spans), "traces", "json")
    assert [(each.trace_id, each.parent_id) for each in decoded.fragments] == [(TRACE_ID.hex(), b"")] * 2


@pytest.mark.parametrize(
    ("encoding", "damage"), [("protobuf", b"\xff" * 6), ("json", b"\xff" * 6), ("json", b"\\ud83d")]
)
def test_invalid_text_is_replaced(encoding, damage):
    built = request(span(1, chat("Hi", "a XXXXXX b", XXXXXX="XXXXXX"), name="XXXXXX"))
    built.resource_spans[0].resource.attributes[0].value.string_value = "XXXXXX"
    payload = built.SerializeToString() if encoding == "protobuf" else MessageToJson(built).encode()
    decoded = decode_otlp(payload.replace(b"XXXXXX", damage), "traces", encoding)
    trace = read_trace(decoded.fragments)
    assert not decoded.rejections
    assert trace.output.replace("\ufffd", "") == "a  b"
    assert set(trace.service) == set(trace.name) == {"\ufffd"}


def test_a_lone_surrogate_inside_embedded_json_is_replaced():
    assert read_trace(fragments(span(1, chat("Hi", "cut \ud83d \x00")))).output == "cut \ufffd \x00"


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (json_span(traceId="secret"), "neither hex nor base64"),
        (json_span(traceId="0" * 32), "trace id"),
        (json_span(spanId=""), "span id"),
        (json_span(startTimeUnixNano="secret"), "startTimeUnixNano"),
        (json_span(attributes={"secret": 1}), "attributes"),
        (json_span(name="secret" * (MAX_FRAGMENT_BYTES // 6 + 1)), "8 MiB"),
        ("secret", "Expected `object`"),
    ],
    ids=range(7),
)
def test_a_bad_span_is_rejected_alone(bad, reason):
    decoded = decode_otlp(json_request(json_span(), bad, json_span()), "traces", "json")
    [rejection] = decoded.rejections
    assert len([each for each in decoded.fragments if each.data]) == 2
    assert rejection.position == "span 2"
    assert reason in rejection.reason
    assert "secret" not in rejection.reason


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_a_span_nested_too_deeply_is_rejected_alone(encoding):
    built = request(GOOD, span(2))
    value = built.resource_spans[0].scope_spans[1].spans[0].attributes.add(key="deep").value
    for _ in range(60):
        value = value.array_value.values.add()
    payload = (
        built.SerializeToString() if encoding == "protobuf" else json.dumps(MessageToDict(built)).encode()
    )
    decoded = decode_otlp(payload, "traces", encoding)
    assert [each.encoding is Encoding.REJECTED for each in decoded.fragments] == [False, True]
    assert "100 levels" in decoded.rejections[0].reason


@pytest.mark.parametrize(
    ("payload", "encoding"),
    [
        (request(GOOD).SerializeToString()[:-5], "protobuf"),
        (b"hello world", "protobuf"),
        (b'{"resourceSpans": [', "json"),
        (b'{"resourceLogs": []}', "json"),
        (b'{"input": "a plain record"}', "json"),
        (b"[]", "json"),
        (b'{"resourceSpans":' + b"[" * 100_000, "json"),
    ],
    ids=range(7),
)
def test_an_unreadable_request_is_refused(payload, encoding):
    with pytest.raises(BadInput, match="not an OTLP"):
        decode_otlp(payload, "traces", encoding)


@pytest.mark.parametrize(("payload", "encoding"), [(b"", "protobuf"), (b" { } ", "json")])
def test_an_empty_request_is_valid(payload, encoding):
    assert decode_otlp(payload, "traces", encoding).fragments == []


def test_oversized_requests_are_refused():
    with pytest.raises(TooLarge, match="64 MiB"):
        decode_otlp(bytes(MAX_DECOMPRESSED_BYTES + 1), "traces", "protobuf")
    with pytest.raises(TooLarge, match="10,000 spans"):
        decode_otlp(json_request(*[{}] * 10_001), "traces", "json")


def test_gunzip_holds_no_more_than_its_limit():
    bomb = gzip.compress(bytes(MIB)) * 1000
    tracemalloc.start()
    with pytest.raises(TooLarge, match="2 MiB"):
        gunzip(bomb, 2 * MIB)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * MIB
    assert gunzip(gzip.compress(b"one") + gzip.compress(b"two")) == b"onetwo"
    with pytest.raises(BadInput, match="cut short"):
        gunzip(gzip.compress(b"one")[:-4])


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_only_genai_logs_of_a_span_are_kept(encoding):
    built = ExportLogsServiceRequest()
    logs = built.resource_logs.add().scope_logs.add().log_records
    ids = {"trace_id": TRACE_ID, "span_id": (1).to_bytes(8)}
    logs.add(body=any_value("an ordinary line"), **ids)
    logs.add(event_name="gen_ai.user.message", body=any_value({"content": "of no trace"}))
    for _ in range(2):
        logs.add(event_name="gen_ai.user.message", body=any_value({"content": "yes"}), **ids)
    choice = logs.add(body=any_value({"message": {"content": "Done."}}), time_unix_nano=5, **ids)
    choice.attributes.add(key="event.name", value=any_value("gen_ai.choice"))
    payload = built.SerializeToString() if encoding == "protobuf" else MessageToJson(built).encode()

    kept = decode_otlp(payload, "logs", encoding).fragments
    assert read_trace(kept).kind is None
    trace = read_trace(kept + kept + fragments(span(1, {"gen_ai.operation.name": "chat"})))
    assert [message.content for message in trace.messages] == ["yes", "yes", "Done."]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.sampled_from(["protobuf", "json"]),
    st.lists(st.tuples(st.integers(0), st.integers(0, 255)), max_size=4),
)
def test_whatever_survives_decoding_can_be_read(encoding, changes):
    built = request(GOOD, span(2, chat("a", "b"), parent=1, events=[("exception", {"n": [1.5]})]))
    payload = bytearray(
        built.SerializeToString() if encoding == "protobuf" else MessageToJson(built, indent=None).encode()
    )
    for position, byte in changes:
        payload[position % len(payload)] = byte
    with contextlib.suppress(BadInput):
        for fragment in decode_otlp(bytes(payload), "traces", encoding).fragments:
            assert read_trace([fragment]).trace_id == fragment.trace_id
