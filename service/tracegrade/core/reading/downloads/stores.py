"""Tells which trace store a JSON object came from."""

from typing import Any

from tracegrade.core.reading.downloads import jaeger, langfuse
from tracegrade.core.reading.downloads.otlp_shapes import Json, decode_resources
from tracegrade.core.traces.model import Decoded

# An object with none of these keys is no download, which is all that the usual record is asked.
MARKS = frozenset(
    {"batches", "resourceSpans", "trace", "result", "data", "traceID", "observations", "startTime"}
)
_RESOURCE_KEYS = ("scopeSpans", "instrumentationLibrarySpans", "scope_spans", "instrumentation_library_spans")
_PAGE_KEYS = frozenset({"data", "meta", "total", "limit", "offset", "errors"})


def page_items(value: Json) -> list[Any] | None:
    """The entries of one page of Jaeger's or Langfuse's API."""
    items = value.get("data")
    return items if isinstance(items, list) and value.keys() <= _PAGE_KEYS else None


def decode_download(value: Json) -> Decoded | None:
    """None if the object is no store's. Raises BadInput."""
    # Tempo's second API wraps OTLP in `trace`, and Jaeger's third in `result`.
    for holder in (value, value.get("trace"), value.get("result")):
        if isinstance(holder, dict) and _are_resources(
            held := holder.get("resourceSpans") or holder.get("batches")
        ):
            return decode_resources(held)
    if jaeger.is_trace(value):
        return jaeger.decode_trace(value)
    if langfuse.is_trace(value):
        return langfuse.decode_trace(value)
    if langfuse.is_observation(value):
        return langfuse.decode_observation(value)
    return None


def _are_resources(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(each, dict) and not each.keys().isdisjoint(_RESOURCE_KEYS) for each in value
    )
