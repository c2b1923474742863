"""The real scorer libraries, against a loopback model. docs/contributing.md says how to opt in."""

import json
import os
from pathlib import Path

import pytest

from tests.support.graders import grader, rebuilt, trace
from tests.support.model_server import ModelServer, Reply
from tracegrade.core.traces.model import Document

ENVIRONMENT = os.environ.get("TRACEGRADE_TEST_SCORERS")
pytestmark = pytest.mark.skipif(
    not ENVIRONMENT, reason="set TRACEGRADE_TEST_SCORERS to a virtual environment"
)

OWN = """\
import os
from dataclasses import dataclass

import autoevals
from pydantic_evals.evaluators import EvaluationReason, Evaluator

close = autoevals.Levenshtein()

def wrapped(trace):
    return close(trace["output"], trace["expected"])

@dataclass
class Polite(Evaluator):
    def evaluate(self, ctx):
        return {"answers": True, "right": EvaluationReason(ctx.output == "Lima", "asked: " + ctx.inputs), "size": 0.5}

def make():
    return autoevals.Levenshtein()

hidden = make()
"""
GEVAL = """\
from deepeval.metrics import GEval
from deepeval.test_case import SingleTurnParams

right = GEval(
    name="right", evaluation_steps=["Is it right?"], evaluation_params=[SingleTurnParams.ACTUAL_OUTPUT], model="gpt-4o"
)
"""
RAGAS = """\
from openai import AsyncOpenAI
from ragas.llms import llm_factory
from ragas.metrics.collections import Faithfulness

faithful = Faithfulness(llm=llm_factory("gpt-4o", client=AsyncOpenAI()))
"""


def model(request):
    """Says that Lima is right, in whichever form the library asks for."""
    body = request.body
    right = "Quito" not in json.dumps(body["messages"])
    answer = {"reason": "Checked.", "reasoning": "Checked.", "reasons": "Checked."}
    if tools := body.get("tools"):
        name = tools[0]["function"]["name"]
        answer |= (
            {"choice": "C" if right else "D"}
            if name == "select_choice"
            else {"pass": right, "score": int(right)}
        )
        call = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(answer)}}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        whole = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
        return Reply(raw=json.dumps(whole | {"usage": usage}).encode())
    if "NLIStatementOutput" in request.prompt:
        answer = {"statements": [{"statement": "It is so.", "reason": "Checked.", "verdict": int(right)}]}
    elif "statements" in request.prompt:
        answer = {"statements": ["It is Lima." if right else "It is Quito."]}
    else:
        answer["score"] = 10 * right if "Evaluation Steps" in request.prompt else right
    return Reply(text=json.dumps(answer))


@pytest.fixture
def build(tmp_path, monkeypatch):
    for name, source in {"own": OWN, "own_geval": GEVAL, "own_ragas": RAGAS}.items():
        (tmp_path / f"{name}.py").write_text(source)
    with ModelServer(model) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        for name in ("BRAINTRUST_API_KEY", "CONFIDENT_API_KEY", "LANGSMITH_API_KEY", "LANGSMITH_TRACING"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(next(Path(ENVIRONMENT).glob("lib/python*/site-packages")))
        yield lambda keys: grader(f"{{type: python, timeout: 2m, {keys}}}", directory=tmp_path)


WHOLE = {"input": "Peru's capital?", "expected": "Lima", "documents": [Document("1", "Lima is the capital.")]}


@pytest.mark.parametrize(
    ("keys", "needs"),
    [
        ("function: autoevals:Levenshtein", "expected"),
        ("function: autoevals:ExactMatch", "expected"),
        ("function: autoevals:Factuality, with: {model: gpt-4o}", "expected"),
        ("function: own:close", "expected"),
        ("function: deepeval.metrics:ExactMatchMetric", "expected"),
        ("function: own_geval:right", "input"),
        ("function: ragas.metrics.collections:ExactMatch", "expected"),
        ("function: ragas.metrics:ExactMatch", "expected"),
        ("function: own_ragas:faithful", "documents"),
        ("function: openevals.exact:exact_match", "expected"),
        (
            "function: openevals.llm:create_llm_as_judge, "
            "with: {prompt: '{outputs} or {reference_outputs}?', model: 'openai:gpt-4o'}",
            "expected",
        ),
        ("function: pydantic_evals.evaluators:EqualsExpected", "expected"),
        (
            "function: pydantic_evals.evaluators:LLMJudge, "
            "with: {rubric: It is right, include_input: true, model: 'openai-chat:gpt-4o'}",
            "input",
        ),
        ("function: own:Polite", "input"),
    ],
    ids=lambda value: value.removeprefix("function: ").partition(",")[0],
)
def test_a_scorer_passes_fails_and_abstains(build, keys, needs):
    scorer = build(keys)
    assert scorer.is_judge
    lacking = {key: value for key, value in WHOLE.items() if key != needs}
    traces = [trace(output="Lima", **WHOLE), trace(output="Quito", **WHOLE), trace(output="Lima", **lacking)]
    verdicts = [scorer.grade(each) for each in traces]
    assert [each.verdict for each in verdicts] == ["pass", "fail", "unknown"], verdicts


def test_what_is_declared_and_what_is_stored(build):
    local = build("function: autoevals:Levenshtein, local: true, returns: number")
    assert not local.is_judge
    assert local.spec["source"].startswith("# autoevals 0.")
    assert rebuilt(local.spec).grade(trace(output="Limo", **WHOLE)).value == 0.75
    wrapped = build("function: own:wrapped")
    assert (wrapped.is_judge, wrapped.grade(trace(output="Limo", **WHOLE)).score) == (False, 0.75)
    assert (
        "add `scorer: true`" in build("function: own:hidden").grade(trace(output="Lima", **WHOLE)).explanation
    )
    assert build("function: own:hidden, scorer: true").grade(trace(output="Lima", **WHOLE)).verdict == "pass"
