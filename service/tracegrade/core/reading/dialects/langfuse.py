"""Langfuse's SDK: observations, whose input and output are text or JSON."""

from typing import Any

from tracegrade.core.reading.dialects.base import Dialect, Tokens, usage_tokens
from tracegrade.core.reading.span import Span, as_count
from tracegrade.core.traces.embedded_json import maybe_json

MARKER = "langfuse.observation.type"
_KINDS = {"generation": "llm", "span": "chain", "event": None}


class Langfuse(Dialect):
    capture_setting = (
        "set LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true, and capture_input and capture_output"
    )
    input_keys = ("langfuse.observation.input",)
    output_keys = ("langfuse.observation.output",)
    content_prefixes = ("langfuse.trace.input", "langfuse.trace.output")
    response_model_keys = ("langfuse.observation.model.name",)

    def kind(self, span: Span) -> str | None:
        kind = (span.text(MARKER) or "span").lower()
        return _KINDS.get(kind, kind)

    def input(self, span: Span) -> Any:
        return _declared(span, "langfuse.trace.input") or super().input(span)

    def output(self, span: Span) -> Any:
        return _declared(span, "langfuse.trace.output") or super().output(span)

    def tokens(self, span: Span) -> Tokens:
        usage = maybe_json(span.value("langfuse.observation.usage_details"))
        if isinstance(usage, dict) and ("input" in usage or "output" in usage):
            return _total(usage, "input"), _total(usage, "output")
        return usage_tokens(usage)


def _declared(span: Span, key: str) -> Any:
    """What the application named as the whole trace's input or output."""
    return maybe_json(span.value(key)) if span.kind in ("agent", "chain") else None


def _total(usage: dict[str, object], side: str) -> int | None:
    """Langfuse's own usage types do not overlap: `input` leaves out `input_cached_tokens`."""
    counts = [as_count(count) or 0 for name, count in usage.items() if side in name]
    return sum(counts) if counts else None
