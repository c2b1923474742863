"""Whether two replies could each be the answer, so that the reader must say that it cannot tell."""

from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.spans.after_a_label import answers_after_a_label
from tracegrade.core.reading.spans.audience import alone_answers_the_user, is_a_by_product, is_a_note
from tracegrade.core.reading.spans.calls import ModelCall
from tracegrade.core.reading.spans.checks import (
    asks_for_a_check,
    asks_for_a_label,
    asks_for_a_plan,
    asks_for_a_query,
    asks_for_an_aside,
    asks_for_the_answer,
    is_ruling,
    is_verdict,
    rules_in_a_sentence,
    speaks_of_a_step,
)
from tracegrade.core.reading.spans.handover import hands_over, is_a_search
from tracegrade.core.reading.spans.prose import (
    asks,
    has_clauses,
    is_code,
    is_prose,
    listed_questions,
    may_be_prose,
    word_count,
)
from tracegrade.core.reading.spans.steps import (
    Step,
    continues,
    instructions,
    is_checked_by,
    is_shown_as_the_answer,
    quotes,
)
from tracegrade.core.traces.gaps import ends_abruptly
from tracegrade.core.traces.messages import is_question

_LONGEST_CHECK = 6  # words
_QUICKEST_PERSON = 250_000_000  # nanoseconds from a reply to the next message


def are_rivals(earlier: Step, last: Step, spans: dict[bytes, DialectSpan]) -> bool:
    """Whether the earlier reply may be the answer just as well as the last."""
    if last.goes_on or not last.said or not earlier.said or earlier.said == last.said:
        return False
    if _may_be_a_ruling(earlier, last):
        return True
    prompt = last.prompt()
    if continues(earlier, last, prompt):
        return _may_not_be_the_users_turn(earlier, last)
    if (
        may_be_prose(last.said)
        and _is_a_label(earlier, last, spans)
        and not answers_after_a_label(earlier, last)
    ):
        return True
    if not may_be_prose(earlier.said):
        return _may_be_a_short_answer(earlier, last, spans)
    if _is_groundwork(earlier, last) and may_be_prose(last.said) and alone_answers_the_user(earlier, last):
        return False
    is_an_aside = _is_asked_for_an_aside(earlier, last)
    if not is_an_aside and any(map(asks_for_a_query, instructions(earlier, last))):
        return False
    is_an_aside = is_an_aside or is_a_note(earlier, last) or is_a_by_product(earlier, last)
    may_have_answered = is_prose(earlier.said) or not hands_over(earlier, last, spans)
    if (is_an_aside or (may_have_answered and _has_another_job(earlier, last))) and not _prepares(
        earlier, last
    ):
        return True
    # A list of questions may be suggestions of what to ask next.
    if listed_questions(last.said) > 1:
        return True
    if not (may_be_prose(last.said) or asks(last.said)):
        return True
    is_shorter = word_count(last.said) < word_count(earlier.said)
    # A tool's result may quote it too, as when it is a helping agent's.
    is_shown = any(
        quotes(turn.text or "", earlier.said) for turn in prompt if turn.role == "system" or is_question(turn)
    )
    if not is_prose(earlier.said):  # perhaps only a query, which the answer would be shown too
        is_a_query = asks(earlier.said) or (is_prose(last.said) and not has_clauses(earlier.said))
        return is_shown and is_shorter and not is_a_query
    if last.call.spans[0].start < earlier.call.spans[0].end - _overlap_allowed(earlier.call):
        return True
    asked = last.question()
    return quotes(asked, earlier.said) or (is_shown and is_shorter and asked == earlier.question())


def _is_a_label(earlier: Step, last: Step, spans: dict[bytes, DialectSpan]) -> bool:
    """A class, which may be what the application is for. A query is not."""
    told = instructions(earlier, last)
    if may_be_prose(earlier.said) and not any(map(asks_for_a_label, told)):
        return False
    return not (any(map(asks_for_a_query, told)) or is_a_search(earlier, last, spans))


def _is_groundwork(earlier: Step, last: Step) -> bool:
    """Sentences that only sort the request, put it in other ways, or plan the reply."""
    told = instructions(earlier, last)
    is_given = any(quotes(turn.text or "", earlier.said) for turn in last.prompt())
    is_a_plan = is_given and any(map(asks_for_a_plan, told))
    return is_a_plan or listed_questions(earlier.said) > 1 or any(map(asks_for_a_label, told))


