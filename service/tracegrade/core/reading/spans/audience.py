"""Whom a reply in sentences is for: the user, or the application's own records. The words are English."""

import re

from tracegrade.core.reading.spans.checks import asks_for_an_aside, ends
from tracegrade.core.reading.spans.steps import Step, instructions

_PERSON = r"(?:user|customer|client|caller|guest|patient|student|visitor|employee|shopper)"

# In instructions:
_YOU_ARE = r"\b(?:you are|you're|act as)\b"
_HAS_A_ROLE = re.compile(rf"{_YOU_ARE}|\byou work\b|\brole\b", re.I)
_IS_AN_ASSISTANT = re.compile(
    rf"{_YOU_ARE}[^.\n]{{0,80}}"
    r"(?:assistant|agent|bot|advis[eo]r|expert|tutor|concierge|representative|specialist|coach|guide)\b",
    re.I,
)
_IS_TO_ANSWER = re.compile(
    rf"\b(?:answer|reply to|respond to|help|assist) (?:the |our )?(?:{_PERSON}|question)|\bto answer\b"
    rf"|\A\W*{_YOU_ARE} an? (?:helpful|friendly) assistant\W*\Z",
    re.I,
)
_HAS_A_TASK = re.compile(
    r"\b(?:write|draft|compose|generate|create|produce|prepare|suggest|list|describe|explain|translate|convert"
    r"|turn|update|review|rate|evaluate|score|grade) (?:an?|the|this|these|it|one|two|three|\d+|why|whether)\b"
    r"(?![^.\n]{0,20}\b(?:reply|answer|response) (?:to|for)\b)",
    re.I,
)
_KEEPS_RECORDS = re.compile(
    r"\b(?:write|add|leave|draft|create|make|generate|produce)\b[^.\n]{0,30}\b(?:note|memo|log entry|rationale)\b"
    r"|\bfor (?:the|our) (?:crm|audit|log|record|file)s?\b|\A\W*(?:justify|explain why)\b"
    rf"|{_YOU_ARE} (?:an?|the) (?:memory|crm|note.tak\w+|logging|audit\w*|qa|analytics)\b",
    re.I,
)
_SUMMARISES = re.compile(r"\bsummari[sz]|\b(?:write|give|create)\b[^.\n]{0,30}\bsummary\b", re.I)

# In a reply:
_ADDRESSES = re.compile(r"\b[Yy]our?\b")
_CONVERSES = re.compile(
    r"\b(?:I|[Ww]e)(?:['’]| (?:can|will|have|am|are)\b)|\A(?:Yes|No|Sure|Sorry|Thanks|Hi|Hello)\b"
)
_REPORTS_ON_THE_USER = re.compile(
    rf"\W*(?:\w+: )?(?:the |an? |this )?{_PERSON} (?:\w+ly )?(?:\w+ed|is|was|has|wants|needs|asks|says|reports)\b",
    re.I,
)


def alone_answers_the_user(earlier: Step, last: Step) -> bool:
    """Whether only the last step talks to the user, given their words and no other task."""
    before, now = earlier.question().strip(), last.question().strip()
    if not (before and now and (before in now or now in before)):
        return False
    told = own_instructions(last, earlier)
    if _HAS_A_TASK.search(told) or asks_for_an_aside(told) or is_a_note(earlier, last):
        return False
    return talks_to_the_user(last, told) and not is_a_helper(own_instructions(earlier, last))


def is_a_note(earlier: Step, last: Step) -> bool:
    """Whether the last step writes about the user, and not to them."""
    if _REPORTS_ON_THE_USER.match(last.said):
        return True
    told = own_instructions(last, earlier)
    return bool(_KEEPS_RECORDS.search(told)) and not talks_to_the_user(last, told)


def is_a_by_product(earlier: Step, last: Step) -> bool:
    """A summary, or another text that speaks to nobody. It may still be what the application is for."""
    told = own_instructions(last, earlier)
    has_a_task = _SUMMARISES.search(told) or (_HAS_A_TASK.search(told) and not is_a_helper(told))
    return bool(has_a_task) and not talks_to_the_user(last, told)


def talks_to_the_user(step: Step, told: str) -> bool:
    """A role alone does not show it, since a memory agent is an agent too."""
    said = ends(step.said)
    if _IS_TO_ANSWER.search(told) or (_HAS_A_ROLE.search(told) and _ADDRESSES.search(said)):
        return True
    return bool(_IS_AN_ASSISTANT.search(told) and _CONVERSES.search(said))


def is_told_to_answer(told: str) -> bool:
    return _IS_TO_ANSWER.search(told) is not None


def is_a_helper(told: str) -> bool:
    return bool(_IS_AN_ASSISTANT.search(told) or _IS_TO_ANSWER.search(told))


def own_instructions(step: Step, other: Step) -> str:
    return "\n".join(ends(text.replace(other.said, "")) for text in instructions(step, other))
