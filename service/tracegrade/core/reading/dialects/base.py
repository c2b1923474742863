"""What the reader asks of a dialect. Most answers are attribute names, by default the GenAI ones."""

import re
from typing import Any

from tracegrade.core.reading.dialects.usage import Tokens, whole_counts
from tracegrade.core.reading.span import CutShort, Span
from tracegrade.core.traces.embedded_json import as_text, maybe_json
from tracegrade.core.traces.gaps import DROPPED
from tracegrade.core.traces.messages import message_list, parse_turns
from tracegrade.core.traces.model import Document

Keys = tuple[str, ...]

ANSWER_TOOLS = ("final_answer", "final_result")  # through which an agent hands over its answer
_SPEAKER = re.compile(r"(?:\A|\n)(system|developer|user|assistant|tool): ")
# In a reply's JSON. The same within a text would have its quotes escaped.
_SIGNS_OF_A_REQUEST = (
    *('"tool_call"', '"tool_use"', '"toolCallId"', '"tool_calls": [{', '"tool_calls":[{'),
    "'tool_calls': [{",
    *('"function_call": {', '"function_call":{', '"functionCall":{', '"toolRequest":{'),
)


class Dialect:
    """Also reads spans that are not LLM work. Methods that read content may raise CutShort."""

    capture_setting = "turn on content capture in the instrumentation"
    sums_up_calls = False  # whether an enclosing span may hold the messages of the calls under it
    decodes_attributes = False  # whether `attribute` has anything to do
    declares = False  # whether its input and output are the whole trace's, exactly as they stand
    traces_every_tool = False  # whether a run without tool spans called no tool
    reports_on_parent = False  # whether `report` has anything to do
    has_running_usage = False  # whether a call's token counts include the earlier calls of its tool loop

    input_keys: Keys = ()
    output_keys: Keys = ()
    reply_keys: Keys = ()  # where a model's reply is, if not under the output keys
    response_model_keys: Keys = ("gen_ai.response.model",)
    request_model_keys: Keys = ("gen_ai.request.model",)
    response_id_keys: Keys = ("gen_ai.response.id",)
    input_token_keys: Keys = (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "gen_ai.response.prompt_tokens",
    )
    output_token_keys: Keys = (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "gen_ai.response.completion_tokens",
    )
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

    def own_keys(self) -> Keys:
        """The attributes that show that this dialect wrote on a span."""
        return self.input_keys + self.output_keys + self.response_model_keys + self.input_token_keys

    def kind(self, span: Span) -> str | None:
        return None

    def speaks_for_application(self, span: Span) -> bool:
        """Whether an enclosing span holds what the application took and returned, not a digest of its calls."""
        return True

    def report(self, span: Span, parent: "DialectSpan") -> None:
        """Tell a span's parent what only its child recorded."""

    def asks_for_tool(self, span: Span) -> bool:
        """True if it is plain, without reading the reply, that the model asked for a tool."""
        reply = span.value(*self.reply_keys, *self.output_keys)
        if type(reply) is not str:
            return span.kind == "llm" and ended_on_tool(span)
        for sign in _SIGNS_OF_A_REQUEST:
            if sign in reply:
                return "final_" not in reply  # one of ANSWER_TOOLS
        return False

    def is_housekeeping(self, span: Span) -> bool:
        """Whether the span is only its framework's own routine."""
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
        return whole_counts(span, span.count(self.input_token_keys), span.count(self.output_token_keys))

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
    others: tuple[Dialect, ...] | None = (
        None  # more dialects on the same span, once they have been looked for
    )


def ended_on_tool(span: Span) -> bool:
    """Whether a model call's finish reason is a request for a tool."""
    reason = span.value(
        "gen_ai.response.finish_reasons", "gen_ai.response.finish_reason", "llm.finish_reason"
    )
    return reason is not None and "tool" in str(reason).lower()


def as_messages(value: Any, role: str) -> list[Any]:
    """A model's request or response as messages. Anything else that was recorded is one message."""
    if not value and (value is None or value in ({}, [])):
        return []
    if isinstance(value, str) and value.startswith(('{"', "[{")) and '"role"' in value:
        raise CutShort
    if messages := message_list(value):
        return messages
    if role == "user" and isinstance(value, str) and value.startswith(("system: ", "developer: ", "user: ")):
        pieces = _SPEAKER.split(value)  # older OpenLIT joins the messages into one text
        return [
            {"role": name, "content": text} for name, text in zip(pieces[1::2], pieces[2::2], strict=True)
        ]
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
    if isinstance(content, list) and content and all(isinstance(p, dict) and "text" in p for p in content):
        content = "\n".join(as_text(part["text"]) for part in content)
    name = fields.get("id")
    return Document(None if name is None else as_text(name), as_text(content))
