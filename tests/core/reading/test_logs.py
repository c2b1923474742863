"""Other programs' logs and downloads give the exchange that they hold, a gap, or a message."""

import io
import json
from collections import defaultdict

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegrade.core.reading.otlp.requests import decode_otlp
from tracegrade.core.reading.payload import decode_payload, decode_records, decode_stream
from tracegrade.core.reading.reader import read_trace
from tracegrade.core.reading.records.mapping import RecordMapping

ASKED, ANSWER = "Is the pool open?", "Until nine."
USER, ASSISTANT = {"role": "user", "content": ASKED}, {"role": "assistant", "content": ANSWER}
TRACE_ID = "00000000000000000a1b2c3d4e5f6071"


def read(content, name="file.json", **mapping):
    data = content if isinstance(content, str) else json.dumps(content, indent=1)
    fragments, reasons = defaultdict(list), []
    for batch in decode_stream(
        io.BytesIO(data.encode()), name, RecordMapping(**mapping) if mapping else None
    ):
        reasons += [each.reason for each in batch.rejections]
        for fragment in batch.fragments:
            fragments[fragment.trace_id].append(fragment)
    return [read_trace(each) for each in fragments.values()], reasons


def only(content, **mapping):
    [trace], reasons = read(content, **mapping)
    assert reasons == []
    return trace


TAGS = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": json.dumps([USER]),
    "gen_ai.output.messages": json.dumps([ASSISTANT]),
}
SPAN = {
    "traceId": TRACE_ID,
    "spanId": "0000000000000abc",
    "name": "chat",
    "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in TAGS.items()],
}
RESOURCE = {"attributes": [{"key": "service.name", "value": {"stringValue": "desk"}}]}
OLD = [
    {"resource": RESOURCE, "instrumentationLibrarySpans": [{"instrumentationLibrary": {}, "spans": [SPAN]}]}
]
NEW = [{"resource": RESOURCE, "scopeSpans": [{"spans": [SPAN]}]}]


def jaeger_span(span_id, tags, parent=None):
    return {
        "traceID": TRACE_ID.lstrip("0"),
        "spanID": span_id,
        "operationName": "step",
        "references": parent and [{"refType": "CHILD_OF", "traceID": TRACE_ID, "spanID": parent}],
        "startTime": 1_800_000_000_000_000,
        "duration": 2500,
        "tags": [{"key": key, "value": value} for key, value in tags.items()],
        "processID": "p1",
    }


def jaeger(*spans):
    return {"traceID": TRACE_ID, "spans": list(spans), "processes": {"p1": {"serviceName": "desk"}}}


@pytest.mark.parametrize(
    "download",
    [
        {"batches": OLD},
        {"batches": NEW},
        {"resourceSpans": OLD},
        {"exported": "today", "resourceSpans": NEW},
        {"trace": {"resourceSpans": NEW}, "metrics": {}},
        {"result": {"resourceSpans": NEW}},
        jaeger(jaeger_span("abc", TAGS)),
        {"data": [jaeger(jaeger_span("abc", TAGS))], "total": 0, "errors": None},
    ],
)
def test_downloads_of_spans_by_every_route(download):
    trace = only(download)
    assert (trace.trace_id, trace.service, trace.input, trace.output) == (TRACE_ID, "desk", ASKED, ANSWER)
    for decode in (decode_payload, decode_records):
        assert read_trace(decode(json.dumps(download).encode(), None).fragments) == trace


def test_jaegers_parents_times_and_failures():
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "hours", "error": True}
    call = TAGS | {"gen_ai.usage.input_tokens": 7}
    trace = only(jaeger(jaeger_span("1", {}), jaeger_span("2", tool, "1"), jaeger_span("3", call, "1")))
    assert [(each.name, each.error) for each in trace.tool_calls] == [("hours", True)]
    assert (trace.duration_ms, trace.time.year, trace.input_tokens, trace.error) == (2.5, 2027, 7, False)


def observation(name, kind, second, **more):
    times = {"startTime": f"2027-01-02T10:00:0{second}Z", "endTime": f"2027-01-02T10:00:0{second}.5Z"}
    return {"id": f"id-{name}", "traceId": "order-7", "name": name, "type": kind, **times, **more}


