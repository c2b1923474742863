"""A turn of a conversation, and how a message's parts become its text, tool requests and results."""

from typing import Any

from msgspec import Struct

from tracegrade.core.traces.embedded_json import as_text, bounded, maybe_json
from tracegrade.core.traces.model import ToolCall
from tracegrade.core.traces.tool_results import tool_result

_TEXT_PARTS = frozenset({"", "text", "input_text", "output_text", "refusal"})
# OpenAI names its built-in tools by their type alone.
_UNNAMED_CALLS = (
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("computer_call", "local_shell_call", "shell_call", "apply_patch_call"),
)
CALL_PARTS = frozenset(
    {"tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call"}
    | {"server_tool_use", "server_tool_call", "mcp_tool_use", "mcp_call", *_UNNAMED_CALLS}
    | {"toolCall", "toolUse", "functionCall"}
)
RESULT_PARTS = frozenset(
    {"tool_call_response", "tool-result", "tool_result", "function_call_output", "custom_tool_call_output"}
)
_MEDIA_PARTS = ("image", "audio", "video", "file", "document", "blob", "uri", "inline")
# Gemini, Bedrock and Genkit name a part by its only key.
_KEYED_CALLS = ("toolUse", "function_call", "functionCall", "toolRequest", "toolCall", "tool_call")
_KEYED_RESULTS = ("toolResult", "function_response", "functionResponse", "toolResponse")
_LISTED_CALLS = ("tool_calls", "function_call", "toolCalls", "function_calls")
LISTING_KEYS = frozenset({*_LISTED_CALLS, "additional_kwargs"})
_ERROR_FLAGS = ("is_error", "isError", "error", "tool_call_error")
_ID_KEYS = ("tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id", "id", "ref")


class ToolRequest(Struct, gc=False):
    """A model's request to call a tool."""

    id: str | None
    call: ToolCall


class Turn(Struct, gc=False):
    role: str
    text: str | None = None  # None when no text was recorded
    requests: tuple[ToolRequest, ...] = ()
    answers: ToolRequest | None = None  # for a tool's turn: the id and name it answers, with the result


def listed_requests(message: dict[str, Any]) -> list[ToolRequest]:
    """LangChain leaves the provider's own list under `additional_kwargs`, and may have no other."""
    for holder in (message, message.get("additional_kwargs")):
        if isinstance(holder, dict):
            for key in _LISTED_CALLS:
                if listed := holder.get(key):
                    calls = map(maybe_json, as_items(maybe_json(listed)))
                    return [_request(call if isinstance(call, dict) else {}) for call in calls]
    return []


def holds_results(content: Any) -> bool:
    return any(
        isinstance(part, dict)
        and (str(part.get("type")) in RESULT_PARTS or not part.keys().isdisjoint(_KEYED_RESULTS))
        for part in as_items(content)
    )


def read_parts(turns: list[Turn], content: Any, role: str) -> tuple[str | None, list[ToolRequest]]:
    """The text and tool requests of a message. Tool results become turns of their own."""
    texts: list[str] = []
    requests: list[ToolRequest] = []
    media = None
    for part in as_items(content):
        if not isinstance(part, dict):
            texts.append(as_text(part))
            continue
        kind = str(part.get("type") or "")
        if kind in CALL_PARTS:
            requests.append(_request(part))
        elif kind in RESULT_PARTS:
            turns.append(result_turn(part, first_of(part, ("response", "result", "output", "content"))))
        elif kind in _TEXT_PARTS and (text := first_of(part, ("text", "content", "refusal"))) is not None:
            if not part.get("thought"):
                texts.append(as_text(text))
        elif isinstance(call := first_of(part, _KEYED_CALLS), dict):
            requests.append(_request(call))
        elif isinstance(result := first_of(part, _KEYED_RESULTS), dict):
            turns.append(result_turn(result, first_of(result, ("response", "content", "output"))))
        elif part is content and not kind:  # a structured answer
            texts.append(as_text(part))
        elif kind.endswith(("call", "Call", "tool_use", "invocation", "tool_request")):
            requests.append(_request(part))  # if it has no name, the reader says that it could not read it
        else:
            media = media or next((name for name in _MEDIA_PARTS if name in (kind or str(list(part)))), None)
    if not texts:
        return media and f"[{media}]", requests
    # A model's text is split wherever a citation starts, even in mid-sentence.
    return ("" if role == "assistant" else "\n").join(texts), requests


def _request(part: dict[str, Any]) -> ToolRequest:
    function = part.get("function")
    named = function if isinstance(function, dict) else part
    arguments = bounded(maybe_json(first_of(named, ("arguments", "input", "args", "parameters"))))
    name = named.get("name") or first_of(named, ("toolName", "tool_name", "function_name"))
    if not name and part.get("type") in _UNNAMED_CALLS:
        name = part["type"]
    return ToolRequest(_id(part), ToolCall(as_text(name or ""), arguments))


def result_turn(part: dict[str, Any], value: Any) -> Turn:
    result, failed = tool_result(value)
    failed = failed or True in map(part.get, _ERROR_FLAGS) or part.get("status") == "error"
    call = ToolCall(as_text(part.get("name") or part.get("toolName") or ""), None, result, failed)
    return Turn("tool", None if result is None else as_text(result), (), ToolRequest(_id(part), call))


def _id(part: dict[str, Any]) -> str | None:
    found = first_of(part, _ID_KEYS)
    return as_text(found) if found else None


def as_items(value: Any) -> list[Any]:
    """A list, a flattened list with int keys, or one item."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and value and all(type(key) is int for key in value):
        return [value[key] for key in sorted(value)]
    return [value]


def first_of(mapping: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None
