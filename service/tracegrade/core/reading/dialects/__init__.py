"""One module for each way that instrumentation libraries describe LLM work."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

from tracegrade.core.reading.dialects import (
    adk,
    anthropic_sdk,
    events,
    genai,
    langfuse,
    litellm,
    mlflow,
    openinference,
    openllmetry,
    traceloop,
    vercel,
)
from tracegrade.core.reading.dialects.base import Dialect

PLAIN = Dialect()
GENAI = genai.GenAI()
_OPENINFERENCE = openinference.OpenInference()
_OPENLLMETRY = openllmetry.OpenLLMetry()
_ADK = adk.GoogleADK()
_LITELLM_RAW = litellm.LiteLLMRaw()

# The first marker that a span carries decides: many emitters add `gen_ai.*` beside their own attributes.
_BY_MARKER: dict[str, Dialect] = {
    openinference.MARKER: _OPENINFERENCE,
    adk.MARKER: _ADK,
    anthropic_sdk.MARKER: anthropic_sdk.ShortenedAnthropic(),
    events.INPUT: GENAI,
    langfuse.MARKER: langfuse.Langfuse(),
    mlflow.MARKER: mlflow.MLflow(),
    vercel.MARKER: vercel.Vercel(),
    openllmetry.MARKER: _OPENLLMETRY,
    traceloop.MARKER: traceloop.Traceloop(),
    adk.REQUEST: _ADK,
    "gen_ai.prompt.0.content": _OPENLLMETRY,
    "gen_ai.completion.0.role": _OPENLLMETRY,
    "gen_ai.prompt": _OPENLLMETRY,
    genai.MARKER: GENAI,
    "gen_ai.request.model": GENAI,
    "gen_ai.tool.name": GENAI,
    events.OUTPUT: GENAI,
    openinference.FIRST_MESSAGE: _OPENINFERENCE,
    "input.value": _OPENINFERENCE,
}

_ALL = (*_BY_MARKER.values(), _LITELLM_RAW)
_CONTENT_PREFIXES = tuple({prefix for dialect in _ALL for prefix in dialect.content_prefixes})
_CONTENT_KEYS = {key for dialect in _ALL for key in dialect.input_keys + dialect.output_keys}


@lru_cache(maxsize=4096)
def is_content(key: str) -> bool:
    """Whether an attribute holds messages, documents or tool payloads in some dialect."""
    return key in _CONTENT_KEYS or key.startswith(_CONTENT_PREFIXES)


def dialect_of(attributes: Collection[str], span: Any) -> Dialect:
    for marker in _BY_MARKER:
        if marker in attributes:
            return _BY_MARKER[marker]
    # A long prompt pushes out OpenLLMetry's markers, which it sets first.
    if span.dropped_attributes_count and any(key.startswith("gen_ai.prompt.") for key in attributes):
        return _OPENLLMETRY
    return _LITELLM_RAW if span.name == litellm.SPAN_NAME else PLAIN
