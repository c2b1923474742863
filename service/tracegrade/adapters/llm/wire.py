"""The two wire formats: Anthropic's Messages and OpenAI's Chat Completions."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tracegrade.adapters.llm.failures import FILTERED
from tracegrade.core.grading.grader import JudgeGrader
from tracegrade.core.grading.prices import Usage
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.grading.verdict import DECLINED

REFUSED = f"{DECLINED}: the model refused to answer"
CUT_OFF = "the reply was cut off; raise judge.max_tokens"
OFF_SCHEMA = "the model could not keep to the reply's schema"
UNFINISHED = "the model stopped before it had answered"
UNREADABLE = "the server's response is not a model's reply"

_LONGEST_SECOND_TRY = 16_384  # tokens; many models refuse a higher limit
_STOP_PROBLEMS = {
    "end_turn": None,
    "stop": None,
    "stop_sequence": None,
    "eos": None,
    "eos_token": None,
    "": None,  # some gateways give no reason; a verdict that was cut off is still caught, as broken JSON
    "refusal": REFUSED,
    "content_filter": FILTERED,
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
        "output_config": {"format": {"type": "json_schema", "schema": grader.reply_schema}},
    }
    return _merged(request, grader.parameters)


def completions_request(grader: JudgeGrader, prompt: Prompt) -> dict[str, Any]:
    request = {
        "model": grader.model,
        "max_completion_tokens": grader.max_tokens,
        "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "verdict", "strict": True, "schema": grader.reply_schema},
        },
    }
    return _merged(request, grader.parameters)


def longer_limit(max_tokens: int) -> int:
    """For a second try, when a model has spent its reply on thinking."""
    return max(max_tokens, min(4 * max_tokens, _LONGEST_SECOND_TRY))


def with_longer_reply(request: dict[str, Any]) -> dict[str, Any]:
    limits = {key: request.get(key) for key in ("max_tokens", "max_completion_tokens")}
    return request | {key: longer_limit(limit) for key, limit in limits.items() if isinstance(limit, int)}


def without_schema(request: dict[str, Any]) -> dict[str, Any]:
    """The instructions ask for the same JSON, and every reply is checked anyway."""
    others = {key: value for key, value in request.get("output_config", {}).items() if key != "format"}
    return _merged(request, {"response_format": None, "output_config": {"format": None} if others else None})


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
    text: str | None = None


def _text_of(content: list[_Block] | str | None) -> str:
    """Reasoning comes in blocks of other types."""
    if isinstance(content, list):
        return "".join(block.text or "" for block in content if block.type in ("text", "output_text"))
    return content or ""


class _MessageUsage(Struct, frozen=True):
    input_tokens: _Count = 0  # not counting the cached ones
    output_tokens: _Count = 0
    cache_read_input_tokens: _Count | None = None
    cache_creation_input_tokens: _Count | None = None


class _Message(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _MessageUsage | None = None


def read_message(body: bytes) -> Reply:
    try:
        message = msgspec.json.decode(body, type=_Message)
    except (ValueError, RecursionError):
        return Reply(problem=UNREADABLE)
    usage = message.usage or _MessageUsage()
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Reply(
        _text_of(message.content),
        _STOP_PROBLEMS.get(message.stop_reason or "", UNFINISHED),
        Usage(usage.input_tokens + read + written, usage.output_tokens, read, written),
        body=body,
    )


class _ChatMessage(Struct):
    content: list[_Block] | str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _ChatMessage
    finish_reason: str | None = None


class _TokenDetails(Struct):
    cached_tokens: _Count | None = None
    cache_write_tokens: _Count | None = None
    reasoning_tokens: _Count | None = None


class _ChatUsage(Struct):
    prompt_tokens: _Count | None = None
    completion_tokens: _Count | None = None
    total_tokens: _Count | None = None
    prompt_tokens_details: _TokenDetails | None = None
    completion_tokens_details: _TokenDetails | None = None
    # Gateways to Anthropic's models pass these on.
    cache_read_input_tokens: _Count | None = None
    cache_creation_input_tokens: _Count | None = None

    def billed(self) -> Usage:
        """OpenAI's two counts include their details. Other servers count cached or reasoning tokens apart."""
        details = self.prompt_tokens_details or _TokenDetails()
        read = details.cached_tokens or self.cache_read_input_tokens or 0
        written = details.cache_write_tokens or self.cache_creation_input_tokens or 0
        prompt, completion = self.prompt_tokens or 0, self.completion_tokens or 0
        uncounted = (self.total_tokens or 0) - prompt - completion
        reasoning = (self.completion_tokens_details or _TokenDetails()).reasoning_tokens or 0
        if read + written > prompt or read + written == uncounted != reasoning:
            prompt += read + written
            uncounted -= read + written
        if uncounted > 0 and prompt:
            completion += uncounted
        elif reasoning > completion:
            completion += reasoning
        return Usage(prompt, completion, read, written)


class _Completion(Struct):
    choices: list[_Choice]
    usage: _ChatUsage | None = None


def read_completion(body: bytes) -> Reply:
    try:
        completion = msgspec.json.decode(body, type=_Completion)
        choice = completion.choices[0]
    except (ValueError, RecursionError, IndexError):
        return Reply(problem=UNREADABLE)
    return Reply(
        _text_of(choice.message.content),
        REFUSED if choice.message.refusal else _STOP_PROBLEMS.get(choice.finish_reason or "", UNFINISHED),
        (completion.usage or _ChatUsage()).billed(),
        body=body,
    )
