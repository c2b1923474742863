"""Chooses the model call that answered, where checks, titles and the like come after it."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from tracegrade.core.reading.dialects.base import ANSWER_TOOLS, DialectSpan
from tracegrade.core.reading.dialects.kinds import words
from tracegrade.core.reading.span import CutShort
from tracegrade.core.reading.spans.calls import ModelCall, ancestors
from tracegrade.core.reading.spans.exchange import returned_by
from tracegrade.core.reading.spans.returned import is_prose, named_answer, texts_in
from tracegrade.core.traces.embedded_json import as_text, maybe_json
from tracegrade.core.traces.gaps import AMBIGUOUS, ONLY_CHECKED
from tracegrade.core.traces.messages import is_question, parse_turns
from tracegrade.core.traces.turns import Turn

# A model call under one of these works for it, and does not answer the user.
_HELPER_KINDS = frozenset({"tool", "retriever", "reranker", "guardrail", "evaluator"})
_CHECK_WORDS = frozenset({"guardrail", "guardrails", "moderation", "moderate"})
_CHECK_NAMES = frozenset({"check", "checker", "guard", "safety", "validator", "grader", "judge", "critic"})
_MOST_ASIDES = 6  # calls after the answer that are looked past
_LONGEST_VERDICT = 60
_PROBE = 40  # characters of a reply by which it is recognised in a later prompt
_CHECK_MODEL = re.compile(
    r"llama.?guard|prompt.?guard|guardian|shieldgemma|safeguard|nemoguard|moderation", re.I
)
_ASKS_FOR_A_CHECK = re.compile(
    r"\b(?:safe|unsafe|safety|moderat\w+|toxic\w*|harmful|violat\w+|hallucinat\w+|grounded\w*|grade[rs]?|score"
    r"|evaluat\w+|judge|appropriate|compliant|guardrail)\b|\A\W*(?:check|verify|review|rate|validate)\b",
    re.I,
)
# Only a check says the first. The second may also be what a user asked for.
_RULING = r"(?:un)?safe|pass(?:ed)?|fail(?:ed)?|allow(?:ed)?|block(?:ed)?|flagged"
_SHORT_ANSWER = (
    r"yes|no|true|false|ok|(?:in)?valid|(?:in)?correct|approved?|rejected|(?:score: ?)?[\d.]+(?: ?/ ?\d+)?"
)
_IS_RULING = re.compile(rf"\W*(?:{_RULING})\W*(?:S\d+\W*)*", re.I)
_VERDICT = re.compile(rf"{_IS_RULING.pattern}|\W*(?:{_SHORT_ANSWER})\W*", re.I)


class _Step(Struct, gc=False):
    """One call's part in a run."""

    call: ModelCall
    reader: ModelCall  # the call, or the agent around it where only that has content
    said: str
    goes_on: bool  # it asked for a tool, so the next call continues it

    def prompt(self) -> list[Turn]:
        try:
            return parse_turns(self.reader.messages("prompt")[0])
        except CutShort:
            return []


def main_calls(calls: list[ModelCall], spans: dict[bytes, DialectSpan]) -> tuple[list[ModelCall], str | None]:
    """The calls of the conversation with the user, of which the last answered; and any reason to doubt that."""
    if len(calls) == 1 and not calls[0].spans[0].parent_id:
        return calls, None
    main = _outside_helpers(calls, spans)
    if not main and calls:
        last = _step(calls[-1], spans)
        is_check = any(map(_is_check, (*ancestors(last.call.spans[0], spans), last.call.spans[0])))
        if is_check and is_verdict(last.said) and last.call.spans[0].parent_id:
            return calls, ONLY_CHECKED
        main = calls
    if len(main) < 2:
        return main, None
    before = main[-2].spans[0]
    if before.dialect.asks_for_tool(before):
        return main, None
    previous = _step(main[-2], spans)
    if previous.goes_on or not previous.said:
        return main, None
    steps = [_step(call, spans) for call in main[-_MOST_ASIDES - 1 :]]
    chosen, doubt = _returned_step(steps, spans), None
    if chosen is None:
        while len(steps) > 1 and (_is_a_check(steps) or _is_under_a_check(steps, spans)):
            steps.pop()
        chosen = steps[-1]
        doubt = AMBIGUOUS if len(steps) > 1 and _are_rivals(steps[-2], chosen) else None
    return main[: main.index(chosen.call) + 1], doubt


def _outside_helpers(calls: list[ModelCall], spans: dict[bytes, DialectSpan]) -> list[ModelCall]:
    aside: dict[bytes, bool] = {}  # span id -> whether it is under a tool, a guardrail or the like
    main = []
    for call in calls:
        lead = call.spans[0]
        if lead.dialect.is_housekeeping(lead) or _names_a_check(lead.raw.name):
            continue
        if aside.get(lead.parent_id) is False:
            main.append(call)
            continue
        path = []
        span = spans.get(lead.parent_id)
        while span and span.id not in aside and span.kind not in _HELPER_KINDS:
            if span.parent_id and _names_a_check(span.raw.name):
                break
            aside[span.id] = False
            path.append(span.id)
            span = spans.get(span.parent_id)
        if span and aside.get(span.id, True):
            aside.update(dict.fromkeys(path, True))
        else:
            main.append(call)
    return main


def _is_check(span: DialectSpan) -> bool:
    """A root is the application, whatever its name."""
    return span.kind in ("guardrail", "evaluator") or (bool(span.parent_id) and _names_a_check(span.raw.name))


