"""Google ADK: the GenAI conventions, or in its first schema Gemini requests and responses as JSON."""

import re
from typing import Any

from tracegrade.core.reading.dialects.base import as_messages
from tracegrade.core.reading.dialects.genai import GenAI
from tracegrade.core.reading.span import Span
from tracegrade.core.traces.messages import parse_turns

MARKER = "gcp.vertex.agent.event_id"
REQUEST = "gcp.vertex.agent.llm_request"
_RESPONSE = "gcp.vertex.agent.llm_response"
# What ADK sends as the system prompt of an agent that was given none.
_NO_INSTRUCTION = re.compile(r'You are an agent\. Your internal name is "\w+"\.')


class GoogleADK(GenAI):
    reply_keys = (_RESPONSE, *GenAI.reply_keys)
    input_keys = ("gcp.vertex.agent.tool_call_args", *GenAI.input_keys)
    output_keys = ("gcp.vertex.agent.tool_response", *GenAI.output_keys)
    content_prefixes = (REQUEST, _RESPONSE, "gcp.vertex.agent.data")

    def kind(self, span: Span) -> str | None:
        # Parallel calls each have a span, and one more sums them up.
        return "chain" if span.text("gen_ai.tool.name") == "(merged tools)" else super().kind(span)

    def prompt(self, span: Span) -> list[Any]:
        messages = as_messages(span.json(REQUEST), "user") or super().prompt(span)
        for turn in parse_turns(messages[:1]):
            if turn.role == "system" and _NO_INSTRUCTION.fullmatch(turn.text or ""):
                return messages[1:]
        return messages

    def reply(self, span: Span) -> list[Any]:
        response = span.json(_RESPONSE)
        content = response.get("content") if isinstance(response, dict) else None
        return [content] if content else super().reply(span)

    def capture_advice(self, span: Span) -> str:
        if REQUEST in span.attributes:
            return "set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true"
        return self.capture_setting
