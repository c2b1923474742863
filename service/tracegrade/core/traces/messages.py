"""Chat messages in any provider's or framework's shape, as one list of turns.

Reads OpenAI (chat and Responses), Anthropic, Gemini, Bedrock, Vercel AI, LangChain, Genkit and GenAI `parts`.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from tracegrade.core.traces.embedded_json import as_text, bounded, maybe_json
from tracegrade.core.traces.model import Message, ToolCall
from tracegrade.core.traces.tool_results import tool_result

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "aimessagechunk": "assistant",
    "model": "assistant",
    "chatbot": "assistant",
    "developer": "system",
    "function": "tool",
    "tool-call": "assistant",
    "tool-response": "tool",
}
_SPOKEN_ROLES = ("user", "assistant", "system")
_TYPED_ROLES = frozenset({"human", "ai", "system", "tool", "AIMessageChunk"})  # LangChain's `type`
_TEXT_PARTS = frozenset({"", "text", "input_text", "output_text", "refusal"})
# OpenAI names its built-in tools by their type alone.
_UNNAMED_CALLS = (
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("computer_call", "local_shell_call", "shell_call", "apply_patch_call"),
)
_CALL_PARTS = frozenset(
    {"tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call"}
    | {"server_tool_use", "server_tool_call", "mcp_tool_use", "mcp_call", *_UNNAMED_CALLS}
    | {"toolCall", "toolUse", "functionCall"}
)
_RESULT_PARTS = frozenset(
    {"tool_call_response", "tool-result", "tool_result", "function_call_output", "custom_tool_call_output"}
)
_MEDIA_PARTS = ("image", "audio", "video", "file", "document", "blob", "uri", "inline")
# Gemini, Bedrock and Genkit name a part by its only key.
_KEYED_CALLS = ("toolUse", "function_call", "functionCall", "toolRequest", "toolCall", "tool_call")
_KEYED_RESULTS = ("toolResult", "function_response", "functionResponse", "toolResponse")
_LISTED_CALLS = ("tool_calls", "function_call", "toolCalls", "function_calls")
_LISTING_KEYS = frozenset({*_LISTED_CALLS, "additional_kwargs"})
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


class Conversation(Struct):
    input: str | None
    output: str | None
    messages: list[Message]
    tool_calls: list[ToolCall]
    turns: list[Turn]


def read_conversation(messages: Any, system: Any = None) -> Conversation:
    """The last user message, the answer that ends the conversation, and its tool calls with their results."""
    listed = with_system(message_list(messages) or [], system)
    turns = parse_turns(listed)
    requests = [request for turn in turns if turn.role != "user" for request in turn.requests]
    attach_results(turns)
    output = turns[-1].text if turns and turns[-1].role == "assistant" else None
    calls = [each.call for each in requests]
    return Conversation(last_user_text(listed), output, to_messages(turns), calls, turns)


def message_list(value: Any) -> list[Any] | None:
    """The messages in a request, a response, a list or a single message. None if it holds none."""
    if isinstance(value, list):
        if value and type(value[0]) is list:
            if all(map(_is_pair, value)):
                return [{"role": role, "content": content} for role, content in value]
            value = value[0] if len(value) == 1 else value  # LangChain's batch of one
        return value if any(map(_is_message, value)) else None
    if not isinstance(value, dict):
        return None
    if _is_message(value):
        return [value]
    for key in ("choices", "candidates", "generations"):
        options = value.get(key)
        if isinstance(options, list) and options:
            return [first_choice(options)]
    for key in ("messages", "contents", "input", "output", "message", "content"):
        inner = value.get(key)
        if isinstance(inner, dict) and key == "output":  # Bedrock
            inner = inner.get("message")
        if found := [inner] if _is_message(inner) else isinstance(inner, list) and message_list(inner):
            config = value.get("config")
            system = value.get("system") or (key == "input" and value.get("instructions"))
            return with_system(
                found, system or (isinstance(config, dict) and config.get("system_instruction"))
            )
    return None


def first_choice(choices: list[Any]) -> dict[str, Any]:
    """The message of the first of a response's alternatives."""
    choice = choices[0][0] if isinstance(choices[0], list) and choices[0] else choices[0]
    if not isinstance(choice, dict):
        return {"role": "assistant", "content": choice}
    message = _first(choice, ("message", "content", "text"))
    return {"role": "assistant"} | (message if isinstance(message, dict) else {"content": message})


