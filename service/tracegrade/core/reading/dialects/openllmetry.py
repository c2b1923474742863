"""OpenLLMetry before it took up the GenAI message attributes: `gen_ai.prompt.N.*`."""

from typing import Any

from tracegrade.core.reading.dialects.base import ANSWER_TOOLS, Keys, as_messages, one_choice
from tracegrade.core.reading.dialects.genai import GenAI
from tracegrade.core.reading.span import Span
from tracegrade.core.traces.embedded_json import maybe_json

MARKER = "llm.request.type"
_KINDS = {"embedding": "embedding", "rerank": "reranker"}
_BLOCKS = ("text", "tool_use", "tool_result", "image", "image_url", "input_text", "output_text", "thinking")


class OpenLLMetry(GenAI):
    capture_setting = "set TRACELOOP_TRACE_CONTENT=true"
    input_keys: Keys = ("gen_ai.prompt", *GenAI.input_keys)
    output_keys: Keys = ("gen_ai.completion", *GenAI.output_keys)
    # Not gen_ai.prompt.name, which is worth filtering on.
    content_prefixes = (
        *(f"gen_ai.prompt.{n}" for n in range(10)),
        "gen_ai.completion.",
        "llm.request.functions",
    )

    def kind(self, span: Span) -> str | None:
        return _KINDS.get(span.text(MARKER) or "") or super().kind(span)

    def asks_for_tool(self, span: Span) -> bool:
        name = span.text("gen_ai.completion.0.tool_calls.0.name")
        return name not in ANSWER_TOOLS if name else super().asks_for_tool(span)

    def prompt(self, span: Span) -> list[Any]:
        return _messages(span, "gen_ai.prompt", "user") or super().prompt(span)

    def reply(self, span: Span) -> list[Any]:
        # Beside alternatives, the list can hold Anthropic's thinking, under a role of that name.
        choices = [
            each
            for each in _messages(span, "gen_ai.completion", "assistant")
            if each.get("role") != "thinking"
        ]
        return one_choice(choices) or super().reply(span)


def _messages(span: Span, key: str, role: str) -> list[dict[str, Any]]:
    messages = span.indexed(f"{key}.")
    for message in messages:
        content = maybe_json(message.get("content", message.get("user")), "[")
        if isinstance(content, str) or _are_blocks(content):
            message["content"] = content
    if not messages and _lists_texts(span, "gen_ai.prompt") and (texts := _lists_texts(span, key)):
        return [{"role": role, "content": text} for text in texts]
    whole = messages or as_messages(maybe_json(span.value(key)) or None, role)
    return [message for message in whole if isinstance(message, dict)]


def _lists_texts(span: Span, key: str) -> list[str] | None:
    """Spring AI lists the texts of its messages, without their roles."""
    value = maybe_json(span.value(key), "[")
    return value if isinstance(value, list) and all(isinstance(each, str) for each in value) else None


def _are_blocks(content: Any) -> bool:
    """Content blocks are written as JSON, but so is an answer that happens to be a list."""
    return isinstance(content, list) and any(
        isinstance(b, dict) and b.get("type") in _BLOCKS for b in content
    )
