"""Cases in other evaluation tools' formats. What their targets get holds no reference and no earlier answer.

Each case names in its metadata what it lost, so that the file says so however it was fetched.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from tracegrade.core.cases.columns import is_named
from tracegrade.core.cases.conversation import Json, messages_in, openai_messages
from tracegrade.core.cases.model import Case, as_asked, expected_of, right_answers, session_turns
from tracegrade.core.errors import BadInput
from tracegrade.core.formats import counted
from tracegrade.core.runs.replay import LONGEST_UNSENT, target_request, unsent_advice, unsent_keys
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.messages import parse_turns
from tracegrade.core.traces.paths import opened

_MOST_LISTED = 20
_EMPTY: tuple[Any, ...] = (None, [], {})
_UNCHECKED = "pydantic-evals has no evaluator for several right answers; compare with metadata.right_answers"
_BOOKKEEPING = ("id", "enabled", "pending", "graders", "category", "count", "control")
# What promptfoo would evaluate as a template, load as a file or module, or trim.
_ACTIVE = re.compile(r"\{[{%#]|[}%#]\}|^\s*(?:file://|package:)|\n\Z")
# Before it parses a template, promptfoo searches it for `{{ name }}`, and for a tag left open on its line.
_ESCAPES = str.maketrans({each: f"\\{each}" for each in '\\"{}%#'} | {"\n": r"\n", "\r": r"\r"})
_MEDIA = re.compile("image|audio|video|file|document|blob|uri")
_PLAIN_NAME = re.compile(r"[\w.@+/ -]+")


def _promptfoo(cases: Sequence[Case], name: str) -> bytes:
    """A list among `vars` would multiply the test, so every variable is text."""
    tests = []
    for case in cases:
        request = _request(case, "promptfoo")
        variables = {key: _literal(value) for key, value in request.items()}
        test: Json = {"description": _label(case["id"]), "vars": variables}
        if checks := list(map(_equals, _references(case))):
            any_one = {"type": "assert-set", "threshold": 0.5 / len(checks), "assert": checks}
            test["assert"] = [any_one] if len(checks) > 1 else checks
        if metadata := _metadata(case, request, "promptfoo"):
            test["metadata"] = {
                key: list(map(_label, value)) if isinstance(value, list) else _label(str(value))
                for key, value in metadata.items()
            }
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
        request = _request(case, "inspect")
        metadata = _metadata(case, request, "inspect")
        asked, messages = request.pop("input", None), request.pop("messages", None)
        conversation = _inspect_messages(openai_messages(parse_turns(messages or ())))
        text = "" if asked is None else as_text(asked)
        if "turns" in request:  # a solver must ask the later ones
            text = request["turns"][0]
        if conversation and text and conversation[-1]["role"] != "user":
            conversation.append({"role": "user", "content": text})
        elif conversation and text and conversation[-1]["content"] != text and not messages_in(asked):
            request["input"] = asked
        if not conversation and not text:
            raise BadInput(
                f"Inspect needs a request, and the case {case['id']!r} has none; disable that case"
            )
        sample: Json = {
            "id": case["id"],
            "input": conversation or text,
            "metadata": request | metadata,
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
    requests = [_request(case, "pydantic-evals") for case in cases]
    bare = all(request.keys() <= {"input"} for request in requests)
    rows = []
    for case, request in zip(cases, requests, strict=True):
        row: Json = {
            "name": case["id"],
            "inputs": request.get("input") if bare else request,
            "metadata": _metadata(case, request, "pydantic-evals"),
        }
        if len(references := _references(case)) > 1:
            row["metadata"] |= {"right_answers": references, "unchecked": _UNCHECKED}
        elif references == [None]:  # `EqualsExpected` would check nothing
            row["evaluators"] = [{"Equals": {"value": None}}]
        elif references:
            row |= {"expected_output": references[0], "evaluators": ["EqualsExpected"]}
        rows.append(row)
    return msgspec.json.format(msgspec.json.encode({"name": name, "cases": rows})) + b"\n"


def omissions(cases: Sequence[Case], format: str, skipped: int) -> list[str]:
    """In a line each, what the export of these cases lacks."""
    lines = [f"left out: {counted(skipped, 'case')} not enabled; `state` selects them"] if skipped else []
    if unsent := unsent_keys(cases):
        lines.append(unsent_advice(unsent, format))
    lost = sorted(
        {key for case in cases for key in _lost(case, _request(case, format), format)}.difference(unsent)
    )
    if lost:
        more = f" and {len(lost) - _MOST_LISTED} more" if len(lost) > _MOST_LISTED else ""
        listed = ", ".join(key[:LONGEST_UNSENT] for key in lost[:_MOST_LISTED])
        lines.append(f"left out: {listed}{more}; each case lists its own in metadata.not_exported")
    if format == "pydantic-evals" and (several := sum(len(_references(case)) > 1 for case in cases)):
        lines.append(f"{counted(several, 'case')} unchecked: {_UNCHECKED}")
    return lines


def _request(case: Case, format: str) -> Json:
    request = {
        key: value
        for key, value in target_request(case).items()
        if (key not in _BOOKKEEPING or is_named(key, case))
        and (key == "input" or value not in _EMPTY)
        and (format != "promptfoo" or key.isidentifier())  # a template can name no other
    }
    if turns := session_turns(as_asked(case)):
        request["turns"] = turns
    return request


def _references(case: Case) -> list[Any]:
    """Any one of them is right."""
    asked = as_asked(case)
    return [each for each in right_answers(asked) or [expected_of(asked)] if each is not UNSET]


def _metadata(case: Case, request: Json, format: str) -> Json:
    metadata = {"category": case.get("category"), "not_exported": _lost(case, request, format)}
    return {key: value for key, value in metadata.items() if value not in _EMPTY}


def _lost(case: Case, request: Json, format: str) -> list[str]:
    """The keys, and members of keys, that stand nowhere in the export. It never holds their values."""
    references, lost = _references(case), []
    for key, value in as_asked(case).items():
        is_reference = key in ("expected", "right_answers") or (
            key.startswith("expected_") and "expected" not in case and "right_answers" not in case
        )
        if key in ("id", "enabled", "pending", "category", "send") or value in _EMPTY:
            continue
        if key not in request and not (is_reference and references):
            lost.append(key)
        elif key in request and isinstance(given := opened(value), dict):
            sent = opened(request[key])
            lost += (f"{key}.{name}" for name in given if isinstance(sent, dict) and name not in sent)
    if format == "inspect":
        lost += (f"messages.{kind}" for kind in _media_in(request.get("messages")))
    return lost


def _media_in(messages: Any) -> list[str]:
    """The kinds of images, sounds and files among their parts."""
    contents = (
        each.get("content") or each.get("parts")
        for each in messages_in(messages) or ()
        if isinstance(each, dict)
    )
    parts = (part for content in contents if isinstance(content, list) for part in content)
    kinds = {str(part.get("type")) for part in parts if isinstance(part, dict)}
    return sorted(filter(_MEDIA.search, kinds))


WRITERS: dict[str, Callable[[Sequence[Case], str], bytes]] = {
    "promptfoo": _promptfoo,
    "inspect": _inspect,
    "pydantic-evals": _pydantic_evals,
}
