"""Claude Code and the Claude Agent SDK. A call's span holds only what was added to the conversation."""

import re
from typing import Any

from tracegrade.core.reading.dialects.base import Dialect, DialectSpan
from tracegrade.core.reading.dialects.usage import Tokens
from tracegrade.core.reading.span import CutShort, Span
from tracegrade.core.traces.embedded_json import maybe_json

SCOPE = "com.anthropic.claude_code.tracing"
MARKERS = ("user_prompt_length", "llm_request.context", "response.model_output")
_KINDS = {"interaction": "agent", "llm_request": "llm", "tool": "tool"}
_HEADING = re.compile(r"(?:\A|\n\n---\n\n)\[(USER|TOOL RESULT|TOOL INPUT)(?: PROMPT|: ([^\]\n]*))?\]\n")
_CONVERSATION_SOURCES = ("sdk", "repl_main_thread", "agent")


class ClaudeCode(Dialect):
    capture_setting = (
        "set OTEL_LOG_USER_PROMPTS, OTEL_LOG_TOOL_DETAILS, OTEL_LOG_TOOL_CONTENT and "
        "ENABLE_BETA_TRACING_DETAILED to 1, and BETA_TRACING_ENDPOINT"
    )
    traces_every_tool = True
    reports_on_parent = True
    input_keys = ("user_prompt", "tool_input", "full_command")
    output_keys = ("response.model_output",)
    input_token_keys = ("input_tokens",)
    output_token_keys = ("output_tokens",)
    tool_id_keys = ("gen_ai.tool.call.id", "tool_use_id")
    content_prefixes = ("new_context", "system_prompt_preview", "user_system_prompt", "system_reminders")

    def kind(self, span: Span) -> str | None:
        return _KINDS.get(_type(span))

    def is_housekeeping(self, span: Span) -> bool:
        # Titles, summaries and suggested prompts come from calls with other sources.
        return not (span.text("query_source") or "sdk").startswith(_CONVERSATION_SOURCES)

    def report(self, span: Span, parent: DialectSpan) -> None:
        if _type(span) == "tool.execution" and (span.failed or span.value("success") in (False, "false")):
            parent.failure = span.text("error") or span.error_message or "the tool failed"
        elif _type(span) == "tool.blocked_on_user" and span.text("decision") == "reject":
            parent.failure = "permission was refused"

    def input(self, span: Span) -> Any:
        if span.kind != "tool":
            return _whole(span, "user_prompt")
        if text := _whole(span, "tool_input"):
            return maybe_json(_HEADING.sub("", text, count=1))
        command, path = span.text("full_command"), span.text("file_path")
        return {"command": command} if command else path and {"file_path": path}

    def output(self, span: Span) -> Any:
        if span.kind != "tool":
            return _whole(span, "response.model_output")
        for event in span.events("tool.output"):
            if event.attributes.get("output_truncated") or event.attributes.get("content_truncated"):
                raise CutShort
            if (shown := event.attributes.get("output", event.attributes.get("content"))) is not None:
                return shown
        text = _whole(span, "new_context")
        return text and maybe_json(_HEADING.sub("", text, count=1))

    def prompt(self, span: Span) -> list[Any]:
        pieces = _HEADING.split(_whole(span, "new_context") or "")
        return [
            {"role": "user" if heading == "USER" else "tool", "tool_call_id": call_id, "content": text}
            for heading, call_id, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True)
        ]

    def reply(self, span: Span) -> list[Any]:
        text = self.output(span)
        return [{"role": "assistant", "content": text}] if text else []

    def tokens(self, span: Span) -> Tokens:
        taken = span.count(self.input_token_keys)
        if taken is not None:
            taken += sum(span.count((f"cache_{use}_tokens",)) or 0 for use in ("read", "creation"))
        return taken, span.count(self.output_token_keys)


def _type(span: Span) -> str:
    name: str = span.text("span.type") or span.raw.name.removeprefix("claude_code.")
    return name


def _whole(span: Span, key: str) -> str | None:
    if span.value(f"{key}_truncated"):
        raise CutShort
    return span.text(key)
