"""What a case keeps of a trace, so that its request can be replayed."""

from typing import Any

import msgspec
from msgspec import UNSET

from tracegrade.core.cases.conversation import messages_in, openai_messages, up_to_request
from tracegrade.core.traces.messages import last_user_text
from tracegrade.core.traces.model import ReplayNotes, ToolCall, Trace
from tracegrade.core.traces.replay import tool_definitions
from tracegrade.core.traces.turns import ToolRequest, Turn

# They describe how the old version answered, and where it ran.
_INSTRUMENTATION = (
    *("gen_ai.response.", "gen_ai.usage.", "llm.token_count.", "llm.usage.", "llm.cost.", "llm.response."),
    *("ai.response.", "ai.usage.", "telemetry.", "otel.", "process.", "host.", "os.", "logfire."),
)


def replayable_fields(trace: Trace, is_session: bool) -> dict[str, Any]:
    """Of a redacted trace. None of them holds the answer that was given."""
    notes = trace.replay or ReplayNotes()
    attributes = {
        key: value for key, value in trace.attributes.items() if not key.startswith(_INSTRUMENTATION)
    }
    tools = notes.tools
    for key in ("tools", "functions"):  # where a plain record has them
        if not tools and (tools := tool_definitions(attributes.get(key))):
            del attributes[key]

    fields: dict[str, Any] = {"input": trace.input}
    if is_session and (turns := [message.content for message in trace.messages if message.role == "user"]):
        system = [{"role": "system", "content": notes.system}] if notes.system else []
        fields = {"input": turns[-1], "turns": turns, "messages": system}
    elif trace.messages:
        listed = messages_in(trace.input)
        request = last_user_text(listed) if listed else trace.input
        messages = openai_messages(_turns(trace, notes), trace.tool_calls)
        fields["messages"] = up_to_request(messages, request, trace.output or "")
    else:
        fields["messages"] = []
    fields |= {"documents": trace.documents, "tool_calls": trace.tool_calls}
    fields |= {key: value for key, value in (("tools", tools), ("attributes", attributes)) if value}
    if trace.expected is not UNSET:
        fields["expected"] = trace.expected
    built: dict[str, Any] = msgspec.to_builtins(fields)
    return built


def _turns(trace: Trace, notes: ReplayNotes) -> list[Turn]:
    turns = []
    for index, message in enumerate(trace.messages):
        ids = iter(notes.call_ids.get(index, ()))
        turn = Turn(message.role, message.content)
        if message.role == "tool":
            turn.answers = ToolRequest(next(ids, None), ToolCall("", result=message.content))
        turn.requests = tuple(
            ToolRequest(next(ids, None), ToolCall(call.name, call.arguments)) for call in message.tool_calls
        )
        turns.append(turn)
    return turns
