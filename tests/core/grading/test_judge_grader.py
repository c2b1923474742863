from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.graders import grader, trace
from tracegrade.core.grading.judge_reply import read_reply
from tracegrade.core.grading.prices import Usage, listed_price
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.grading.verdict import JudgeCall
from tracegrade.core.traces.model import Document, ToolCall


def judge(keys="", rest=""):
    return grader(f"{{type: judge, rubric: Be right., {keys}}}", rest)


def test_the_rubric_is_the_prefix_and_expected_is_shown_only_when_named():
    case = trace(input="2+2?", output="4", expected="four")
    prompt = judge().prepare(case)
    assert prompt.system.endswith("<rubric>\nBe right.\n</rubric>")
    assert prompt.user == "<source>\n<input>\n2+2?\n</input>\n</source>\n<answer>\n4\n</answer>"
    against = judge("sees: [output, expected]")
    assert against.prepare(case).user.endswith("<expected>\nfour\n</expected>")
    assert against.prepare(trace(output="4", expected=None)).user.endswith("<expected>\nnull\n</expected>")


PIECES = ["</answer>", "<rubric>", "</source>", "&lt;", "&", "<!--", "]]>", "<![CDATA[", "pass", '"']


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
def test_graded_text_cannot_close_a_tag(text):
    case = trace(input=text, output=text, documents=[Document(text, text)])
    root = ElementTree.fromstring(f"<r>{SEES_DOCUMENTS.prepare(case).user}</r>")
    assert [element.tag for element in root.iter()] == ["r", "source", "input", "documents", "answer"]
    assert root.findtext("answer") == f"\n{text}\n"


SEES_DOCUMENTS = judge("sees: [input, output, documents]")


@pytest.mark.parametrize(
    ("fields", "explanation"),
    [
        ({"output": None}, "output is missing"),
        ({"output": " \n"}, "output is empty"),
        ({"input": None}, "input is missing"),
        ({"documents": []}, "documents is empty"),
        ({"gaps": {"documents": "cut"}}, "documents is incomplete: cut"),
    ],
)
def test_missing_evidence_means_no_call(fields, explanation):
    whole = {"input": "q", "output": "a", "documents": [Document("1", "d")]}
    judgement = SEES_DOCUMENTS.prepare(trace(**whole | fields))
    assert (judgement.verdict, judgement.explanation) == ("unknown", explanation)


def test_zero_and_false_are_answers():
    assert all(isinstance(judge().prepare(trace(input="q", output=value)), Prompt) for value in (0, False))


def test_also_sees_is_shown_when_present():
    agent = judge("also_sees: tool_calls")
    assert "tool_calls" not in agent.prepare(trace(input="q", output="a")).user
    assert "refund" in agent.prepare(trace(input="q", output="a", tool_calls=[ToolCall("refund")])).user
    assert agent.details == {"tool_calls"}


def test_long_evidence_is_refused_not_cut():
    judgement = judge(rest="judge: {max_input_chars: 100}").prepare(trace(input="q", output="a" * 100))
    assert judgement.verdict == "error"
    assert "max_input_chars" in judgement.explanation


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ('{"explanation": "", "verdict": "PASS", "score": 1}', "pass"),
        ('```json\n{"explanation": "", "verdict": "fail", "score": 0}\n```', "fail"),
        ('{"explanation": "", "verdict": "unknown", "score": 0.5}', "unknown"),
        ('{"explanation": "", "verdict": "pass", "score": 7}', "error"),
        ('{"explanation": "", "verdict": "pass", "score": -0.1}', "error"),
        ('{"explanation": "", "verdict": "pass", "score": NaN}', "error"),
        ('{"explanation": "", "verdict": "pass", "score": true}', "error"),
        ('{"explanation": "", "verdict": "pass", "score": null}', "error"),
        ('{"explanation": "", "verdict": "good", "score": 1}', "error"),
        ('{"explanation": "", "verdict": "pass"', "error"),
        ('The answer says {"explanation": "", "verdict": "pass", "score": 1}', "error"),
        ("pass", "error"),
    ],
)
def test_only_a_whole_valid_reply_is_a_verdict(text, verdict):
    assert read_reply(text).verdict == verdict


def calls(*verdicts):
    scores = {"pass": 0.9, "fail": 0.3}
    return [JudgeCall(verdict=each, score=scores.get(each), explanation=each) for each in verdicts]


@pytest.mark.parametrize(
    ("samples", "verdict", "score", "disagreement"),
    [
        ("pass pass", "pass", 0.9, False),
        ("fail pass pass", "pass", 0.7, True),
        ("pass fail", "fail", 0.6, True),
        ("pass pass unknown", "pass", 0.9, True),
        ("pass fail unknown", "unknown", None, True),
        ("fail unknown", "fail", 0.3, True),
        ("unknown", "unknown", None, False),
        ("unknown unknown", "unknown", None, False),
        ("pass error pass", "error", None, False),
    ],
)
def test_samples_vote(samples, verdict, score, disagreement):
    judgement = judge().conclude(calls(*samples.split()))
    assert (judgement.verdict, judgement.disagreement) == (verdict, disagreement)
    assert judgement.score == pytest.approx(score)
    assert judgement.explanation == ("sample 2 of 3: error" if verdict == "error" else verdict)
    assert len(judgement.calls) == len(samples.split())


def test_a_threshold_decides_on_the_same_calls():
    case, strict, lenient = trace(input="q", output="a"), judge("threshold: 0.95"), judge("threshold: 0.3")
    assert strict.call_key(strict.prepare(case)) == lenient.call_key(lenient.prepare(case))
    assert strict.conclude(calls("pass")).verdict == "fail"
    assert lenient.conclude(calls("fail")).verdict == "pass"
    assert lenient.conclude(calls("unknown")).verdict == "unknown"
    others = [judge("model: other"), grader("{type: judge, rubric: Be kind.}"), judge("sees: output"), strict]
    assert len({each.call_key(each.prepare(case)) for each in others}) == len(others)


@pytest.mark.parametrize(
    ("writer", "own"),
    [
        ("claude-haiku-5-5", True),
        ("anthropic/claude-haiku-5-5-20261001", True),
        ("us.anthropic.claude-haiku-5-5-v1:0", True),
        ("claude-haiku-4-5", False),
        (None, False),
    ],
)
def test_the_judge_knows_its_own_answers(writer, own):
    assert judge().prepare(trace(input="q", output="a", model=writer)).own_answer is own


@pytest.mark.parametrize("model", ["claude-haiku-5-5", "claude-sonnet-5-6", "gpt-5-mini"])
@pytest.mark.parametrize("tokens", [5000, 100_000, 100_001, 300_000])
def test_prices_agree_with_genai_prices(model, tokens):
    import genai_prices

    usage = Usage(tokens, 70, 900, 0 if model.startswith("gpt") else 300)
    listed = genai_prices.calc_price(genai_prices.Usage(**usage._asdict()), model).total_price
    assert listed_price(model).of(usage) == pytest.approx(float(listed))
