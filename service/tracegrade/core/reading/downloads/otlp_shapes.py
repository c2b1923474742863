"""Builds the parts of an OTLP/JSON request from plain values, and decodes it."""

from typing import Any

import msgspec

from tracegrade.core.reading.otlp.requests import decode_otlp
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.model import Decoded

Json = dict[str, Any]
_VALUE_KEYS = {bool: "boolValue", int: "intValue", float: "doubleValue"}


def pairs(attributes: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items() if value is not None]


def resource_spans(resource: Json, scope: str, span: Json) -> Json:
    scoped = {"scope": {"name": scope}, "spans": [span]}
    return {"resource": {"attributes": pairs(resource)}, "scopeSpans": [scoped]}


def decode_resources(resources: Any) -> Decoded:
    return decode_otlp(msgspec.json.encode({"resourceSpans": resources}), "traces", "json")


def _value(value: Any) -> Json:
    if key := _VALUE_KEYS.get(type(value)):
        return {key: value}
    return {"stringValue": as_text(value)}
