"""Recognises content that is missing or cut short, so that graders answer `unknown` instead of guessing."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import repeat
from typing import Any

from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.span import CutShort, structured
from tracegrade.core.traces.gaps import CAPTURE_OFF, ends_abruptly

_PLACEHOLDERS = frozenset(
    {"__REDACTED__", "[REDACTED]", "<elided>", "redacted-by-litellm", "<REDACTED>", "<redacted>"}
)
_USUAL_LIMITS = frozenset({2**power for power in range(7, 17)} | {4095})
_PROMPT_KEYS = (
    "gen_ai.input.messages",
    "input.value",
    "langfuse.observation.input",
    "mlflow.spanInputs",
    *(f"llm.input_messages.{n}.message.content" for n in (0, 1)),
)
_SHORTEST_LIMIT = 32


def capture_off(span: DialectSpan) -> str:
    return CAPTURE_OFF + span.dialect.capture_advice(span)


def why_missing(span: DialectSpan) -> str:
    return span.dialect.lost(span) or capture_off(span)


def is_placeholder(value: Any) -> bool:
    """Whether this is what an emitter writes in place of content."""
    return type(value) is str and len(value) < 20 and value in _PLACEHOLDERS


class LengthLimit:
    """An SDK cuts long values without leaving a mark, so its limit is inferred.

    A length counts as the limit if it is a round number, no value of the same service is longer, and values of
    that length look cut: JSON without its end, two texts that stop in mid-sentence, or one such text if the
    number is a usual limit.
    """

    __slots__ = ("_limits", "_spans")

    def __init__(self, spans: list[DialectSpan]) -> None:
        self._spans = spans
        self._limits: dict[str | None, _LongestValues] = {}

    def cuts(self, text: Any, span: DialectSpan) -> bool:
        if type(text) is not str:
            return False
        length = len(text)
        if length < _SHORTEST_LIMIT or (length % 10 and length % 25 and length % 16 and (length + 1) % 128):
            return False
        service = span.origin.service
        if self._has_longer_input(length, service):
            return False
        if service not in self._limits:
            self._limits[service] = _LongestValues(_texts(self._spans, service))
        return self._limits[service].is_limit(length)

    def _has_longer_input(self, length: int, service: str | None) -> bool:
        """A prompt is usually longer, which saves looking at everything else."""
        for span in self._spans[:-5:-1]:
            if span.kind == "llm" and span.origin.service == service:
                attributes = span.attributes
                for key in _PROMPT_KEYS:
                    if key in attributes and len(attributes[key].string_value or "") > length:
                        return True
        return False

    def cuts_any(self, texts: Iterable[Any], span: DialectSpan) -> bool:
        return any(map(self.cuts, texts, repeat(span)))


class _LongestValues:
    """A service's longest values so far. It stops reading at one longer than the length asked about."""

    def __init__(self, texts: Iterator[str]) -> None:
        self._texts = texts
        self._length = 0
        self._longest: set[str] = set()

    def is_limit(self, length: int) -> bool:
        if self._length <= length:
            for text in self._texts:
                size = len(text)
                if size > self._length:
                    self._length, self._longest = size, {text}
                    if size > length:
                        break
                elif size == self._length:
                    self._longest.add(text)
        return self._length == length and self._longest_are_cut

    @cached_property
    def _longest_are_cut(self) -> bool:
        prose = [text for text in self._longest if " " in text or not text.isascii()]
        abrupt = sum(map(ends_abruptly, prose))
        return abrupt >= (1 if self._length in _USUAL_LIMITS else 2) or any(
            map(_is_unfinished_json, self._longest)
        )


def _texts(spans: list[DialectSpan], service: str | None) -> Iterator[str]:
    for span in spans:
        if span.origin.service == service:
            attributes = span.attributes
            for key in attributes:
                yield attributes[key].string_value or ""
            for event in span.raw.events[:]:
                yield from (pair.value.string_value or "" for pair in event.attributes[:])


def _is_unfinished_json(text: str) -> bool:
    try:
        structured(text)
    except CutShort:
        return True
    return False
