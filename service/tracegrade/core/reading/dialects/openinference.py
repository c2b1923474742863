"""OpenInference (Arize, Phoenix): messages and documents flattened into indexed attributes."""

import re
from typing import Any

from tracegrade.core.reading.dialects.base import ANSWER_TOOLS, Dialect, as_documents
from tracegrade.core.reading.dialects.kinds import UNSTATED
from tracegrade.core.reading.span import CutShort, Span
from tracegrade.core.traces.embedded_json import is_repr, maybe_json
from tracegrade.core.traces.gaps import DROPPED
from tracegrade.core.traces.messages import message_list
from tracegrade.core.traces.model import Document

MARKER = "openinference.span.kind"
FIRST_MESSAGE = "llm.input_messages.0.message.role"
_FIRST_REQUEST = "llm.output_messages.0.message.tool_calls.0.tool_call.function.name"
_KINDS = {kind.upper(): kind for kind in ("llm", "chain", "agent", "tool", "retriever")} | {
    "UNKNOWN": UNSTATED
}
_LANGCHAIN = "openinference.instrumentation.langchain"
_LLAMA_INDEX = "openinference.instrumentation.llama_index"
# LlamaIndex marks every method of a model class as a call, also those that only prepare or wrap one.
_LLAMA_INDEX_HELPER = re.compile(r"\w+\.(?!a?(?:stream_)?(?:chat|complete)$)")
_LLAMA_INDEX_REQUEST = re.compile(r"(?:query|chat|run)$")
_LANGCHAIN_MODEL = re.compile(r'"model_name": ?"([^"]+)"')


class OpenInference(Dialect):
    capture_setting = "unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and their variants"
    decodes_attributes = True
    input_keys = ("input.value",)
    output_keys = ("output.value",)
    response_model_keys = ("llm.response.model_name", "llm.model_name")
    request_model_keys = ("llm.request.model_name",)
    input_token_keys = ("llm.token_count.prompt",)
    output_token_keys = ("llm.token_count.completion",)
    tool_name_keys = ("tool.name",)
    tool_id_keys = ("tool.id", "tool_call.id", "tool.call_id")
    session_keys = ("session.id",)
    user_keys = ("user.id",)
    content_prefixes = (
        *("llm.input_messages", "llm.output_messages", "llm.prompts", "llm.choices", "llm.tools"),
        *("llm.prompt_template.template", "llm.prompt_template.variables", "llm.function_call"),
        *("retrieval.documents", "reranker.input_documents", "reranker.output_documents"),
        "embedding.embeddings",
    )

    def kind(self, span: Span) -> str:
        attributes = span.attributes
        if MARKER in attributes and (kind := attributes[MARKER].string_value):
            if (
                kind == "LLM"
                and span.origin.scope == _LLAMA_INDEX
                and _LLAMA_INDEX_HELPER.match(span.raw.name)
            ):
                return "chain"
            return _KINDS.get(kind) or kind.lower()
        if FIRST_MESSAGE in span.attributes:
            return "llm"
        return "tool" if "tool.name" in span.attributes else UNSTATED

    def asks_for_tool(self, span: Span) -> bool:
        return span.text(_FIRST_REQUEST) not in (None, *ANSWER_TOOLS)

    def is_housekeeping(self, span: Span) -> bool:
        # LlamaIndex traces each of its methods, down to splitting text and saving memory.
        return (
            span.origin.scope == _LLAMA_INDEX
            and span.kind == "chain"
            and not span.failed
            and (not _LLAMA_INDEX_REQUEST.search(span.raw.name))
        )

    def input(self, span: Span) -> Any:
        return _by_mime_type(span, "input.value", "input.mime_type")

    def output(self, span: Span) -> Any:
        return _by_mime_type(span, "output.value", "output.mime_type")

    def prompt(self, span: Span) -> list[Any]:
        # The raw request has what flattening loses: dropped messages, and the mark on a failed tool.
        request = span.text("input.value")
        lossy = request and (span.raw.dropped_attributes_count or '"is_error": true' in request)
        if lossy and (messages := message_list(maybe_json(request))):
            return messages
        if messages := span.indexed("llm.input_messages."):
            return messages
        prompts = maybe_json(span.value("llm.prompts"))
        return prompts[:1] if prompts and isinstance(prompts, list) else super().prompt(span)

    def reply(self, span: Span) -> list[Any]:
        messages = span.indexed("llm.output_messages.")
        if len(messages) > 1 and not any(key.startswith("llm.output_messages.0.") for key in span.attributes):
            raise CutShort(DROPPED)  # a stream with a message for each piece, of which the first are gone
        # In a chat completion they are alternatives; in a Responses API reply, one sequence.
        if len(messages) > 1 and '"choices"' in (span.text("output.value") or ""):
            return messages[:1]
        if len(messages) == 1 and len(messages[0]) == 1 and '"refusal"' in (span.text("output.value") or ""):
            return super().reply(span)  # flattening keeps only its role
        return messages or super().reply(span)

    def model(self, span: Span) -> str | None:
        name = span.label(self.response_model_keys)
        if name and span.origin.scope == _LANGCHAIN:  # when streaming, that is the name asked for
            answered = _LANGCHAIN_MODEL.search(span.text("output.value") or "")
            return answered[1] if answered and answered[1].startswith(name) else name
        return name

    def requested_model(self, span: Span) -> str | None:
        parameters = maybe_json(span.text("llm.invocation_parameters"))
        name = parameters.get("model") if isinstance(parameters, dict) else None
        return name if isinstance(name, str) else super().requested_model(span)

    def documents(self, span: Span) -> list[Document]:
        flattened = as_documents(span.indexed("retrieval.documents."))
        return flattened or [each for each in super().documents(span) if not is_repr(each.content)]

    def attribute(self, key: str, value: Any) -> Any:
        return maybe_json(value) if key in ("metadata", "llm.invocation_parameters") else value


def _by_mime_type(span: Span, key: str, mime_key: str) -> Any:
    attributes = span.attributes
    if key not in attributes:
        return None
    value = attributes[key].string_value or span.value(key)
    if type(value) is str and value.startswith(("{", "[", '"')):
        mime_type = span.text(mime_key)
        if mime_type == "application/json":
            return span.json(key)
        if mime_type is None or span.kind not in ("agent", "chain"):
            return maybe_json(value)
    return value
