"""Content that is cut short or hidden is never graded as if it were whole."""

import json

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.core.reading.spans import CASES, chat, fragments, load_case, read, span
from tracegrade.core.reading.reader import read_trace
from tracegrade.core.traces import gaps

SENTENCE = "The winter timetable applies while the pier is repaired. "
WITH_CONTENT = [
    str(path.relative_to(CASES))
    for path in sorted(CASES.glob("*/tool_loop"))
    if json.loads((path / "expected.json").read_text())["output"]
]


@pytest.mark.parametrize("limit", [48, 64, 100, 128, 200, 256])
@pytest.mark.parametrize("case", WITH_CONTENT)
def test_a_length_limit_gives_the_whole_value_or_a_gap(case, limit):
    recorded, _ = load_case(case)
    whole = read_trace(recorded)
    for fragment in recorded:
        each = Span.FromString(fragment.data)
        for pair in [*each.attributes, *(pair for event in each.events for pair in event.attributes)]:
            if len(pair.value.string_value) > limit:
                pair.value.string_value = pair.value.string_value[:limit]
        fragment.data = each.SerializeToString()
    cut = read_trace(recorded)
    for call in cut.tool_calls + whole.tool_calls:
        call.error = False  # OpenInference has Anthropic's `is_error` only in the raw request
    for field in ("input", "output", "messages", "tool_calls"):
        assert field in cut.gaps or getattr(cut, field) == getattr(whole, field), field


@pytest.mark.parametrize(
    "text", ["x" * 1024, (SENTENCE * 20)[:255] + ".", (SENTENCE * 20)[:300], '[1] {"cut']
)
def test_whole_text_is_not_taken_for_cut(text):
    attributes = {
        "llm.request.type": "chat",
        "gen_ai.prompt.0.content": text,
        "gen_ai.completion.0.content": "A",
    }
    trace = read(span(1, attributes))
    assert (trace.input, trace.gaps) == (text, {})


def test_a_models_own_broken_json_is_its_answer():
    attributes = {
        "langfuse.observation.type": "generation",
        "langfuse.observation.input": "Q",
        "langfuse.observation.output": '{"order": {"id": ',
    }
    trace = read(span(1, attributes))
    assert (trace.output, trace.gaps) == ('{"order": {"id": ', {})


def test_hidden_content_names_the_setting():
    attributes = {
        "openinference.span.kind": "LLM",
        "input.value": "Q",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "__REDACTED__",
    }
    trace = read(span(1, attributes))
    assert (trace.input, trace.output) == ("Q", None)
    assert "OPENINFERENCE_HIDE_OUTPUTS" in trace.gaps["output"]


def test_parts_without_content_are_not_an_empty_answer():
    attributes = chat("", [{"type": "text"}]) | {
        "gen_ai.input.messages": '[{"role":"user","parts":[{"type":"text"}]}]'
    }
    application = {"langfuse.observation.type": "span", "langfuse.observation.input": "Q"}
    trace = read(span(1, application), span(2, attributes, parent=1, scope="pydantic-ai"))
    assert (trace.input, trace.output) == ("Q", None)
    assert "include_content" in trace.gaps["output"]


@pytest.mark.parametrize(
    ("kept", "answer", "expected"),
    [
        (["", "Hello.", "Q"], "A.", {"messages"}),
        (["", "", ""], "A.", {"input", "messages"}),
        (["", "", ""], "A long ans", {"input", "output", "messages"}),
    ],
)
def test_the_anthropic_sdk_drops_the_start_of_a_conversation(kept, answer, expected):
    messages = [
        {"role": role, "parts": [{"type": "text", "content": text}] if text else []}
        for role, text in zip(("user", "assistant", "user"), kept, strict=True)
    ]
    attributes = chat("", answer) | {
        "gen_ai.input.messages": json.dumps(messages),
        "anthropic.content.truncated": True,
    }
    trace = read_trace(fragments(span(1, attributes)), frozenset({"messages"}))
    assert trace.gaps == dict.fromkeys(expected, gaps.SDK_TRUNCATED)
