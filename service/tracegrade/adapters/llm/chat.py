"""A model as the application under test: a conversation with tools, in either wire format."""

from collections.abc import Sequence

import msgspec

from tracegrade.adapters.llm.judge import Judge
from tracegrade.adapters.llm.wire import UNFINISHED, UNREADABLE
from tracegrade.core.cases.conversation import Json
from tracegrade.core.runs.agent import ModelStep
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.messages import parse_turns


async def ask_model(
    judge: Judge, model: str, deadline: float, messages: Sequence[Json], tools: Sequence[Json]
) -> ModelStep:
    """Takes messages and tools in OpenAI's shape, and the `message` of earlier steps as it was returned."""
    is_openai = judge.config.provider == "openai"
    system = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
    turns = [message for message in messages if message["role"] != "system"]
    if not is_openai:
        turns, tools = _anthropic_messages(turns), [_anthropic_tool(tool["function"]) for tool in tools]
    reply = await judge.complete(model, turns, system, deadline, tools)
    if reply.problem not in (None, UNFINISHED):  # stopping to call a tool reads as unfinished
        return ModelStep(usage=reply.usage, problem=reply.problem)
    try:
        body = msgspec.json.decode(reply.body)
        # Sent back whole: providers check the reasoning and signatures that come with a call.
        said = body["choices"][0]["message"] if is_openai else {"content": body["content"]}
    except (ValueError, LookupError, TypeError):
        return ModelStep(usage=reply.usage, problem=UNREADABLE)
    message = {key: value for key, value in said.items() if value is not None} | {"role": "assistant"}
    requests = [request for turn in parse_turns([message]) for request in turn.requests]
    return ModelStep(reply.text, requests, message, reply.usage, None if requests else reply.problem)


def _anthropic_tool(function: Json) -> Json:
    named = {key: function[key] for key in ("name", "description") if key in function}
    return named | {"input_schema": function["parameters"]}


def _anthropic_messages(messages: Sequence[Json]) -> list[Json]:
    """The results of one step's calls share one user message."""
    converted: list[Json] = []
    previous_role = None
    for message in messages:
        role, content = message["role"], message["content"]
        if role == "tool":
            if previous_role != "tool":
                converted.append({"role": "user", "content": []})
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}
            converted[-1]["content"].append(result)
        elif calls := message.get("tool_calls"):
            text = [{"type": "text", "text": content}] if content else []
            converted.append({"role": role, "content": [*text, *map(_tool_use, calls)]})
        elif content:
            converted.append({"role": role, "content": content})
        previous_role = role
    return converted


def _tool_use(call: Json) -> Json:
    arguments = maybe_json(call["function"]["arguments"])
    return {
        "type": "tool_use",
        "id": call["id"],
        "name": call["function"]["name"],
        "input": arguments if isinstance(arguments, dict) else {"input": arguments},
    }
