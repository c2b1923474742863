"""The `mapping` section: where a team's own log format keeps each field of a trace."""

from functools import cached_property
from typing import Any

from msgspec import UNSET

from tracegrade.core.schema import Section
from tracegrade.core.traces.paths import JsonPath
from tracegrade.core.traces.patterns import Pattern


class RecordMapping(Section):
    trace_id: JsonPath | None = None
    time: JsonPath | None = None
    service: JsonPath | None = None
    session_id: JsonPath | None = None
    user_id: JsonPath | None = None
    model: JsonPath | None = None
    input: JsonPath | None = None
    output: JsonPath | None = None
    expected: JsonPath | None = None
    messages: JsonPath | None = None
    tool_calls: JsonPath | None = None
    documents: JsonPath | None = None
    input_tokens: JsonPath | None = None
    output_tokens: JsonPath | None = None
    duration_ms: JsonPath | None = None
    error: JsonPath | None = None
    error_message: JsonPath | None = None
    name: JsonPath | None = None
    attributes: dict[str, JsonPath] = {}
    tool_error_matches: Pattern | None = None  # a tool whose result has a match has failed

    @cached_property
    def _fields(self) -> dict[str, JsonPath]:
        paths = {name: getattr(self, name) for name in type(self).model_fields}
        return {name: path for name, path in paths.items() if isinstance(path, JsonPath)}

    def apply(self, record: dict[str, Any]) -> dict[str, Any]:
        """A plain record. Top-level keys that no path reads keep their usual meaning."""
        mapped: dict[str, Any] = {}
        read = set()
        for name, path in self._fields.items():
            if matches := path.find(record):
                is_list = name in ("messages", "tool_calls", "documents") and not isinstance(matches[0], list)
                mapped[name] = matches if len(matches) > 1 or (is_list and not path.singular) else matches[0]
                read.add(path.field)
        for name, path in self.attributes.items():
            if (value := path.value(record)) is not UNSET:
                mapped.setdefault("attributes", {})[name] = value
        if "attributes" in mapped and isinstance(own := record.get("attributes"), dict):
            mapped["attributes"] = own | mapped["attributes"]
        return {key: value for key, value in record.items() if key not in read} | mapped