def _has_another_job(earlier: Step, last: Step) -> bool:
    """Under other instructions, the last step reads the finished exchange, or makes no use of the reply."""
    is_told_otherwise = _is_told_otherwise(earlier, last)
    if any(quotes(turn.text or "", earlier.said) for turn in last.prompt()):
        return is_told_otherwise and is_shown_as_the_answer(earlier, last)
    request = earlier.question()
    is_afresh = bool(request) and (is_told_otherwise or request != last.question())
    is_a_check = word_count(earlier.said) <= _LONGEST_CHECK and asks_for_a_check(earlier.system_prompt())
    return is_afresh and not is_a_check and not _is_asked_for_an_aside(last, earlier)


def _is_told_otherwise(earlier: Step, last: Step) -> bool:
    """A system prompt may change between turns, with the date or documents, but one of its ends stays."""
    before, now = earlier.system_prompt(), last.system_prompt()
    return bool(now) and not (before and quotes(now, before))


def _may_not_be_the_users_turn(earlier: Step, last: Step) -> bool:
    """An application may go on with the conversation itself, to get a title, a form or suggestions."""
    asked = last.question()
    if listed_questions(last.said) > 2 or asks_for_an_aside(asked) or last.prompt()[-1].role == "system":
        return True
    if _is_told_otherwise(earlier, last) and not (asks(earlier.said) or _prepares(earlier, last)):
        return True
    is_too_soon = last.call.spans[0].start - earlier.call.spans[0].end < _QUICKEST_PERSON
    if is_too_soon and is_question(last.prompt()[-1]):
        is_labelled = asks_for_a_label(earlier.system_prompt()) and not may_be_prose(earlier.said)
        if is_labelled or not (asks(asked) or is_code(last.said)):
            return True
    if is_code(last.said):
        return not is_code(earlier.said)
    is_a_fragment = not (may_be_prose(last.said) or is_verdict(last.said)) and ends_abruptly(last.said)
    return is_a_fragment and may_be_prose(earlier.said) and not asks(asked)


def _may_be_a_short_answer(earlier: Step, last: Step, spans: dict[bytes, DialectSpan]) -> bool:
    """A word or some JSON may be a router's or a rewriter's, or else the answer itself."""
    is_structured = is_code(earlier.said)
    if is_structured and is_verdict(last.said) and is_checked_by(earlier, last):
        return True
    if is_a_note(earlier, last) and not (is_ruling(earlier.said) or is_a_search(earlier, last, spans)):
        return True
    if _prepares(earlier, last):
        return False
    if listed_questions(last.said) > 1 or _is_asked_for_an_aside(earlier, last):
        return True
    is_a_label = any(map(asks_for_a_label, instructions(earlier, last)))
    if not may_be_prose(last.said):
        is_routed = is_a_label and last.question() == earlier.question() and _is_told_to_help(last)
        return not (is_routed or is_a_search(earlier, last, spans))
    if alone_answers_the_user(earlier, last):
        return False
    if is_a_label and is_a_by_product(earlier, last):
        return True
    if is_a_label and not is_shown_as_the_answer(earlier, last):
        return False
    return not hands_over(earlier, last, spans)


def _is_told_to_help(step: Step) -> bool:
    prompt = step.system_prompt()
    return asks_for_the_answer(prompt) and not (asks_for_a_label(prompt) or asks_for_a_check(prompt))


def _prepares(earlier: Step, last: Step) -> bool:
    """Whether the earlier step was plainly asked for a route, a query or a check of the request."""
    if is_ruling(earlier.said):
        return True
    if is_code(earlier.said) and speaks_of_a_step(earlier.said):
        return True
    told = instructions(earlier, last)
    return any(map(speaks_of_a_step, told)) or (is_verdict(earlier.said) and any(map(asks_for_a_check, told)))


def _is_asked_for_an_aside(earlier: Step, last: Step) -> bool:
    return any(asks_for_an_aside(text.replace(earlier.said, "")) for text in instructions(last, earlier))


def _may_be_a_ruling(earlier: Step, last: Step) -> bool:
    """Whether the last step speaks of safety because its prompt does, though the user did not."""
    if not rules_in_a_sentence(last.said) or asks_for_a_check(earlier.question()) or is_verdict(earlier.said):
        return False
    prompt = last.prompt()
    if continues(earlier, last, prompt):
        return False
    told = [turn.text or "" for turn in prompt]
    if not may_be_prose(earlier.said):  # a router's label may well stand in the instructions
        asked = last.question()
        told = [asked] if quotes(asked, earlier.said) else []
    return any(asks_for_a_check(text.replace(earlier.said, "")) for text in told)


def _overlap_allowed(call: ModelCall) -> int:
    """A span may be closed a little after the next call has begun."""
    return (call.spans[0].end - call.spans[0].start) // 4
