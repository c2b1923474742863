"""The Vercel AI SDK up to version 6: `ai.*`. Version 7 follows the GenAI conventions."""

from typing import Any

from tracegrade.core.reading.dialects.base import Dialect
from tracegrade.core.reading.span import Span

MARKER = "ai.operationId"


class Vercel(Dialect):
    capture_setting = "set recordInputs and recordOutputs in experimental_telemetry"
    sums_up_calls = True
    reply_keys = ("ai.response.toolCalls",)
    input_keys = ("ai.prompt.messages", "ai.prompt", "ai.toolCall.args", "ai.toolCall.input")
    output_keys = ("ai.toolCall.result", "ai.toolCall.output")
    response_model_keys = ("ai.response.model",)
    request_model_keys = ("ai.model.id",)
    input_token_keys = ("ai.usage.inputTokens", "ai.usage.promptTokens", "gen_ai.usage.input_tokens")
    output_token_keys = ("ai.usage.outputTokens", "ai.usage.completionTokens", "gen_ai.usage.output_tokens")
    tool_name_keys = ("ai.toolCall.name",)
    tool_id_keys = ("ai.toolCall.id",)
    session_keys = ("session.id", "ai.telemetry.metadata.sessionId", "ai.telemetry.metadata.session_id")
    user_keys = ("user.id", "ai.telemetry.metadata.userId", "ai.telemetry.metadata.user_id")
    content_prefixes = (
        *("ai.prompt.", "ai.response.text", "ai.response.object", "ai.response.toolCalls"),
        *("ai.response.reasoning", "ai.value", "ai.embedding"),
    )

    def kind(self, span: Span) -> str:
        operation = span.text(MARKER) or ""
        if operation.endswith((".doGenerate", ".doStream")):
            return "llm"
        if operation.startswith("ai.embed"):
            return "embedding"
        return "tool" if operation == "ai.toolCall" else "chain"

    def speaks_for_application(self, span: Span) -> bool:
        return False

    def input(self, span: Span) -> Any:
        return span.json(*self.input_keys)

    def output(self, span: Span) -> Any:
        return span.json(*self.output_keys) if span.kind == "tool" else _text(span)

    def reply(self, span: Span) -> list[Any]:
        text, calls = _text(span), span.json("ai.response.toolCalls")
        if text is None and not calls:
            return []
        return [{"role": "assistant", "content": text or (None if calls else ""), "tool_calls": calls}]


def _text(span: Span) -> Any:
    return span.value("ai.response.text", "ai.response.object", "ai.result.text")
