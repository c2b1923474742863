"""A model API's request or response, logged whole in a record's `input` or `output`.

An application's own structured answer must stay as it is, so only what a provider's format shows is opened.
"""

from typing import Any

from msgspec import Struct

from tracegrade.core.reading.records.chat_rows import respelled
from tracegrade.core.reading.records.streams import is_stream, joined_message, value_at
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.messages import message_list, parse_turns, with_system

_HTTP_KEYS = ("status_code", "statusCode", "headers", "method")
_STOP_KEYS = ("stop_reason", "stopReason", "finish_reason", "finishReason", "completionReason", "done_reason")
_USAGE_KEYS = ("usage", "usageMetadata", "usage_metadata")
_PROMPT_KEYS = ("prompt", "inputText", "input", "message", "contents")
_SETTING_KEYS = (
    *("max_tokens", "max_tokens_to_sample", "max_gen_len", "max_output_tokens", "textGenerationConfig"),
    *("anthropic_version", "model", "chat_history"),
)
_TEXT_KEYS = ("completion", "generation", "outputText", "response", "text", "content")
_ROLES = frozenset({"system", "user", "assistant", "tool"})


class Opened(Struct):
    messages: list[Any]  # empty for an envelope whose text could not be found
    body: dict[str, Any] = {}
    error: Any = None


def open_request(value: Any, *, certain: bool = False) -> Opened | None:
    """None unless it is a request. With `certain`, the log's format says that it is one."""
    value, wrapped = _body(value)
    if isinstance(value, list):
        messages = _chat(value)
        return Opened(messages) if messages or certain else None
    if not isinstance(value, dict):
        return Opened([]) if certain or wrapped else None
    if value.keys() == {"args", "kwargs"}:
        return _only_argument(value)
    system = value.get("system") or value.get("systemInstruction") or value.get("instructions")
    if isinstance(system, dict):
        system = system.get("parts")
    for held in (value.get("messages"), value.get("contents"), value.get("input"), [value]):
        if messages := _chat(held):
            return Opened(with_system(messages, system), value)
    if certain or wrapped or not value.keys().isdisjoint(_SETTING_KEYS):
        for key in _PROMPT_KEYS:
            if isinstance(prompt := value.get(key), str):
                return Opened(with_system([{"role": "user", "content": prompt}], system), value)
    return Opened([], value) if certain or wrapped else None


def open_response(value: Any, *, certain: bool = False) -> Opened | None:
    value, wrapped = _body(value)
    certain |= wrapped
    if isinstance(value, list):
        if messages := _chat(value):
            return Opened(messages)
        if certain or is_stream(value):
            return Opened([message] if (message := joined_message(value)) else [])
        return None
    if not isinstance(value, dict):
        return Opened([]) if certain else None
    error = value.get("error")
    if isinstance(error, dict) and "message" in error and value.keys() <= {"error", "type", "request_id"}:
        return Opened([], value, error) if certain or "type" in error or "status" in error else None
    for held in (
        [value],
        value.get("messages"),
        [value.get("message")],
        [value_at(value, "output", "message")],
    ):
        if messages := _chat(held):
            return Opened(messages, value)
    if not (certain or _is_response(value)):
        return None
    return Opened(_reply(value), value)


def _body(value: Any) -> tuple[Any, bool]:
    """What an HTTP message carries, and whether the value was one."""
    value = maybe_json(value)
    if isinstance(value, dict) and "body" in value and not value.keys().isdisjoint(_HTTP_KEYS):
        body = maybe_json(value["body"])
        if isinstance(body, dict | list):
            return body, True
    return value, False


def _only_argument(call: dict[str, Any]) -> Opened | None:
    """Langfuse's decorator logs the arguments of the function that it wraps."""
    positional, named = call["args"], call["kwargs"]
    if not (isinstance(positional, list) and isinstance(named, dict)):
        return None
    given = [*positional, *named.values()]
    if len(given) == 1 and isinstance(given[0], str):
        return Opened([{"role": "user", "content": given[0]}])
    return open_request(named) or (open_request(given[0]) if len(given) == 1 else None)


def _chat(value: Any) -> list[Any]:
    """The messages of a list that holds a conversation, else none. A cast list has roles too."""
    if not isinstance(value, list):
        return []
    messages = message_list([respelled(each) for each in value]) or []
    turns = parse_turns(messages[-1:]) or parse_turns(messages)
    return messages if all(turn.role in _ROLES for turn in turns) else []


def _is_response(value: dict[str, Any]) -> bool:
    if value.get("object") in ("chat.completion", "text_completion", "response") or "promptFeedback" in value:
        return True
    usage = usage_of(value)
    if isinstance(usage, dict) and any("token" in key.lower() for key in usage):
        return True
    if "done" in value and "model" in value:  # Ollama
        return True
    if isinstance(value_at(value, "choices", 0, "message"), dict):
        return True
    if value_at(value, "candidates", 0, "content", "parts") or value_at(
        value, "generations", 0, 0, "message"
    ):
        return True
    return any(
        isinstance(part, dict) and not part.keys().isdisjoint(_STOP_KEYS) for part in _alternatives(value)
    )


def _alternatives(value: dict[str, Any]) -> list[Any]:
    """The first of the response's alternatives, wherever it keeps them, and then the response itself."""
    lists = ("choices", "candidates", "generations", "results", "outputs")
    return [*(value_at(value, key, 0) for key in lists), value]


def _reply(value: dict[str, Any]) -> list[Any]:
    if isinstance(items := value.get("output"), list) and message_list(items):  # OpenAI's Responses
        return items
    for part in _alternatives(value):
        part = part[0] if isinstance(part, list) and part else part
        if not isinstance(part, dict):
            continue
        for key in ("message", "content"):
            held = part.get(key)
            if isinstance(held, dict) and message_list(message := {"role": "assistant"} | held):
                return [message]
        for key in _TEXT_KEYS:
            if isinstance(part.get(key), str) or (key == "content" and isinstance(part.get(key), list)):
                return [{"role": "assistant", "content": part[key]}]
    return []


def usage_of(body: dict[str, Any]) -> Any:
    return next((body[key] for key in _USAGE_KEYS if key in body), None)
