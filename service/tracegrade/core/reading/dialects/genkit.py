"""Genkit: `genkit:*`. Every action records its input and output as JSON."""

from typing import Any

from tracegrade.core.reading.dialects.base import Dialect, as_messages
from tracegrade.core.reading.dialects.usage import Tokens, usage_tokens
from tracegrade.core.reading.span import CutShort, Span

MARKER = "genkit:name"
_KINDS = {"model": "llm", "embedder": "embedding", "indexer": None, "tool.v2": "tool"} | {
    kind: kind for kind in ("tool", "retriever", "reranker", "evaluator", "agent")
}


class Genkit(Dialect):
    capture_setting = "export Genkit's spans with your own span processor: its Google Cloud one redacts them"
    input_keys = ("genkit:input",)
    output_keys = ("genkit:output",)
    tool_name_keys = (MARKER,)
    session_keys = ("genkit:sessionId", "genkit:metadata:sessionId", *Dialect.session_keys)

    def kind(self, span: Span) -> str | None:
        return _KINDS.get(span.label(("genkit:metadata:subtype", "genkit:type")) or "", "chain")

    def input(self, span: Span) -> Any:
        return span.json(*self.input_keys)

    def output(self, span: Span) -> Any:
        return span.json(*self.output_keys)

    def reply(self, span: Span) -> list[Any]:
        return as_messages(self.output(span), "assistant")

    def requested_model(self, span: Span) -> str | None:
        """An action is named `plugin/model`."""
        return (span.text(MARKER) or "").split("/", 1)[-1] if span.kind == "llm" else None

    def tokens(self, span: Span) -> Tokens:
        try:
            response = self.output(span)
        except CutShort:
            return None, None
        return usage_tokens(response.get("usage") if isinstance(response, dict) else None)