def with_system(messages: list[Any], system: Any) -> list[Any]:
    """Put a system prompt that was given apart in front, unless it is already there."""
    if not system:
        return messages
    role = messages[0].get("role") if messages and type(messages[0]) is dict else None
    if role == "system" or (
        role != "user" and any(turn.role == "system" for turn in parse_turns(messages[:1]))
    ):
        return messages
    return [{"role": "system", "content": system}, *messages]


def parse_turns(messages: Iterable[Any], default_role: str = "user") -> list[Turn]:
    turns: list[Turn] = []
    for message in messages:
        _add_turns(turns, message, default_role)
    return turns


def last_user_text(messages: list[Any]) -> str | None:
    """Parses from the end, since a long history costs much and says nothing about this."""
    for message in reversed(messages):
        if type(message) is dict and message.get("role") in ("assistant", "tool", "model", "system"):
            continue
        turns: list[Turn] = []
        _add_turns(turns, message, "user")
        if turns and is_question(turns[-1]):
            return turns[-1].text
    return None


def is_question(turn: Turn) -> bool:
    """ReAct-style agents hand tool results back in the user's role."""
    return turn.role == "user" and not (turn.text or "").startswith(("Observation:", "Call id:"))


def attach_results(turns: list[Turn]) -> None:
    """Give each request the result that answers it: by id, else by name, else in order."""
    waiting: defaultdict[str | None, deque[ToolCall]] = defaultdict(deque)
    for turn in turns:
        if turn.requests:
            waiting.pop(None, None)
        for request in turn.requests:
            for key in {request.id, request.call.name, None}:
                waiting[key].append(request.call)
        if answer := turn.answers:
            calls = waiting.get(answer.id or answer.call.name or None) or waiting.get(answer.call.name)
            while calls and calls[0].result is not None:
                calls.popleft()
            if calls:
                call = calls.popleft()
                call.result, call.error = answer.call.result, answer.call.error


def to_messages(turns: list[Turn]) -> list[Message]:
    return [
        Message(turn.role, turn.text or "", [ToolCall(r.call.name, r.call.arguments) for r in turn.requests])
        for turn in turns
    ]


def _is_pair(value: Any) -> bool:
    """LangChain takes a message as `(role, content)`."""
    return type(value) is list and len(value) == 2 and value[0] in ("human", "ai", *_SPOKEN_ROLES)


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return not value.keys().isdisjoint(
            ("content", "parts", "tool_calls", "function_call", "finish_reason", "toolCalls")
        )
    kind = value.get("type")
    if not isinstance(kind, str):
        return False
    if kind == "constructor":
        return isinstance(value.get("kwargs"), dict) and "content" in value["kwargs"]
    if kind in _TYPED_ROLES:
        return "content" in value or "data" in value
    return "call_id" in value and (kind in _CALL_PARTS or kind in _RESULT_PARTS)


def _add_turns(turns: list[Turn], message: Any, default_role: str) -> None:
    if not isinstance(message, dict):
        if isinstance(message, str):
            turns.append(Turn(default_role, message))
        return
    role = message.get("role")
    if len(message) == 2 and role in _SPOKEN_ROLES and (said := _only_text(message)) is not None:
        turns.append(Turn(role, said))
        return
    inner = message.get("kwargs") or message.get("data")
    if isinstance(inner, dict):  # LangChain
        role = inner.get("role") or inner.get("type") or _class_role(message)
        message = inner
    if not role:
        role = str(message.get("type", ""))
        if role in _CALL_PARTS or role in _RESULT_PARTS or role == "reasoning":  # a Responses API item
            message, role = {"content": [message]}, "assistant"
        elif role not in _TYPED_ROLES:
            role = default_role
    if role not in ("user", "assistant"):
        if _is_requested(role, turns):  # Langfuse's JavaScript handler gives a result its tool's name as role
            message, role = message | {"name": role}, "tool"
        role = str(role).lower()
        role = _ROLES.get(role, role)

    content = _first(message, ("content", "parts", "contents", "refusal"))
    if role == "tool" and _is_definition(content) and "tool_call_id" not in message:
        return
    before = len(turns)
    requests: list[ToolRequest]
    if content is None or isinstance(content, str):
        text, requests = content, []
    elif role == "tool" and "parts" not in message and not _holds_results(content):
        text, requests = None, []
        content = _items(content) if "contents" in message else content
    else:
        text, requests = _read_parts(turns, content, role)
    # Frameworks repeat a call in the content and in `tool_calls`.
    if not _LISTING_KEYS.isdisjoint(message):
        requests = _listed_requests(message) or requests
    if role == "tool" and len(turns) == before:
        turns.append(_answer(message, content if text is None else text))
    elif text is not None or requests or (len(turns) == before and not (content and role == "assistant")):
        turns.append(Turn(role, text, tuple(requests)))


