"""LiteLLM's `raw_gen_ai_request` spans: `llm.<provider>.*`, holding Python reprs.

Under an active span LiteLLM writes each call over the last, and only these children keep the earlier ones.
"""

import json
import re
from typing import Any

from tracegrade.core.reading.dialects.base import Dialect, as_messages
from tracegrade.core.reading.dialects.usage import Tokens, usage_tokens
from tracegrade.core.reading.span import CutShort, Span, structured

SPAN_NAME = "raw_gen_ai_request"
_LITERAL = re.compile(r"""'[^'\\]*+(?:\\.[^'\\]*+)*+'?|"[^"\\]*+(?:\\.[^"\\]*+)*+"?|None|True|False""", re.S)
_CONSTANTS = {"None": "null", "True": "true", "False": "false"}
_FIELDS = ("messages", "choices", "content", "system", "tools", "contents", "candidates")


class LiteLLMRaw(Dialect):
    capture_setting = "set litellm.turn_off_message_logging to False"
    response_id_keys = ("llm.openai.id", "llm.anthropic.id", "llm.azure.id")
    content_prefixes = tuple(
        f"llm.{name}.{field}" for name in ("openai", "anthropic", "azure") for field in _FIELDS
    )

    def kind(self, span: Span) -> str:
        return "llm" if _field(span, "messages") else "chain"

    def prompt(self, span: Span) -> list[Any]:
        return as_messages(_from_repr(_field(span, "messages")), "user")

    def reply(self, span: Span) -> list[Any]:
        if choices := _field(span, "choices"):
            return as_messages({"choices": _from_repr(choices)}, "assistant")
        content = _from_repr(_field(span, "content"))
        return [{"role": "assistant", "content": content}] if content else []

    def model(self, span: Span) -> str | None:
        return _field(span, "model")

    def tokens(self, span: Span) -> Tokens:
        try:
            return usage_tokens(_from_repr(_field(span, "usage")))
        except CutShort:
            return None, None


def _field(span: Span, name: str) -> str | None:
    """The provider's name is part of the key."""
    return span.text(f"llm.openai.{name}") or span.label(
        key for key in span.attributes if key.startswith("llm.") and key.split(".", 2)[-1] == name
    )


def _from_repr(text: str | None) -> Any:
    """By way of JSON: `ast.literal_eval` is many times slower, and unsafe on large input."""
    if text is None:
        return None
    if '"' not in text and "\\" not in text:  # then every quote delimits a string
        pieces = text.split("'")
        between = (
            '"'.join(pieces[::2]).replace("None", "null").replace("True", "true").replace("False", "false")
        )
        pieces[::2] = between.split('"')
        return structured('"'.join(pieces))
    return structured(_LITERAL.sub(_as_json, text))


def _as_json(match: re.Match[str]) -> str:
    literal = match[0]
    if literal in _CONSTANTS:
        return _CONSTANTS[literal]
    text = literal[1:-1]
    if "\\" in text:
        text = text.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
    return json.dumps(text)
