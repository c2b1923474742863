"""Calls the scorers of other libraries, each in its own way. It runs in the child.

A scorer gets what is whole of the trace, as `core.grading.checks.python.scorer_evidence` gives it. When it needs
a part that is not there, the verdict is `unknown`: several of them would score the absence as a failure.
"""

import asyncio
import importlib
import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tracegrade.adapters.python_host.results import read_result

TraceParts = dict[str, Any]

_FAILED = {"score": None, "error": True}

# The part of the evidence for each name that the libraries give their arguments.
_PARTS = {
    **dict.fromkeys(("input", "inputs", "user_input"), "input"),
    **dict.fromkeys(("output", "outputs", "response"), "output"),
    **dict.fromkeys(("expected", "reference", "reference_outputs"), "expected"),
    **dict.fromkeys(("context", "retrieved_contexts"), "documents"),
}
# autoevals' own scorers that have no prompt to tell their needs by. The rest of them need `expected`.
_AUTOEVALS_NEEDS = {
    **dict.fromkeys(("ValidJSON", "Moderation"), ()),
    **dict.fromkeys(("ContextRelevancy", "Faithfulness", "AnswerRelevancy"), ("input", "documents")),
    **dict.fromkeys(("ContextRecall", "ContextPrecision"), ("input", "expected", "documents")),
    "ContextEntityRecall": ("expected", "documents"),
    "AnswerCorrectness": ("input", "expected"),
}


class _Missing(Exception):
    """Names the part of the evidence."""


def adapt(scorer: Any, library: str | None) -> Callable[[TraceParts], Any]:
    """With no library, it is a function whose arguments are named as openevals' or autoevals' are."""
    call: Callable[[Any, TraceParts], Any] = _BY_LIBRARY.get(library or "", _function)
    loop = asyncio.Runner()  # one for every call, since a scorer's HTTP client stays with its loop

    def score(evidence: TraceParts) -> Any:
        try:
            result = call(scorer, evidence)
            return loop.run(result) if inspect.iscoroutine(result) else result
        except _Missing as missing:
            return None, f"{missing} is missing"

    return score


def _require(evidence: TraceParts, parts: Iterable[str]) -> None:
    for part in parts:
        if part not in evidence:
            raise _Missing(part)


def _arguments(function: Callable[..., Any], evidence: TraceParts) -> dict[str, Any]:
    named = {name: each for name, each in inspect.signature(function).parameters.items() if name in _PARTS}
    _require(evidence, (_PARTS[name] for name, each in named.items() if each.default is each.empty))
    return {name: evidence[_PARTS[name]] for name in named if _PARTS[name] in evidence}


def _as_text(evidence: TraceParts) -> TraceParts:
    """For the libraries that take only text."""
    return evidence | {
        part: json.dumps(evidence[part], ensure_ascii=False)
        for part in ("input", "output", "expected")
        if not isinstance(evidence.get(part, ""), str)
    }


async def _function(function: Any, evidence: TraceParts) -> Any:
    arguments = _arguments(function, evidence)
    kinds = {each.kind for each in inspect.signature(function).parameters.values()}
    if "documents" in evidence and inspect.Parameter.VAR_KEYWORD in kinds:
        arguments["context"] = evidence["documents"]
    try:
        result = function(**arguments)
        result = await result if inspect.isawaitable(result) else result
    except KeyError as error:  # a variable of an openevals prompt
        _require(evidence, [_PARTS[name] for name in error.args if name in _PARTS])
        raise
    return _as_one(result) if isinstance(result, list) else result


def _autoevals(scorer: Any, evidence: TraceParts) -> Any:
    own = [kind.__name__ for kind in type(scorer).__mro__ if kind.__module__.startswith("autoevals.")]
    if prompt := getattr(scorer, "messages", None):
        _require(
            evidence, (_PARTS[name] for name in re.findall(r"{{\s*(\w+)", str(prompt)) if name in _PARTS)
        )
    elif builtin := next((name for name in own if "Scorer" not in name), None):
        _require(evidence, _AUTOEVALS_NEEDS.get(builtin, ("expected",)))
    names = ("input", "output", "expected", "context")
    return scorer.eval(**{name: evidence[_PARTS[name]] for name in names if _PARTS[name] in evidence})


