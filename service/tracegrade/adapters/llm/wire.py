"""The two wire formats: Anthropic's Messages and OpenAI's Chat Completions."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tracegrade.core.grading.grader import JudgeGrader
from tracegrade.core.grading.prices import Usage
from tracegrade.core.grading.prompt import REPLY_SCHEMA, Prompt

REFUSED = "the model refused to answer"
CUT_OFF = "the reply was cut off; raise judge.max_tokens"
OFF_SCHEMA = "the model could not keep to the reply's schema"
UNFINISHED = "the model stopped before it had answered"
UNREADABLE = "the server's response is not a model's reply"

_STOP_PROBLEMS = {
    "end_turn": None,
    "stop": None,
    "stop_sequence": None,
    "eos": None,
    "eos_token": None,
    "": None,  # some gateways give no reason; a verdict that was cut off is still caught, as broken JSON
    "refusal": REFUSED,
    "content_filter": REFUSED,
    "max_tokens": CUT_OFF,
    "length": CUT_OFF,
    "model_context_window_exceeded": "the reply was cut off by the model's context window",
    "schema_enforcement_failed": OFF_SCHEMA,
}


class Reply(Struct, frozen=True):
    text: str = ""
    problem: str | None = None  # why the text cannot be used; never quotes it
    usage: Usage = Usage()
    body: bytes = b""  # the whole response, for what a verdict does not need


def messages_request(grader: JudgeGrader, prompt: Prompt) -> dict[str, Any]:
    request = {
        "model": grader.model,
        "max_tokens": grader.max_tokens,
        "system": [{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": prompt.user}],
        "output_config": {"format": {"type": "json_schema", "schema": REPLY_SCHEMA}},
    }
    return _merged(request, grader.parameters)


def completions_request(grader: JudgeGrader, prompt: Prompt) -> dict[str, Any]:
    request = {
        "model": grader.model,
        "max_completion_tokens": grader.max_tokens,
        "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "verdict", "strict": True, "schema": REPLY_SCHEMA},
        },
    }
    return _merged(request, grader.parameters)


def _merged(request: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A JSON merge patch (RFC 7386): objects merge, and null takes a key out."""
    merged = dict(request)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merged(merged[key], value)
        else:
            merged[key] = value
    return merged


_Count = Annotated[int, Meta(ge=0, le=10**9)]


class _Block(Struct):
    type: str
    text: str = ""


class _MessageUsage(Struct, frozen=True):
    input_tokens: _Count = 0  # not counting the cached ones
    output_tokens: _Count = 0
    cache_read_input_tokens: _Count | None = None
    cache_creation_input_tokens: _Count | None = None


class _Message(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _MessageUsage = _MessageUsage()


def read_message(body: bytes) -> Reply:
    try:
        message = msgspec.json.decode(body, type=_Message)
    except (ValueError, RecursionError):
        return Reply(problem=UNREADABLE)
    usage = message.usage
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Reply(
        "".join(block.text for block in message.content if block.type == "text"),
        _STOP_PROBLEMS.get(message.stop_reason or "", UNFINISHED),
        Usage(usage.input_tokens + read + written, usage.output_tokens, read, written),
        body=body,
    )


class _ChatMessage(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _ChatMessage
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: _Count | None = None


class _ChatUsage(Struct):
    prompt_tokens: _Count = 0
    completion_tokens: _Count = 0
    prompt_tokens_details: _PromptDetails | None = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: _ChatUsage | None = None


def read_completion(body: bytes) -> Reply:
    try:
        completion = msgspec.json.decode(body, type=_Completion)
        choice = completion.choices[0]
    except (ValueError, RecursionError, IndexError):
        return Reply(problem=UNREADABLE)
    usage = completion.usage or _ChatUsage()
    cached = (usage.prompt_tokens_details or _PromptDetails()).cached_tokens or 0
    return Reply(
        choice.message.content or "",
        REFUSED if choice.message.refusal else _STOP_PROBLEMS.get(choice.finish_reason or "", UNFINISHED),
        Usage(usage.prompt_tokens, usage.completion_tokens, cached),
        body=body,
    )
