"""A short value that may be content, or a person's name, is no metric label until other traces clear it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from tracegrade.core.pipeline.admitted_values import AdmittedValues
from tracegrade.core.pipeline.parsed_trace import ParsedTrace
from tracegrade.core.pipeline.private_words import is_private
from tracegrade.core.reading.spans.returned import texts_in
from tracegrade.core.redaction.field_names import words_of
from tracegrade.core.redaction.name_list import (
    FAMILY,
    GIVEN,
    is_likelier_a_person,
    is_only_a_name,
    is_plain_english,
)
from tracegrade.core.redaction.personal_fields import begins_as_a_name, reads_as_a_name
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.model import Trace

# As a person would write it. A digit, a slash or an underscore shows that code did.
_WORDS = re.compile(r"[^\W\d_]+(?:[ '’.,-]+[^\W\d_]+)*\.?")
_LOGIN_BREAKS = re.compile(r"[\d_.-]+")
_VERSION = re.compile(r"v\d[\d.]*|\d+\.\d+\.\d+")
_SLUG = re.compile(r"[a-z]+(?:-[a-z]+)+")
# The endings of attributes whose values a conversation may well mention.
_KIND_OF_THING = re.compile(
    r"(tenant|org|team|brand|plan|tier|intent|category|topic|route|channel|feature|agent|experiment|variant|version"
    r"|release|type|kind|model|provider|locale|lang|language|country|region|env|environment)( id| name)?$"
)
# Of those, the ones whose values are fixed before anyone speaks.
_SETTING = re.compile(
    r"\b(plan|tier|channel|feature|variant|version|release|region|env|environment)( name)?$"
)
# And those whose values are drawn from what is said.
_A_SUBJECT = re.compile(r"(intent|category|topic)( id| name)?$")
# The endings of others that code sets. Under any other name, a value may have been derived from the content.
_SET_BY_CODE = re.compile(
    r"\b(id|customer|client|account|company|organi[sz]ation|workspace|project|product|app|application|service|system"
    r"|site|store|shop|market|department|group|segment|cohort|bucket|arm|lane|track|flag|canary|deployment|stage|zone"
    r"|cluster|namespace|platform|device|os|browser|source|mode|role|level|priority|status|outcome|finish|finish reason"
    r"|stop reason|sentiment|template|pipeline|workflow|operation|task|queue|skill|tool|index"
    r"|rollout|hash|commit|build|revision|branch|config|strategy|warehouse|surface|ab|membership|subscription)( name)?$"
)
# Under these, even an ordinary word tells of a person.
_ABOUT_A_PERSON = re.compile(
    r"\b(diagnos|condition|symptom|disease|illness|health|medic|drug|allerg|disabilit|pregnan|religio|faith|ethnic|race"
    r"|gender|sex|politic|crim|offen[cs]e|secret)|\b(owner|author|assignee|doctor|patient|contact|employee|member|by)$"
)
_SHORTEST_QUOTED = 3  # characters; `de` is a locale, whatever the user wrote
_LEAST_SOURCES = 3
_CROWD = 200  # sessions or inputs, which must stand in for user ids
_MOST_SIGHTINGS = 10_000


class Doubts:
    """About the values of one field, or the labels of one grader."""

    def __init__(self, field: str, admitted: AdmittedValues, is_computed: bool = False) -> None:
        """`is_computed` says that a function makes the values from the trace, so that any may be content."""
        self._field, self._admitted, self._is_computed = field, admitted, is_computed
        self._names_a_kind = not is_computed and _KIND_OF_THING.search(words_of(field)) is not None
        # Code names its spans and tools, whatever the user says.
        self._may_quote = not field.removeprefix("$.").startswith(("name", "tool", "error"))
        is_familiar = self._names_a_kind or _SET_BY_CODE.search(words_of(field)) is not None
        self._is_set_by_code = not self._may_quote or (is_familiar and not _A_SUBJECT.search(words_of(field)))
        self._is_a_setting = not is_computed and _SETTING.search(words_of(field)) is not None
        self._is_about_a_person = _ABOUT_A_PERSON.search(words_of(field)) is not None
        self._sources: dict[int, set[int]] = {}  # hashes of a value, and of those who showed it
        self._sightings = 0

    def is_admitted(self, text: str) -> bool:
        return self._admitted.holds(self._field, text)

    def admit(self, text: str) -> None:
        self._admitted.admit(self._field, text)

    def remain(self, text: str, trace: Trace, parsed: ParsedTrace | None) -> bool:
        """Whether the value is still in doubt, now that this trace has shown it too."""
        is_said = self._may_quote and _is_said(text, trace, parsed)
        if is_said and not self._names_a_kind:
            return True  # many users may say the same private word
        is_a_name, person = _begins_as_a_name(text), _names_a_person(text)
        if self._is_a_setting and not (is_said or person) and self._reads_as_a_setting(text):
            return False
        is_answered = self._may_quote and _stands_in(text, texts_in(trace.output, depth=8))
        if not (is_said or is_answered or is_a_name or person or self._may_be_told(text)):
            return False
        if trace.user_id:
            return self._count(text, "users", trace.user_id) < _LEAST_SOURCES
        # Without ids, one person's several conversations would pass for several people.
        if person == "likely" or (not self._names_a_kind and (is_a_name or person or reads_as_a_name(text))):
            return True
        needed = _CROWD if person or (is_a_name and not _SLUG.fullmatch(text)) else _LEAST_SOURCES
        return (
            self._count(text, "others", trace.session_id or as_text(trace.input or trace.trace_id)) < needed
        )

    def _may_be_told(self, text: str) -> bool:
        """Whether a person may have told it, though the conversation does not show it."""
        if text.lower() in ("true", "false"):
            return False
        if self._is_about_a_person or not (self._is_set_by_code or self._is_computed):
            return len(text) > 1 and not _VERSION.fullmatch(text)
        if _is_too_short(text):
            return False
        if self._is_computed or _is_in_words(text):
            return True
        return is_only_a_name(text, GIVEN) or (self._may_quote and is_private(text))

    def _reads_as_a_setting(self, text: str) -> bool:
        """An answer may well mention `free` or `order status`. A health plan is no setting."""
        is_plain = len(text.split()) <= 2 and is_plain_english(text)
        return is_plain and not (self._is_about_a_person or is_private(text))

    def _count(self, text: str, kind: str, source: str) -> int:
        """How many sources of this kind have now shown the value."""
        if self._sightings >= _MOST_SIGHTINGS:
            self._sources, self._sightings = {}, 0
        sources = self._sources.setdefault(hash((text, kind)), set())
        if hash(source) not in sources and len(sources) < _CROWD:
            sources.add(hash(source))
            self._sightings += 1
        return len(sources)


def _begins_as_a_name(text: str) -> bool:
    """Also as a login or a slug spells it."""
    return begins_as_a_name(_LOGIN_BREAKS.sub(" ", text).strip())


@lru_cache(maxsize=1024)
def _names_a_person(text: str) -> Literal["likely", "perhaps"] | None:
    """By the name lists. Surnames alone are as often a firm's."""
    name = _LOGIN_BREAKS.sub(" ", text).strip().title()
    words = name.split()
    ends = words[:1] + words[-1:]
    if len(words) < 2 or any(map(_is_too_short, ends)):
        return None
    if not (reads_as_a_name(name) and is_likelier_a_person(name)):
        return None
    if begins_as_a_name(name) or any(is_only_a_name(word, GIVEN) for word in ends):
        return "likely"
    return "perhaps" if not name.isascii() or any(is_only_a_name(word, FAMILY) for word in ends) else None