GENERATION = observation("reply", "GENERATION", 2, input=[USER], output=ASSISTANT, usageDetails={"input": 9})
STEPS = [observation("hours", "TOOL", 1, input='{"day": 1}', level="ERROR"), GENERATION]
ROW = {
    "id": "order-7",
    "timestamp": "2027-01-02T10:00:00Z",
    "projectId": "p",
    "sessionId": "s",
    "userId": "u",
}


@pytest.mark.parametrize(
    "download",
    [
        {"trace": ROW, "observations": STEPS},
        {"trace": ROW | {"input": json.dumps(ASKED), "output": json.dumps(ANSWER)}, "observations": STEPS},
        ROW | {"input": {"args": [ASKED], "kwargs": {}}, "output": ANSWER, "observations": STEPS},
    ],
)
def test_a_langfuse_trace_with_its_observations(download):
    trace = only(download)
    assert (trace.trace_id, trace.session_id, trace.input, trace.output) == ("order-7", "s", ASKED, ANSWER)
    assert [(each.name, each.arguments, each.error) for each in trace.tool_calls] == [
        ("hours", {"day": 1}, True)
    ]
    assert (trace.input_tokens, trace.duration_ms) == (9, 2500)


@pytest.mark.parametrize(
    "rows",
    [
        [ROW | {"input": json.dumps({"messages": [USER]}), "output": json.dumps(ANSWER)}],
        {"data": [ROW | {"input": {"args": [], "kwargs": {"q": ASKED}}, "output": ASSISTANT}], "meta": {}},
        [GENERATION | {"sessionId": "s"}],
    ],
)
def test_langfuses_tables(rows):
    trace = only(rows)
    assert (trace.trace_id, trace.session_id, trace.input, trace.output) == ("order-7", "s", ASKED, ANSWER)
    assert trace.time.day == 2


def bedrock(request, response):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": "2027-01-02T10:00:00Z",
        "requestId": "r1",
        "modelId": "m",
        "input": {"inputBodyJson": request, "inputTokenCount": 5, "cacheReadInputTokenCount": 20},
        "output": {"outputBodyJson": response, "outputTokenCount": 3},
    }


def delta(**fields):
    return {"type": "content_block_delta", "index": 0, "delta": fields}


CHAT = {"model": "m", "messages": [USER]}
EXCHANGES = [
    (CHAT, {"object": "chat.completion", "choices": [{"message": ASSISTANT}]}),
    (CHAT, {"type": "message", "role": "assistant", "content": [{"type": "text", "text": ANSWER}]}),
    (CHAT, {"output": {"message": {"role": "assistant", "content": [{"text": ANSWER}]}}}),
    (CHAT, [{"type": "message_start"}, delta(text="Until "), delta(text="nine.")]),
    (CHAT, [{"messageStart": {}}, {"contentBlockDelta": {"delta": {"text": ANSWER}}}]),
    (CHAT, [{"object": "chat.completion.chunk", "choices": [{"delta": {"content": ANSWER}}]}]),
    (CHAT, {"status_code": 200, "body": {"choices": [{"message": ASSISTANT}]}}),
    ({"messages": [USER]}, {"messages": [USER, ASSISTANT]}),
    ({"model": "m", "input": ASKED}, {"object": "response", "output": [{"type": "reasoning"}, ASSISTANT]}),
    ({"model": "m", "prompt": ASKED}, {"model": "m", "response": ANSWER, "done": True}),
    ({"prompt": ASKED, "max_gen_len": 9}, {"generation": ANSWER, "stop_reason": "stop"}),
    (
        {"inputText": ASKED, "textGenerationConfig": {}},
        {"results": [{"outputText": ANSWER, "completionReason": "FINISH"}]},
    ),
    (
        {"contents": [{"role": "user", "parts": [{"text": ASKED}]}]},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": ANSWER}]}}]},
    ),
]


