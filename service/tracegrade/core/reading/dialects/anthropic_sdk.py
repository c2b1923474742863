"""A span that the Anthropic SDK shortened to fit its own size limit. Its other spans are plain GenAI ones.

The SDK drops whole parts from the start of the conversation, and cuts the reply only when that is all it has.
"""

from typing import Any

from tracegrade.core.reading.dialects.genai import GenAI
from tracegrade.core.reading.span import CutShort, Span
from tracegrade.core.traces.gaps import SDK_TRUNCATED, ends_abruptly
from tracegrade.core.traces.messages import is_question, parse_turns

MARKER = "anthropic.content.truncated"


class ShortenedAnthropic(GenAI):
    def lost(self, span: Span) -> str:
        return SDK_TRUNCATED

    def output(self, span: Span) -> Any:
        if span.kind == "tool":
            raise CutShort(SDK_TRUNCATED)
        return super().output(span)

    def prompt(self, span: Span) -> list[Any]:
        kept = self._kept(span)
        # The first message that is left may have lost some of its parts.
        if not any(map(is_question, parse_turns(kept[1:]))):
            raise CutShort(SDK_TRUNCATED)
        return kept

    def reply(self, span: Span) -> list[Any]:
        messages = super().reply(span)
        if not self._kept(span) and all(ends_abruptly(turn.text or "") for turn in parse_turns(messages)):
            raise CutShort(SDK_TRUNCATED)
        return messages

    def _kept(self, span: Span) -> list[Any]:
        return [
            each for each in super().prompt(span) if not isinstance(each, dict) or each.get("parts") != []
        ]