def _is_too_short(text: str) -> bool:
    return text.isascii() and len(text) < _SHORTEST_QUOTED


def _is_in_words(text: str) -> bool:
    """Unlike an identifier, or a title such as `Acme Corp` or `Free Trial`."""
    if not _WORDS.fullmatch(text) or (text.isascii() and " " not in text):
        return False
    return reads_as_a_name(text) or not text.istitle()


def _is_said(text: str, trace: Trace, parsed: ParsedTrace | None) -> bool:
    """Whether the user or a tool said it, or the answer begins with it."""
    whole = parsed.whole(None) if parsed else trace
    asked = [message.content for message in whole.messages if message.role == "user"]
    payloads = [[call.arguments, call.result] for call in whole.tool_calls]
    opening = as_text(trace.output or "")[: len(text)]
    return _stands_in(text, texts_in([opening, trace.input, whole.input, asked, payloads], depth=8))


def _stands_in(text: str, others: Iterable[str]) -> bool:
    """As whole words, or as a beginning that was cut anywhere."""
    text = text.strip(" .…").casefold()
    if not any(map(str.isalnum, text)) or _is_too_short(text):
        return False
    holding = [other for other in map(str.casefold, others) if text in other]
    quotation = rf"^{re.escape(text)}|(?<![0-9a-z]){re.escape(text)}(?![0-9a-z])"
    return any(re.search(quotation, other) for other in holding)
