"""Traceloop's decorators: a function's arguments and return value, as JSON."""

from typing import Any

from tracegrade.core.reading.dialects.base import Dialect
from tracegrade.core.reading.span import Span

MARKER = "traceloop.span.kind"


class Traceloop(Dialect):
    capture_setting = "set TRACELOOP_TRACE_CONTENT=true"
    input_keys = ("traceloop.entity.input",)
    output_keys = ("traceloop.entity.output",)
    tool_name_keys = ("gen_ai.tool.name", "traceloop.entity.name")
    content_prefixes = ("gen_ai.task.input", "gen_ai.task.output")

    def kind(self, span: Span) -> str:
        if span.text("gen_ai.operation.name") == "vector_db_retrieve":
            return "retriever"
        kind = span.text(MARKER)
        return kind if kind in ("tool", "agent") else "chain"

    def input(self, span: Span) -> Any:
        return _unwrap(span.json(*self.input_keys), "inputs")

    def output(self, span: Span) -> Any:
        return _unwrap(span.json(*self.output_keys), "outputs", "output")


def _unwrap(value: Any, *keys: str) -> Any:
    """The LangChain instrumentor puts the value beside its callback's `kwargs`."""
    if isinstance(value, dict) and "kwargs" in value:
        return next((value[key] for key in (*keys, "input_str") if value.get(key) is not None), value)
    return value
