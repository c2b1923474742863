"""Habits of frameworks and provider APIs that would put the wrong text before a grader."""

import json

import pytest

from tests.core.reading.spans import read, span
from tracegrade.core.traces.messages import read_conversation
from tracegrade.core.traces.model import Document, Message, ToolCall

LLAMA_INDEX = "openinference.instrumentation.llama_index"


def step(kind, given=None, returned=None, **more):
    attributes = {"openinference.span.kind": kind}
    for side, value in (("input", given), ("output", returned)):
        if isinstance(value, str):
            attributes[f"{side}.value"] = value
        elif value is not None:
            attributes |= {f"{side}.value": json.dumps(value), f"{side}.mime_type": "application/json"}
    return attributes | more


def call(prompt, reply):
    return step("LLM") | {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": prompt,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": reply,
    }


RUNS = {
    "a workflow returns an event": (
        step(
            "CHAIN", {"start": "StartEvent()", "state": {}}, "StopEvent(result=AgentOutput(response=Chat..."
        ),
        call("Why?", "Because."),
    ),
    "a chain returns a stream": (
        step("CHAIN", "Why?", "<generator object Engine.stream at 0x7f75f0fed710>"),
        call("Why?", "Because."),
    ),
    "an agent takes options beside its task": (
        step("AGENT", {"task": "Why?", "stream": False, "images": None}, "Because."),
        call("New task:\nWhy?", "Done."),
    ),
    "a pipeline's input is keyed by component": (
        step("CHAIN", {"data": {"retriever": {"query": "Why?"}, "prompt": {"question": "Why?"}}}),
        call("Context: none. Question: Why?", "Because."),
    ),
    "a module parses its one field out of the reply": (
        step("CHAIN", {"text": "Why?"}, {"summary": "Because."}),
        call("[[ ## text ## ]]\nWhy?", "[[ ## summary ## ]]\nBecause.\n[[ ## completed ## ]]"),
    ),
    "a graph's last call checks the answer": (
        step("CHAIN", {"question": "Why?"}, {"question": "Why?", "answer": "Because.", "checked": True}),
        call("Is this right? Because.", '{"score": "yes"}'),
    ),
    "the request and the response are printed objects": (
        step("CHAIN", {"text": "Why?"}, {"plan": "Think.", "answer": "Because."}),
        step("LLM", {"prompt": "Request(model='m', messages=(..."}, "Response(\n    text='<answer>..."),
    ),
}


@pytest.mark.parametrize("run", RUNS)
def test_the_question_and_answer_are_found(run):
    outer, inner = RUNS[run]
    trace = read(span(1, outer), span(2, inner, parent=1))
    assert (trace.input, trace.output, trace.gaps) == ("Why?", "Because.", {})


def test_an_answer_that_is_code_is_kept():
    code = "Point(x=1, y=2)"
    assert read(span(1, step("CHAIN", "Make one", code)), span(2, call("Make one", code), 1)).output == code


def test_a_structured_reply_is_kept_whole():
    reply = {"answer": "Because.", "sources": [1]}
    trace = read(span(1, step("CHAIN", "Why?", reply)), span(2, call("Why?", json.dumps(reply)), 1))
    assert json.loads(trace.output) == reply


@pytest.mark.parametrize(("returned_at", "output"), [(1, "Because."), (9, "")])
def test_an_empty_response_is_the_answer_unless_it_was_still_streaming(returned_at, output):
    outer = span(1, step("CHAIN", "Why?", {"response": "", "sources": []}), during=(0, returned_at))
    assert read(outer, span(2, call("Why?", "Because."), 1)).output == output


@pytest.mark.parametrize(("name", "kind"), [("SentenceSplitter.split_text", None), ("Engine.query", "chain")])
def test_llama_index_housekeeping_is_not_graded(name, kind):
    assert read(span(1, step("CHAIN", "Text", "Text"), scope=LLAMA_INDEX, name=name)).kind == kind


