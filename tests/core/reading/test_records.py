import gzip
import json
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from tracegrade.core.errors import BadInput
from tracegrade.core.reading.payload import decode_payload, decode_records
from tracegrade.core.reading.records.mapping import RecordMapping
from tracegrade.core.reading.records.record import COLUMNS, trace_from_record
from tracegrade.core.traces.gaps import TRUNCATED
from tracegrade.core.traces.model import Document, Message, ToolCall, Trace

TEN = datetime(2027, 1, 2, 10, tzinfo=UTC)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
TOOL_CALLS = st.lists(st.builds(ToolCall, st.text(), JSON_VALUES, JSON_VALUES, st.booleans()), max_size=2)
TRACES = st.builds(
    Trace,
    trace_id=st.just("t1"),
    kind=st.just("agent"),
    time=st.none() | st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    input=JSON_VALUES,
    output=JSON_VALUES,
    expected=st.just(UNSET) | JSON_VALUES,
    messages=st.lists(
        st.builds(Message, st.sampled_from(["user", "assistant", "tool"]), st.text(), TOOL_CALLS)
    ),
    tool_calls=TOOL_CALLS,
    documents=st.lists(st.builds(Document, st.none() | st.text(), st.text()), max_size=2),
    input_tokens=st.none() | st.integers(0, 10**9),
    duration_ms=st.none() | st.floats(0, 1e9),
    error=st.booleans(),
    attributes=st.dictionaries(st.text(), JSON_VALUES, max_size=2),
    gaps=st.just({}) | st.just({"output": TRUNCATED}),
    upstream_probability=st.floats(0.001, 1),
)


def traces(decoded):
    return [msgspec.json.decode(fragment.data, type=Trace) for fragment in decoded.fragments]


@given(TRACES)
def test_what_inspect_prints_reads_back_exactly(trace):
    assert traces(decode_payload(msgspec.json.encode(trace), None)) == [trace]


@given(st.dictionaries(st.sampled_from(sorted(COLUMNS)), JSON_VALUES, max_size=3))
def test_any_record_is_a_valid_trace_or_a_rejection(fields):
    decoded = decode_payload(json.dumps({"output": "a", **fields}).encode(), None)
    assert len(traces(decoded)) + len(decoded.rejections) == 1


@given(st.binary(max_size=40) | st.text('{}[]",:\\\n 1a', max_size=30).map(str.encode))
def test_no_kafka_value_raises(payload):
    assert not decode_payload(payload, None).fragments


def test_a_record_without_an_id_gets_one_from_its_content_and_time():
    def id_of(**record):
        return trace_from_record(record).trace_id

    assert (
        id_of(input="a", output="b", x=1, y=2) == id_of(y=2, x=1, output="b", input="a") != id_of(input="a")
    )
    assert (
        id_of(input="a", time=1798884000) == id_of(input="a", time="2027-01-02T10:00:00Z") != id_of(input="a")
    )
    assert id_of(input="a", id=7) == "7"


def test_unknown_keys_become_attributes_and_a_null_expected_is_an_answer():
    trace = trace_from_record({"trace_id": "t", "id": 1, "input": "a", "tier": "pro", "attributes": {"b": 2}})
    assert (trace.attributes, trace.expected, trace.kind) == ({"id": 1, "tier": "pro", "b": 2}, UNSET, "llm")
    assert trace_from_record({"input": "a", "expected": None}).expected is None


@pytest.mark.parametrize(
    "time",
    [
        *("2027-01-02T10:00:00Z", "2027-01-02t10:00:00z", "2027-01-02 10:00:00", "2027-01-02T11:00:00+01:00"),
        *("2027/01/02 10:00", "2027-01-02 10:00:00 UTC", "2027-01-02T10:00:00.000000000Z"),
        *("Sat, 02 Jan 2027 10:00:00 GMT", 1798884000, "1798884000000", 1798884000.0, 1798884000 * 10**9),
    ],
)
def test_spellings_of_a_time(time):
    assert trace_from_record({"input": "a", "time": time}).time == TEN


@pytest.mark.parametrize(
    ("error", "state"),
    [
        ("FALSE", (False, None)),
        (1, (True, None)),
        ("timeout", (True, "timeout")),
        ({"message": "x"}, (True, "x")),
    ],
)
def test_an_error_is_a_flag_or_a_message(error, state):
    trace = trace_from_record({"input": "a", "error": error})
    assert (trace.error, trace.error_message) == state


def test_numbers_as_spreadsheets_write_them():
    cells = ("950.5", " 950,5", "9.505E2", "N/A", "NaN")
    durations = [trace_from_record({"input": "a", "duration_ms": cell}).duration_ms for cell in cells]
    assert durations == [950.5, 950.5, 950.5, None, None]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("time", "01/02/2027"),
        ("time", 46389.5),
        ("input_tokens", "1,234"),
        ("input_tokens", "1.000"),
        ("duration_ms", "950 ms"),
        ("trace_id", "x" * 257),
        ("trace_id", "a\x00b"),
        ("upstream_probability", 0.0),
        ("upstream_probability", 5e-324),
        ("messages", "hello there"),
        ("messages", [7]),
        ("tool_calls", [{"arguments": "hello there"}]),
    ],
)
def test_a_bad_field_is_named_and_not_quoted(field, value):
    with pytest.raises(BadInput, match=f"^`{field}` ") as caught:
        trace_from_record({"input": "a", field: value})
    assert str(value) not in str(caught.value)


OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Where is 7?"}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"id": 7}'}}
        ],
    },
    {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    {"role": "assistant", "content": "On its way."},
]
ANTHROPIC = [
    {"role": "user", "content": "Where is 7?"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": {"id": 7}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "shipped"}]},
    {"role": "assistant", "content": [{"type": "text", "text": "On its way."}]},
]


@pytest.mark.parametrize("messages", [OPENAI, ANTHROPIC])
def test_input_output_and_tool_calls_come_from_messages(messages):
    trace = trace_from_record({"messages": messages})
    assert (trace.input, trace.output) == ("Where is 7?", "On its way.")
    assert trace.tool_calls == [ToolCall("find", {"id": 7}, "shipped")]
    assert trace_from_record({"messages": messages, "output": "Mine."}).output == "Mine."


def test_an_earlier_answer_is_not_the_answer_to_the_last_question():
    trace = trace_from_record({"messages": [*OPENAI, {"role": "user", "content": "And 8?"}]})
    assert (trace.input, trace.output) == ("And 8?", None)


def test_a_mapping_reads_a_teams_own_format():
    mapping = RecordMapping(
        trace_id="$.request.id",
        time="$.ts",
        messages="$.request.messages",
        output="$.response.choices[0].message.content",
        documents="$.hits[*].body",
        attributes={"tier": "$.request.tier"},
    )
    record = {
        "ts": 1798884000000,
        "service": "bot",
        "region": "eu",
        "request": {"id": "r1", "tier": "pro", "messages": OPENAI[:2]},
        "response": json.dumps({"choices": [{"message": {"content": "Soon."}}]}),
        "hits": [{"body": "Parcels take a day."}],
    }
    [trace] = traces(decode_payload(json.dumps(record).encode(), mapping))
    assert (trace.trace_id, trace.time, trace.service) == ("r1", TEN, "bot")
    assert (trace.input, trace.output) == ("Where is 7?", "Soon.")
    assert trace.documents == [Document(None, "Parcels take a day.")]
    assert trace.attributes == {"region": "eu", "tier": "pro"}
    assert trace_from_record({"output": "plain"}, mapping).output == "plain"


@pytest.mark.parametrize(
    "bad",
    [
        b'{"input": "hidden",}',
        b'{"input": "hidden \xff"}',
        b'{"question": "hidden"}',
        b'"hidden"',
        pytest.param(b'{"input": ' + b"[" * 200 + b"]" * 200 + b"}", id="deep"),
        pytest.param(b'{"input": ' + b"[" * 20000 + b"]" * 20000 + b"}", id="very deep"),
    ],
)
@pytest.mark.parametrize(("frame", "position"), [(b"%s\n%s\n%s", "line:2"), (b"[%s,%s,%s]", "line:1 item 2")])
def test_a_bad_record_costs_only_itself(bad, frame, position):
    decoded = decode_records(frame % (b'{"output": "a]"}', bad, b'{"output": "b\\"{"}'), None)
    assert [trace.output for trace in traces(decoded)] == ["a]", 'b"{']
    [rejection] = decoded.rejections
    assert rejection.position == position and "hidden" not in rejection.reason


def test_nul_lone_surrogates_and_nan_stop_nothing():
    [trace] = traces(
        decode_records(rb'{"input": "a\u0000\ud83d", "output": "\ud83d\ude00", "duration_ms": NaN}', None)
    )
    assert (trace.input, trace.output, trace.duration_ms) == ("a\x00\ufffd", "😀", None)


@pytest.mark.parametrize(
    "payload",
    [
        b'{"output": "a"}\n',
        b'\n{\n "output": "a"\n}',
        b'[{"output": "a"}]',
        gzip.compress(b'{"output": "a"}', mtime=0),
    ],
)
def test_forms_of_a_kafka_value(payload):
    assert [trace.output for trace in traces(decode_payload(payload, None))] == ["a"]


@pytest.mark.parametrize(
    ("more", "exchange"),
    [
        ({}, ("Is it open?", "Yes.")),
        ({"output": None}, ("Thanks!", None)),
        ({"error": True}, ("Thanks!", None)),
    ],
)
def test_a_sign_off_is_not_taken_for_the_question_nor_an_old_answer_for_a_missing_one(more, exchange):
    said = [("user", "Is it open?"), ("assistant", "Yes."), ("user", "Thanks!")]
    trace = trace_from_record({"messages": [{"role": role, "content": text} for role, text in said]} | more)
    assert (trace.input, trace.output) == exchange
    assert len(trace.messages) == 3
