"""Segment names. They become metric labels, so they are few, short and redacted."""

from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.filters import FieldPath
from tracegrade.core.traces.model import Trace

_MAX_NAMES = 100
_MAX_LENGTH = 80
_DAY = 86400


class Segments:
    def __init__(self, path: FieldPath | None, redactor: Redactor) -> None:
        self._path = path
        self._redactor = redactor
        self._names: dict[str, str] = {}
        self._day = 0.0

    def of(self, trace: Trace, time: float) -> str:
        if self._path is None:
            return ""
        value = self._path.value(trace)
        if not isinstance(value, str | int | float) or value == "":
            return "(none)"
        text = str(value)
        if text not in self._names:
            if time // _DAY > self._day:  # forget daily, so that a new model finds room
                self._day, self._names = time // _DAY, {}
            if len(self._names) >= _MAX_NAMES:
                return "(other)"
            personal = text in (trace.user_id, trace.session_id)
            name = self._redactor.pseudonym(text) if personal else self._redactor.text(text)
            self._names[text] = name[:_MAX_LENGTH].replace("\x00", "\ufffd")
        return self._names[text]
