"""Chooses the input and output of a run.

An application's own span knows best: it has the question before any prompt template, and the answer after any
post-processing. Failing that, they are the last user message and the reply of the call that answered.
"""

from collections.abc import Iterable
from typing import Any

from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.span import CutShort
from tracegrade.core.reading.spans.calls import ModelCall
from tracegrade.core.reading.spans.gaps import LengthLimit, capture_off, is_placeholder, why_missing
from tracegrade.core.traces.embedded_json import bounded, is_repr, maybe_json
from tracegrade.core.traces.gaps import FAILED_EARLY, NO_QUESTION, NOT_RECORDED, TRUNCATED
from tracegrade.core.traces.messages import is_question, last_user_text, message_list, parse_turns
from tracegrade.core.traces.model import Trace

_QUESTION_KEYS = ("question", "query", "user_input", "user_message", "message", "input", "prompt")
_ANSWER_KEYS = ("answer", "final_output", "output", "response", "reply", "generation")

# A value, the span it came from, and whether it is plainly the question or the answer.
_Found = tuple[Any, DialectSpan, bool]


def fill_input(
    trace: Trace, enclosing: list[DialectSpan], calls: list[ModelCall], limit: LengthLimit
) -> None:
    """`enclosing` is the LLM work around the last of the calls, the outermost first."""
    call = calls[-1] if calls else None
    given, source, certain = _outermost(trace, "input", enclosing, call, application=True)
    if call and not certain:
        try:
            asked, span = _asked(trace, calls)
            if asked is not None and not _was_built_from(asked, given):
                given, source = asked, span
        except CutShort as cut:
            trace.gaps["input"] = cut.reason
    if given is None:
        given, source, _ = _outermost(trace, "input", enclosing, call, application=False)
    trace.input = _noting_gaps(trace, "input", given, source, limit)
    if trace.input is None:
        trace.gaps.setdefault("input", FAILED_EARLY if trace.error else why_missing(source))


def fill_output(
    trace: Trace, enclosing: list[DialectSpan], call: ModelCall | None, limit: LengthLimit
) -> bool:
    """Returns whether the application itself recorded an answer."""
    given, source, certain = _outermost(trace, "output", enclosing, call, application=True)
    replied = False
    if call and not certain:
        try:
            messages, span = call.messages("reply")
            turns = parse_turns(messages, "assistant")
            texts = [turn.text for turn in turns if turn.text is not None and turn.role == "assistant"]
            # With content captured, a reply without text is a tool call or an empty answer.
            replied = bool(texts) or (bool(messages) and _captures_content(call))
            if any(texts):
                given, source = _prefer_answer(given, source, "".join(texts), span)
            elif given is None and replied and not any(turn.requests for turn in turns):
                given, source = "", span
        except CutShort as cut:
            trace.gaps["output"] = cut.reason
    if given is None and not trace.error:
        given, source, _ = _outermost(trace, "output", enclosing, call, application=False)
    trace.output = _noting_gaps(trace, "output", given, source, limit)
    if trace.output is None and not replied and not trace.error:
        left_out = _captures_content(call) if call else trace.input is not None
        missing = NOT_RECORDED if left_out and not source.dialect.lost(source) else why_missing(source)
        trace.gaps.setdefault("output", missing)
    return certain and bool(trace.output)


def _was_built_from(asked: str, given: Any) -> bool:
    """Then a function's argument is the question. A printed request object cannot be searched for it."""
    return bool(given) and ((isinstance(given, str) and given in asked) or is_repr(asked))


def _captures_content(call: ModelCall) -> bool:
    try:
        last = parse_turns(call.messages("prompt")[0][-1:])
    except CutShort:
        return True
    return any(turn.text is not None and not is_placeholder(turn.text) for turn in last)