def test_a_llama_index_wrapper_is_not_the_call():
    wrapper = step("LLM", {"prompt": "PromptTemplate(template='Say {x}')"}, "Because.")
    trace = read(
        span(1, wrapper, scope=LLAMA_INDEX, name="OpenAI.predict"),
        span(2, call("Why?", "Because."), 1, scope=LLAMA_INDEX, name="OpenAI.achat"),
    )
    assert trace.input == "Why?"
    assert trace.messages == [Message("user", "Why?"), Message("assistant", "Because.")]


def test_a_text_completion_lists_its_prompts():
    assert read(span(1, step("LLM", {"args": ["Why?"]}, "A", **{"llm.prompts": ["Why?"]}))).input == "Why?"


def test_printed_objects_are_not_documents():
    nodes = ["<NodeWithScore(node=TextNode(id_=d1), score=1.0)>"]
    flattened = {"retrieval.documents.0.document.id": "d1", "retrieval.documents.0.document.content": "Text"}
    trace = read(
        span(1, step("CHAIN", "Why?", "Because.")),
        span(2, step("RETRIEVER", "Why?", nodes, **flattened), 1),
        span(3, step("RETRIEVER", "Why?", nodes), 2),
    )
    assert trace.documents == [Document("d1", "Text")]


def test_a_llama_index_tool_is_unwrapped():
    output = {"blocks": [{"text": "No such city"}], "tool_name": "w", "raw_output": None, "is_error": True}
    tool = step("TOOL", {"kwargs": {"city": "Atlantis"}}, output, **{"tool.name": "w"})
    trace = read(span(1, step("AGENT", "Why?", "Because.")), span(2, tool, 1))
    assert trace.tool_calls == [ToolCall("w", {"city": "Atlantis"}, "No such city", True)]


def test_a_refusal_is_the_answer():
    response = {"choices": [{"message": {"role": "assistant", "content": None, "refusal": "I cannot."}}]}
    attributes = call("Why?", "") | step("LLM", returned=response)
    del attributes["llm.output_messages.0.message.content"]
    assert read(span(1, attributes)).output == "I cannot."


@pytest.mark.parametrize(("count", "results"), [(1, ["result 0"]), (2, [None, None])])
def test_a_result_under_another_id_is_paired_only_when_that_is_certain(count, results):
    def exchange(prompt, reply):
        messages = {"input": prompt, "output": {"role": "assistant", "parts": reply}}
        return {"gen_ai.operation.name": "chat"} | {
            f"gen_ai.{side}.messages": json.dumps([message]) for side, message in messages.items()
        }

    asks = [{"type": "tool_call", "id": f"fc{n}", "name": "w", "arguments": n} for n in range(count)]
    gets = [{"type": "tool_call_response", "id": f"call{n}", "response": f"result {n}"} for n in range(count)]
    trace = read(
        span(1),
        span(2, exchange({"role": "user", "content": "Why?"}, asks), 1),
        span(4, exchange({"role": "tool", "parts": gets}, [{"type": "text", "content": "Because."}]), 1),
    )
    assert [each.result for each in trace.tool_calls] == results


@pytest.mark.parametrize(
    ("used", "name"),
    [
        ({"type": "web_search_call", "id": "ws", "status": "completed"}, "web_search_call"),
        ({"role": "assistant", "content": [{"type": "server_tool_use", "name": "web_search"}]}, "web_search"),
    ],
)
def test_tools_that_the_provider_runs_are_calls(used, name):
    read_back = read_conversation(
        [{"role": "user", "content": "Why?"}, used, {"role": "assistant", "content": "Because."}]
    )
    assert (read_back.input, read_back.output) == ("Why?", "Because.")
    assert [each.name for each in read_back.tool_calls] == [name]


def test_a_users_own_tool_calls_are_not_the_agents_and_an_error_flag_is_read():
    conversation = read_conversation(
        [
            {"role": "user", "content": None, "tool_calls": [{"id": "1", "name": "restart_phone"}]},
            {"role": "tool", "id": "1", "content": "Done", "error": False},
            {"role": "assistant", "content": None, "tool_calls": [{"id": "2", "name": "refund"}]},
            {"role": "tool", "id": "2", "content": "No such order", "error": True},
        ]
    )
    assert conversation.tool_calls == [ToolCall("refund", None, "No such order", True)]
