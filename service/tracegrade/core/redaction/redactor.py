"""Replaces private values in a trace before it is kept or sent to a judge."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any, get_args

import msgspec

from tracegrade.core.redaction.binary import SHORTEST_BINARY, without_binary
from tracegrade.core.redaction.detectors import (
    DETECTORS,
    ID_IN_JSON,
    ID_LABEL,
    KEY_LABEL,
    PHONE_LABEL,
    RedactedKind,
    custom_detector,
)
from tracegrade.core.redaction.field_names import meaning_of
from tracegrade.core.redaction.gathering import Gatherer
from tracegrade.core.redaction.known import KnownValues
from tracegrade.core.redaction.scanner import LABEL_REACH, Scanner, unescaped
from tracegrade.core.redaction.shapes import PrivateValueDetector
from tracegrade.core.redaction.substitutes import Substitutes
from tracegrade.core.schema import Section
from tracegrade.core.traces.model import Trace
from tracegrade.core.traces.patterns import Pattern

_CONTENT_FIELDS = (
    *("name", "input", "output", "expected", "error_message"),
    *("messages", "tool_calls", "documents", "gaps", "replay"),
)
_KIND_FIELDS = ("service", "model", "kind")  # a customer named Claude does not rename the model
_SHORTEST_NUMBER = 10**6
_ID, _POSTCODE, _BIRTH = "id", "postcode", "dob="
# The two characters before a word and the one after it.
_WORD_BREAK = re.compile(r"(?:.[^0-9A-Za-z]|\\[nrt])[^0-9A-Za-z]", re.DOTALL)


class RedactionRules(Section):
    enabled: bool = True
    detect: list[RedactedKind] = list(get_args(RedactedKind))
    patterns: list[Pattern] = []


class Redactor:
    """Deterministic under the key. Redacting again changes nothing, but for short or adjoining values."""

    def __init__(self, rules: RedactionRules, key: bytes) -> None:
        self._substitutes = Substitutes(key)
        detectors: list[PrivateValueDetector] = []
        if rules.enabled:
            detectors += map(custom_detector, rules.patterns)
            detectors += (each for kind in DETECTORS if kind in rules.detect for each in DETECTORS[kind])
        self._gatherer = Gatherer(rules.detect if rules.enabled else (), self._substitutes)
        self._content = Scanner(detectors, self._substitutes)
        self._no_detectors = Scanner((), self._substitutes)
        self._attributes = Scanner([ID_IN_JSON, *detectors], self._substitutes)

    def pseudonym(self, identifier: str) -> str:
        """The keyed hash that stands for a user or session id. A pseudonym stands for itself."""
        return self._substitutes.pseudonym(identifier)

    def cluster(self, identifier: str) -> int:
        return self._substitutes.cluster(identifier)

    def known_in(self, trace: Trace) -> KnownValues:
        """The names, addresses, birth dates and ids that the trace's fields and labels give away."""
        return self._gatherer.in_trace(trace)

    def text(self, text: str, known: KnownValues | None = None) -> str:
        """`known` comes from the trace that the text is about."""
        return _Walk(self._content, {}, known).text(text) if known else self._content.redact(text)

    def value(self, value: Any) -> Any:
        """Every string, key and long number in a JSON value. The argument is not changed."""
        if type(value) is str and len(value) < SHORTEST_BINARY and not self._gatherer.may_find(value):
            return self._content.redact(value)  # as most of a run's answers are
        return _Walk(self._content, {}, self._gatherer.in_value(value)).value(value)

    def trace(self, trace: Trace, known: KnownValues | None = None) -> Trace:
        """A copy that is safe to keep. Its trace and span ids stay, since they are how it is found again.

        For a span, `known` comes from its whole trace.
        """
        known = self.known_in(trace) if known is None else known
        ids = {name: raw for name in ("user_id", "session_id") if (raw := getattr(trace, name))}
        changes: dict[str, Any] = {name: self.pseudonym(raw) for name, raw in ids.items()}
        pseudonyms = {raw: changes[name] for name, raw in ids.items()}
        for names, values in ((_KIND_FIELDS, None), (_CONTENT_FIELDS, known)):
            walk = _Walk(self._content, pseudonyms, values)
            changes |= {name: walk.value(value) for name in names if (value := getattr(trace, name))}
        if trace.attributes:
            changes["attributes"] = _Walk(self._attributes, pseudonyms, known, self.pseudonym).value(
                trace.attributes
            )
        return msgspec.structs.replace(trace, **changes)

    def turns(self, turns: list[Trace]) -> list[Trace]:
        """Of one session, each already redacted. A name that any turn's fields gave away leaves them all."""
        if len(turns) < 2 or not (known := self._gatherer.across_turns(turns)):
            return turns
        walk = _Walk(self._no_detectors, {}, known)

        def redacted(turn: Trace) -> Trace:
            names = (*_CONTENT_FIELDS, "attributes")
            changes = {name: walk.value(value) for name in names if (value := getattr(turn, name))}
            return msgspec.structs.replace(turn, **changes)

        return list(map(redacted, turns))


