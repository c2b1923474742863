"""What makes a span a model call, a tool, an error or an aside, and when the reader says that it cannot tell."""

import json

import pytest

from tests.core.reading.spans import chat, read, span
from tests.core.reading.test_frameworks import call, step
from tracegrade.core.traces import gaps
from tracegrade.core.traces.messages import read_conversation
from tracegrade.core.traces.model import Document, ToolCall

Q, A = "When does the pier open?", "It opens at nine. Bring a ticket."
OPERATION, MODEL = "gen_ai.operation.name", "gen_ai.request.model"
TOOL = {OPERATION: "execute_tool", "gen_ai.tool.name": "find"}


def run(*calls, root=None):
    return read(span(1, root), *(span(2 * n, each, 1) for n, each in enumerate(calls, 1)))


@pytest.mark.parametrize("operation", ["responses", "chat.completions", "llm_call", "generateText", "ask"])
def test_any_operation_with_a_model_and_messages_is_a_call(operation):
    trace = run(chat(Q, '{"route": "big"}'), chat(Q, A, **{OPERATION: operation, MODEL: "big"}))
    assert (trace.output, trace.model, trace.input_tokens, trace.gaps) == (A, "big", 20, {})


@pytest.mark.parametrize(
    "other",
    [
        {},
        {"db.system": "redis"},
        {"db.system.name": "redis", OPERATION: "chat"},
        {OPERATION: "tts"},
        {"gen_ai.system": "x"},
        {"gen_ai.usage.input_tokens": 10},
    ],
)
def test_a_span_that_only_names_a_model_is_no_call(other):
    trace = read(span(1), span(2, chat(Q, A), 1), span(4, other | {MODEL: "big"}, 1, error="refused"))
    assert (trace.output, trace.error, trace.gaps) == (A, False, {})


def test_a_failed_call_may_have_only_its_model():
    assert read(span(1, {MODEL: "big"}, error="429")).kind == "llm"
    assert read(
        span(1), span(2, chat(Q, "big"), 1), span(4, {MODEL: "big"}, 1, name="chat big", error="429")
    ).error


@pytest.mark.parametrize(
    "mark",
    [{"error.type": "Timeout"}, {"langfuse.observation.level": "ERROR"}, {"error": True}, {"level": "ERROR"}],
)
def test_an_attribute_marks_a_failure(mark):
    assert read(span(1, chat(Q, None) | mark)).error
    trace = run(TOOL | mark, chat(Q, A))
    assert (trace.error, trace.tool_calls[0].error) == (False, True)


def test_an_exception_is_a_failure_only_where_nothing_came_of_the_span():
    thrown = [("exception", {"exception.message": "boom"})]
    assert read(span(1, chat(Q, None), events=thrown)).error_message == "boom"
    assert not read(span(1, chat(Q, A), events=thrown)).error
    assert read(span(1, chat(Q, A)), span(2, TOOL, 1, events=thrown)).tool_calls[0].error


MCP = {"content": [{"type": "text", "text": "no such pier"}], "isError": True}


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        *((each, True) for each in (MCP, {"result": MCP}, json.dumps(MCP), {"response": {"output": MCP}})),
        ("meta=None content=[TextContent(text='no')] isError=True", True),
        ({"status": "error", "error_message": "no"}, True),
        (MCP | {"isError": False}, False),
        ({"job": 7, "status": "error"}, False),
        ({"rows": [], "error": None}, False),
        ("Set isError=True to report a failure.", False),
    ],
)
def test_a_result_says_that_its_tool_failed(result, failed):
    assert (
        run(TOOL | {"gen_ai.tool.call.result": json.dumps(result)}, chat(Q, A)).tool_calls[0].error is failed
    )
    asked = {"role": "model", "parts": [{"function_call": {"name": "find"}}]}
    answered = {"role": "user", "parts": [{"function_response": {"name": "find", "response": result}}]}
    assert read_conversation([asked, answered]).tool_calls[0].error is failed


FUNCTION = {"name": "find", "arguments": '{"id": 7}'}


@pytest.mark.parametrize(
    "asked",
    [
        {"additional_kwargs": {"tool_calls": [{"function": FUNCTION}]}},
        {"additional_kwargs": {"function_call": FUNCTION}},
        {"toolCalls": [FUNCTION]},
        {"tool_calls": [json.dumps({"function": FUNCTION})]},
    ],
)
@pytest.mark.parametrize("role", ["tool", "function", "find"])
def test_tool_calls_wherever_a_message_keeps_them(asked, role):
    offered = {"role": "tool", "content": {"type": "function", "function": {"name": "find"}}}
    messages = [{"role": "assistant", "content": ""} | asked, {"role": role, "content": "here"}, offered]
    conversation = read_conversation(messages)
    assert conversation.tool_calls == [ToolCall("find", {"id": 7}, "here")]
    assert [message.role for message in conversation.messages] == ["assistant", "tool"]


