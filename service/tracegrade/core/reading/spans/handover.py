"""Whether a short reply was made for a later call to use. It goes by the shape of the run, in any language."""

import re

from tracegrade.core.reading.dialects import read
from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.span import CutShort
from tracegrade.core.reading.spans.checks import is_verdict
from tracegrade.core.reading.spans.prose import asks, has_clauses, is_code, word_count
from tracegrade.core.reading.spans.returned import texts_in
from tracegrade.core.reading.spans.steps import Step, instructions, is_shown_as_the_answer, quotes
from tracegrade.core.traces.embedded_json import maybe_json

_IDENTIFIER = re.compile(r"[^\W\d]+(?:-[^\W\d]+)?")
_LONGEST_OPTION = 40  # characters
_MOST_OPTIONS = 5  # of one JSON reply
_FEWEST_KEYWORDS = 3
_STEM = 4  # characters
_SHORTEST_RESULT = 8  # characters; a prompt may hold `ok` by chance


def hands_over(earlier: Step, last: Step, spans: dict[bytes, DialectSpan]) -> bool:
    if _is_a_choice(earlier, last, spans) or is_a_search(earlier, last, spans):
        return True
    if is_shown_as_the_answer(earlier, last):
        return False
    is_a_second_try = (
        earlier.system_prompt() == last.system_prompt() and earlier.question() == last.question()
    )
    has_the_conversation = _has_history(last) and not _has_history(earlier)
    return is_a_second_try or has_the_conversation


def is_a_search(earlier: Step, last: Step, spans: dict[bytes, DialectSpan]) -> bool:
    """Whether the reply is the request in another form: a query, keywords, or a question that is passed on."""
    said, asked = earlier.said, last.question().strip()
    if is_code(said) and not said.startswith(("{", "[", "```json")) and _is_shown(earlier, last):
        return True
    if is_shown_as_the_answer(earlier, last):
        return False
    is_passed_on = said in _ahead_of_the_request(earlier, last)
    if (is_passed_on or said == asked) and (asks(said) or said == earlier.question().strip()):
        return True
    if _is_keywords(said) and (is_passed_on or _repeats(said, earlier.question())):
        return True
    return _looked_up_between(earlier, last, spans)


def _is_keywords(said: str) -> bool:
    return (
        said.islower() and word_count(said) >= _FEWEST_KEYWORDS and not (has_clauses(said) or is_code(said))
    )


def _repeats(keywords: str, request: str) -> bool:
    """Whether half of the words are the request's, in some form."""
    stems, request = [word[:_STEM] for word in keywords.split()], request.lower()
    return 2 * sum(stem in request for stem in stems) >= len(stems)


def _is_a_choice(earlier: Step, last: Step, spans: dict[bytes, DialectSpan]) -> bool:
    """A flag, or one of the options that its instructions list. A router and a guard reply so."""
    parsed = maybe_json(earlier.said.removeprefix("```json").strip("`\n "))
    if isinstance(parsed, dict) and any(type(value) is bool for value in parsed.values()):
        return len(parsed) <= 2  # with its reason
    replies = list(texts_in(parsed))[:_MOST_OPTIONS] if is_code(earlier.said) else [earlier.said]
    began = earlier.call.spans[0].start
    if any(span.kind == "retriever" and span.end <= began for span in spans.values()):
        replies = list(filter(is_verdict, replies))  # any other may be a fact from the documents
    offered = "\n".join(instructions(earlier, last))
    return any(_is_an_option(reply, offered, _ahead_of_the_request(earlier, last)) for reply in replies)


def _is_an_option(reply: str, offered: str, passed_on: str) -> bool:
    if len(reply) > _LONGEST_OPTION or any(map(str.isdigit, reply)):
        return False
    if _IDENTIFIER.fullmatch(reply) and (reply.islower() or reply.isupper() or "_" in reply):
        label, told = reply.lower(), f"{offered}\n{passed_on}".lower()
        return label in told and re.search(rf"\b{re.escape(label)}\b", told) is not None
    if reply not in offered:
        return False
    is_yes_or_no = is_verdict(reply) and not reply.isascii()  # in a script with no case, or no spaces
    return is_yes_or_no or re.search(_listed(re.escape(reply)), offered, re.M) is not None


def _ahead_of_the_request(earlier: Step, last: Step) -> str:
    """What the last step is told before the user's words. An answer would stand after them."""
    ahead, _, ending = last.question().rstrip().rpartition("\n")
    return last.system_prompt() + (f"\n{ahead}" if ending in earlier.question() else "")


def _listed(option: str) -> str:
    """A pattern for it between bars, commas or quotes, or after a bullet. In a sentence it may be a fact."""
    return (
        rf"[、|/] ?{option}(?![a-z])|(?<![a-z]){option} ?[、|/]|^(?:[-*•]|\d+[.)]) {option} ?(?:[:：(]|$)"
        rf"|[:：,，،] ?{option}[,，،]|[,，،] ?{option}(?: \w+ \w+)?[.。]?$|[\"'«„“「]{option}[\"'»“”」]"
    )


def _is_shown(earlier: Step, last: Step) -> bool:
    return any(quotes(turn.text or "", earlier.said) for turn in last.prompt())


def _has_history(step: Step) -> bool:
    return any(turn.role == "assistant" for turn in step.prompt())


def _looked_up_between(earlier: Step, last: Step, spans: dict[bytes, DialectSpan]) -> bool:
    """Whether a retriever ran between the calls, or a tool whose result the last one was given."""
    after, before = earlier.call.spans[0].start, last.call.spans[0].start
    for span in spans.values():
        is_between = after < span.start and span.end <= before
        if is_between and (span.kind == "retriever" or (span.kind == "tool" and _is_given(span, last))):
            return True
    return False


def _is_given(tool: DialectSpan, last: Step) -> bool:
    try:
        results = [text for text in texts_in(read(tool, "output")) if len(text) >= _SHORTEST_RESULT]
    except CutShort:
        return False
    return any(quotes(turn.text or "", text) for text in results for turn in last.prompt())
