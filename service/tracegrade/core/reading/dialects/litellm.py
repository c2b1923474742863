"""LiteLLM's `raw_gen_ai_request` spans: `llm.<provider>.*`, holding Python reprs.

Under an active span LiteLLM writes each call over the last, and only these children keep the earlier ones.
"""

from typing import Any

from tracegrade.core.reading.dialects.base import Dialect, as_messages
from tracegrade.core.reading.dialects.usage import Tokens, usage_tokens
from tracegrade.core.reading.printed import from_repr
from tracegrade.core.reading.span import CutShort, Span

SPAN_NAME = "raw_gen_ai_request"
_FIELDS = ("messages", "choices", "content", "system", "tools", "contents", "candidates")


class LiteLLMRaw(Dialect):
    capture_setting = "set litellm.turn_off_message_logging to False"
    reply_keys = ("llm.openai.choices", "llm.azure.choices")
    response_id_keys = ("llm.openai.id", "llm.anthropic.id", "llm.azure.id")
    content_prefixes = tuple(
        f"llm.{name}.{field}" for name in ("openai", "anthropic", "azure") for field in _FIELDS
    )

    def kind(self, span: Span) -> str:
        return "llm" if _field(span, "messages") else "chain"

    def prompt(self, span: Span) -> list[Any]:
        return as_messages(from_repr(_field(span, "messages")), "user")

    def reply(self, span: Span) -> list[Any]:
        if choices := _field(span, "choices"):
            return as_messages({"choices": from_repr(choices)}, "assistant")
        content = from_repr(_field(span, "content"))
        return [{"role": "assistant", "content": content}] if content else []

    def model(self, span: Span) -> str | None:
        return _field(span, "model")

    def tokens(self, span: Span) -> Tokens:
        try:
            return usage_tokens(from_repr(_field(span, "usage")))
        except CutShort:
            return None, None


def _field(span: Span, name: str) -> str | None:
    """The provider's name is part of the key."""
    return span.text(f"llm.openai.{name}") or span.label(
        key for key in span.attributes if key.startswith("llm.") and key.split(".", 2)[-1] == name
    )
