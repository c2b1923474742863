"""LiveKit Agents: `lk.*` on turns, nodes and tools, around model calls in the GenAI conventions."""

from typing import Any

from tracegrade.core.reading.dialects.base import Keys
from tracegrade.core.reading.dialects.genai import GenAI
from tracegrade.core.reading.span import Span

SCOPE = "livekit-agents"
_TOOL_NAME = "lk.function_tool.name"
_SPOKEN_ITEMS = ("message", "function_call", "function_call_output")


def _keys(name: str) -> Keys:
    """Newer versions mark content as personal."""
    return f"lk.pii.{name}", f"lk.{name}"


_QUESTION, _ANSWER = _keys("user_input"), _keys("response.text")
_CONTEXT, _REQUESTS = _keys("chat_ctx"), _keys("response.function_calls")
MARKERS = (_TOOL_NAME, *_QUESTION, *_CONTEXT, *_ANSWER)


class LiveKit(GenAI):
    input_keys = (*_keys("function_tool.arguments"), *_QUESTION, *GenAI.input_keys)
    output_keys = (*_keys("function_tool.output"), *GenAI.output_keys)
    tool_name_keys = (_TOOL_NAME, *GenAI.tool_name_keys)
    tool_id_keys = ("lk.function_tool.id", *GenAI.tool_id_keys)
    content_prefixes = ("lk.pii.", *_CONTEXT, *_REQUESTS, *_ANSWER, "lk.instructions", "lk.input_text")

    def kind(self, span: Span) -> str | None:
        attributes = span.attributes
        if _TOOL_NAME in attributes:
            return "tool"
        if span.raw.name == "llm_node":
            return "llm"
        if any(key in attributes for key in (*_QUESTION, *_ANSWER)):
            return "agent"
        return super().kind(span)

    def speaks_for_application(self, span: Span) -> bool:
        return span.kind == "agent"

    def output(self, span: Span) -> Any:
        return (span.kind == "agent" and span.label(_ANSWER)) or super().output(span)

    def prompt(self, span: Span) -> list[Any]:
        context = span.json(*_CONTEXT)
        items = context.get("items") if isinstance(context, dict) else None
        if not isinstance(items, list):
            return super().prompt(span)
        return [each for each in items if isinstance(each, dict) and each.get("type") in _SPOKEN_ITEMS]

    def reply(self, span: Span) -> list[Any]:
        text, requests = span.label(_ANSWER), span.json(*_REQUESTS)
        if not (text or requests):
            return super().reply(span)
        return [{"role": "assistant", "content": text, "tool_calls": requests}]
