"""Cases in other evaluation tools' formats. What their targets get holds no reference and no earlier answer."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from tracegrade.core.cases.columns import is_named
from tracegrade.core.cases.conversation import Json, openai_messages
from tracegrade.core.cases.model import Case, as_asked, expected_of, right_answers, session_turns
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.replay import target_request
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.messages import parse_turns
from tracegrade.core.traces.paths import opened

_BOOKKEEPING = ("id", "enabled", "pending", "graders", "category", "count", "control")
# What promptfoo would evaluate as a template, load as a file or module, or trim.
_ACTIVE = re.compile(r"\{[{%#]|[}%#]\}|^\s*(?:file://|package:)|\n\Z")
# Before it parses a template, promptfoo searches it for `{{ name }}`, and for a tag left open on its line.
_ESCAPES = str.maketrans({each: f"\\{each}" for each in '\\"{}%#'} | {"\n": r"\n", "\r": r"\r"})
_PLAIN_NAME = re.compile(r"[\w.@+/ -]+")


def _promptfoo(cases: Sequence[Case], name: str) -> bytes:
    """A list among `vars` would multiply the test, so every variable is text."""
    tests = []
    for case in cases:
        variables = {key: _literal(value) for key, value in _request(case).items() if key.isidentifier()}
        test: Json = {"description": _label(case["id"]), "vars": variables}
        if checks := list(map(_equals, _references(case))):
            any_one = {"type": "assert-set", "threshold": 0.5 / len(checks), "assert": checks}
            test["assert"] = [any_one] if len(checks) > 1 else checks
        if case.get("category") is not None:
            test["metadata"] = {"category": _label(str(case["category"]))}
        tests.append(test)
    return msgspec.json.Encoder().encode_lines(tests)


def _equals(expected: Any) -> Json:
    if not isinstance(expected, dict | list):
        return {"type": "equals", "value": _literal(expected)}
    # As text, JSON would have to match in its spacing and the order of its keys.
    schema = {"const": expected}
    return {"type": "is-json", "value": _literal(schema)}


def _literal(value: Any) -> str:
    """Text, or a template that gives exactly this text."""
    text = as_text(value)
    if not _ACTIVE.search(text):
        return text
    # Unicode's line separators have no escape, so a brace goes before them to end that search.
    guard = '"}" and ' if "\u2028" in text or "\u2029" in text else ""
    return "{{ " + guard + '"' + text.translate(_ESCAPES) + '" }}'


def _label(text: str) -> str:
    """Labels are not rendered, so they cannot be escaped as templates. In brackets, none names a file."""
    return text if _PLAIN_NAME.fullmatch(text) else f"[{text.replace('{', '(').replace('}', ')')}]"


def _inspect(cases: Sequence[Case], name: str) -> bytes:
    samples = []
    for case in cases:
        request = _request(case)
        asked, messages = request.pop("input", None), request.pop("messages", None)
        conversation = _inspect_messages(openai_messages(parse_turns(messages or ())))
        text = "" if asked is None else as_text(asked)
        if "turns" in request:  # a solver must ask the later ones
            text = request["turns"][0]
        if conversation and text and conversation[-1]["role"] != "user":
            conversation.append({"role": "user", "content": text})
        if not conversation and not text:
            raise BadInput(
                f"Inspect needs a request, and the case {case['id']!r} has none; disable that case"
            )
        sample: Json = {
            "id": case["id"],
            "input": conversation or text,
            "metadata": request | _category(case),
        }
        if targets := list(map(as_text, _references(case))):
            sample["target"] = targets if len(targets) > 1 else targets[0]
        samples.append(sample)
    return msgspec.json.Encoder().encode_lines(samples)


def _inspect_messages(messages: list[Json]) -> list[Json]:
    functions = {}
    for message in messages:
        message["content"] = message["content"] or ""
        for call in message.get("tool_calls", ()):
            function = call.pop("function")
            arguments = opened(function["arguments"])
            call["function"] = functions[call["id"]] = function["name"]
            call["arguments"] = arguments if isinstance(arguments, dict) else {"input": arguments}
        if message["role"] == "tool":
            message["function"] = functions[message["tool_call_id"]]
    return messages


def _pydantic_evals(cases: Sequence[Case], name: str) -> bytes:
    """A task gets only `inputs`. So if any case has context, every case's `inputs` is the whole request."""
    requests = [_request(case) for case in cases]
    bare = all(request.keys() <= {"input"} for request in requests)
    rows = []
    for case, request in zip(cases, requests, strict=True):
        row = {
            "name": case["id"],
            "inputs": request.get("input") if bare else request,
            "metadata": _category(case),
        }
        if len(references := _references(case)) > 1:  # none of its evaluators takes several
            row["metadata"] = _category(case) | {"right_answers": references}
        elif references:
            row |= {"expected_output": references[0], "evaluators": ["EqualsExpected"]}
        rows.append(row)
    return msgspec.json.format(msgspec.json.encode({"name": name, "cases": rows})) + b"\n"


def _request(case: Case) -> Json:
    request = {
        key: value
        for key, value in target_request(case).items()
        if (key not in _BOOKKEEPING or is_named(key, case))
        and (key == "input" or value not in (None, [], {}))
    }
    if turns := session_turns(as_asked(case)):
        request["turns"] = turns
    return request


def _references(case: Case) -> list[Any]:
    """Any one of them is right."""
    asked = as_asked(case)
    return [each for each in right_answers(asked) or [expected_of(asked)] if each is not UNSET]


def _category(case: Case) -> Json:
    return {} if case.get("category") is None else {"category": case["category"]}


WRITERS: dict[str, Callable[[Sequence[Case], str], bytes]] = {
    "promptfoo": _promptfoo,
    "inspect": _inspect,
    "pydantic-evals": _pydantic_evals,
}
