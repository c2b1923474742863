"""MLflow Tracing, which writes every value as JSON, even a plain string."""

from typing import Any

from tracegrade.core.reading.dialects.base import Dialect
from tracegrade.core.reading.dialects.usage import Tokens, usage_tokens
from tracegrade.core.reading.span import Span
from tracegrade.core.traces.embedded_json import maybe_json

MARKER = "mlflow.spanType"
_KINDS = {"chat_model": "llm"} | {
    kind: kind
    for kind in ("llm", "agent", "tool", "retriever", "embedding", "reranker", "guardrail", "evaluator")
}


class MLflow(Dialect):
    capture_setting = "remove the span processor that clears MLflow's inputs and outputs"
    decodes_attributes = True
    input_keys = ("mlflow.spanInputs",)
    output_keys = ("mlflow.spanOutputs",)
    response_model_keys = ("mlflow.llm.model", "model")
    session_keys = ("session.id", "mlflow.trace.session")
    user_keys = ("user.id", "mlflow.trace.user")
    content_prefixes = ("mlflow.chat.messages", "mlflow.chat.tools")

    def kind(self, span: Span) -> str:
        return _KINDS.get((span.text(MARKER) or "").strip('"').lower(), "chain")

    def input(self, span: Span) -> Any:
        return _unless_null(span.json(*self.input_keys))

    def output(self, span: Span) -> Any:
        return _unless_null(span.json(*self.output_keys))

    def model(self, span: Span) -> str | None:
        name = super().model(span)
        return name and name.strip('"')

    def tokens(self, span: Span) -> Tokens:
        return usage_tokens(maybe_json(span.value("mlflow.chat.tokenUsage")))

    def attribute(self, key: str, value: Any) -> Any:
        return maybe_json(value, '{["-0123456789tfn')


def _unless_null(value: Any) -> Any:
    return None if value == "null" else value
