"""One conversation in each provider's shape."""

import pytest

from tracegrade.core.traces.messages import read_conversation
from tracegrade.core.traces.model import ToolCall

CITY = {"city": "Oslo"}
SHAPES = {
    "openai": [
        {"role": "user", "content": [{"type": "text", "text": "Weather?"}, {"type": "image_url"}]},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "1", "function": {"name": "sky", "arguments": '{"city": "Oslo"}'}}],
        },
        {"role": "tool", "tool_call_id": "1", "content": "rain"},
        {"role": "assistant", "content": "It rains."},
    ],
    "openai functions": [
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "function_call": {"name": "sky", "arguments": '{"city": "Oslo"}'}},
        {"role": "function", "name": "sky", "content": "rain"},
        {"role": "assistant", "content": "It rains."},
    ],
    "openai responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc", "call_id": "1", "name": "sky", "arguments": '{"city": "Oslo"}'},
        {"type": "function_call_output", "call_id": "1", "output": "rain"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It rains."}]},
    ],
    "anthropic": [
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "sky", "input": CITY}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "rain"}]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hmm."},
                {"type": "text", "text": "It "},
                {"type": "text", "text": "rains.", "citations": []},
            ],
        },
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Weather?"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "sky", "args": CITY}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "sky", "response": {"result": "rain"}}}]},
        {"role": "model", "parts": [{"text": "Hmm.", "thought": True}, {"text": "It rains."}]},
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": "Weather?"}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1", "name": "sky", "input": CITY}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "rain"}]}}]},
        {"role": "assistant", "content": [{"text": "It rains."}]},
    ],
    "langchain": [
        {"type": "human", "data": {"content": "Weather?"}},
        {"type": "ai", "content": "", "tool_calls": [{"id": "1", "name": "sky", "args": CITY}]},
        {"type": "tool", "content": "rain", "tool_call_id": "1"},
        {
            "lc": 1,
            "type": "constructor",
            "id": ["langchain", "AIMessage"],
            "kwargs": {"content": "It rains."},
        },
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_conversation(shape):
    conversation = read_conversation(SHAPES[shape], system="Be brief.")
    assert (conversation.input, conversation.output) == ("Weather?", "It rains.")
    assert conversation.tool_calls == [ToolCall("sky", CITY, "rain")]
    assert [(message.role, message.content) for message in conversation.messages] == [
        ("system", "Be brief."),
        ("user", "Weather?"),
        ("assistant", ""),
        ("tool", "rain"),
        ("assistant", "It rains."),
    ]


def test_results_find_their_requests_out_of_order():
    calls = [{"type": "tool_use", "id": str(n), "name": "sky", "input": {"n": n}} for n in range(2)]
    results = [
        {"type": "tool_result", "tool_use_id": "1", "content": "down", "is_error": True},
        {"type": "tool_result", "tool_use_id": "0", "content": [{"type": "text", "text": "rain"}]},
    ]
    conversation = read_conversation(
        [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    )
    assert conversation.tool_calls == [
        ToolCall("sky", {"n": 0}, "rain"),
        ToolCall("sky", {"n": 1}, "down", True),
    ]
    assert (conversation.input, conversation.output) == (None, None)


def test_a_message_without_text_names_its_media():
    assert (
        read_conversation([{"role": "user", "content": [{"type": "image", "source": {}}]}]).input == "[image]"
    )
