"""What the reader asks of a dialect. Most answers are attribute names, by default the GenAI ones."""

from typing import Any

from tracegrade.core.reading.span import CutShort, Span, as_count
from tracegrade.core.traces.embedded_json import as_text, maybe_json
from tracegrade.core.traces.gaps import DROPPED
from tracegrade.core.traces.messages import message_list, parse_turns
from tracegrade.core.traces.model import Document

Tokens = tuple[int | None, int | None]
Keys = tuple[str, ...]


class Dialect:
    """Also reads spans that are not LLM work. Methods that read content may raise CutShort."""

    capture_setting = "turn on content capture in the instrumentation"
    # Whether an enclosing span holds what the application took and returned, not a digest of its model calls.
    records_application = True

    input_keys: Keys = ()
    output_keys: Keys = ()
    response_model_keys: Keys = ("gen_ai.response.model",)
    request_model_keys: Keys = ("gen_ai.request.model",)
    response_id_keys: Keys = ("gen_ai.response.id",)
    input_token_keys: Keys = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
    output_token_keys: Keys = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
    tool_name_keys: Keys = ("gen_ai.tool.name",)
    tool_id_keys: Keys = ("gen_ai.tool.call.id",)
    session_keys: Keys = ("session.id", "traceloop.association.properties.session_id", "langfuse.session.id")
    user_keys: Keys = (
        "user.id",
        "enduser.id",
        "traceloop.association.properties.user_id",
        "langfuse.user.id",
    )
    # Prefixes of attributes that hold content, beside the input and output keys.
    content_prefixes: Keys = ()

    def kind(self, span: Span) -> str | None:
        return None

    def is_housekeeping(self, span: Span) -> bool:
        """Whether the span, in a trace without a model call, is only its framework's own routine."""
        return False

    def input(self, span: Span) -> Any:
        """What a span was given: a tool's arguments, a chain's input, a model's request."""
        return maybe_json(span.value(*self.input_keys))

    def output(self, span: Span) -> Any:
        return maybe_json(span.value(*self.output_keys))

    def prompt(self, span: Span) -> list[Any]:
        """The messages sent to a model, in any shape that `messages.parse_turns` reads."""
        return as_messages(self.input(span), "user")

    def reply(self, span: Span) -> list[Any]:
        value = self.output(span)
        if isinstance(value, dict | list) and not message_list(value):  # an answer that is itself JSON
            return [{"role": "assistant", "content": as_text(span.value(*self.output_keys))}]
        return as_messages(value, "assistant")

    def model(self, span: Span) -> str | None:
        """The model that answered."""
        return span.label(self.response_model_keys)

    def requested_model(self, span: Span) -> str | None:
        return span.label(self.request_model_keys)

    def tokens(self, span: Span) -> Tokens:
        return span.count(self.input_token_keys), span.count(self.output_token_keys)

    def documents(self, span: Span) -> list[Document]:
        return as_documents(self.output(span))

    def attribute(self, key: str, value: Any) -> Any:
        """An attribute as filters see it."""
        return value

    def lost(self, span: Span) -> str | None:
        """Why some of the span's content is gone, if the span says that it is."""
        return DROPPED if span.raw.dropped_attributes_count or span.raw.dropped_events_count else None

    def capture_advice(self, span: Span) -> str:
        return self.capture_setting


class DialectSpan(Span, gc=False, eq=False):
    """A span together with the dialect that can read its content."""

    dialect: Dialect


def as_messages(value: Any, role: str) -> list[Any]:
    """A model's request or response as messages. Anything else that was recorded is one message."""
    if value is None or value in ({}, []):
        return []
    if isinstance(value, str) and value.startswith(('{"', "[{")) and '"role"' in value:
        raise CutShort
    if messages := message_list(value):
        return messages
    if role == "user" and isinstance(value, dict):
        value = value.get("prompt") or value.get("input") or value.get("contents") or value
    return [{"role": role, "content": as_text(value)}]


def one_choice(messages: list[Any]) -> list[Any]:
    """The first of a reply's alternatives, with the messages around it that hold no text."""
    if len(messages) < 2:
        return messages
    spoken = [
        n for n, each in enumerate(messages) if any(turn.text for turn in parse_turns([each], "assistant"))
    ]
    return messages[: spoken[1]] if len(spoken) > 1 else messages


def as_documents(value: Any) -> list[Document]:
    if isinstance(value, dict):
        value = value.get("documents", [value])
    items = value if isinstance(value, list) else [value]
    return [_document(item) for item in items if item is not None]


def _document(item: Any) -> Document:
    if not isinstance(item, dict):
        return Document(None, as_text(item))
    fields = item["kwargs"] if isinstance(item.get("kwargs"), dict) else item
    content = next(
        (fields[key] for key in ("content", "page_content", "pageContent", "text") if key in fields), item
    )
    name = fields.get("id")
    return Document(None if name is None else as_text(name), as_text(content))


def usage_tokens(usage: Any) -> Tokens:
    """Tokens in a provider's usage object."""
    if not isinstance(usage, dict):
        return None, None
    taken = as_count(usage.get("prompt_tokens", usage.get("input_tokens")))
    return taken, as_count(usage.get("completion_tokens", usage.get("output_tokens")))
