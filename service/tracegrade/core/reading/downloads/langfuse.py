"""Langfuse's traces with their observations, and rows of observations, as the spans that its SDK sends."""

import re
from hashlib import blake2b
from typing import Any

from tracegrade.core.errors import BadInput
from tracegrade.core.reading.downloads.otlp_shapes import Json, decode_resources, pairs, resource_spans
from tracegrade.core.reading.records.fields import trace_identifier
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.model import Decoded
from tracegrade.core.traces.times import parse_time

_SPAN_ID = re.compile("[0-9a-f]{16}")
_STAND_IN_TRACE_ID = "1" * 32
_OBSERVATION_KEYS = frozenset({"id", "traceId", "type", "startTime"})
_ATTRIBUTES = {
    "providedModelName": "langfuse.observation.model.name",
    "model": "langfuse.observation.model.name",
    "level": "langfuse.observation.level",
    "statusMessage": "langfuse.observation.status_message",
    "promptName": "langfuse.observation.prompt.name",
    "promptVersion": "langfuse.observation.prompt.version",
}
_SHARED_ATTRIBUTES = {
    "sessionId": "session.id",
    "userId": "user.id",
    "environment": "langfuse.environment",
    "release": "langfuse.release",
    "version": "langfuse.version",
    "tags": "langfuse.trace.tags",
}


def is_observation(value: Json) -> bool:
    return value.keys() >= _OBSERVATION_KEYS


def is_trace(value: Json) -> bool:
    """A row of the traces table lists only the ids of its observations, and is read as a record."""
    observations = value.get("observations")
    if not isinstance(observations, list):
        return False
    if observations:
        return all(isinstance(each, dict) and "startTime" in each and "id" in each for each in observations)
    return isinstance(value.get("trace"), dict)


def decode_observation(row: Json) -> Decoded:
    return _decode(row["traceId"], _service([row]), [_span(row, row.get("parentObservationId"))])


def decode_trace(value: Json) -> Decoded:
    """The UI puts the trace beside its observations; the API puts them inside it."""
    trace = value["trace"] if isinstance(value.get("trace"), dict) else value
    observations = value["observations"]
    trace_id = trace.get("id") or next((each.get("traceId") for each in observations), None)
    root_id = f"trace {trace_id}"
    spans = [_span(each, each.get("parentObservationId") or root_id) for each in observations]
    start = _nanoseconds(trace, "timestamp") or min((each["startTimeUnixNano"] for each in spans), default=0)
    attributes = _shared_attributes(trace, "trace") | {
        "langfuse.trace.input": _content(trace, "input"),
        "langfuse.trace.output": _content(trace, "output"),
    }
    root = {
        "traceId": _STAND_IN_TRACE_ID,
        "spanId": _span_id(root_id),
        "name": trace.get("name") or "",
        "startTimeUnixNano": start,
        "endTimeUnixNano": max([start, *(each["endTimeUnixNano"] for each in spans)]),
        "attributes": pairs(attributes),
    }
    return _decode(trace_id, _service([trace, *observations]), [root, *spans])


def _decode(given_id: Any, service: Any, spans: list[Json]) -> Decoded:
    """Langfuse's trace ids are any text, which OTLP cannot carry. Scores can go back only under the same id."""
    try:
        trace_id = trace_identifier(given_id)
    except ValueError as error:
        raise BadInput(f"the Langfuse trace's id {error}") from None
    decoded = decode_resources([resource_spans({"service.name": service}, "langfuse-sdk", s) for s in spans])
    for fragment in decoded.fragments:
        fragment.trace_id = trace_id
    for rejection in decoded.rejections:
        rejection.trace_id = trace_id
    return decoded


def _span(observation: Json, parent: Any) -> Json:
    attributes = {name: observation[key] for key, name in _ATTRIBUTES.items() if observation.get(key)}
    for side in ("input", "output"):
        attributes[f"langfuse.observation.{side}"] = _content(observation, side)
    attributes["langfuse.observation.type"] = str(observation.get("type") or "span").lower()
    attributes["langfuse.observation.usage_details"] = _usage(observation)
    start = _nanoseconds(observation, "startTime")
    return {
        "traceId": _STAND_IN_TRACE_ID,
        "spanId": _span_id(observation["id"]),
        "parentSpanId": _span_id(parent) if parent else "",
        "name": observation.get("name") or "",
        "startTimeUnixNano": start,
        "endTimeUnixNano": _nanoseconds(observation, "endTime") or start,
        "attributes": pairs(attributes | _shared_attributes(observation, "observation")),
    }


def _content(row: Json, side: str) -> Any:
    """The UI's downloads encode even a text as JSON."""
    return maybe_json(row.get(side), '"')


def _usage(observation: Json) -> Any:
    """The older `usage` has zeros where nothing was counted."""
    if details := maybe_json(observation.get("usageDetails")):
        return details
    usage = observation.get("usage")
    if not isinstance(usage, dict) or usage.get("unit") not in (None, "TOKENS"):
        return None
    return {side: usage[side] for side in ("input", "output") if usage.get(side)} or None


def _shared_attributes(row: Json, level: str) -> Json:
    attributes = {name: row[key] for key, name in _SHARED_ATTRIBUTES.items() if row.get(key)}
    for key, value in _metadata(row).items():
        if not isinstance(value, dict | list):
            attributes[f"langfuse.{level}.metadata.{key}"] = value
    return attributes


def _service(rows: list[Json]) -> Any:
    for row in rows:
        resource = maybe_json(_metadata(row).get("resourceAttributes"))
        if isinstance(resource, dict) and (name := resource.get("service.name")):
            return name
    return None


def _metadata(row: Json) -> Json:
    metadata = maybe_json(row.get("metadata"))
    return metadata if isinstance(metadata, dict) else {}


def _span_id(given: Any) -> str:
    text = str(given)
    return text if _SPAN_ID.fullmatch(text) else blake2b(text.encode(), digest_size=8).hexdigest()


def _nanoseconds(row: Json, key: str) -> int:
    try:
        return round(parse_time(row[key]).timestamp() * 1e6) * 1000 if row.get(key) else 0
    except ValueError as error:
        raise BadInput(f"`{key}` {error}") from None
