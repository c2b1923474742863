"""The logged events of a streamed reply, joined into its message."""

from collections import defaultdict
from typing import Any

from tracegrade.core.traces.paths import child

# Where an event holds the next piece of text: Anthropic, Converse, OpenAI, Gemini, then Bedrock's other models.
_TEXT_PATHS: tuple[tuple[str | int, ...], ...] = (
    ("delta", "text"),
    ("content_block", "text"),
    ("contentBlockDelta", "delta", "text"),
    ("choices", 0, "delta", "content"),
    ("choices", 0, "text"),
    ("choices", 0, "message", "content"),
    ("candidates", 0, "content", "parts", 0, "text"),
    ("completion",),
    ("generation",),
    ("outputText",),
    ("outputs", 0, "text"),
)
_EVENT_KEYS = ("messageStart", "contentBlockDelta", "amazon-bedrock-invocationMetrics")


def is_stream(events: list[Any]) -> bool:
    return any(
        isinstance(event, dict)
        and (
            event.get("type") in ("message_start", "content_block_delta")
            or event.get("object") == "chat.completion.chunk"
            or not event.keys().isdisjoint(_EVENT_KEYS)
        )
        for event in events
    )


def joined_message(events: list[Any]) -> dict[str, Any] | None:
    """None if the events hold neither text nor a tool call that is known here."""
    texts: list[str] = []
    names: dict[str, str] = {}
    arguments: defaultdict[str, list[str]] = defaultdict(list)
    for event in events:
        if not isinstance(event, dict):
            return None
        if not value_at(event, "choices", 0, "index"):  # of several alternatives, the first is graded
            pieces = (value_at(event, *path) for path in _TEXT_PATHS)
            texts.append(next((piece for piece in pieces if isinstance(piece, str)), ""))
        for index, name, piece in _call_pieces(event):
            if isinstance(name, str) and name:
                names[str(index)] = name
            if isinstance(piece, str):
                arguments[str(index)].append(piece)
    calls: list[Any] = [
        {"name": name, "arguments": "".join(arguments[index]) or {}} for index, name in names.items()
    ]
    text = "".join(texts)
    return {"role": "assistant", "content": text or None, "tool_calls": calls} if text or calls else None


def _call_pieces(event: dict[str, Any]) -> list[tuple[Any, Any, Any]]:
    """For each tool call that the event adds to: its place, and any name and piece of its arguments."""
    if isinstance(calls := value_at(event, "choices", 0, "delta", "tool_calls"), list):
        return [
            (value_at(c, "index"), value_at(c, "function", "name"), value_at(c, "function", "arguments"))
            for c in calls
        ]
    if block := event.get("contentBlockStart") or event.get("contentBlockDelta"):
        name, piece = (
            value_at(block, "start", "toolUse", "name"),
            value_at(block, "delta", "toolUse", "input"),
        )
        return [(value_at(block, "contentBlockIndex"), name, piece)]
    return [
        (
            event.get("index"),
            value_at(event, "content_block", "name"),
            value_at(event, "delta", "partial_json"),
        )
    ]


def value_at(value: Any, *path: str | int) -> Any:
    """UNSET, which is false, if nothing is there."""
    for step in path:
        value = child(value, step)
    return value
