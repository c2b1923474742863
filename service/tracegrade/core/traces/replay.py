"""What only a replay needs of a trace: tool definitions, and the ids that join tool calls to their results."""

from collections.abc import Sequence
from typing import Any

from tracegrade.core.traces.embedded_json import bounded, maybe_json
from tracegrade.core.traces.turns import Turn

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


def call_ids(turns: Sequence[Turn]) -> dict[int, list[str]]:
    """By a turn's index, the ids of the calls that it makes or answers."""
    found = {}
    for index, turn in enumerate(turns):
        calls = [turn.answers] if turn.answers else turn.requests
        if any(call.id for call in calls):
            found[index] = [call.id or "" for call in calls]
    return found


def tool_definitions(listed: Any) -> list[dict[str, Any]]:
    """Any provider's function tools in OpenAI's shape, each name once. Anything else is left out."""
    listed = maybe_json(listed)
    found: dict[str, dict[str, Any]] = {}
    for entry in map(maybe_json, listed if isinstance(listed, list) else ()):
        if not isinstance(entry, dict):
            continue
        declared = entry.get("function_declarations") or entry.get("functionDeclarations")  # Gemini
        for tool in declared if isinstance(declared, list) else [entry.get("function") or entry]:
            if isinstance(tool, dict) and isinstance(name := tool.get("name"), str) and name not in found:
                found[name] = {"type": "function", "function": _function(name, tool)}
    return list(found.values())


def _function(name: str, tool: dict[str, Any]) -> dict[str, Any]:
    function: dict[str, Any] = {"name": name}
    if isinstance(description := tool.get("description"), str):
        function["description"] = description
    schema = bounded(maybe_json(next((tool[key] for key in _SCHEMA_KEYS if tool.get(key)), None)))
    function["parameters"] = schema if isinstance(schema, dict) else {"type": "object", "properties": {}}
    return function