@lru_cache(maxsize=1024)
def _names_a_check(name: str) -> bool:
    named = words(name)
    return not _CHECK_WORDS.isdisjoint(named) and "with" not in named


def _step(call: ModelCall, spans: dict[bytes, DialectSpan]) -> _Step:
    reader = call
    turns = _reply(call)
    if not turns:
        parent = spans.get(call.spans[0].parent_id)
        around = (parent, parent and spans.get(parent.parent_id))
        if agent := next((span for span in around if span and span.kind == "agent"), None):
            reader = ModelCall([agent])
            turns = _reply(reader)
    requests = [request.call for turn in turns for request in turn.requests]
    if requests and requests[-1].name in ANSWER_TOOLS:
        arguments = requests[-1].arguments
        return _Step(call, reader, named_answer(arguments) or as_text(arguments), goes_on=False)
    said = "".join(turn.text or "" for turn in turns if turn.role == "assistant")
    return _Step(call, reader, said.rpartition("Final Answer:")[2].strip(), goes_on=bool(requests))


def _reply(call: ModelCall) -> list[Turn]:
    try:
        return call.reply_turns()
    except CutShort:
        return []


def _returned_step(steps: list[_Step], spans: dict[bytes, DialectSpan]) -> _Step | None:
    """The step whose reply the application returned, if it is the only one or the last that it could be."""
    shared = {span.id for span in ancestors(steps[-2].call.spans[0], spans)}
    around = [span for span in ancestors(steps[-1].call.spans[0], spans) if span.kind and span.id in shared]
    returned: Any = returned_by(around)
    named = named_answer(returned)
    texts = [text.strip() for text in texts_in(returned if named is None else named)]
    matching = [
        step for step in steps if step.said and (step.said in texts or maybe_json(step.said) == returned)
    ]
    if len(texts) == 1 and not matching:  # changed on the way out
        matching = [step for step in steps if is_prose(step.said) and step.said in texts[0]]
    return matching[-1] if len({step.said for step in matching}) == 1 else None


def _is_a_check(steps: list[_Step]) -> bool:
    """Whether the last step only passes judgement on one before it."""
    last = steps[-1]
    if _CHECK_MODEL.search(last.call.model() or ""):
        return True
    if not is_verdict(last.said):
        return False
    is_ruling = len(last.said) < _LONGEST_VERDICT and _IS_RULING.fullmatch(last.said) is not None
    return any(
        (is_ruling or is_prose(earlier.said)) and _is_checked_by(earlier, last) for earlier in steps[:-1]
    )


def _is_under_a_check(steps: list[_Step], spans: dict[bytes, DialectSpan]) -> bool:
    """Whether a span around the last step alone has a guardrail's attributes, or a check's name and verdict."""
    shared = {span.id for span in ancestors(steps[-2].call.spans[0], spans)}
    for span in ancestors(steps[-1].call.spans[0], spans):
        if span.id not in shared:
            if any("guardrail" in key for key in span.attributes):
                return True
            if (
                is_verdict(steps[-1].said)
                and is_prose(steps[-2].said)
                and not _CHECK_NAMES.isdisjoint(words(span.raw.name))
            ):
                return True
    return False


def _is_checked_by(earlier: _Step, last: _Step) -> bool:
    prompt = last.prompt()
    told = [turn.text or "" for turn in prompt]
    if (
        not earlier.said
        or _continues(earlier, last, prompt)
        or not any(_quotes(text, earlier.said) for text in told)
    ):
        return False
    return any(_ASKS_FOR_A_CHECK.search(text.replace(earlier.said, "")) for text in told)


def _are_rivals(earlier: _Step, last: _Step) -> bool:
    """Whether the earlier reply may be the answer just as well as the last."""
    if earlier.goes_on or last.goes_on or not last.said or earlier.said == last.said:
        return False
    if not is_prose(
        earlier.said
    ):  # a router's or a rewriter's, unless it is a structured answer that is checked
        return earlier.said.startswith(("{", "[")) and is_verdict(last.said) and _is_checked_by(earlier, last)
    prompt = last.prompt()
    if _continues(earlier, last, prompt):
        return False
    asked = next((turn.text or "" for turn in reversed(prompt) if is_question(turn)), "")
    ran_together = last.call.spans[0].start < earlier.call.spans[0].end - _overlap_allowed(earlier.call)
    return (
        ran_together or _quotes(asked, earlier.said) or not (is_prose(last.said) or last.said.endswith("?"))
    )


def _overlap_allowed(call: ModelCall) -> int:
    """A span may be closed a little after the next call has begun."""
    return (call.spans[0].end - call.spans[0].start) // 4


def _continues(earlier: _Step, last: _Step, prompt: list[Turn]) -> bool:
    """Whether the same model goes on with the same conversation."""
    in_history = any(
        turn.role == "assistant" and _quotes(turn.text or "", earlier.said) for turn in prompt[:-1]
    )
    return in_history and (earlier.call.model() == last.call.model() or not is_verdict(last.said))


def _quotes(text: str, said: str) -> bool:
    return said[:_PROBE] in text or said[-_PROBE:] in text


def is_verdict(said: str) -> bool:
    """A word, a score, or a small JSON object that holds one."""
    parsed = maybe_json(said.removeprefix("```json").strip("`\n "))
    values = list(parsed.values()) if isinstance(parsed, dict) and len(parsed) <= 5 else [said]
    return any(
        len(text := as_text(value)) < _LONGEST_VERDICT and _VERDICT.fullmatch(text) for value in values
    )
