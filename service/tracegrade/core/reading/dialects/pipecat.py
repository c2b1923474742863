"""Pipecat: GenAI spans whose content is in the bare attributes `input` and `output`. Others copy that habit."""

from typing import Any

from tracegrade.core.reading.dialects.base import as_messages
from tracegrade.core.reading.dialects.events import SYSTEM
from tracegrade.core.reading.dialects.genai import GenAI
from tracegrade.core.reading.span import Span
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.messages import message_list, with_system

SCOPE = "pipecat"
BARE_KEYS = ("input", "output")
_PROMPT, _REPLY = ("input", "context_messages"), ("output", "text_output")


class Pipecat(GenAI):
    input_keys = (*_PROMPT, "tool.arguments", *GenAI.input_keys)
    output_keys = (*_REPLY, "tool.result", *GenAI.output_keys)
    tool_name_keys = ("tool.function_name", *GenAI.tool_name_keys)
    tool_id_keys = ("tool.call_id", *GenAI.tool_id_keys)

    def prompt(self, span: Span) -> list[Any]:
        messages = as_messages(maybe_json(span.value(*_PROMPT)), "user")
        return with_system(messages, span.value(SYSTEM, "system")) if messages else super().prompt(span)

    def reply(self, span: Span) -> list[Any]:
        text = span.value(*_REPLY)
        if text is None:
            return super().reply(span)
        return message_list(maybe_json(text)) or [{"role": "assistant", "content": text}]
