"""What a trace reads as, in situations that the recorded cases lack."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from bench import workload
from tests.core.reading.spans import any_value, chat, fragments, load_case, read, span
from tests.core.reading.test_checked_answers import EMITTERS, GEMINI, load
from tracegrade.core.reading.otlp.requests import decode_otlp
from tracegrade.core.reading.reader import read_spans, read_trace
from tracegrade.core.traces.model import Document, Encoding, Fragment, ToolCall, Trace


def step(kind, given=None, returned=None, **more):
    """An OpenInference span."""
    values = {"input.value": given, "output.value": returned}
    texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in values.items() if v is not None}
    return {"openinference.span.kind": kind} | texts | more


def tool_request(name, arguments, call_id=None):
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def test_the_workload_reads_as_it_says():
    payload = workload.build_trace(7)
    trace = read_trace(decode_otlp(payload, "traces", "protobuf").fragments)
    assert (trace.input, trace.output) == (workload.question(7), workload.answer(7))
    assert (trace.input_tokens, trace.output_tokens) == (workload.INPUT_TOKENS, workload.OUTPUT_TOKENS)
    assert (len(trace.tool_calls), len(trace.documents), trace.kind, trace.gaps) == (1, 3, "agent", {})


@pytest.mark.parametrize(
    ("given", "returned", "expected"),
    [
        ("Refund?", "Yes. (Terms apply.)", ("Refund?", "Yes. (Terms apply.)")),
        ({"question": "Refund?", "k": 3}, {"answer": "Yes!", "sources": []}, ("Refund?", "Yes!")),
        ({"args": ["Refund?"], "kwargs": {}}, {"status": 200}, ("Refund?", "Yes.")),
        ({"args": ["ticket-7"], "kwargs": {}}, None, ("Context. Refund?", "Yes.")),
        (None, "", ("Context. Refund?", "")),
    ],
)
def test_the_application_knows_its_own_input_and_output(given, returned, expected):
    trace = read(span(1, step("CHAIN", given, returned)), span(2, chat("Context. Refund?", "Yes."), parent=1))
    assert (trace.input, trace.output) == expected


def test_a_json_answer_stays_whole():
    answer = {"answer": "Yes", "order": {"id": 7}}
    trace = read(span(1, step("CHAIN", "Q", answer)), span(2, chat("Q", json.dumps(answer)), parent=1))
    assert json.loads(trace.output) == answer
    assert read(span(1, step("CHAIN", "Q", answer))).output == answer


def test_a_guardrail_call_is_counted_but_is_not_the_answer():
    trace = read(
        span(1),
        span(2, chat("Refund?", "Yes."), parent=1),
        span(3, step("GUARDRAIL"), parent=1, during=(3, 6)),
        span(4, chat("Is this safe?", "safe"), parent=3),
    )
    assert (trace.input, trace.output, trace.input_tokens) == ("Refund?", "Yes.", 20)


def test_errors_are_about_the_whole_run():
    failed = span(2, chat("Q", None), parent=1, error="429")
    assert not read(span(1), failed, span(3, chat("Q", "A"), parent=1)).error
    assert not read(span(1, step("CHAIN", "Q", "Try later.")), failed).error
    trace = read(span(1), failed)
    assert (trace.error, trace.error_message, trace.output, trace.gaps) == (True, "429", None, {})


def test_an_empty_answer_and_a_bare_tool_call_are_not_gaps():
    empty, bare = read(span(1, chat("Q", []))), read(span(1, chat("Q", [tool_request("sky", {})])))
    assert (empty.output, empty.gaps) == ("", {})
    assert (bare.output, bare.gaps, bare.tool_calls) == (None, {}, [ToolCall("sky", {})])


def test_equal_parallel_calls_of_one_library_all_count():
    same = chat("Q", "A", **{"gen_ai.response.id": "cached"})
    calls = [span(n, same, parent=1, during=(1, 2), scope=scope) for n, scope in enumerate("aabb", 2)]
    assert read(span(1), *calls[:2]).input_tokens == 20
    assert read(span(1), *calls).input_tokens == 20
    assert read(span(1), calls[0], span(9, same, parent=1, scope="b")).input_tokens == 20


def test_tool_calls_of_earlier_turns_are_not_this_runs():
    def turn(question, number):
        return [
            {"role": "user", "content": question},
            {"role": "assistant", "parts": [tool_request("sky", {"n": number}, "call_0")]},
            {
                "role": "tool",
                "parts": [{"type": "tool_call_response", "id": "call_0", "response": str(number)}],
            },
        ]

    history = turn("Monday?", 1) + turn("Tuesday?", 2)
    asking = chat("", history[4]["parts"]) | {"gen_ai.input.messages": json.dumps(history[:4])}
    answering = chat("", "Rain.") | {"gen_ai.input.messages": json.dumps(history)}
    whole = read(span(1), span(2, asking, parent=1), span(3, answering, parent=1))
    assert whole.tool_calls == read(span(1, answering)).tool_calls == [ToolCall("sky", {"n": 2}, "2")]


def test_a_prompt_of_only_tool_results_continues_the_call_before():
    results = [{"role": "user", "parts": [{"type": "tool_call_response", "id": "1", "response": "rain"}]}]
    answering = chat("", "It rains.") | {"gen_ai.input.messages": json.dumps(results)}
    trace = read(
        span(1), span(2, chat("Q", [tool_request("sky", {}, "1")]), parent=1), span(3, answering, parent=1)
    )
    assert [message.content for message in trace.messages] == ["Q", "", "rain", "It rains."]
    assert (trace.input, trace.tool_calls, trace.gaps) == ("Q", [ToolCall("sky", {}, "rain")], {})
    assert "not in this trace" in read(span(1, answering)).gaps["input"]


def test_parallel_tool_spans_join_their_own_requests():
    requests = [tool_request("sky", {"city": city}) for city in ("Oslo", "Rome")]
    trace = read(
        span(1),
        span(2, chat("Q", requests), parent=1),
        span(3, step("TOOL", {"city": "Rome"}, "sun"), parent=1, name="sky"),
        span(4, step("TOOL", {"city": "Oslo"}), parent=1, name="sky", error="timeout"),
        span(5, step("TOOL", {"city": "Oslo"}), parent=4, name="sky"),
    )
    assert trace.tool_calls == [
        ToolCall("sky", {"city": "Oslo"}, "timeout", error=True),
        ToolCall("sky", {"city": "Rome"}, "sun"),
    ]


@pytest.mark.parametrize(
    "spans",
    [
        [span(1, {"http.method": "GET"})],
        [span(1, step("EMBEDDING", "text"))],
        [span(2, step("TOOL", "a", "b"), parent=1)],
        [span(1, scope="tracegrade"), span(2, chat("Judge this", "pass"), parent=1)],
    ],
    ids=["http", "embedding", "downstream tool", "own judge call"],
)
def test_what_is_not_llm_work(spans):
    trace = read(*spans)
    assert (trace.kind, trace.output, trace.gaps) == (None, None, {})


def test_attributes_hold_no_content_and_the_root_wins():
    trace = read(
        span(1, step("AGENT", "Q", "A", tier="gold", metadata='{"team": "a"}', **{"session.id": 7})),
        span(2, chat("Q", "A", tier="free", region="us", flags=[False, 0, ""]), parent=1),
    )
    own = {key: value for key, value in trace.attributes.items() if "." not in key}
    assert own == {"tier": "gold", "region": "us", "metadata": {"team": "a"}, "flags": [False, 0, ""]}
    assert not trace.attributes.keys() & {"input.value", "gen_ai.input.messages"}
    assert trace.session_id == "7"


@pytest.mark.parametrize(
    ("state", "probability"),
    [
        ("ot=th:c", 0.25),
        ("a=b, ot=rv:1234567890abcd;th:8", 0.5),
        ("ot=th:0", 1),
        ("hot=th:8", 1),
        ("ot=th:x", 1),
    ],
)
def test_upstream_probability(state, probability):
    assert read(span(1, chat("Q", "A"), trace_state=state)).upstream_probability == probability


def test_details_that_are_not_asked_for_stay_empty():
    trace = read_trace(load_case("langfuse-5.4.0/rag")[0], frozenset({"documents"}))
    assert (len(trace.documents), trace.messages, trace.attributes) == (2, [], {})


def test_the_first_record_wins():
    records = [
        Fragment(
            "r", bytes([n]), b"", Encoding.RECORD, msgspec.json.encode(Trace(trace_id="r", output=n)), b""
        )
        for n in range(2)
    ]
    assert read_trace(records).output == 0
    assert read_spans(records) == [read_trace(records)]


def test_each_span_has_its_own_content_and_the_traces_session():
    units = read_spans(
        fragments(
            span(1, {"session.id": "s", "user.id": "u"}, name="POST /chat"),
            span(2, step("RETRIEVER", "refunds", [{"id": "d", "content": "30 days"}]), parent=1),
            span(3, step("TOOL", {"order": 7}, "sent"), parent=1),
            span(4, chat("Q", "A", tier="gold"), parent=1, during=(4, 8), scope="framework"),
            span(5, {"gen_ai.operation.name": "chat", "gen_ai.response.model": "m"}, parent=4),
        )
    )
    assert [(unit.kind, unit.span_id[-1], unit.input) for unit in units] == [
        (None, "1", None),
        ("retriever", "2", "refunds"),
        ("tool", "3", {"order": 7}),
        ("llm", "4", "Q"),
    ]
    assert {(unit.session_id, unit.user_id) for unit in units} == {("s", "u")}
    assert units[1].documents == [Document("d", "30 days")]
    assert (units[2].output, units[3].model, units[3].attributes["tier"]) == ("sent", "m", "gold")


def test_large_traces_and_prompts_are_ordinary():
    nested = [span(n, step("CHAIN"), parent=n - 1, during=(n, 9000 - n)) for n in range(1, 1001)]
    calls = [span(n + 1000, chat("Q", f"A{n}"), parent=n) for n in range(1, 1001)]
    trace = read_trace(fragments(*nested, *calls))
    assert (trace.output, trace.input_tokens) == ("A1000", 10_000)
    prompt = "ab " * (2**21 // 3) + "cd"
    trace = read(span(1, chat(prompt, "A")))
    assert (trace.input, trace.gaps) == (prompt, {})


def test_a_loop_of_parents_is_read():
    assert read(span(1, chat("Q", "A"), parent=2), span(2, chat("Q", "A"), parent=1)).output == "A"


WORDS = (
    "role content parts type text user assistant tool tool_calls function id name args kwargs data messages "
    "choices message tool_call tool_result result value input output documents human items response usage error raw"
)
WORD = st.sampled_from(WORDS.split())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | WORD | st.just('[{"'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORD, inner, max_size=4),
    max_leaves=8,
)
RECORDED = [
    load_case(f"{emitter}/{scenario}")[0]
    for emitter, scenario in [
        ("openinference-langchain-0.1.90", "rag"),
        ("mlflow-3.19.0", "rag"),
        *(
            (emitter, "tool_loop")
            for emitter in (
                *("google-adk-schema1-2.17.1", "langfuse-5.4.0", "litellm-1.115.1", "pydantic-ai-2.85.0"),
                *(
                    "strands-1.72.0",
                    "traceloop-sdk-0.40.14",
                    "vercel-ai-6.0.347",
                    "openinference-openai-0.1.81",
                ),
            )
        ),
    ]
] + [max(load(emitter)[0], key=len) for emitter in (*EMITTERS, GEMINI)]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(RECORDED), st.lists(VALUES, min_size=1, max_size=4), st.randoms(use_true_random=True))
def test_odd_attribute_values_raise_nothing(recorded, values, random):
    spans = [Span.FromString(fragment.data) for fragment in recorded]
    for each in spans:
        for pair in [*each.attributes, *(pair for event in each.events for pair in event.attributes)]:
            if random.random() < 0.3:
                value = random.choice(values)
                pair.value.CopyFrom(any_value(json.dumps(value) if random.random() < 0.7 else value))
    changed = fragments(*(("test", each) for each in spans))
    for unit in [read_trace(changed), *read_spans(changed)]:
        assert msgspec.json.decode(msgspec.json.encode(unit), type=Trace).trace_id == recorded[0].trace_id
