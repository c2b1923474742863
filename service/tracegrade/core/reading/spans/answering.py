"""Chooses the model call that answered, where checks, titles and the like come after it."""

from functools import lru_cache
from typing import Any

from msgspec import Struct

from tracegrade.core.reading.dialects.base import ANSWER_TOOLS, DialectSpan
from tracegrade.core.reading.dialects.kinds import words
from tracegrade.core.reading.span import CutShort
from tracegrade.core.reading.spans.calls import ModelCall, ancestors
from tracegrade.core.reading.spans.checks import (
    CHECK_MODEL,
    asks_for_a_check,
    is_ruling,
    is_verdict,
    rules_in_a_sentence,
)
from tracegrade.core.reading.spans.exchange import returned_by
from tracegrade.core.reading.spans.prose import (
    asks,
    has_clauses,
    is_prose,
    listed_questions,
    may_be_prose,
    word_count,
)
from tracegrade.core.reading.spans.returned import named_answer, texts_in
from tracegrade.core.traces.embedded_json import as_text, maybe_json
from tracegrade.core.traces.gaps import AMBIGUOUS, FAILED_AFTER_A_REPLY, ONLY_CHECKED, ends_abruptly
from tracegrade.core.traces.messages import is_question, parse_turns
from tracegrade.core.traces.turns import Turn
from tracegrade.core.traces.written_requests import writes_a_request

# A model call under one of these works for it, and does not answer the user.
_HELPER_KINDS = frozenset({"tool", "retriever", "reranker", "guardrail", "evaluator"})
_CHECK_WORDS = frozenset({"guardrail", "guardrails", "moderation", "moderate"})
_CHECK_NAMES = frozenset({"check", "checker", "guard", "safety", "validator", "grader", "judge", "critic"})
_MOST_ASIDES = 6  # calls after the answer that are looked past
_LONGEST_LABEL = 2  # words
_PROBE = 40  # characters of a reply by which it is recognised in a later prompt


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

    def question(self) -> str:
        return next((turn.text or "" for turn in reversed(self.prompt()) if is_question(turn)), "")

    @property
    def failed(self) -> bool:
        return not self.said and self.call.spans[0].failed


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
    if previous.goes_on or not (previous.said or previous.failed):
        return main, None
    steps = [_step(call, spans) for call in main[-_MOST_ASIDES - 1 :]]
    steps[:-1] = [step for step in steps[:-1] if not step.failed]  # attempts that were made again
    if len(steps) < 2 or steps[-2].goes_on:
        return main, None
    chosen, doubt = _answering_step(steps, spans)
    return main[: main.index(chosen.call) + 1], doubt


def _answering_step(steps: list[_Step], spans: dict[bytes, DialectSpan]) -> tuple[_Step, str | None]:
    shared = {span.id for span in ancestors(steps[-2].call.spans[0], spans)}
    around = [span for span in ancestors(steps[-1].call.spans[0], spans) if span.id in shared]
    returned = returned_by([span for span in around if span.kind])
    if chosen := _returned_step(steps, returned):
        return chosen, None
    if steps[-1].failed and any(span.failed for span in around):
        return steps[-1], None
    while len(steps) > 1 and (_is_a_check(steps) or _is_under_a_check(steps, spans)):
        steps.pop()
    *before, last = steps
    earlier = _likeliest_rival(before, last)
    if earlier is None:
        return last, None
    if not last.failed:
        return last, AMBIGUOUS if _are_rivals(earlier, last) else None
    if returned is None and may_be_prose(earlier.said) and not _continues(earlier, last, last.prompt()):
        return earlier, FAILED_AFTER_A_REPLY
    return last, None


def _likeliest_rival(before: list[_Step], last: _Step) -> _Step | None:
    """The step before the last. Where labels, titles or JSON end a run, the last one that wrote sentences."""
    if not may_be_prose(last.said):
        for step in reversed(before):
            if step.goes_on:
                break
            if may_be_prose(step.said):
                return step
    return before[-1] if before and not before[-1].goes_on else None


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
    goes_on = bool(requests) or ("Final Answer:" not in said and writes_a_request(said))
    return _Step(call, reader, said.rpartition("Final Answer:")[2].strip(), goes_on)