@pytest.mark.parametrize(("request_body", "response"), EXCHANGES)
def test_a_logged_call_is_graded_by_its_text(request_body, response):
    traces = [
        only({"input": request_body, "output": response}),
        only({"input": json.dumps(request_body), "output": json.dumps(response)}),
        only({"sent": request_body, "got": response}, input="$.sent", output="$.got"),
        only(bedrock(request_body, response)),
    ]
    for trace in traces:
        assert (trace.input, trace.output, trace.gaps) == (ASKED, ANSWER, {})
        assert [each.content for each in trace.messages] == [ASKED, ANSWER]
        assert only(msgspec.json.encode(trace).decode()) == trace
    assert (trace.trace_id, trace.model, trace.input_tokens, trace.output_tokens) == ("r1", "m", 25, 3)


def test_a_streamed_tool_call_is_seen():
    start = {
        "type": "content_block_start",
        "index": 0,
        "content_block": {"type": "tool_use", "name": "drain"},
    }
    trace = only(bedrock(CHAT, [start, delta(partial_json='{"pool"'), delta(partial_json=": 2}")]))
    assert (trace.output, [(c.name, c.arguments) for c in trace.tool_calls]) == (
        None,
        [("drain", {"pool": 2})],
    )


@pytest.mark.parametrize(
    "record",
    [
        bedrock(CHAT, None),
        {"messages": [USER, {"role": "assistant", "said": ANSWER}]},
        bedrock({"messages": [USER, ASSISTANT]}, {"novel": ANSWER}),
        {"input": ASKED, "output": {"novel": ANSWER, "usage": {"total_tokens": 4}}},
        {"messages": [USER, {"role": "assistant", "content": [{"type": "prose", "body": ANSWER}]}]},
    ],
)
def test_an_answer_that_cannot_be_found_is_a_gap(record):
    trace = only(record)
    assert (trace.input, trace.output) == (ASKED, None) and "output" in trace.gaps


def test_a_refused_call_is_an_error():
    trace = only({"input": CHAT, "output": {"error": {"type": "overloaded", "message": "Busy"}}})
    assert (trace.output, trace.error, trace.error_message) == (None, True, "Busy")


@pytest.mark.parametrize(
    "answer",
    [
        {"question": "2+2?", "choices": [{"text": "3"}, {"text": "4"}]},
        {"candidates": [{"name": "A", "content": "CV"}]},
        {"role": "engineer", "content": "Builds things"},
        {"status": "sent", "body": "Dear all", "message": "ok"},
        {"usage": "twice a day", "text": "With water"},
        [1, 2],
        '{"a": 1}',
    ],
)
def test_an_applications_own_structure_is_left_alone(answer):
    trace = only({"input": answer, "output": answer})
    assert (trace.input, trace.output, trace.gaps) == (answer, answer, {})


def test_sharegpt_and_typed_values_with_tools():
    call = '{"name": "hours", "arguments": {"day": 1}}'
    said = [("human", ASKED), ("function_call", call), ("observation", "9"), ("gpt", ANSWER)]
    typed = [("user", "text", ASKED), ("assistant", "tool_call", call), ("tool", "text", "9")]
    typed.append(("assistant", "text", ANSWER))
    for record in (
        {"conversations": [{"from": role, "value": text} for role, text in said]},
        {"messages": [{"role": r, "content": [{"type": kind, "value": text}]} for r, kind, text in typed]},
    ):
        trace = only(record)
        assert (trace.input, trace.output, trace.gaps) == (ASKED, ANSWER, {})
        assert [(c.name, c.arguments, c.result) for c in trace.tool_calls] == [("hours", {"day": 1}, "9")]


def test_alpaca():
    assert only(f"Instruction;Input;Output\n{ASKED};;{ANSWER}", name="rows.csv").input == ASKED
    trace = only({"instruction": "Shorten.", "input": ASKED, "output": "Open?", "history": [["Hi", "Hello"]]})
    assert (trace.input, trace.output, len(trace.messages)) == (f"Shorten.\n{ASKED}", "Open?", 4)
    assert only({"instruction": ASKED, "input": "", "output": ANSWER}).input == ASKED