def _only_text(message: dict[str, Any]) -> str | None:
    """The text of the usual message, which has nothing else to read."""
    content = message.get("content")
    parts = message.get("parts")
    if type(parts) is list and len(parts) == 1 and type(part := parts[0]) is dict and len(part) == 2:
        content = part.get("content") if part.get("type") == "text" else None
    return content if type(content) is str else None


def _is_requested(name: Any, turns: list[Turn]) -> bool:
    """Whether the model's latest turn asked for a tool of this name."""
    if name in ("tool", "system"):
        return False
    asking = next((turn for turn in turns[:-65:-1] if turn.role != "tool"), None)
    return asking is not None and any(request.call.name == name for request in asking.requests)


def _is_definition(content: Any) -> bool:
    """Langfuse's Python handler lists the tools on offer as messages."""
    if not isinstance(content, dict):
        return False
    if content.get("type") == "function":
        return "function" in content or "name" in content
    return "name" in content and (
        "input_schema" in content or content.keys() >= {"description", "parameters"}
    )


def _listed_requests(message: dict[str, Any]) -> list[ToolRequest]:
    """LangChain leaves the provider's own list under `additional_kwargs`, and may have no other."""
    for holder in (message, message.get("additional_kwargs")):
        if isinstance(holder, dict):
            for key in _LISTED_CALLS:
                if listed := holder.get(key):
                    calls = map(maybe_json, _items(maybe_json(listed)))
                    return [_request(call if isinstance(call, dict) else {}) for call in calls]
    return []


def _class_role(message: dict[str, Any]) -> str:
    path = message.get("id")
    name = path[-1] if isinstance(path, list) and path else message.get("type", "")
    return str(name).removesuffix("Message")


def _holds_results(content: Any) -> bool:
    return any(
        isinstance(part, dict)
        and (str(part.get("type")) in _RESULT_PARTS or not part.keys().isdisjoint(_KEYED_RESULTS))
        for part in _items(content)
    )


def _read_parts(turns: list[Turn], content: Any, role: str) -> tuple[str | None, list[ToolRequest]]:
    """The text and tool requests of a message. Tool results become turns of their own."""
    texts: list[str] = []
    requests: list[ToolRequest] = []
    media = None
    for part in _items(content):
        if not isinstance(part, dict):
            texts.append(as_text(part))
            continue
        kind = str(part.get("type") or "")
        if kind in _CALL_PARTS:
            requests.append(_request(part))
        elif kind in _RESULT_PARTS:
            turns.append(_answer(part, _first(part, ("response", "result", "output", "content"))))
        elif kind in _TEXT_PARTS and (text := _first(part, ("text", "content", "refusal"))) is not None:
            if not part.get("thought"):
                texts.append(as_text(text))
        elif isinstance(call := _first(part, _KEYED_CALLS), dict):
            requests.append(_request(call))
        elif isinstance(result := _first(part, _KEYED_RESULTS), dict):
            turns.append(_answer(result, _first(result, ("response", "content", "output"))))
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
    arguments = bounded(maybe_json(_first(named, ("arguments", "input", "args", "parameters"))))
    name = named.get("name") or _first(named, ("toolName", "tool_name", "function_name"))
    if not name and part.get("type") in _UNNAMED_CALLS:
        name = part["type"]
    return ToolRequest(_id(part), ToolCall(as_text(name or ""), arguments))


def _answer(part: dict[str, Any], value: Any) -> Turn:
    result, failed = tool_result(value)
    failed = failed or True in map(part.get, _ERROR_FLAGS) or part.get("status") == "error"
    call = ToolCall(as_text(part.get("name") or part.get("toolName") or ""), None, result, failed)
    return Turn("tool", None if result is None else as_text(result), (), ToolRequest(_id(part), call))


def _id(part: dict[str, Any]) -> str | None:
    found = _first(part, _ID_KEYS)
    return as_text(found) if found else None


def _items(value: Any) -> list[Any]:
    """A list, a flattened list with int keys, or one item."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and value and all(type(key) is int for key in value):
        return [value[key] for key in sorted(value)]
    return [value]


def _first(mapping: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None
