"""The tools that a model was offered, as each instrumentation records them."""

from contextlib import suppress
from typing import Any

from tracegrade.core.reading.dialects.base import DialectSpan
from tracegrade.core.reading.span import CutShort
from tracegrade.core.reading.spans.calls import ModelCall
from tracegrade.core.traces.replay import tool_definitions

_WHOLE_LISTS = ("gen_ai.tool.definitions", "mlflow.chat.tools", "ai.prompt.tools")
_FLATTENED_LISTS = (
    ("llm.tools.", "llm.tools.0.tool.json_schema"),
    ("llm.request.functions.", "llm.request.functions.0.name"),
)


def offered_tools(calls: list[ModelCall], enclosing: list[DialectSpan]) -> list[dict[str, Any]]:
    """Of every call, since agents change their tools between steps; failing that, of the agent's span."""
    return _offered([span for call in calls for span in call.spans]) or _offered(enclosing)


def _offered(spans: list[DialectSpan]) -> list[dict[str, Any]]:
    """Most calls of a run list the same tools, and each list is parsed once."""
    seen: set[str] = set()
    listed = []
    for span in spans:
        if whole := span.label(_WHOLE_LISTS):
            if whole in seen:
                continue
            seen.add(whole)
        for tool in _listed(span):
            if not isinstance(tool, str):
                listed.append(tool)
            elif tool not in seen:
                seen.add(tool)
                listed.append(tool)
    return tool_definitions(listed) if listed else []


def _listed(span: DialectSpan) -> list[Any]:
    with suppress(CutShort):
        if isinstance(listed := span.json(*_WHOLE_LISTS), list):
            return listed
    prefixes = [
        prefix
        for prefix, first in _FLATTENED_LISTS
        if first in span.attributes or span.raw.dropped_attributes_count
    ]
    flattened = [item for prefix in prefixes for item in span.indexed(prefix)]
    return [
        item["tool"].get("json_schema") if isinstance(item.get("tool"), dict) else item for item in flattened
    ]
