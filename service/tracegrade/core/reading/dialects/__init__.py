"""One module for each way that instrumentation libraries describe LLM work."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, Literal

from tracegrade.core.reading.dialects import (
    adk,
    anthropic_sdk,
    claude_code,
    events,
    gemini_cli,
    genai,
    genkit,
    langfuse,
    langsmith,
    litellm,
    livekit,
    mlflow,
    openinference,
    openllmetry,
    pipecat,
    spring_ai,
    traceloop,
    vercel,
)
from tracegrade.core.reading.dialects.base import Dialect, DialectSpan
from tracegrade.core.reading.dialects.kinds import PERHAPS_LLM, UNSTATED

Content = Literal["input", "output", "prompt", "reply", "documents"]

PLAIN = Dialect()
GENAI = genai.GenAI()
LANGFUSE = langfuse.Langfuse()
LANGFUSE_TRACE = langfuse.LangfuseTrace()
_OPENINFERENCE = openinference.OpenInference()
_OPENLLMETRY = openllmetry.OpenLLMetry()
_ADK = adk.GoogleADK()
_LITELLM_RAW = litellm.LiteLLMRaw()
_SPRING_AI = spring_ai.SpringAI()
_CLAUDE_CODE = claude_code.ClaudeCode()

# Emitters whose attributes are too ordinary to mark a span, by instrumentation scope.
_BY_SCOPE: dict[str, Dialect] = {
    claude_code.SCOPE: _CLAUDE_CODE,
    gemini_cli.SCOPE: gemini_cli.GeminiCLI(),
    livekit.SCOPE: livekit.LiveKit(),
    pipecat.SCOPE: pipecat.Pipecat(),
}
# The first marker that a span carries decides: many emitters add `gen_ai.*` beside their own attributes.
_BY_MARKER: dict[str, Dialect] = {
    openinference.MARKER: _OPENINFERENCE,
    adk.MARKER: _ADK,
    anthropic_sdk.MARKER: anthropic_sdk.ShortenedAnthropic(),
    langfuse.MARKER: LANGFUSE,
    events.INPUT: GENAI,
    mlflow.MARKER: mlflow.MLflow(),
    vercel.MARKER: vercel.Vercel(),
    openllmetry.MARKER: _OPENLLMETRY,
    traceloop.MARKER: traceloop.Traceloop(),
    langsmith.MARKER: langsmith.LangSmith(),
    spring_ai.MARKER: _SPRING_AI,
    spring_ai.OFFERED_TOOLS: _SPRING_AI,
    adk.REQUEST: _ADK,
    "gen_ai.prompt.0.content": _OPENLLMETRY,
    "gen_ai.completion.0.role": _OPENLLMETRY,
    "gen_ai.prompt": _OPENLLMETRY,
    genai.MARKER: GENAI,
}
# Looked for only on spans that carry none of the above.
_BY_RARE_MARKER: dict[str, Dialect] = {
    genkit.MARKER: genkit.Genkit(),
    **dict.fromkeys(livekit.MARKERS, _BY_SCOPE[livekit.SCOPE]),
    **dict.fromkeys(claude_code.MARKERS, _CLAUDE_CODE),
    **dict.fromkeys(("gen_ai.request.model", "gen_ai.response.model", "gen_ai.tool.name"), GENAI),
    **dict.fromkeys((events.OUTPUT, *genai.AGENT_MARKERS), GENAI),
    "gen_ai.completion": _OPENLLMETRY,
    spring_ai.TOOL_NAME: _SPRING_AI,
    **dict.fromkeys((openinference.FIRST_MESSAGE, "input.value", "output.value"), _OPENINFERENCE),
    **dict.fromkeys((*LANGFUSE.input_keys, *LANGFUSE.output_keys, *LANGFUSE.response_model_keys), LANGFUSE),
    **dict.fromkeys((*LANGFUSE_TRACE.input_keys, *LANGFUSE_TRACE.output_keys), LANGFUSE),
}

_MARKED = (*_BY_MARKER.values(), *_BY_RARE_MARKER.values(), *_BY_SCOPE.values())
_ALL = tuple(dict.fromkeys((GENAI, _OPENINFERENCE, _OPENLLMETRY, *_MARKED, LANGFUSE_TRACE, _LITELLM_RAW)))
_CONTENT_PREFIXES = tuple({prefix for dialect in _ALL for prefix in dialect.content_prefixes})
_CONTENT_KEYS = {key for dialect in _ALL for key in dialect.input_keys + dialect.output_keys}
# Attribute -> the dialect that reads it. One that several know belongs to the first.
_READERS = (
    _BY_RARE_MARKER | {key: dialect for dialect in reversed(_ALL) for key in dialect.own_keys()} | _BY_MARKER
)
_READER_KEYS, _RARE_MARKERS = frozenset(_READERS), frozenset(_BY_RARE_MARKER)


@lru_cache(maxsize=4096)
def is_content(key: str) -> bool:
    """Whether an attribute holds messages, documents or tool payloads in some dialect."""
    # A bare word is as likely to be an application's own attribute, which filters must still see.
    return (key in _CONTENT_KEYS and key not in pipecat.BARE_KEYS) or key.startswith(_CONTENT_PREFIXES)


def dialect_of(attributes: Collection[str], span: Any, scope: str) -> Dialect:
    if scope in _BY_SCOPE:
        return _BY_SCOPE[scope]
    if attributes:
        for marker in _BY_MARKER:
            if marker in attributes:
                return _BY_MARKER[marker]
        if found := _RARE_MARKERS.intersection(attributes):
            return next(dialect for marker, dialect in _BY_RARE_MARKER.items() if marker in found)
    # A long prompt pushes out OpenLLMetry's markers, which it sets first.
    if span.dropped_attributes_count and any(key.startswith("gen_ai.prompt.") for key in attributes):
        return _OPENLLMETRY
    return _LITELLM_RAW if span.name == litellm.SPAN_NAME else PLAIN


def other_dialects(span: DialectSpan) -> tuple[Dialect, ...]:
    """Those that also wrote on this span. Two libraries may share one, and applications add their own keys."""
    if span.others is None:
        keys = _READER_KEYS.intersection(span.attributes)
        span.others = _others(span.dialect, keys | {genai.MARKER} if span.logs else keys)
    return span.others


@lru_cache(maxsize=1024)
def _others(own: Dialect, keys: frozenset[str]) -> tuple[Dialect, ...]:
    """A dialect has already tried its own keys, and those of the one that it extends."""
    found = {_READERS[key] for key in keys.difference(own.input_keys, own.output_keys)}
    return tuple(other for other in _ALL if other in found and not isinstance(own, type(other)))


def stated_elsewhere(span: DialectSpan) -> str:
    """The kind of a span whose own dialect does not state one."""
    kinds = (other.kind(span) for other in other_dialects(span))
    return (
        next((kind for kind in kinds if kind not in (None, UNSTATED, PERHAPS_LLM, "chain")), None) or "chain"
    )


def read(span: DialectSpan, content: Content) -> Any:
    """From the span's own dialect, or else from another that wrote on it. Raises CutShort."""
    value = getattr(span.dialect, content)(span)
    if not value and (value is None or value == []):
        for other in other_dialects(span):
            if (found := getattr(other, content)(span)) not in (None, []):
                return found
    return value
