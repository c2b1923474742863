"""LangSmith's OpenTelemetry export: a run's inputs in `gen_ai.prompt`, and its outputs in `gen_ai.completion`."""

from base64 import b64decode
from typing import Any

from tracegrade.core.reading.dialects.base import Dialect, as_messages
from tracegrade.core.reading.span import Span, structured
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.messages import message_list

MARKER = "langsmith.span.kind"


class LangSmith(Dialect):
    capture_setting = "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS"
    input_keys = ("gen_ai.prompt",)
    output_keys = ("gen_ai.completion",)
    request_model_keys = ("gen_ai.request.model", "langsmith.metadata.ls_model_name")
    # Not langsmith.trace.session_id, which is the project.
    session_keys = (*Dialect.session_keys, "langsmith.metadata.session_id", "langsmith.metadata.thread_id")
    user_keys = (*Dialect.user_keys, "langsmith.metadata.user_id")

    def kind(self, span: Span) -> str:
        """Its operation name cannot be used: that of a retriever is `embeddings`."""
        kind = (span.text(MARKER) or "").lower()
        return kind if kind in ("llm", "tool", "retriever", "embedding") else "chain"

    def input(self, span: Span) -> Any:
        value = _recorded(span, "gen_ai.prompt")
        return _unwrapped(value, "input") if span.kind == "tool" else value

    def output(self, span: Span) -> Any:
        value = _recorded(span, "gen_ai.completion")
        return value if span.kind == "chain" else _unwrapped(value, "output")

    def prompt(self, span: Span) -> list[Any]:
        request = self.input(span)
        if isinstance(request, dict) and isinstance(prompts := request.get("prompts"), list):
            return prompts[:1]
        return as_messages(request, "user")

    def reply(self, span: Span) -> list[Any]:
        value = self.output(span)
        if value is None:
            return []
        return message_list(value) or [{"role": "assistant", "content": as_text(value)}]


def _recorded(span: Span, key: str) -> Any:
    value = span.value(key)
    if value and span.attributes[key].bytes_value:  # as older versions write it
        value = b64decode(value).decode(errors="replace")
    value = structured(value)
    return None if value == {} else value


def _unwrapped(value: Any, key: str) -> Any:
    """A run's inputs and outputs are always mappings, so any other value is put under one key."""
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value
