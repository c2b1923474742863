"""Whom a reply in sentences is for: the user, or the application's own records. The words are English."""

import re

from tracegrade.core.reading.spans.checks import asks_for_an_aside, ends
from tracegrade.core.reading.spans.steps import Step, instructions

_PERSON = r"(?:user|customer|client|caller|guest|patient|student|visitor|employee|shopper)"
_TALKS_TO_THE_USER = re.compile(
    r"\b(?:you are|you're|act as)\b[^.\n]{0,80}"
    r"(?:assistant|agent|bot|advis[eo]r|expert|tutor|concierge|representative|specialist|coach|guide)\b"
    rf"|\b(?:answer|reply to|respond to|help|assist) (?:the |our )?(?:{_PERSON}|question)|\bto answer\b",
    re.I,
)
_HAS_A_TASK = re.compile(
    r"\b(?:write|draft|compose|generate|create|produce|prepare|suggest|list|describe|explain|translate|convert"
    r"|turn|update|review|check|rate|evaluate|score|grade) (?:an?|the|this|these|it|one|two|three|\d+|why|whether)\b"
    r"(?![^.\n]{0,20}\b(?:reply|answer|response) (?:to|for)\b)"
    r"|\b(?:that|who|which) (?!answers|helps|assists|responds|replies|is\b|has\b)\w+s\b"
    r"|\b(?:summari[sz]e|classify|crm|audit)\b",
    re.I,
)
_ASKS_FOR_A_NOTE = re.compile(
    r"\b(?:write|add|leave|draft|create|make|generate|produce)\b[^.\n]{0,30}\b(?:note|memo|log entry|rationale)\b"
    r"|\bfor (?:the|our) (?:crm|audit|log|record|file)s?\b|\A\W*(?:justify|explain why)\b",
    re.I,
)
_ASKS_FOR_A_SUMMARY = re.compile(r"\bsummari[sz]e\b|\b(?:write|give|create)\b[^.\n]{0,30}\bsummary\b", re.I)
_REPORTS_ON_THE_USER = re.compile(
    rf"\W*(?:\w+: )?(?:the |an? |this )?{_PERSON} (?:\w+ly )?(?:\w+ed|is|was|has|wants|needs|asks|says|reports)\b",
    re.I,
)


def alone_answers_the_user(earlier: Step, last: Step) -> bool:
    """Whether only the last step is told to talk to the user, is given their words, and has no other task."""
    before, now = earlier.question().strip(), last.question().strip()
    if not (before and now and (before in now or now in before)):
        return False
    told = _told(last, earlier)
    if _HAS_A_TASK.search(told) or asks_for_an_aside(told) or _REPORTS_ON_THE_USER.match(last.said):
        return False
    return bool(_TALKS_TO_THE_USER.search(told)) and not _TALKS_TO_THE_USER.search(_told(earlier, last))


def is_a_note(earlier: Step, last: Step) -> bool:
    """Whether the last step writes about the user, and not to them."""
    return bool(_REPORTS_ON_THE_USER.match(last.said)) or _only_asks(_ASKS_FOR_A_NOTE, earlier, last)


def is_a_summary(earlier: Step, last: Step) -> bool:
    return _only_asks(_ASKS_FOR_A_SUMMARY, earlier, last)


def _only_asks(task: re.Pattern[str], earlier: Step, last: Step) -> bool:
    """An assistant's instructions may mention any task in passing."""
    told = _told(last, earlier)
    return bool(task.search(told)) and not _TALKS_TO_THE_USER.search(told)


def _told(step: Step, other: Step) -> str:
    return "\n".join(ends(text.replace(other.said, "")) for text in instructions(step, other))