def _outermost(
    trace: Trace, side: str, enclosing: list[DialectSpan], call: ModelCall | None, application: bool
) -> _Found:
    """Looks among the application's own spans, or among those that only sum up its model calls."""
    for span in enclosing:
        dialect = span.dialect
        if dialect.records_application is not application:
            continue
        try:
            value = dialect.input(span) if side == "input" else dialect.output(span)
        except CutShort as cut:
            trace.gaps[side] = cut.reason
            break
        if value is None or is_placeholder(value):
            continue
        if type(value) is str:
            return value, span, not is_repr(value)
        value, certain = _question(value) if side == "input" else _answer(value)
        if value is not None:
            return value, span, certain
        break
    return None, call.spans[0] if call else enclosing[0], False


def _asked(trace: Trace, calls: list[ModelCall]) -> tuple[str | None, DialectSpan]:
    """The last user message. A prompt that only hands back tool results continues the call before it."""
    for call in reversed(calls):
        messages, span = call.messages("prompt")
        if (asked := last_user_text(messages)) is not None:
            return asked, span
        turns = parse_turns(messages)
        if all(turn.role == "system" for turn in turns):  # all instructions, or nothing
            return turns[-1].text if turns and not span.dialect.lost(span) else None, span
        if any(map(is_question, turns)):  # recorded without its text
            return None, span
    trace.gaps["input"] = span.dialect.lost(span) or NO_QUESTION
    return None, span


def _question(value: Any) -> tuple[Any, bool]:
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:
        args, named = value["args"], value["kwargs"]
        if isinstance(args, list) and isinstance(named, dict):
            value = {str(index): each for index, each in enumerate(args)} | named
    if not isinstance(value, dict):
        messages = message_list(value)
        return (last_user_text(messages), True) if messages else (value or None, False)
    for candidate in (value, *value.values()):
        if messages := message_list(candidate):
            return last_user_text(messages), candidate is value
    for key in _QUESTION_KEYS:
        if isinstance(value.get(key), str):
            return value[key], not is_repr(value[key])
    given = [
        each for each in value.values() if each is not None and type(each) is not bool
    ]  # flags are options
    return _inner_question(given, 2) or (given[0] if len(given) == 1 else value or None), False


def _inner_question(values: Iterable[Any], depth: int) -> str | None:
    """A pipeline's input is keyed by component: `{"retriever": {"query": ...}}`."""
    for value in values:
        if isinstance(value, dict):
            found = value.get("question") or value.get("query")
            found = found or (depth > 1 and _inner_question(value.values(), depth - 1))
            if isinstance(found, str):
                return found
    return None


def _answer(value: Any) -> tuple[Any, bool]:
    if messages := message_list(value):
        turns = parse_turns(messages[-1:], "assistant")
        if turns and turns[-1].role == "assistant" and turns[-1].text:
            return turns[-1].text, True
        return None, False
    return value, False


def _prefer_answer(
    returned: Any, source: DialectSpan, said: str, call_span: DialectSpan
) -> tuple[Any, DialectSpan]:
    """Between a structure that the application returned and the text that its model wrote."""
    # What was returned before the model had finished is a stream, still empty.
    if isinstance(returned, dict) and (source.end >= call_span.end or "" not in returned.values()):
        parsed = maybe_json(said)
        written = parsed if isinstance(parsed, dict) else {}
        for key in _ANSWER_KEYS:
            # A structured reply is kept whole, unless it is another step's, such as a check of the answer.
            if isinstance(returned.get(key), str) and returned[key] not in written.values():
                return returned[key], source
        only = next(iter(returned.values())) if len(returned) == 1 and not written else None
        if isinstance(only, str) and only and only in said:  # parsed out of the reply
            return only, source
    if returned is not None and is_repr(said):
        return returned, source
    return said, call_span


def _noting_gaps(trace: Trace, side: str, value: Any, source: DialectSpan, limit: LengthLimit) -> Any:
    if value is None:
        return None
    if is_placeholder(value):
        trace.gaps[side] = capture_off(source)
        return None
    if limit.cuts(value, source):
        trace.gaps[side] = TRUNCATED
    elif trace.gaps:
        trace.gaps.pop(side, None)  # another span held it whole
    return value if type(value) is str else bounded(value)
