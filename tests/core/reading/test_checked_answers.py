"""Recorded runs of real frameworks: a tool loop, a failed tool, the answer, and a model's check of it."""

import gzip
import json
from collections import defaultdict

import pytest

from tests.core.reading.spans import CASES
from tracegrade.core.reading.otlp.requests import decode_otlp
from tracegrade.core.reading.reader import read_spans, read_trace
from tracegrade.core.reading.sources import field_sources
from tracegrade.core.reading.spans.mapping import SpanMapping
from tracegrade.core.traces import gaps

FOLDER = CASES / "checked_answer"
SCENARIO = json.loads((CASES / "recording" / "scenario.json").read_text())
GEMINI = "gemini-cli-0.72.0"
EMITTERS = sorted(path.stem for path in FOLDER.glob("*.json") if path.stem != GEMINI)
# Spring AI leaves no mark on a tool that threw.
MAPPINGS = {
    "spring-ai-1.1.0": SpanMapping(
        tool_error={"attribute": "spring.ai.tool.call.result", "matches": "unavailable"}
    )
}


def load(emitter):
    traces = defaultdict(list)
    for fragment in decode_otlp(
        gzip.decompress((FOLDER / f"{emitter}.pb.gz").read_bytes()), "traces", "protobuf"
    ).fragments:
        traces[fragment.trace_id].append(fragment)
    return list(traces.values()), json.loads((FOLDER / f"{emitter}.json").read_text())


def assert_tools(trace, expected):
    assert [call.name for call in trace.tool_calls] == [call["name"] for call in expected["tool_calls"]]
    # Claude Code makes a path absolute.
    arguments = json.loads(json.dumps([call.arguments for call in trace.tool_calls]).replace("/app/", ""))
    assert arguments == [call["arguments"] for call in expected["tool_calls"]]
    assert [call.error for call in trace.tool_calls[:2]] == [False, True]
    assert SCENARIO["weather"] in str(trace.tool_calls[0].result)


@pytest.mark.parametrize("emitter", EMITTERS)
def test_the_answer_is_graded_and_not_its_check(emitter):
    [fragments], expected = load(emitter)
    trace = read_trace(fragments, mapping=MAPPINGS.get(emitter))

    assert (trace.input, trace.output.strip(), trace.error) == (expected["input"], expected["output"], False)
    for field in ("model", "input_tokens", "output_tokens"):
        assert getattr(trace, field) == expected[field]
    assert_tools(trace, expected)
    # Semantic Kernel sends its calls' messages to the log.
    assert trace.gaps == ({"messages": gaps.LEFT_OUT} if emitter.startswith("semantic-kernel") else {})
    assert {message.role for message in trace.messages} <= {"system", "user", "assistant", "tool"}
    assert not any(SCENARIO["check"] in message.content for message in trace.messages)

    calls = [unit for unit in read_spans(fragments) if unit.kind == "llm"]
    assert [unit.input_tokens for unit in calls] == [100] * (expected["input_tokens"] // 100)
    assert read_trace(fragments[::-1]) == read_trace(fragments)
    assert field_sources(fragments, None)["output"][0].attributes


def test_gemini_clis_router_and_lone_tools_are_not_graded():
    traces, expected = load(GEMINI)
    graded = sorted((trace for trace in map(read_trace, traces) if trace.kind), key=lambda trace: trace.time)

    assert [(trace.input, trace.output, trace.gaps) for trace in graded] == [
        (expected["input"], output, {}) for output in (None, None, expected["output"])
    ]
    assert_tools(graded[-1], expected)