@pytest.mark.parametrize(
    ("last", "signs_off"),
    [
        ("Great, thanks a lot for your help!", True),
        ("No, that’s all. Bye", True),
        ("谢谢！", True),
        ("I will think about it. ###STOP###", True),
        ("Book me a lane.", False),
        ("Thanks. Now book me a lane", False),
        ("Yes please, thank you", False),
        ("ok", False),
        ("谢谢，请取消订单", False),
        ("That's all?", False),
    ],
)
def test_only_a_sign_off_is_skipped_mapped_or_not(last, signs_off):
    said = [USER, ASSISTANT, {"role": "user", "content": last}]
    for trace in (only({"messages": said}), only({"log": said}, messages="$.log")):
        assert (trace.input, trace.output) == ((ASKED, ANSWER) if signs_off else (last, None))


def test_tool_errors_can_be_declared():
    calls = [{"name": "a", "result": "Error: closed"}, {"name": "b", "result": "No Error"}, {"name": "c"}]
    trace = only({"input": ASKED, "tool_calls": calls}, tool_error_matches="^Error")
    assert [each.error for each in trace.tool_calls] == [True, False, False]


@pytest.mark.parametrize(
    ("separator", "cells", "durations"),
    [
        (";", ["1.200", "950,5", "1,200"], [1200, 950.5, 1.2]),
        (",", ["1.200", '"950,5"'], [1200, 950.5]),
        (";", ["1.200", "950.5"], [1.2, 950.5]),
        (",", ["1.200", "7"], [1.2, 7]),
        (",", ['"1,200.5"', "1 200", "1'200", '"1,20,000"'], [1200.5, 1200, 1200, 120000]),
        (";", ["1.200,5", "1\u202f200,5"], [1200.5, 1200.5]),
        (";", ["1.200", "7"], [7]),
        (",", ["1.200", "0.5", '"0,5"'], [0.5, 0.5]),
    ],
)
def test_numbers_follow_their_file_or_are_refused(separator, cells, durations):
    rows = [f"output{separator}Dauer", *(f"r{n}{separator}{cell}" for n, cell in enumerate(cells))]
    traces, reasons = read("\n".join(rows), "file.csv", duration_ms="$.Dauer")
    assert [each.duration_ms for each in traces] == durations
    assert len(reasons) == len(cells) - len(durations) and all("thousands" in each for each in reasons)


UNKNOWN_NESTING = '{"resourceSpans": [{"librarySpans": [{"spans": [{}]}]}]}'


@pytest.mark.parametrize("content", ["[]", UNKNOWN_NESTING, '{"data": []}', json.dumps(jaeger())])
def test_nothing_is_never_a_silent_success(content):
    assert len(read(content)[1]) == 1
    for decode in (decode_payload, decode_records):
        assert len(decode(content.encode(), None).rejections) == 1


def test_nor_is_an_empty_file_or_an_export_without_spans():
    for content, name in (("", "a.json"), ("input,output\n", "a.csv"), ('{"resourceLogs": []}', "a.json")):
        assert read(content, name) == ([], ["it holds no spans, records or GenAI log events"])
    assert decode_otlp(UNKNOWN_NESTING.encode(), "traces", "json").rejections


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


SAMPLES = [
    *(bedrock(*exchange) for exchange in EXCHANGES),
    *({"input": asked, "output": answered} for asked, answered in EXCHANGES),
    {"data": [jaeger(jaeger_span("abc", TAGS, "1"))]},
    {"trace": ROW, "observations": STEPS},
    ROW | {"input": {"args": [ASKED], "kwargs": {}}},
    {"conversations": [{"from": "human", "value": [{"type": "text", "value": ASKED}]}]},
    {"instruction": ASKED, "output": ANSWER, "history": [["a", "b"]]},
]


@given(st.sampled_from(SAMPLES), st.data())
def test_a_value_of_the_wrong_type_costs_at_most_its_record(sample, data):
    for wrong in (None, -1, 1e300, "x", [], [[]], {}, {"role": []}):
        broken = json.loads(json.dumps(sample))
        holder, key = data.draw(st.sampled_from(list(places(broken))))
        holder[key] = wrong
        traces, reasons = read(broken)
        assert traces or reasons