def _deepeval(metric: Any, evidence: TraceParts) -> Any:
    cases = importlib.import_module("deepeval.test_case")
    _require(evidence, ["input"])
    text = _as_text(evidence)
    tools = [
        cases.ToolCall(
            name=call["name"],
            input_parameters=call["arguments"] if isinstance(call["arguments"], dict) else None,
            output=call["result"],
        )
        for call in evidence.get("tool_calls", ())
    ]
    case = cases.LLMTestCase(
        input=text["input"],
        actual_output=text["output"],
        expected_output=text.get("expected"),
        context=evidence.get("documents"),
        retrieval_context=evidence.get("documents"),
        tools_called=tools if "tool_calls" in evidence else None,
    )
    metric.error = metric.reason = metric.score = None  # it holds the last call's
    try:
        metric.measure(case)
    except importlib.import_module("deepeval.errors").MissingTestCaseParamsError:
        raise _Missing("a field that the metric requires") from None
    if metric.error:
        return _FAILED
    # Its own verdict, since for some metrics a low score is the good one.
    return {"verdict": metric.is_successful(), "score": metric.score, "reason": metric.reason}


def _ragas(metric: Any, evidence: TraceParts) -> Any:
    text = _as_text(evidence)
    if not hasattr(metric, "single_turn_ascore"):
        return metric.ascore(**_arguments(metric.ascore, text))
    _require(text, (_PARTS.get(column, column) for column in sorted(metric.required_columns["SINGLE_TURN"])))
    names = ("user_input", "response", "reference", "retrieved_contexts")
    sample = importlib.import_module("ragas").SingleTurnSample(
        **{name: text.get(_PARTS[name]) for name in names}
    )
    return metric.single_turn_ascore(sample)


async def _pydantic_evals(evaluator: Any, evidence: TraceParts) -> Any:
    evaluators, otel = map(importlib.import_module, ("pydantic_evals.evaluators", "pydantic_evals.otel"))
    if getattr(evaluator, "include_expected_output", False):
        _require(evidence, ["expected"])

    class Context(evaluators.EvaluatorContext):  # type: ignore[name-defined,misc]
        def __getattribute__(self, name: str) -> Any:
            if part := {"inputs": "input", "duration": "duration_ms"}.get(name):
                _require(evidence, [part])
            return super().__getattribute__(name)

    context = Context(
        name=None,
        inputs=evidence.get("input"),
        metadata=None,
        expected_output=evidence.get("expected"),
        output=evidence["output"],
        duration=evidence.get("duration_ms", 0) / 1000,
        _span_tree=otel.SpanTreeRecordingError("tracegrade gives an evaluator no spans"),
        attributes=evidence.get("attributes", {}),
        metrics={},
    )
    result = await evaluator.evaluate_async(context)
    return _as_one(result.values()) if isinstance(result, Mapping) else result


def _as_one(results: Iterable[Any]) -> Any:
    """Of several results, every assertion must hold, and there may be one score and one label."""
    read = [read_result(each) for each in results]
    passed, numbers, labels = (
        [each[key] for each in read if key in each] for key in ("passed", "number", "label")
    )
    if len(numbers) > 1 or len(labels) > 1:
        return [*numbers, *labels]  # which is refused, with what to return instead
    if any("error" in each for each in read):
        return _FAILED
    deciding = [each for each in read if each.get("passed") is False] or read
    return {
        **({"verdict": all(passed)} if passed else {}),
        "score": next(iter(numbers), None),
        "label": next(iter(labels), None),
        "reason": next((each["explanation"] for each in deciding if each.get("explanation")), ""),
    }


_BY_LIBRARY: dict[str, Callable[[Any, TraceParts], Any]] = {
    "autoevals": _autoevals,
    "deepeval": _deepeval,
    "ragas": _ragas,
    "pydantic_evals": _pydantic_evals,
}
