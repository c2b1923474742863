"""Parts of each dialect that the recorded cases do not show."""

import json

import pytest

from tests.core.reading.spans import chat, read, span
from tracegrade.core.traces.model import Document, ToolCall

ASKED = [{"role": "user", "parts": [{"type": "text", "content": "Q"}]}]
SAID = [{"role": "assistant", "parts": [{"type": "text", "content": text}]} for text in ("A", "B")]
LLM = {"openinference.span.kind": "LLM"}
CHAT = {"gen_ai.operation.name": "chat"}
DETAILS_EVENT = "gen_ai.client.inference.operation.details"

EXCHANGES = {
    "structured attributes, two choices": span(
        1, CHAT | {"gen_ai.input.messages": ASKED, "gen_ai.output.messages": SAID}
    ),
    "details events": span(
        1,
        CHAT,
        events=[
            (DETAILS_EVENT, {"gen_ai.input.messages": json.dumps(ASKED)}),
            (DETAILS_EVENT, {"gen_ai.output.messages": json.dumps(SAID)}),
        ],
    ),
    "prompt and completion events": span(
        1,
        {"gen_ai.request.model": "m"},
        events=[
            ("gen_ai.content.prompt", {"gen_ai.prompt": "Q"}),
            ("gen_ai.content.completion", {"gen_ai.completion": "A"}),
        ],
    ),
    "an agent alone": span(1, chat("Q", "A") | {"gen_ai.operation.name": "invoke_agent"}),
    "openinference text completion": span(
        1, LLM | {"input.value": '{"prompt": "Q"}', "output.value": '{"choices": [{"text": "A"}]}'}
    ),
    "openinference plain values": span(1, LLM | {"input.value": "Q", "output.value": "A"}),
    "openllmetry with anthropic blocks": span(
        1,
        {
            "llm.request.type": "completion",
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": '[{"type": "text", "text": "Q"}]',
            "gen_ai.completion.0.role": "thinking",
            "gen_ai.completion.0.content": "Hmm.",
            "gen_ai.completion.1.content": "A",
        },
    ),
    "mlflow with the responses api": span(
        1,
        {
            "mlflow.spanType": '"CHAT_MODEL"',
            "mlflow.spanInputs": '{"input": "Q", "model": "m"}',
            "mlflow.spanOutputs": json.dumps(
                {
                    "output": [
                        {"type": "reasoning"},
                        {"role": "assistant", "content": [{"type": "output_text", "text": "A"}]},
                    ]
                }
            ),
        },
    ),
    "langfuse's declared input and output": span(
        1,
        {
            "langfuse.observation.type": "span",
            "langfuse.observation.input": '{"args": [7], "kwargs": {}}',
            "langfuse.trace.input": "Q",
            "langfuse.trace.output": "A",
        },
    ),
}


@pytest.mark.parametrize("name", EXCHANGES)
def test_input_and_output(name):
    trace = read(EXCHANGES[name])
    assert (trace.input, trace.output, trace.gaps) == ("Q", "A", {})


def test_a_json_answer_keeps_its_spelling():
    assert read(span(1, LLM | {"input.value": "Q", "output.value": '{"a":  1}'})).output == '{"a":  1}'


def test_structured_output_through_a_tool_comes_from_the_agent():
    trace = read(
        span(1, {"gen_ai.operation.name": "invoke_agent", "final_result": '{"city": "Oslo"}'}),
        span(2, chat("Q", [{"type": "tool_call", "name": "final_result", "arguments": {}}]), parent=1),
    )
    assert trace.output == {"city": "Oslo"}


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": [{"content": "30 days"}]},
        {
            "gen_ai.operation.name": "vector_db_retrieve",
            "traceloop.span.kind": "task",
            "traceloop.entity.output": '{"documents": [{"page_content": "30 days"}], "count": 1}',
        },
    ],
)
def test_documents(attributes):
    trace = read(span(1), span(2, attributes, parent=1), span(3, chat("Q", "A"), parent=1))
    assert trace.documents == [Document(None, "30 days")]


def test_openllmetrys_langchain_tool():
    tool = {
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": "sky",
        "traceloop.entity.input": '{"input_str": "x", "inputs": {"city": "Oslo"}, "kwargs": {}}',
        "traceloop.entity.output": '{"output": {"kwargs": {"content": "rain", "tool_call_id": "1"}}, '
        '"kwargs": {}}',
    }
    trace = read(span(1, chat("Q", "A")), span(2, tool, parent=1))
    assert trace.tool_calls == [ToolCall("sky", {"city": "Oslo"}, "rain")]


def test_cached_tokens_are_input():
    openlit = chat("Q", "A", (60, 2), **{"gen_ai.usage.cache_read.input_tokens": 40})
    assert read(span(1, openlit, scope="openlit.instrumentation.anthropic")).input_tokens == 100
    assert read(span(1, openlit)).input_tokens == 60
    usage = '{"input": 10, "input_cached_tokens": 90, "output": 2, "total": 102}'
    trace = read(
        span(1, {"langfuse.observation.type": "generation", "langfuse.observation.usage_details": usage})
    )
    assert (trace.input_tokens, trace.output_tokens) == (100, 2)


@pytest.mark.parametrize("text", ["None, True", "it's", 'a "b" it\'s \\ \n é 渡 \x00 \U000e0001'])
def test_litellms_python_reprs(text):
    attributes = {
        "llm.groq.messages": repr([{"role": "user", "content": text, "name": None}]),
        "llm.groq.choices": repr([{"message": {"content": text}, "done": True}]),
    }
    trace = read(span(1, attributes, name="raw_gen_ai_request"))
    assert (trace.input, trace.output) == (text, text)