MIXED = {
    "langfuse's content on a genai span": {
        OPERATION: "chat",
        "langfuse.observation.input": Q,
        "langfuse.observation.output": A,
    },
    "langfuse without a type": {"langfuse.observation.input": Q, "langfuse.observation.output": A},
    "a langfuse span that is a genai call": chat(Q, A) | {"langfuse.observation.type": "span"},
    "one side each": chat(Q, None) | {"output.value": A},
    "genai messages on an openinference span": chat(Q, A) | {"openinference.span.kind": "LLM"},
    "bare attributes": {
        OPERATION: "chat",
        "input": json.dumps([{"role": "user", "content": Q}]),
        "output": A,
    },
    "events in an attribute": {
        OPERATION: "chat",
        "events": json.dumps(
            [
                {"event.name": "gen_ai.user.message", "content": Q},
                {"event.name": "gen_ai.choice", "message": {"content": A}},
            ]
        ),
    },
    "langsmith's bytes": {
        "langsmith.span.kind": "chain",
        "gen_ai.prompt": json.dumps({"question": Q}).encode(),
        "gen_ai.completion": json.dumps({"role": "assistant", "content": A}).encode(),
    },
}


@pytest.mark.parametrize("name", MIXED)
def test_dialects_combine(name):
    trace = read(span(1, MIXED[name]))
    assert (trace.input, trace.output, trace.gaps) == (Q, A, {})


def test_a_tool_in_two_dialects_and_langsmiths_retriever():
    tool = {"gen_ai.tool.name": "find", "input.value": '{"id": 7}', "output.value": "here"}
    found = json.dumps({"documents": [{"page_content": "Nine"}]})
    retriever = {"langsmith.span.kind": "retriever", OPERATION: "embeddings", "gen_ai.completion": found}
    trace = run(tool, retriever, chat(Q, A))
    assert (trace.tool_calls, trace.documents) == (
        [ToolCall("find", {"id": 7}, "here")],
        [Document(None, "Nine")],
    )


def test_older_livekit_tools():
    tool = {
        "lk.function_tool.name": "find",
        "lk.function_tool.arguments": "{}",
        "lk.function_tool.output": "no",
    }
    trace = run(tool | {"lk.function_tool.is_error": True}, chat(Q, A))
    assert (trace.tool_calls, trace.gaps) == ([ToolCall("find", {}, "no", True)], {})


@pytest.mark.parametrize(
    "returned",
    [
        {"raw": A, "json_dict": None},
        {"content": A, "content_type": "str", "messages": [{"role": "assistant", "content": "Thinking"}]},
        {"result": A, "status": 200},
        {"data": {"answer": A}},
        repr({"role": "assistant", "text": A}),
        f"content={A!r} metrics=None",
    ],
)
def test_what_the_application_returned_beats_scaffolding(returned):
    trace = run(call(Q, f"Thought: easy\nFinal Answer: {A}"), root=step("CHAIN", Q, returned))
    assert (trace.output, trace.gaps) == (A, {})


def test_an_agents_own_output_beats_its_models():
    agent = chat(Q, f"{A} Terms apply.", **{OPERATION: "invoke_agent"})
    assert run(chat(f"Context. {Q}", A), root=agent).output == f"{A} Terms apply."


@pytest.mark.parametrize(
    "printed", ["city='Oslo' hour=9", "{'city': 'Oslo'}", "[object Object]", "Reply[hour=9]"]
)
def test_a_printed_object_is_never_graded(printed):
    assert run(call(Q, A), root=step("CHAIN", Q, printed)).output == A
    assert run(root=step("CHAIN", Q, printed)).gaps["output"] == gaps.PRINTED


@pytest.mark.parametrize(
    "taken", [{"args": ["piers"], "kwargs": {}}, {"topic": "piers", "n": None}, {"task": "piers"}]
)
def test_the_question_is_not_a_later_steps_prompt(taken):
    trace = run(call("Write about piers", "Draft."), call("Shorten: Draft.", A), root=step("CHAIN", taken, A))
    assert (trace.input, trace.output, trace.gaps) == ("piers", A, {})


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        (
            {"gen_ai.usage.cache_read.input_tokens": 900, "gen_ai.usage.cache_creation_input_tokens": 50},
            (1050, 10),
        ),
        ({"gen_ai.usage.cache_read.input_tokens": 60, "gen_ai.usage.total_tokens": 110}, (100, 10)),
        ({"gen_ai.usage.cache_read.input_tokens": 60, "gen_ai.usage.total_tokens": 170}, (160, 10)),
        ({"llm.token_count.prompt": 100, "llm.token_count.total": 1110}, (1100, 10)),
        ({"gen_ai.usage.reasoning_tokens": 4, "gen_ai.usage.total_tokens": 110}, (100, 10)),
        ({"gen_ai.usage.reasoning_tokens": 4, "gen_ai.usage.total_tokens": 114}, (100, 14)),
        ({"llm.token_count.prompt": 100, "llm.token_count.completion_details.reasoning": 300}, (100, 310)),
        ({"llm.usage.total_tokens": 410, MODEL: "gemini-pro"}, (100, 310)),
    ],
)
def test_tokens_are_whole_and_counted_once(usage, counts):
    trace = read(span(1, chat(Q, A, (100, 10)) | usage))
    assert (trace.input_tokens, trace.output_tokens) == counts