class _Walk:
    """Redacts a JSON value. Given `pseudonym`, it also hashes members that are, or are named like, ids."""

    def __init__(
        self,
        scanner: Scanner,
        pseudonyms: dict[str, str],
        known: KnownValues | None,
        pseudonym: Callable[[str], str] | None = None,
    ) -> None:
        self._scan = scanner.redact
        self._pseudonyms = pseudonyms
        self._known = known or None
        self._done: dict[str, str] = {}  # a trace holds most of its texts more than once
        self._distinctive = [raw for raw in pseudonyms if _is_distinctive(raw)]
        self._pseudonym = pseudonym

    def value(self, value: Any, label: str = "") -> Any:
        if isinstance(value, str):
            return self._labelled(value, label) if label or self._pseudonym else self.text(value)
        if label == _BIRTH and _is_a_date_in_parts(value):
            return msgspec.json.decode(self._labelled(msgspec.json.encode(value).decode(), label))
        if isinstance(value, dict):
            return {self._key(key): self.value(member, _label(key)) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(element, label) for element in value]
        if isinstance(value, msgspec.Struct):
            return type(value)(*[part and self.value(part) for part in msgspec.structs.astuple(value)])
        if isinstance(value, int | float) and not isinstance(value, bool):
            return self._number(value, label)
        return value

    def _key(self, key: object) -> object:
        return self._redacted(key, is_key=True) if isinstance(key, str) else key

    def _labelled(self, text: str, label: str) -> str:
        if self._pseudonym and text and (label == _ID or text in self._pseudonyms):
            return self._pseudonym(text)
        if label in ("", _ID, _POSTCODE):
            return self.text(text)
        return self.text(label + text).partition("=")[2]

    def _number(self, number: float, label: str) -> float | str:
        if number % 1 != 0 or (label not in (_ID, _POSTCODE) and abs(number) < _SHORTEST_NUMBER):
            return number
        digits = str(int(number))
        redacted = self._labelled(digits, label)
        if redacted == digits:
            return number
        return type(number)(redacted) if redacted.removeprefix("-").isdigit() else redacted

    def text(self, text: str) -> str:
        if (redacted := self._done.get(text)) is None:
            redacted = self._done[text] = self._redacted(text)
        return redacted

    def _redacted(self, text: str, is_key: bool = False) -> str:
        if len(text) >= SHORTEST_BINARY:
            text = without_binary(text)
        known = self._known
        text = self._scan(known.without_numbers(text) if known else text)
        for raw in self._distinctive:
            if raw in text:
                text = _replace_word(text, raw, self._pseudonyms[raw])
        if known and (redacted := known.without_words(plain := unescaped(text), is_key=is_key)) != plain:
            return redacted
        return text


def _is_a_date_in_parts(value: Any) -> bool:
    parts = list(value.values()) if isinstance(value, dict) else value
    return isinstance(parts, list) and all(type(part) is int and 0 < part < 10_000 for part in parts)


def _is_distinctive(identifier: str) -> bool:
    """Whether the id, met in other text, can only be the id: `guest` and `2027` may be anything."""
    return len(identifier) >= (8 if identifier.isdigit() else 12 if identifier.isalpha() else 4)


def _replace_word(text: str, word: str, replacement: str) -> str:
    parts = text.split(word)
    pieces = [parts[0]]
    for before, after in pairwise(parts):
        stands_alone = _WORD_BREAK.fullmatch(f"{before[-2:]:>2}{after[:1]:1}")
        pieces += (replacement if stands_alone else word, after)
    return "".join(pieces)


def _label(key: object) -> str:
    """What a member's name says that its value is."""
    return _label_of_ending(str(key)[-LABEL_REACH:])


@lru_cache(maxsize=4096)
def _label_of_ending(ending: str) -> str:
    if meaning_of(ending) == "postcode":
        return _POSTCODE
    if meaning_of(ending) == "birth_date":
        return _BIRTH
    labels = (_ID, ID_LABEL), ("secret=", KEY_LABEL), ("phone=", PHONE_LABEL), ("version=", "version")
    for label, pattern in labels:
        if re.search(rf"(?:{pattern})(?:[ _.-]?(?:number|no))?s?$", ending, re.IGNORECASE):
            return label
    return ""
