"""Replaces private values in a trace before it is kept or sent to a judge."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import msgspec

from tracegrade.core.redaction.binary import SHORTEST_BINARY, without_binary
from tracegrade.core.redaction.detectors import (
    DETECTORS,
    ID_IN_JSON,
    ID_LABEL,
    KEY_LABEL,
    PHONE_LABEL,
    Kind,
    PrivateValueDetector,
    custom_detector,
)
from tracegrade.core.redaction.scanner import LABEL_REACH, Scanner
from tracegrade.core.redaction.substitutes import Substitutes
from tracegrade.core.schema import Section
from tracegrade.core.traces.model import Trace
from tracegrade.core.traces.patterns import Pattern

_CONTENT_FIELDS = (
    *("service", "model", "name", "kind", "input", "output", "expected", "error_message"),
    *("messages", "tool_calls", "documents", "gaps", "replay"),
)
_SHORTEST_NUMBER = 10**6
_ID = "id"
# The two characters before a word and the one after it.
_WORD_BREAK = re.compile(r"(?:.[^0-9A-Za-z]|\\[nrt])[^0-9A-Za-z]", re.DOTALL)


class RedactionRules(Section):
    enabled: bool = True
    detect: list[Kind] = list(DETECTORS)
    patterns: list[Pattern] = []


class Redactor:
    """Deterministic under the key. Redacting again changes nothing, but for short or adjoining values."""

    def __init__(self, rules: RedactionRules, key: bytes) -> None:
        self._substitutes = Substitutes(key)
        detectors: list[PrivateValueDetector] = []
        if rules.enabled:
            detectors += map(custom_detector, rules.patterns)
            detectors += (each for kind in DETECTORS if kind in rules.detect for each in DETECTORS[kind])
        self._content = Scanner(detectors, self._substitutes)
        self._attributes = Scanner([ID_IN_JSON, *detectors], self._substitutes)

    def pseudonym(self, identifier: str) -> str:
        """The keyed hash that stands for a user or session id. A pseudonym stands for itself."""
        return self._substitutes.pseudonym(identifier)

    def cluster(self, identifier: str) -> int:
        return self._substitutes.cluster(identifier)

    def text(self, text: str) -> str:
        return self._content.redact(text)

    def value(self, value: Any) -> Any:
        """Every string, key and long number in a JSON value. The argument is not changed."""
        return _Walk(self._content, {}).value(value)

    def trace(self, trace: Trace) -> Trace:
        """A copy that is safe to keep. Its trace and span ids stay, since they are how it is found again."""
        ids = {name: raw for name in ("user_id", "session_id") if (raw := getattr(trace, name))}
        changes: dict[str, Any] = {name: self.pseudonym(raw) for name, raw in ids.items()}
        pseudonyms = {raw: changes[name] for name, raw in ids.items()}
        content = _Walk(self._content, pseudonyms)
        for name in _CONTENT_FIELDS:
            if value := getattr(trace, name):
                changes[name] = content.value(value)
        if trace.attributes:
            changes["attributes"] = _Walk(self._attributes, pseudonyms, self.pseudonym).value(
                trace.attributes
            )
        return msgspec.structs.replace(trace, **changes)


class _Walk:
    """Redacts a JSON value. Given `pseudonym`, it also hashes members that are, or are named like, ids."""

    def __init__(
        self, scanner: Scanner, pseudonyms: dict[str, str], pseudonym: Callable[[str], str] | None = None
    ) -> None:
        self._scan = scanner.redact
        self._pseudonyms = pseudonyms
        self._distinctive = [raw for raw in pseudonyms if _is_distinctive(raw)]
        self._pseudonym = pseudonym

    def value(self, value: Any, label: str = "") -> Any:
        if isinstance(value, str):
            return self._labelled(value, label) if label or self._pseudonym else self._text(value)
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
        return self._text(key) if isinstance(key, str) else key

    def _labelled(self, text: str, label: str) -> str:
        if self._pseudonym and text and (label == _ID or text in self._pseudonyms):
            return self._pseudonym(text)
        if label in ("", _ID):
            return self._text(text)
        return self._text(label + text).partition("=")[2]

    def _number(self, number: float, label: str) -> float | str:
        if number % 1 != 0 or (label != _ID and abs(number) < _SHORTEST_NUMBER):
            return number
        digits = str(int(number))
        redacted = self._labelled(digits, label)
        if redacted == digits:
            return number
        return type(number)(redacted) if redacted.removeprefix("-").isdigit() else redacted

    def _text(self, text: str) -> str:
        text = self._scan(without_binary(text) if len(text) >= SHORTEST_BINARY else text)
        for raw in self._distinctive:
            if raw in text:
                text = _replace_word(text, raw, self._pseudonyms[raw])
        return text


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
    for label, pattern in ((_ID, ID_LABEL), ("secret=", KEY_LABEL), ("phone=", PHONE_LABEL)):
        if re.search(rf"(?:{pattern})(?:[ _.-]?(?:number|no))?s?$", ending, re.IGNORECASE):
            return label
    return ""
