"""Token counts. Input includes cached tokens and output includes thinking, whether or not the emitter's do."""

from typing import Any

from tracegrade.core.reading.span import MAX_COUNT, Span, as_count

Tokens = tuple[int | None, int | None]

# Their input count never includes the cache.
_CACHE_APART = frozenset({"openlit.instrumentation.anthropic", "opentelemetry.instrumentation.bedrock"})
_PARTS = {
    **dict.fromkeys(
        ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total"), "total"
    ),
    **dict.fromkeys(
        (
            *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
            *("gen_ai.usage.details.cache_read_input_tokens", "gen_ai.usage.input_tokens.cached"),
            *("llm.token_count.prompt_details.cache_read", "ai.usage.cachedInputTokens", "cache_read_tokens"),
        ),
        "read",
    ),
    **dict.fromkeys(
        (
            *("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
            *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_write_input_tokens"),
            "gen_ai.usage.details.cache_creation_input_tokens",
            *("llm.token_count.prompt_details.cache_write", "cache_creation_tokens"),
        ),
        "written",
    ),
    **dict.fromkeys(
        (
            *("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
            *("gen_ai.usage.thoughts_tokens", "gen_ai.usage.details.thoughts_tokens"),
            *("llm.token_count.completion_details.reasoning", "ai.usage.reasoningTokens"),
        ),
        "thinking",
    ),
}
# The same, by the input count that they stand beside: a span is searched only for those of its own kind.
_PARTS_BESIDE = {
    beside: {key: part for key, part in _PARTS.items() if key.startswith(prefixes)}
    for beside, prefixes in {
        "gen_ai.usage.input_tokens": ("gen_ai.", "llm.usage.", "cache_"),
        "gen_ai.usage.prompt_tokens": ("gen_ai.", "llm.usage."),
        "llm.token_count.prompt": ("llm.",),
        "ai.operationId": ("ai.",),
    }.items()
}
_INPUT_NAMES = ("prompt_tokens", "input_tokens", "inputTokens", "promptTokens", "prompt_token_count")
_OUTPUT_NAMES = (
    "completion_tokens",
    "output_tokens",
    "outputTokens",
    "completionTokens",
    "candidates_token_count",
)
_MODEL_KEYS = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name", "ai.model.id")


def whole_counts(span: Span, taken: int | None, given: int | None) -> Tokens:
    """A span's input and output counts, with what its other attributes show that they leave out."""
    if taken is None:
        return None, given
    attributes = span.attributes
    parts = {}
    for beside in _PARTS_BESIDE:
        for key in _PARTS_BESIDE[beside] if beside in attributes else ():
            if key in attributes:
                value = attributes[key]
                count = value.int_value or (as_count(value.string_value) if value.string_value else 0) or 0
                if 0 < count < MAX_COUNT:
                    parts[_PARTS[key]] = count
    total = parts.pop("total", 0)
    if not parts and total <= taken + (given or 0):
        return taken, given
    cached = parts.get("read", 0) + parts.get("written", 0)
    if span.origin.scope in _CACHE_APART:
        taken, cached = taken + cached, 0
    thinking = parts.get("thinking", 0)
    if total > taken + (given or 0) and not thinking and "gemini" in (span.label(_MODEL_KEYS) or ""):
        thinking = total - taken - (given or 0)
    return _completed(taken, given, total, cached, thinking)


def usage_tokens(usage: Any) -> Tokens:
    """Tokens in a provider's or a framework's usage object."""
    if not isinstance(usage, dict):
        return None, None
    taken, given = _count(usage, _INPUT_NAMES), _count(usage, _OUTPUT_NAMES)
    if taken is None:
        return None, given
    cached = (_count(usage, ("cache_read_input_tokens",)) or 0) + (
        _count(usage, ("cache_creation_input_tokens",)) or 0
    )
    total = _count(usage, ("total_tokens", "totalTokens", "total_token_count"))
    if total is None and "input_tokens" in usage:  # Anthropic's own
        return taken + cached, given
    return _completed(
        taken, given, total or 0, cached, _count(usage, ("thoughtsTokens", "thoughts_token_count")) or 0
    )


def _count(usage: dict[str, Any], names: tuple[str, ...]) -> int | None:
    for name in names:
        if name in usage:
            return as_count(usage[name])
    return None


def _completed(taken: int, given: int | None, total: int, cached: int, thinking: int) -> Tokens:
    """A part was left out if it is larger than its whole, or if the total has room for it."""
    if given is None:
        return taken + cached if cached > taken else taken, None
    if thinking and (thinking > given or total - taken - given >= thinking):
        given += thinking
    if cached > taken:
        taken += cached
    return max(taken, total - given), given
