"""Gemini CLI: the GenAI attributes, filled with Gemini's messages and its scheduler's own objects."""

import re
from typing import Any

from tracegrade.core.reading.dialects.events import INPUT, OUTPUT
from tracegrade.core.reading.dialects.genai import MARKER, GenAI
from tracegrade.core.reading.span import Span
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.messages import parse_turns

SCOPE = "gemini-cli"
# The replies of its model router, its check of who speaks next and its loop detector.
_OWN_DECISION = re.compile(
    r'\\"(?:complexity_score|model_choice|next_speaker|unproductive_state_confidence)\\": ?'
)


class GeminiCLI(GenAI):
    capture_setting = "set telemetry.traces and telemetry.logPrompts to true in Gemini CLI's settings"
    tool_id_keys = ("gen_ai.tool.call_id", *GenAI.tool_id_keys)

    def kind(self, span: Span) -> str | None:
        if span.text(MARKER) == "user_prompt":
            return "agent"
        return super().kind(span) if MARKER in span.attributes else None

    def is_housekeeping(self, span: Span) -> bool:
        if span.kind != "llm":
            return span.kind == "tool"  # run without a terminal, each step is a trace of its own
        reply = span.text(OUTPUT) or ""
        return reply.startswith("{") and _OWN_DECISION.search(reply) is not None

    def input(self, span: Span) -> Any:
        request = span.json(INPUT) if span.kind == "tool" else None
        return request["args"] if isinstance(request, dict) and "args" in request else super().input(span)

    def output(self, span: Span) -> Any:
        call = span.json(OUTPUT) if span.kind == "tool" else None
        response = call.get("response") if isinstance(call, dict) else None
        if not isinstance(response, dict):
            return super().output(span)
        for turn in parse_turns([{"parts": response.get("responseParts")}]):
            if turn.answers:
                result = turn.answers.call.result
                return {"error": result} if turn.answers.call.error else result
        return maybe_json(response.get("resultDisplay"))

    def prompt(self, span: Span) -> list[Any]:
        """The first user message starts with a description of the machine, which the user did not write."""
        messages = []
        for message in super().prompt(span):
            parts = message.get("parts") if isinstance(message, dict) else None
            if isinstance(parts, list) and parts and _describes_machine(parts[0]):
                messages.append({"role": "system", "parts": parts[:1]})
                messages += [message | {"parts": parts[1:]}] if parts[1:] else []
            else:
                messages.append(message)
        return messages


def _describes_machine(part: Any) -> bool:
    return isinstance(part, dict) and str(part.get("text")).startswith("<session_context>")
