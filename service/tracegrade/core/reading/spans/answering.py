"""Chooses the model call that answered, where checks, titles and the like come after it."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.dialects.kinds import words
from tracegrade.core.reading.spans.calls import ModelCall, ancestors
from tracegrade.core.reading.spans.checks import (
    CHECK_MODEL,
    is_ruling,
    is_verdict,
)
from tracegrade.core.reading.spans.exchange import returned_by
from tracegrade.core.reading.spans.prose import (
    is_prose,
    may_be_prose,
    word_count,
)
from tracegrade.core.reading.spans.returned import named_answer, texts_in
from tracegrade.core.reading.spans.rivals import are_rivals
from tracegrade.core.reading.spans.steps import Step, continues, is_checked_by, read_step
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.gaps import AMBIGUOUS, FAILED_AFTER_A_REPLY, ONLY_CHECKED, ends_abruptly
from tracegrade.core.traces.reasoning import without_reasoning

# A model call under one of these works for it, and does not answer the user.
_HELPER_KINDS = frozenset({"tool", "retriever", "reranker", "guardrail", "evaluator"})
_CHECK_WORDS = frozenset({"guardrail", "guardrails", "moderation", "moderate"})
_CHECK_NAMES = frozenset({"check", "checker", "guard", "safety", "validator", "grader", "judge", "critic"})
_MOST_ASIDES = 6  # calls after the answer that are looked past
_LONGEST_LABEL = 2  # words


def main_calls(calls: list[ModelCall], spans: dict[bytes, DialectSpan]) -> tuple[list[ModelCall], str | None]:
    """The calls of the conversation with the user, of which the last answered; and any reason to doubt that."""
    if len(calls) == 1 and not calls[0].spans[0].parent_id:
        return calls, None
    main = _outside_helpers(calls, spans)
    if not main and calls:
        last = read_step(calls[-1], spans)
        is_check = any(map(_is_check, (*ancestors(last.call.spans[0], spans), last.call.spans[0])))
        if is_check and is_verdict(last.said) and last.call.spans[0].parent_id:
            return calls, ONLY_CHECKED
        main = calls
    if len(main) < 2:
        return main, None
    before = main[-2].spans[0]
    if before.dialect.asks_for_tool(before):
        return main, None
    previous = read_step(main[-2], spans)
    if previous.goes_on or not (previous.said or previous.failed):
        return main, None
    steps = [read_step(call, spans) for call in main[-_MOST_ASIDES - 1 :]]
    steps[:-1] = [step for step in steps[:-1] if not step.failed]  # attempts that were made again
    if len(steps) < 2 or steps[-2].goes_on:
        return main, None
    chosen, doubt = _answering_step(steps, spans)
    return main[: main.index(chosen.call) + 1], doubt


def _answering_step(steps: list[Step], spans: dict[bytes, DialectSpan]) -> tuple[Step, str | None]:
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
        rivals = (are_rivals(step, last, spans) for step in _back_to_an_answer(before, earlier, last))
        return last, AMBIGUOUS if any(rivals) else None
    if returned is None and may_be_prose(earlier.said) and not continues(earlier, last, last.prompt()):
        return earlier, FAILED_AFTER_A_REPLY
    return last, None


def _likeliest_rival(before: list[Step], last: Step) -> Step | None:
    """The step before the last. Where labels, titles or JSON end a run, the last one that wrote sentences."""
    if not may_be_prose(last.said):
        for step in reversed(before):
            if step.goes_on:
                break
            if may_be_prose(step.said):
                return step
    return before[-1] if before and not before[-1].goes_on else None


def _back_to_an_answer(before: list[Step], likeliest: Step, last: Step) -> Iterator[Step]:
    """A label may stand between the answer and a later call in sentences, so the steps before it count too."""
    yield likeliest
    if may_be_prose(last.said):
        for earlier, later in reversed(list(pairwise(before))):
            if earlier.goes_on or may_be_prose(later.said) or continues(later, last, last.prompt()):
                break
            yield earlier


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


def _returned_step(steps: list[Step], returned: Any) -> Step | None:
    """The step whose reply the application returned, if it is the only one or the last that it could be."""
    named = named_answer(returned)
    texts = [without_reasoning(text).strip() for text in texts_in(returned if named is None else named)]
    matching = [
        step for step in steps if step.said and (step.said in texts or maybe_json(step.said) == returned)
    ]
    if len(texts) == 1 and not matching:  # changed on the way out
        matching = [step for step in steps if is_prose(step.said) and step.said in texts[0]]
    return matching[-1] if len({step.said for step in matching}) == 1 else None


def _is_a_check(steps: list[Step]) -> bool:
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
        if could_rule and is_checked_by(earlier, last):
            return True
    return False


def _is_shown_finished(earlier: Step, last: Step) -> bool:
    """Whether the last prompt ends on the earlier reply, with nothing left to answer or to complete."""
    ending = [(turn.role, (turn.text or "").strip()) for turn in last.prompt()[-1:]]
    return ending == [("assistant", earlier.said)] and (
        is_verdict(last.said) or not ends_abruptly(earlier.said)
    )


def _is_under_a_check(steps: list[Step], spans: dict[bytes, DialectSpan]) -> bool:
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
