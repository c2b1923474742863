"""What a tool returned, inside the wrapping of its framework or protocol, and whether that says it failed."""

import re
from typing import Any

from tracegrade.core.traces.embedded_json import bounded, is_repr, maybe_json

_FAILURE_FLAGS = ("isError", "is_error")  # MCP's, and its Python spelling
_ERROR_DETAILS = ("error", "error_message", "errorMessage", "message", "content")
_ENVELOPES = ("result", "response", "output", "value", "content", "json", "text")
# An object that has an error and otherwise only these is about the call, not about what was looked up.
_ABOUT_THE_CALL = frozenset(
    {*_ERROR_DETAILS, "errors", "code", "error_code", "errorCode", "error_type", "type", "detail", "details"}
    | {"status", "status_code", "statusCode", "request_id", "requestId", "jsonrpc", "traceback"}
)
# What OpenAI Agents, MCP's Python server, LangGraph and pydantic-ai tell the model when a tool throws.
_THROWN_STARTS = ("An error occurred while running the tool.", "Error executing tool ")
_THROWN_ENDS = ("Please fix your mistakes.", "Fix the errors and try again.")
_PRINTED_FLAG = re.compile(r"\b(?:isError|is_error)(?:=|': )True\b")


def tool_result(value: Any) -> tuple[Any, bool]:
    """The result, and whether the call failed."""
    failed = False
    if isinstance(value, dict):
        data = value.get("data") or value.get("kwargs") or value
        if isinstance(data, dict) and "tool_call_id" in data and "content" in data:  # LangChain
            value, failed = data["content"], data.get("status") == "error"
        elif value.keys() == {"type", "value"}:  # Vercel
            value, failed = value["value"], str(value["type"]).startswith("error")
        elif value.keys() == {"result"} or (value.keys() == {"error"} and value["error"]):  # Gemini
            value, failed = next(iter(value.values())), "error" in value
        elif "raw_output" in value and "tool_name" in value:  # LlamaIndex
            failed = value.get("is_error") is True
            value = value.get("blocks") or value.get("content") or value["raw_output"]
    if isinstance(value, list) and value and all(_is_text_block(block) for block in value):
        value = "\n".join(block["text"] for block in value)
    return bounded(value), failed or _reports_failure(value, 4)


def _reports_failure(value: Any, depth: int) -> bool:
    """Each layer between a tool and the trace may wrap its report again, or write it as text."""
    if isinstance(value, str):
        if "rror" not in value:
            return False
        if value.startswith(_THROWN_STARTS) or value.endswith(_THROWN_ENDS):
            return True
        if is_repr(value):
            return _PRINTED_FLAG.search(value) is not None
        parsed = maybe_json(value, '{["')
        return parsed is not value and depth > 0 and _reports_failure(parsed, depth - 1)
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        return False
    if any(value.get(flag) is True for flag in _FAILURE_FLAGS):
        return True
    if value.get("error") or value.get("errors"):
        given = {key for key, member in value.items() if member is not None}
        if given <= _ABOUT_THE_CALL - {"content"} or False in (value.get("success"), value.get("ok")):
            return True
    # A status alone may describe what was looked up, such as a job that failed.
    if value.get("status") == "error" and len(value) <= 3 and any(key in value for key in _ERROR_DETAILS):
        return True
    return depth > 0 and any(_reports_failure(value[key], depth - 1) for key in _ENVELOPES if key in value)


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and isinstance(block.get("text"), str) and block.keys() <= {"type", "text"}
