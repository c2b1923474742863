import json

import pytest

from tests.support.graders import grader, rebuilt, trace
from tracegrade.adapters.llm.wire import completions_request
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.judge_reply import read_reply
from tracegrade.core.pipeline.segments import LabelGuard
from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.core.traces.model import ToolCall

OUTCOME = (
    "{type: judge, rubric: How did it end, choices: [solved, made-up, Refused], failing: [made-up, Refused]}"
)


@pytest.mark.parametrize(
    ("keys", "fields", "value"),
    [
        ("of: duration_ms", {"duration_ms": 0}, 0),
        ("of: duration_ms", {}, None),
        ("of: attributes.n", {"attributes": {"n": "-2.5"}}, -2.5),
        ("of: attributes.rag.hits", {"attributes": {"rag.hits": 3}}, 3),
        ("of: attributes.rag.hits", {"attributes": {"rag": {"hits": 4}}}, 4),
        ("of: attributes.n", {"attributes": {"n": True}}, None),
        ("of: attributes.n", {"attributes": {"n": float("nan")}}, None),
        ("of: attributes.n", {"attributes": {"n": 10**400}}, None),
        ("of: total_tokens", {"input_tokens": 3, "output_tokens": 4}, 7),
        ("of: '$.output[*].ms'", {"output": [{"ms": 1}, {"ms": 2}]}, 3),
        ("measure: length", {"output": "héllo"}, 5),
        ("of: tool_calls, measure: length", {"tool_calls": [ToolCall("a")] * 2}, 2),
        ("of: tool_calls, measure: length", {}, 0),
    ],
)
def test_a_measure_gives_the_number_or_is_unknown(keys, fields, value):
    found = grader(f"{{type: measure, {keys}}}").grade(trace(**fields))
    assert (found.verdict, found.value) == ("unknown" if value is None else "pass", value)


@pytest.mark.parametrize(
    ("value", "verdict", "label"),
    [
        (" stop ", "pass", "stop"),
        (["stop"], "pass", "stop"),
        ("LENGTH", "fail", "length"),
        (True, "pass", "true"),
        (404, "fail", "404"),
        ("", "unknown", None),
        ({"a": 1}, "unknown", None),
    ],
)
def test_a_category_gives_the_label(value, verdict, label):
    ending = grader("{type: category, of: attributes.finish, failing: [length, 404]}")
    found = ending.grade(trace(attributes={"finish": value}))
    assert (found.verdict, found.label) == (verdict, label)


def test_content_never_becomes_a_label():
    with pytest.raises(BadInput, match="list the labels"):
        grader("{type: category, of: output}")
    guard = LabelGuard(Redactor(RedactionRules(), b"key"))

    def label(sorter, **fields):
        return guard.safe(sorter, sorter.grade(unit := trace(**fields)), unit).label

    listed, free = (
        grader("{type: category, of: output, choices: [a]}"),
        grader("{type: category, of: attributes.x}"),
    )
    assert [label(listed, output=said) for said in ("a", "my secret")] == ["a", "(other)"]
    assert label(free, attributes={"x": "why was my card declined today?"}) == "(content)"
    assert label(free, attributes={"x": "hunter2"}, input="hunter2") == "(content)"
    assert "ann" not in label(free, attributes={"x": "ann@corp.io"})
    assert len({label(free, attributes={"x": f"v{n}"}) for n in range(500)}) <= 101


@pytest.mark.parametrize(
    ("said", "verdict", "label"),
    [
        (["solved"], "pass", "solved"),
        ([" refused"], "fail", "Refused"),
        (["unknown"], "unknown", None),
        (["pass"], "error", None),
        (["solved", "made-up", "refused"], "fail", "made-up"),
        (["made-up", "solved", "solved"], "pass", "solved"),
        (["solved", "unknown", "refused"], "unknown", None),
    ],
)
def test_a_judge_chooses(said, verdict, label):
    judge = grader(OUTCOME)
    replies = (json.dumps({"explanation": "Why.", "verdict": each}) for each in said)
    found = judge.conclude([read_reply(reply, "", judge.choices) for reply in replies])
    assert (found.verdict, found.label, found.score) == (verdict, label, None)


def test_a_judge_is_offered_its_choices_and_they_shape_its_version_and_cache_key():
    judge, unit = grader(OUTCOME), trace(input="q", output="a")
    prompt = judge.prepare(unit)
    schema = completions_request(judge, prompt)["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["verdict"]["enum"] == ["solved", "made-up", "Refused", "unknown"]
    assert '["solved","made-up","Refused"]' in prompt.system and "score" not in prompt.system
    assert rebuilt(judge.spec).prepare(unit).system == prompt.system and not rebuilt(judge.spec).outdated
    lenient, wider = (
        grader(OUTCOME.replace("failing: [made-up, ", "failing: [")),
        grader(OUTCOME.replace("solved", "a, b")),
    )
    assert len({judge.version, lenient.version, wider.version}) == 3
    assert judge.call_key(prompt) == lenient.call_key(prompt) != wider.call_key(prompt)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("choices: [a]", "at least two"),
        ("failing: [a]", "at least two"),
        ("choices: [a, A]", "twice"),
        ("choices: [a, b], failing: c", "not among"),
        ("choices: [a, b], threshold: 0.5", "no `threshold`"),
    ],
)
def test_choices_that_cannot_work_are_refused(keys, message):
    with pytest.raises(BadInput, match=message):
        grader(f"{{type: judge, rubric: Which, {keys}}}")
