"""Messages as datasets and home-made logs spell them, respelled as the providers do."""

from typing import Any

from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.messages import parse_turns

UNREAD_PART = "unread: a message has a part in an unknown shape; point `mapping` at its text"

_ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
_CONTENT_KEYS = ("content", "value", "text", "message")
_ROLES = {
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "bot", "agent"), "assistant"),
    **dict.fromkeys(("observation", "function_response", "tool_response", "ipython"), "tool"),
    "customer": "user",
}
_SPOKEN_KEYS = (
    "content",
    "contents",
    "parts",
    "refusal",
    "tool_calls",
    "toolCalls",
    "function_call",
    "finish_reason",
)
_CALLING_ROLES = ("function_call", "tool_call")
_KNOWN_ROLES = frozenset({"user", "assistant", "system", "tool"})
# Parts that say nothing to the other side.
_SILENT = ("reasoning", "thinking", "thought", "cachePoint", "step-start", "source", "citation")


def respelled(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    role, content = message.get("role"), message.get("content")
    if type(content) is str and type(role) is str and role in _KNOWN_ROLES:
        return message
    role = next((message[key] for key in _ROLE_KEYS if isinstance(message.get(key), str)), None)
    if role is None:
        return message
    role = _ROLES.get(role.lower(), role)
    key = next((key for key in _CONTENT_KEYS if key in message), None)
    if key is None:
        return message | {"role": role}
    content = message[key]
    if role in _CALLING_ROLES:
        calls = maybe_json(content)
        return {"role": "assistant", "tool_calls": calls if isinstance(calls, list) else [calls]}
    if isinstance(content, list):
        content = [_respelled_part(part) for part in content]
    return message | {"role": role, "content": content}


def conversation_gaps(messages: list[Any]) -> dict[str, str]:
    """The fields that would lack some of what the messages hold."""
    gaps = {}
    for index, message in enumerate(messages):
        if isinstance(message, dict) and _has_unread_part(message):
            gaps["messages"] = UNREAD_PART
            if index >= len(messages) - 3:  # the last exchange, even if a sign-off follows it
                gaps["input" if message.get("role") in ("user", "human") else "output"] = UNREAD_PART
    return gaps


def alpaca_messages(row: dict[str, Any]) -> list[dict[str, Any]]:
    """An Alpaca row's `history`, then its `instruction` and `input` as one request."""
    messages = []
    history = maybe_json(row.get("history"))
    for pair in history if isinstance(history, list) else ():
        if isinstance(pair, list) and len(pair) == 2:
            messages += [{"role": "user", "content": pair[0]}, {"role": "assistant", "content": pair[1]}]
    request = "\n".join(text for text in (row["instruction"], row.get("input")) if text)
    return [*messages, {"role": "user", "content": request}]


def _respelled_part(part: Any) -> Any:
    """LLaMA-Factory keeps every kind of part under `value`, and OpenAI's Assistants nest their text so."""
    if not isinstance(part, dict):
        return part
    kind = part.get("type")
    if kind == "text" and isinstance(text := part.get("text"), dict) and "value" in text:
        return {"type": kind, "text": text["value"]}
    if kind == "text" and "value" in part:
        return {"type": kind, "text": part["value"]}
    if kind == "tool_call" and isinstance(call := maybe_json(part.get("value")), dict):
        return call | {"type": kind}
    return part


def _has_unread_part(message: dict[str, Any]) -> bool:
    if "role" in message and message.keys().isdisjoint(_SPOKEN_KEYS):
        return any(value for key, value in message.items() if key not in ("role", "name"))
    content = message.get("content", message.get("parts"))
    if message.get("role") == "tool" or not isinstance(content, list | dict):
        return False
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict) or not part or isinstance(part.get("text"), str):
            continue
        if any(word in str(part.get("type") or list(part)) for word in _SILENT):
            continue
        turns = parse_turns([{"role": "user", "content": [part] if part is not content else part}])
        if all(turn.text is None and not turn.requests and not turn.answers for turn in turns):
            return True
    return False