def _reply(call: ModelCall) -> list[Turn]:
    try:
        return call.reply_turns()
    except CutShort:
        return []


def _returned_step(steps: list[_Step], returned: Any) -> _Step | None:
    """The step whose reply the application returned, if it is the only one or the last that it could be."""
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
    if CHECK_MODEL.search(last.call.model() or ""):
        return True
    is_label = 0 < word_count(last.said) <= _LONGEST_LABEL
    if not (last.failed or is_label or is_verdict(last.said)):
        return False
    for earlier in steps[:-1]:
        is_answer = may_be_prose(earlier.said)
        if is_answer and not last.failed and _is_shown_finished(earlier, last):
            return True
        could_rule = is_ruling(last.said) or (is_answer and (last.failed or is_verdict(last.said)))
        if could_rule and _is_checked_by(earlier, last):
            return True
    return False


def _is_shown_finished(earlier: _Step, last: _Step) -> bool:
    """Whether the last prompt ends on the earlier reply, with nothing left to answer or to complete."""
    ending = [(turn.role, (turn.text or "").strip()) for turn in last.prompt()[-1:]]
    return ending == [("assistant", earlier.said)] and (
        is_verdict(last.said) or not ends_abruptly(earlier.said)
    )


def _is_under_a_check(steps: list[_Step], spans: dict[bytes, DialectSpan]) -> bool:
    """Whether a span around the last step alone has a guardrail's attributes, or a check's name and verdict."""
    shared = {span.id for span in ancestors(steps[-2].call.spans[0], spans)}
    for span in ancestors(steps[-1].call.spans[0], spans):
        if span.id not in shared:
            if any("guardrail" in key for key in span.attributes):
                return True
            if (
                (steps[-1].failed or not may_be_prose(steps[-1].said))
                and may_be_prose(steps[-2].said)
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
    return any(asks_for_a_check(text.replace(earlier.said, "")) for text in told)


def _are_rivals(earlier: _Step, last: _Step) -> bool:
    """Whether the earlier reply may be the answer just as well as the last."""
    if last.goes_on or not last.said or not earlier.said or earlier.said == last.said:
        return False
    if _may_be_a_ruling(earlier, last):
        return True
    if not may_be_prose(earlier.said):
        # A router's or a rewriter's, unless it is a structured answer that is checked.
        return earlier.said.startswith(("{", "[")) and is_verdict(last.said) and _is_checked_by(earlier, last)
    prompt = last.prompt()
    # A list of questions may be suggestions of what to ask next.
    if _continues(earlier, last, prompt):
        return listed_questions(last.said) > 2
    if listed_questions(last.said) > 1:
        return True
    if not (may_be_prose(last.said) or asks(last.said)):
        return True
    is_shorter = word_count(last.said) < word_count(earlier.said)
    # A tool's result may quote it too, as when it is a helping agent's.
    is_shown = any(
        _quotes(turn.text or "", earlier.said)
        for turn in prompt
        if turn.role == "system" or is_question(turn)
    )
    if not is_prose(earlier.said):  # perhaps only a query, which the answer would be shown too
        is_a_query = asks(earlier.said) or (is_prose(last.said) and not has_clauses(earlier.said))
        return is_shown and is_shorter and not is_a_query
    if last.call.spans[0].start < earlier.call.spans[0].end - _overlap_allowed(earlier.call):
        return True
    asked = last.question()
    return _quotes(asked, earlier.said) or (is_shown and is_shorter and asked == earlier.question())


def _may_be_a_ruling(earlier: _Step, last: _Step) -> bool:
    """Whether the last step speaks of safety because its prompt does, though the user did not."""
    if not rules_in_a_sentence(last.said) or asks_for_a_check(earlier.question()) or is_verdict(earlier.said):
        return False
    prompt = last.prompt()
    if _continues(earlier, last, prompt):
        return False
    told = [turn.text or "" for turn in prompt]
    if not may_be_prose(earlier.said):  # a router's label may well stand in the instructions
        asked = last.question()
        told = [asked] if _quotes(asked, earlier.said) else []
    return any(asks_for_a_check(text.replace(earlier.said, "")) for text in told)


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
