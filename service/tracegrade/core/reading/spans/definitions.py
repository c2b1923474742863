"""The tools that a model was offered, as each instrumentation records them."""

from contextlib import suppress
from typing import Any

from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.span import CutShort
from tracegrade.core.reading.spans.calls import ModelCall
from tracegrade.core.traces.replay import tool_definitions

_WHOLE_LISTS = ("gen_ai.tool.definitions", "mlflow.chat.tools", "ai.prompt.tools")
_FLATTENED_LISTS = ("llm.tools.", "llm.request.functions.")


def offered_tools(calls: list[ModelCall], enclosing: list[DialectSpan]) -> list[dict[str, Any]]:
    """Of every call, since agents change their tools between steps; failing that, of the agent's span."""
    found = tool_definitions([tool for call in calls for span in call.spans for tool in _listed(span)])
    return found or tool_definitions([tool for span in enclosing for tool in _listed(span)])


def _listed(span: DialectSpan) -> list[Any]:
    with suppress(CutShort):
        if isinstance(listed := span.json(*_WHOLE_LISTS), list):
            return listed
    flattened = [item for prefix in _FLATTENED_LISTS for item in span.indexed(prefix)]
    return [
        item["tool"].get("json_schema") if isinstance(item.get("tool"), dict) else item for item in flattened
    ]
