"""Langfuse's SDK: observations, whose input and output are text or JSON."""

from tracegrade.core.reading.dialects.base import Dialect
from tracegrade.core.reading.dialects.kinds import UNSTATED
from tracegrade.core.reading.dialects.usage import Tokens, usage_tokens
from tracegrade.core.reading.span import Span, as_count
from tracegrade.core.traces.embedded_json import maybe_json

MARKER = "langfuse.observation.type"
_KINDS = {"generation": "llm", "span": UNSTATED, "event": None}


class Langfuse(Dialect):
    capture_setting = (
        "set LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true, and capture_input and capture_output"
    )
    input_keys = ("langfuse.observation.input",)
    output_keys = ("langfuse.observation.output",)
    response_model_keys = ("langfuse.observation.model.name",)

    def kind(self, span: Span) -> str | None:
        names_model = "langfuse.observation.model.name" in span.attributes
        kind = (span.text(MARKER) or ("generation" if names_model else "span")).lower()
        return _KINDS.get(kind, kind)

    def tokens(self, span: Span) -> Tokens:
        usage = maybe_json(span.value("langfuse.observation.usage_details"))
        if isinstance(usage, dict) and ("input" in usage or "output" in usage):
            return _total(usage, "input", "cache_"), _total(usage, "output", "thoughts")
        return usage_tokens(usage)


class LangfuseTrace(Dialect):
    """What the application named, on any of its spans, as the whole trace's input or output."""

    capture_setting = Langfuse.capture_setting
    input_keys = ("langfuse.trace.input",)
    output_keys = ("langfuse.trace.output",)


def _total(usage: dict[str, object], side: str, prefix: str) -> int | None:
    """Langfuse's own usage types do not overlap: `input` leaves out `input_cached_tokens`."""
    counts = [
        as_count(count) or 0 for name, count in usage.items() if side in name or name.startswith(prefix)
    ]
    return sum(counts) if counts else None
