"""The OpenTelemetry GenAI conventions.

Written by OpenLLMetry, OpenLIT, LiteLLM, pydantic-ai, Strands, Vercel AI 7, Semantic Kernel, openai-v2 and the
Anthropic SDK.
"""

from typing import Any

from tracegrade.core.reading.dialects.base import Dialect, Keys, as_documents, as_messages, one_choice
from tracegrade.core.reading.dialects.events import (
    INPUT,
    LISTED_EVENTS,
    OUTPUT,
    SYSTEM,
    event_prompt,
    event_reply,
)
from tracegrade.core.reading.dialects.kinds import PERHAPS_LLM, UNSTATED, operation_kind
from tracegrade.core.reading.span import Span
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.messages import parse_turns, with_system
from tracegrade.core.traces.model import Document

MARKER = "gen_ai.operation.name"
AGENT_MARKERS = ("final_result", "all_messages_events")  # pydantic-ai, before it named the operation
_SIGNS_OF_A_CALL = frozenset(
    {
        INPUT,
        OUTPUT,
        "gen_ai.prompt",
        "gen_ai.completion",
        "gen_ai.prompt.0.content",
        "gen_ai.completion.0.role",
    }
    | {"llm.request.type", "langfuse.observation.output", LISTED_EVENTS}
)
_MODEL_KEYS = ("gen_ai.request.model", "gen_ai.response.model")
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
    "semantic_kernel": "set SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true and "
    "export logs too",
    "org.springframework": "add an ObservationFilter that writes gen_ai.prompt and gen_ai.completion",
    "pydantic-ai": "pass include_content=True to InstrumentationSettings",
    "gen_ai": "set recordInputs and recordOutputs in the AI SDK's telemetry options",
}


class GenAI(Dialect):
    capture_setting = f"set {_OTEL_SETTING}=span_only"
    sums_up_calls = True
    reply_keys: Keys = (OUTPUT,)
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
        attributes = span.attributes
        operation = attributes[MARKER].string_value if MARKER in attributes else None
        kind = operation_kind(operation) if operation else UNSTATED
        if kind != "llm" and kind != UNSTATED:
            return kind
        if "db.system" in attributes or "db.system.name" in attributes:
            return kind if kind == "llm" and INPUT in attributes else None
        if kind == "llm":
            return kind
        if any(key in attributes for key in AGENT_MARKERS):
            return "agent"
        names_model = span.label(_MODEL_KEYS) is not None
        if "gen_ai.tool.name" in attributes and (
            not names_model or "gen_ai.tool.call.arguments" in attributes
        ):
            return "tool"
        if not _SIGNS_OF_A_CALL.isdisjoint(attributes) or span.events("gen_ai."):
            return "llm" if names_model or not operation else "chain"
        if not names_model:
            return operation and "chain"
        if operation:
            return PERHAPS_LLM if span.count(self.input_token_keys) is None else "llm"
        return "embedding" if operation_kind(span.raw.name) == "embedding" else PERHAPS_LLM

    def speaks_for_application(self, span: Span) -> bool:
        attributes = span.attributes
        # Text that comes with tool requests may be that of every step, joined.
        return (OUTPUT in attributes or "gen_ai.completion" in attributes) and not self.asks_for_tool(span)

    def input(self, span: Span) -> Any:
        value = super().input(span)
        if value is not None:
            return value
        messages = self.prompt(span)
        return _tool_payload(messages) if span.kind == "tool" else messages or None

    def output(self, span: Span) -> Any:
        value = maybe_json(span.value(*self.output_keys), '{["')
        if value is not None:
            return value
        return _tool_payload(self.reply(span)) if span.kind == "tool" else self.reply(span) or None

    def prompt(self, span: Span) -> list[Any]:
        if messages := as_messages(span.json(INPUT, "pydantic_ai.all_messages"), "user"):
            return with_system(messages, maybe_json(span.value(SYSTEM), '{["'))
        return event_prompt(span)

    def reply(self, span: Span) -> list[Any]:
        messages = as_messages(span.json(OUTPUT), "assistant") or event_reply(span)
        return one_choice(messages) if span.kind == "llm" else messages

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
