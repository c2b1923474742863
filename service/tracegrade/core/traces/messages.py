"""Chat messages in any provider's or framework's shape, as one list of turns.

Reads OpenAI (chat and Responses), Anthropic, Gemini, Bedrock, Vercel AI, LangChain, Genkit and GenAI `parts`.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from tracegrade.core.traces.model import Message, ToolCall
from tracegrade.core.traces.turns import (
    CALL_PARTS,
    LISTING_KEYS,
    RESULT_PARTS,
    ToolRequest,
    Turn,
    as_items,
    first_of,
    holds_results,
    listed_requests,
    read_parts,
    result_turn,
)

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
_SCAFFOLDING = ("Observation:", "Call id:", "Now proceed and carry out this plan.")
_SPOKEN_ROLES = ("user", "assistant", "system")
_TYPED_ROLES = frozenset({"human", "ai", "system", "tool", "AIMessageChunk"})  # LangChain's `type`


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
    message = first_of(choice, ("message", "content", "text"))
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
    """ReAct-style agents hand back tool results, and urge the model on, in the user's role."""
    return turn.role == "user" and not (turn.text or "").startswith(_SCAFFOLDING)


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
    return "call_id" in value and (kind in CALL_PARTS or kind in RESULT_PARTS)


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
        if role in CALL_PARTS or role in RESULT_PARTS or role == "reasoning":  # a Responses API item
            message, role = {"content": [message]}, "assistant"
        elif role not in _TYPED_ROLES:
            role = default_role
    if role not in ("user", "assistant"):
        if _is_requested(role, turns):  # Langfuse's JavaScript handler gives a result its tool's name as role
            message, role = message | {"name": role}, "tool"
        role = str(role).lower()
        role = _ROLES.get(role, role)

    content = first_of(message, ("content", "parts", "contents", "refusal"))
    if role == "tool" and _is_definition(content) and "tool_call_id" not in message:
        return
    before = len(turns)
    requests: list[ToolRequest]
    if content is None or isinstance(content, str):
        text, requests = content, []
    elif role == "tool" and "parts" not in message and not holds_results(content):
        text, requests = None, []
        content = as_items(content) if "contents" in message else content
    else:
        text, requests = read_parts(turns, content, role)
    # Frameworks repeat a call in the content and in `tool_calls`.
    if not LISTING_KEYS.isdisjoint(message):
        requests = listed_requests(message) or requests
    if role == "tool" and len(turns) == before:
        turns.append(result_turn(message, content if text is None else text))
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


def _class_role(message: dict[str, Any]) -> str:
    path = message.get("id")
    name = path[-1] if isinstance(path, list) and path else message.get("type", "")
    return str(name).removesuffix("Message")
