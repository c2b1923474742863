"""Reads a unit's dimensions. Their values become metric labels, so they are few, short and redacted."""

from collections.abc import Iterable

from tracegrade.core.pipeline.dimensions import MAX_VALUES, NO_VALUE, OTHER, Dimensions
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.filters import FieldPath
from tracegrade.core.traces.model import Trace

_MAX_LENGTH = 80
_DAY = 86400


class DimensionReader:
    def __init__(self, paths: Iterable[FieldPath], redactor: Redactor) -> None:
        self._fields = [_FieldReader(path, redactor) for path in paths]

    def of(self, trace: Trace, time: float) -> Dimensions:
        return tuple([(field.name, field.value(trace, time)) for field in self._fields])


class _FieldReader:
    def __init__(self, path: FieldPath, redactor: Redactor) -> None:
        self.name = path.source
        self._path = path
        self._redactor = redactor
        self._names: dict[str, str] = {}
        self._day = 0.0

    def value(self, trace: Trace, time: float) -> str:
        value = self._path.value(trace)
        if not isinstance(value, str | int | float) or value == "":
            return NO_VALUE
        text = str(value)
        if text not in self._names:
            if time // _DAY > self._day:  # forget daily, so that a new model finds room
                self._day, self._names = time // _DAY, {}
            if len(self._names) >= MAX_VALUES:
                return OTHER
            personal = text in (trace.user_id, trace.session_id)
            name = self._redactor.pseudonym(text) if personal else self._redactor.text(text)
            self._names[text] = name[:_MAX_LENGTH].replace("\x00", "\ufffd")
        return self._names[text]
