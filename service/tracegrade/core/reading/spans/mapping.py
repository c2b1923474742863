"""The `spans` section: which span and attribute hold a field, for instrumentation that no dialect reads."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Self

from msgspec import UNSET
from msgspec.structs import replace
from pydantic import BeforeValidator, Field, model_validator

from tracegrade.core.reading.dialects.base import Dialect, DialectSpan
from tracegrade.core.reading.span import Span
from tracegrade.core.schema import Section
from tracegrade.core.traces.embedded_json import as_text, maybe_json
from tracegrade.core.traces.paths import JsonPath
from tracegrade.core.traces.patterns import Pattern

_NO_ERROR = frozenset({"", "false", "0", "none", "null", "ok", "success", "{}", "[]"})


class Place(Section):
    attribute: str = Field(min_length=1)
    span: str | None = None  # its name, in which * stands for any text
    path: JsonPath | None = None  # into the attribute's JSON

    def find(self, span: Span) -> Any:
        """None if this is not the place. Raises CutShort."""
        if self.attribute not in span.attributes or not self._is_named(span):
            return None
        if self.path is None:
            return span.value(self.attribute)
        found = self.path.value(span.json(self.attribute))
        return None if found is UNSET else found

    def is_on(self, span: Span) -> bool:
        return self.attribute in span.attributes and self._is_named(span)

    def _is_named(self, span: Span) -> bool:
        return self.span is None or fnmatchcase(span.raw.name, self.span.replace("[", "[[]"))


class ErrorPlace(Place):
    matches: Pattern | None = None  # without it, any value but the likes of false, null and `ok` is an error

    def error(self, span: Span) -> str | None:
        if (value := self.find(span)) is None:
            return None
        text = as_text(value)
        failed = self.matches.search(text) if self.matches else text.lower() not in _NO_ERROR
        return (text or "the tool failed") if failed else None


def _as_places(value: object) -> object:
    """One place may stand for a list, and an attribute's name for a place."""
    listed = value if isinstance(value, list) else [value]
    return [{"attribute": each} if isinstance(each, str) else each for each in listed]


Places = Annotated[list[Place], BeforeValidator(_as_places)]


class SpanMapping(Section):
    input: Places = []
    output: Places = []
    tool_name: Places = []  # a span that has it is a tool call
    tool_arguments: Places = []
    tool_result: Places = []
    tool_error: Annotated[list[ErrorPlace], BeforeValidator(_as_places)] = []
    ignore: list[str] = []  # attributes, with *, that only look like content or like a tool call

    @model_validator(mode="after")
    def _tool_names_are_whole_attributes(self) -> Self:
        if any(place.path for place in self.tool_name):
            raise ValueError(
                "`tool_name` takes no `path`: name the attribute that holds only the tool's name"
            )
        return self

    @cached_property
    def content_keys(self) -> frozenset[str]:
        places = (*self.input, *self.output, *self.tool_arguments, *self.tool_result)
        return frozenset(place.attribute for place in places)

    def accounts_for(self, key: str) -> bool:
        return key in self.content_keys or any(fnmatchcase(key, pattern) for pattern in self.ignore)

    def mark_tools(self, spans: Iterable[DialectSpan]) -> None:
        for span in spans:
            named = next((place for place in self.tool_name if place.is_on(span)), None)
            has_content = any(place.is_on(span) for place in (*self.tool_arguments, *self.tool_result))
            if named or (span.kind == "tool" and has_content):
                span.kind = "tool"
                span.dialect = ConfiguredTool(self, named, span.dialect)
            if span.kind == "tool" and self.tool_error:
                errors = (place.error(span) for place in self.tool_error if _is_readable(place, span))
                span.failure = next(filter(None, errors), span.failure)

    def declared(self, spans: list[DialectSpan]) -> list[DialectSpan]:
        """Stand-ins for the first span to start that holds the input, and the last to end with the output."""
        found = []
        for side, places in (("input", self.input), ("output", self.output)):
            for place in places:
                holders = [span for span in spans if place.is_on(span) and _holds(place, span)]
                if holders:
                    span = holders[0] if side == "input" else max(holders, key=lambda each: each.end)
                    found.append(replace(span, dialect=Configured(place, side), kind="chain", others=()))
                    break
        return found


def _is_readable(place: Place, span: Span) -> bool:
    """JSON without its end cannot be followed along a path."""
    if place.path is None:
        return True
    value = span.value(place.attribute)
    return not isinstance(value, str) or maybe_json(value, '{["') is not value


def _holds(place: Place, span: Span) -> bool:
    """What is there but unreadable counts, so that it becomes a gap."""
    return not _is_readable(place, span) or place.find(span) is not None


class Configured(Dialect):
    declares = True

    def __init__(self, place: Place, side: str) -> None:
        self._place, self._side = place, side

    def input(self, span: Span) -> Any:
        return _first([self._place], span) if self._side == "input" else None

    def output(self, span: Span) -> Any:
        return _first([self._place], span) if self._side == "output" else None


class ConfiguredTool(Dialect):
    def __init__(self, mapping: SpanMapping, named: Place | None, own: Dialect) -> None:
        self._mapping, self._own = mapping, own
        self.tool_name_keys = (named.attribute,) if named else own.tool_name_keys
        self.tool_id_keys = own.tool_id_keys

    def input(self, span: Span) -> Any:
        found = _first(self._mapping.tool_arguments, span)
        return self._own.input(span) if found is None else found

    def output(self, span: Span) -> Any:
        found = _first(self._mapping.tool_result, span)
        return self._own.output(span) if found is None else found


def _first(places: list[Place], span: Span) -> Any:
    for place in places:
        if (value := place.find(span)) is not None:
            return value if place.path else maybe_json(value)
    return None
