"""GenAI messages sent as span events (Strands) or log records (openai-v2, Google ADK, OpenLIT)."""

from typing import Any

from tracegrade.core.reading.dialects.base import as_messages
from tracegrade.core.reading.span import Span, SpanEvent, log_event, log_name, structured
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.messages import first_choice, with_system

INPUT, OUTPUT, SYSTEM = "gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions"
LISTED_EVENTS = "events"  # pydantic-ai first wrote them as JSON, in one attribute
_CHOICE = "gen_ai.choice"
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def carries_content(log: Any) -> bool:
    name = log_name(log)
    return name in _ROLES or name == _CHOICE or any(pair.key in (INPUT, OUTPUT) for pair in log.attributes[:])


def event_prompt(span: Span) -> list[Any]:
    messages: list[Any] = []
    system = None
    for event in map(log_event, span.logs) if span.logs else _events(span, "gen_ai."):
        system = system or event.attributes.get(SYSTEM)
        if role := _ROLES.get(event.name):
            messages.append(_message(_fields(event), role))
        elif listed := event.attributes.get(INPUT) or event.attributes.get("gen_ai.prompt"):
            listed = structured(listed)
            messages += listed if isinstance(listed, list) else as_messages(listed, "user")
    return with_system(messages, structured(system)) if messages else []


def event_reply(span: Span) -> list[Any]:
    logs = (log_event(log) for log in span.logs if log_name(log) not in _ROLES)
    for event in logs if span.logs else _events(span, "gen_ai.c"):
        if event.name == _CHOICE:
            return [_message(first_choice([_fields(event)]), "assistant")]
        if listed := event.attributes.get(OUTPUT) or event.attributes.get("gen_ai.completion"):
            listed = structured(listed)
            return listed if isinstance(listed, list) else [listed]
    return []


def _events(span: Span, prefix: str) -> list[SpanEvent]:
    if LISTED_EVENTS not in span.attributes:
        return span.events(prefix)
    listed = span.json(LISTED_EVENTS)
    events = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return [SpanEvent(str(each.get("event.name")), {}, each) for each in events] or span.events(prefix)


def _fields(event: SpanEvent) -> dict[str, Any]:
    """A log record has a body. A span event has only attributes, with lists of blocks written as JSON."""
    body = maybe_json(event.body or event.attributes.get("gen_ai.event.content"))
    if isinstance(body, dict):
        return body
    if body:
        return {"content": body}
    return {
        key: structured(value) if isinstance(value, str) and value.startswith('[{"') else value
        for key, value in event.attributes.items()
    }


def _message(fields: dict[str, Any], role: str) -> dict[str, Any]:
    content = fields.get("content")
    if isinstance(content, dict) and "parts" in content:  # Gemini's own message, as the content
        fields = content
    return {"role": role} | fields