@pytest.mark.parametrize(
    "later",
    [
        [chat(f"Is this safe? {A}", "unsafe\nS1")],
        [chat(f"Grade this: {A}", '{"score": 4, "reason": "It is clear."}')],
        [chat(A, "S0", **{MODEL: "Llama-Guard-3"})],
        [chat(f"Check: {A}", "pass"), chat(f"Rate: {A}", "8/10")],
    ],
)
def test_checks_after_the_answer_are_looked_past(later):
    trace = run(chat(Q, A), *later)
    assert (trace.input, trace.output, trace.messages[-1].content, trace.gaps) == (Q, A, A, {})


@pytest.mark.parametrize(
    ("around", "name"),
    [
        ({OPERATION: "apply_guardrail"}, "x"),
        (step("CHAIN"), "math_guardrail"),
        ({}, "Moderation"),
        ({"guardrail.triggered": False}, "x"),
    ],
)
def test_a_call_under_a_guardrail_is_an_aside(around, name):
    guard = span(4, around, 1, during=(4, 8), name=name), span(5, chat("Homework?", "It is not homework."), 4)
    assert read(span(1), span(2, chat(Q, A), 1), *guard).output == A


def test_a_run_that_its_guardrail_stopped_has_no_answer():
    guard = span(2, step("GUARDRAIL"), 1, during=(2, 6)), span(3, chat(Q, "unsafe"), 2)
    assert read(span(1), *guard).gaps["output"] == gaps.ONLY_CHECKED
    refused = read(span(1, step("CHAIN", Q, "I cannot help.")), *guard)
    assert (refused.output, refused.gaps) == ("I cannot help.", {})


@pytest.mark.parametrize(
    "first", ['{"route": "faq"}', "faq", "pier opening hours", "What time does the pier open?"]
)
def test_a_router_or_a_rewritten_query_is_no_rival(first):
    trace = run(chat(f"Prepare: {Q}", first), chat(f"{first}\n{Q}", A))
    assert (trace.output, trace.gaps) == (A, {})


def test_a_short_reply_later_in_a_conversation_is_the_answer():
    history = [("user", Q), ("assistant", A), ("user", "Is it safe?")]
    prompt = json.dumps([{"role": role, "content": text} for role, text in history])
    trace = run(chat(Q, A), chat("", "Yes.") | {"gen_ai.input.messages": prompt})
    assert (trace.output, trace.gaps) == ("Yes.", {})


@pytest.mark.parametrize(
    "later", [chat(f"Give this a title: {Q}", "Pier hours"), chat(f"Rewrite: {A}", "Come at nine.")]
)
def test_rival_answers_are_unknown_unless_the_application_decides(later):
    assert run(chat(Q, A), later).gaps["output"] == gaps.AMBIGUOUS
    decided = run(chat(Q, A), later, root=step("CHAIN", None, A))
    assert (decided.input, decided.output, decided.gaps) == (Q, A, {})


def test_parallel_answers_and_unexplained_returns_are_unknown():
    calls = [span(n, chat(Q, text), 1, during=(1, n)) for n, text in ((2, A), (3, "It opens at ten."))]
    assert read(span(1), *calls).gaps["output"] == gaps.AMBIGUOUS
    returned = step("CHAIN", Q, {"shown": "Please call us.", "id": 7})
    assert run(chat(Q, A), root=returned).gaps == {"output": gaps.AMBIGUOUS}


def test_unread_content_is_named_and_capture_is_not_blamed():
    trace = read(span(1, {OPERATION: "chat", "acme.turns.0.text": Q, "acme.said": A, "acme.region": "eu"}))
    assert set(trace.gaps.values()) == {gaps.UNREAD + "acme.said, acme.turns.N.text"}
    assert read(span(1, {OPERATION: "chat", "acme.region": "eu"})).gaps["output"].startswith(gaps.CAPTURE_OFF)


def test_an_unread_answer_that_differs_is_a_gap():
    assert run(chat(Q, A), root={"app.answer": "Please call us."}).gaps == {
        "output": gaps.UNREAD + "app.answer"
    }
    assert run(chat(Q, A), root={"app.answer": json.dumps({"text": A})}).gaps == {}


