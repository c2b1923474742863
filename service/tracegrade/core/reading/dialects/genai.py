"""The OpenTelemetry GenAI conventions.

Written by OpenLLMetry, OpenLIT, LiteLLM, pydantic-ai, Strands, Vercel AI 7, openai-v2 and the Anthropic SDK.
"""

from typing import Any

from tracegrade.core.reading.dialects.base import Dialect, Keys, Tokens, as_documents, as_messages, one_choice
from tracegrade.core.reading.dialects.events import INPUT, OUTPUT, SYSTEM, event_prompt, event_reply
from tracegrade.core.reading.span import Span
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.messages import parse_turns, with_system
from tracegrade.core.traces.model import Document

MARKER = "gen_ai.operation.name"
_KINDS: dict[str, str | None] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion", "acompletion"), "llm"),
    **dict.fromkeys(("create_agent", "vectordb", "image", "audio"), None),
    **dict.fromkeys(("retrieval", "retrieve"), "retriever"),
    **dict.fromkeys(("embeddings", "embedding", "aembedding"), "embedding"),
    "invoke_agent": "agent",
    "execute_tool": "tool",
    "rerank": "reranker",
}
_OTEL_SETTING = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# By the start of the instrumentation scope's name.
_CAPTURE_SETTINGS = {
    "opentelemetry.instrumentation.openai_v2": f"set {_OTEL_SETTING}=true and export logs too, or set it to "
    "span_only with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental",
    "opentelemetry.instrumentation.": f"set TRACELOOP_TRACE_CONTENT=true (OpenLLMetry) or {_OTEL_SETTING}",
    "com.anthropic.sdk": "set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content",
    "strands": "add the content attributes to gen_ai_unredacted_attributes in OTEL_SEMCONV_STABILITY_OPT_IN",
    "openlit": "pass capture_message_content=True to openlit.init",
    "litellm": "set litellm.turn_off_message_logging to False",
    "pydantic-ai": "pass include_content=True to InstrumentationSettings",
    "gen_ai": "set recordInputs and recordOutputs in the AI SDK's telemetry options",
}


class GenAI(Dialect):
    capture_setting = f"set {_OTEL_SETTING}=span_only"
    records_application = False
    session_keys: Keys = (*Dialect.session_keys, "ai.settings.context.sessionId")
    user_keys: Keys = (*Dialect.user_keys, "ai.settings.context.userId", "gen_ai.request.user", "llm.user")
    input_keys: Keys = ("gen_ai.tool.call.arguments", "tool_arguments", "gen_ai.retrieval.query.text")
    output_keys: Keys = (
        *("gen_ai.tool.call.result", "tool_response", "anthropic.tool_result.content"),
        *("gen_ai.retrieval.documents", "final_result"),
    )
    content_prefixes: Keys = (
        *(INPUT, OUTPUT, SYSTEM, "gen_ai.tool.definitions", "gen_ai.tool.args"),
        *(
            "pydantic_ai.all_messages",
            "all_messages_events",
            "model_request_parameters",
            "logfire.json_schema",
        ),
    )

    def kind(self, span: Span) -> str | None:
        if operation := span.text(MARKER):
            return _KINDS.get(operation, "chain")
        if "gen_ai.tool.name" in span.attributes and "gen_ai.request.model" not in span.attributes:
            return "tool"
        return "llm"

    def input(self, span: Span) -> Any:
        value = super().input(span)
        if value is not None:
            return value
        return _tool_payload(self.prompt(span)) if span.kind == "tool" else self.prompt(span) or None

    def output(self, span: Span) -> Any:
        value = maybe_json(span.value(*self.output_keys), '{["')
        if value is not None:
            return value
        return _tool_payload(self.reply(span)) if span.kind == "tool" else self.reply(span) or None

    def prompt(self, span: Span) -> list[Any]:
        if messages := as_messages(span.json(INPUT, "pydantic_ai.all_messages"), "user"):
            return with_system(messages, maybe_json(span.value(SYSTEM)))
        return event_prompt(span)

    def reply(self, span: Span) -> list[Any]:
        messages = as_messages(span.json(OUTPUT), "assistant") or event_reply(span)
        return one_choice(messages) if span.kind == "llm" else messages

    def tokens(self, span: Span) -> Tokens:
        taken, given = span.count(self.input_token_keys), span.count(self.output_token_keys)
        if taken is not None and span.origin.scope == "openlit.instrumentation.anthropic":
            # Unlike the conventions, OpenLIT leaves cached tokens out of the input.
            for use in ("read", "creation"):
                taken += span.count((f"gen_ai.usage.cache_{use}.input_tokens",)) or 0
        return taken, given

    def documents(self, span: Span) -> list[Document]:
        return as_documents(span.json("gen_ai.retrieval.documents"))

    def capture_advice(self, span: Span) -> str:
        scope = span.origin.scope
        return next(
            (text for name, text in _CAPTURE_SETTINGS.items() if scope.startswith(name)), self.capture_setting
        )


def _tool_payload(messages: list[Any]) -> Any:
    """Strands records a tool's arguments and result as messages."""
    for turn in parse_turns(messages[:1]):
        return turn.requests[0].call.arguments if turn.requests else maybe_json(turn.text)
    return None
