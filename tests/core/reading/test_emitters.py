"""Every recorded case of every real instrumentation library."""

import random
from pathlib import Path

import pytest

from tests.core.reading.spans import CASES, load_case
from tracegrade.core.reading.otlp.requests import decode_otlp
from tracegrade.core.reading.reader import read_spans, read_trace
from tracegrade.core.traces.model import USAGE

PUBLIC = Path(__file__).parents[4] / "shared" / "public"
EXPECTED = sorted(str(path.parent.relative_to(CASES)) for path in CASES.rglob("expected.json"))
SCALARS = ("input", "output", "model", "input_tokens", "output_tokens", "error", "session_id")


@pytest.mark.parametrize("case", EXPECTED)
def test_reads_what_the_emitter_recorded(case):
    fragments, expected = load_case(case)
    trace = read_trace(fragments)

    known = {field: expected[field] for field in SCALARS if expected[field] is not None}
    assert {field: getattr(trace, field) for field in known} == known
    assert trace.kind is not None
    if expected["messages"] is not None:
        assert [{"role": m.role, "content": m.content} for m in trace.messages] == expected["messages"]
    if expected["documents"] is not None:
        assert [{"id": d.id, "content": d.content} for d in trace.documents] == expected["documents"]
    if expected["tool_calls"] is not None:
        for call, wanted in zip(trace.tool_calls, expected["tool_calls"], strict=True):
            for field in ("name", "arguments", "result", "error"):
                assert wanted[field] is None or getattr(call, field) == wanted[field]
            assert (wanted["error_message"] or "") in str(call.result)

    assert ("input" in trace.gaps) == (expected["input"] is None)
    assert ("output" in trace.gaps) == (expected["output"] is None and not expected["error"])
    if expected["messages"] is not None and not trace.gaps.keys() & {"input", "output"}:
        assert trace.gaps == {}

    calls = [unit for unit in read_spans(fragments) if unit.kind == "llm"]
    assert len(calls) <= expected["meta"]["provider_calls"]
    assert sum(unit.input_tokens or 0 for unit in calls) == (trace.input_tokens or 0)

    brief = read_trace(fragments, USAGE)
    assert [getattr(brief, field) for field in SCALARS] == [getattr(trace, field) for field in SCALARS]
    assert brief.gaps == {field: why for field, why in trace.gaps.items() if field in ("input", "output")}

    random.Random(case).shuffle(fragments)
    assert read_trace(fragments + fragments) == trace


@pytest.mark.parametrize(
    ("case", "field", "reason"),
    [
        ("otel-openai-v2-default-2.4b0/simple_chat", "output", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE"),
        ("anthropic-sdk-default-2.25.0/simple_chat", "input", "content capture is off"),
        ("google-adk-default-2.17.1/tool_loop", "tool_calls", "content capture is off"),
        ("anthropic-sdk-content-2.25.0/streaming", "output", "streaming"),
        ("openinference-openai-0.1.81/long_conversation", "messages", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
        ("openllmetry-openai-0.40.14/truncated_attrs", "input", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
        ("openllmetry-openai-0.62.4/truncated_attrs", "messages", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"),
    ],
)
def test_a_gap_names_its_cause(case, field, reason):
    assert reason in read_trace(load_case(case)[0]).gaps[field]


def test_the_anthropic_sdks_twin_in_another_trace_is_not_graded():
    [path] = CASES.glob("double-openllmetry*/simple_chat_two_traces/*.pb")
    traces = [read_trace([each]) for each in decode_otlp(path.read_bytes(), "traces", "protobuf").fragments]
    assert [(trace.kind, bool(trace.output), trace.gaps) for trace in traces] == [
        (None, False, {}),
        ("llm", True, {}),
    ]


def read_public(name):
    path = PUBLIC / name
    if not path.exists():
        pytest.skip("the public data is not here")
    lines = path.read_bytes().splitlines()
    return read_trace([each for line in lines for each in decode_otlp(line, "traces", "json").fragments])


def test_public_rag_trace():
    trace = read_public("traces-openinference/rag_earnings_agent.jsonl")
    assert trace.input == "what was meta's revenue in Q4 2023"
    assert trace.output == "Meta Platforms Inc.'s revenue in Q4 2023 was $40.1 billion."
    assert trace.input_tokens + trace.output_tokens == 648
    assert len(trace.documents) == 3
    assert trace.attributes["app.name"] == "earnings-reports-rag"


def test_public_research_trace():
    trace = read_public("traces-openinference/smol_deep_research_agent.jsonl")
    assert trace.input_tokens + trace.output_tokens == 25_074
    assert "what are the AI trends" in trace.input
    assert trace.output and not trace.gaps
    assert [call.name for call in trace.tool_calls] == ["web_search", "final_answer"]


def test_public_protocol_example_holds_no_llm_work():
    trace = read_public("traces-otlp-example/requests.jsonl")
    assert trace.trace_id == "5b8efff798038103d269b633813fc60c"
    assert (trace.kind, trace.service, trace.duration_ms) == (None, "my.service", 1000)