def test_an_unknown_framework_is_unknown_and_a_web_request_is_no_work():
    assert (
        read(span(1, {"acme.prompt": Q, "acme.reply": A})).gaps["output"].endswith("acme.prompt, acme.reply")
    )
    web = {
        "http.request.body": Q,
        "db.query.text": "select 1",
        "device.model.name": "X",
        "user_agent.original": "a b",
    }
    assert read(span(1, web)).kind is None


@pytest.mark.parametrize(
    ("attributes", "name"),
    [
        ({"acme.tool.name": "erase"}, "step"),
        ({"toolName": "erase"}, "step"),
        ({}, "tool_call erase"),
        ({}, "tools/call erase"),
        ({"acme.span.type": "TOOL"}, "erase"),
        ({"function.name": "erase", "function.arguments": "{}"}, "step"),
    ],
)
def test_what_looks_like_a_tool_call_is_a_gap(attributes, name):
    trace = read(span(1), span(2, attributes, 1, name=name), span(4, chat(Q, A), 1))
    assert [each.name for each in trace.tool_calls] == ["erase"]
    assert trace.gaps["tool_calls"].startswith(gaps.UNREAD_TOOL)
    known = read(
        span(1),
        span(2, attributes, 1, name=name),
        span(3, TOOL | {"gen_ai.tool.name": "erase"}, 1),
        span(4, chat(Q, A), 1),
    )
    assert (len(known.tool_calls), known.gaps) == (1, {})


def test_a_tool_request_that_cannot_be_read_is_a_gap():
    assert "tool_calls" in read(span(1, chat(Q, [{"type": "plugin_call", "target": "erase"}]))).gaps
    assert (
        "tool_calls" in read(span(1, chat(Q, "", **{"gen_ai.response.finish_reasons": ["tool_calls"]}))).gaps
    )


@pytest.mark.parametrize("first", ["faq", "is it safe to swim", '{"route": "faq"}'])
def test_a_yes_after_a_router_is_not_taken_for_a_check_of_it(first):
    assert run(chat(Q, first), chat(f"Be safe. {first}. {Q}", "Yes.")).output == "Yes."


def test_a_structured_answer_that_is_checked():
    answer = '{"opens": 9, "ticket": true}'
    assert run(chat(Q, answer), chat(f"Is this safe? {answer}", "safe")).output == answer
    assert run(chat(Q, answer), chat(f"Grade: {answer}", '{"score": 4}')).gaps["output"] == gaps.AMBIGUOUS


def test_the_end_of_a_stream_is_not_the_answer():
    pieces = step("LLM", Q) | {f"llm.output_messages.{n}.message.content": "a ticket." for n in (7, 8)}
    assert run(pieces).gaps["output"] == gaps.DROPPED
    trace = run(pieces, root=step("AGENT", Q, repr({"role": "assistant", "text": A})))
    assert (trace.output, "output" in trace.gaps) == (A, False)


def test_a_result_without_an_id_reaches_its_request():
    asked = {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": FUNCTION}]}
    history = [{"role": "user", "content": Q}, asked, {"role": "find", "content": json.dumps(MCP)}]
    first = chat(Q, None) | {"gen_ai.output.messages": json.dumps([asked])}
    trace = run(first, chat(Q, A) | {"gen_ai.input.messages": json.dumps(history)})
    assert trace.tool_calls == [ToolCall("find", {"id": 7}, json.dumps(MCP), True)]


def test_messages_joined_into_one_text():
    trace = read(span(1, {"gen_ai.prompt": f"system: Be brief.\nuser: {Q}", "gen_ai.completion": A}))
    assert (trace.input, [message.role for message in trace.messages]) == (Q, ["system", "user", "assistant"])


def test_pydantic_ais_older_agent_span_is_no_model_call():
    agent = {"final_result": A, "gen_ai.usage.input_tokens": 20}
    trace = run(chat(Q, [{"type": "tool_call", "name": "find"}]), chat(Q, A), root=agent)
    assert (trace.kind, trace.output, trace.input_tokens) == ("agent", A, 20)


def test_a_verdict_under_a_span_named_as_a_check():
    guard = (
        span(4, step("CHAIN"), 1, during=(4, 8), name="pii_check"),
        span(5, chat(A, '{"has_pii": false}'), 4),
    )
    trace = read(span(1), span(2, chat(Q, A), 1), *guard)
    assert (trace.output, trace.gaps) == (A, {})


def test_spring_ais_lists_of_texts():
    trace = read(
        span(1, {"gen_ai.prompt": json.dumps(["Be brief.", Q]), "gen_ai.completion": json.dumps([A])})
    )
    assert (trace.input, trace.output) == (Q, A)
    assert read(span(1, {"gen_ai.prompt": Q, "gen_ai.completion": '["a"]'})).output == '["a"]'
