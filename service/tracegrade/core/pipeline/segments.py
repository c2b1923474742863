"""A unit's dimensions and a verdict's label. These become metric labels, so they are few, short and redacted."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import structs

from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline.admitted_values import AdmittedValues
from tracegrade.core.pipeline.dimensions import MAX_VALUES, NO_VALUE, OTHER, Dimensions
from tracegrade.core.pipeline.doubted_values import Doubts
from tracegrade.core.pipeline.parsed_trace import ParsedTrace
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.filters import FieldPath
from tracegrade.core.traces.model import Trace

CONTENT = "(content)"  # stands for every value that is not the name of a kind

_MAX_LENGTH = 80
# Five words, a sentence's end, a second line, JSON, or a sentence in a script with no spaces.
_PROSE = re.compile(
    r"(\S+\s+){4}\S|[?!。？！]|\n.|^\s*[{\[]\s*[\"'{]|[\u3040-\u30ff\u3400-\u9fff]{12}|[\u0e00-\u0e7f]{30}"
)
_DAY = 86400
_COMMON, _MOST_WAITING = 5, 500  # a label seen this often, among so many others, finds room late


def stand_ins(value: str) -> list[str]:
    """The other names that a unit with this value may be counted under. A list of values counts as none."""
    return [OTHER, CONTENT, NO_VALUE, value[:_MAX_LENGTH]]


def may_hide(name: str, value: str) -> bool:
    """Whether the count of `name` is likely to hold units that have `value`."""
    return name in (OTHER, value[:_MAX_LENGTH])


class DimensionReader:
    def __init__(self, paths: Iterable[FieldPath], redactor: Redactor, admitted: AdmittedValues) -> None:
        self._fields = [_FieldReader(path, redactor, admitted) for path in paths]

    def of(self, trace: Trace, time: float, parsed: ParsedTrace | None = None) -> Dimensions:
        """`parsed` gives the details that `trace` was read without."""
        return tuple([(field.name, field.value(trace, time, parsed)) for field in self._fields])


class LabelGuard:
    """A label may be read from the trace, and it outlives the content."""

    def __init__(self, redactor: Redactor, admitted: AdmittedValues | None) -> None:
        """Without `admitted` nothing is doubted: a run's labels stay with its cases, and reach no metric."""
        self._admitted = admitted
        self._redactor = redactor
        self._namers: dict[str, _Namer] = {}  # by grader version

    def safe(
        self, grader: Grader, verdict: Verdict, trace: Trace, parsed: ParsedTrace | None = None
    ) -> Verdict:
        if verdict.label is None or verdict.label in grader.stated_labels:
            return verdict
        if grader.version not in self._namers:
            field = str(grader.spec.get("of", "category"))
            doubts = Doubts(field, self._admitted, grader.quotes_content) if self._admitted else None
            self._namers[grader.version] = _LabelNamer(self._redactor, doubts)
        time = parsed.time if parsed else trace.time.timestamp() if trace.time else 0
        name = self._namers[grader.version].name(verdict.label, trace, time, parsed)
        return verdict if name == verdict.label else structs.replace(verdict, label=name)


class _FieldReader:
    def __init__(self, path: FieldPath, redactor: Redactor, admitted: AdmittedValues) -> None:
        self.name = path.source
        self._path = path
        is_free_text = path.source.removeprefix("$.") not in ("model", "service", "kind")
        doubts = Doubts(path.source, admitted) if is_free_text else None
        self._namer = _Namer(redactor, is_free_text, doubts, path.source)

    def value(self, trace: Trace, time: float, parsed: ParsedTrace | None) -> str:
        value = self._path.value(trace)
        if not isinstance(value, str | int | float) or value == "":
            return NO_VALUE
        return self._namer.name(str(value), trace, time, parsed)


class _Namer:
    """What the values of one field, or the labels of one grader, are counted under."""

    def __init__(
        self, redactor: Redactor, is_free_text: bool, doubts: Doubts | None, field: str = ""
    ) -> None:
        self._redactor = redactor
        self._field = field
        self._names: dict[str, str] = {}
        self._day = 0.0
        self._is_free_text = is_free_text
        self._doubts = doubts

    def name(self, text: str, trace: Trace, time: float, parsed: ParsedTrace | None) -> str:
        # Forget daily, so that a new model finds room and a value in use is admitted again.
        if time // _DAY > self._day:
            self._day, self._names = time // _DAY, {}
        known = self._names.get(text)
        if known is not None and known != CONTENT:
            return known
        if self._is_free_text and (len(text) > 4 * _MAX_LENGTH or _PROSE.search(text)):
            return CONTENT  # not remembered, so that it takes no value's room
        is_suspect = self._is_free_text and not (self._doubts and self._doubts.is_admitted(text))
        if is_suspect and (known or text in (trace.input, trace.output)):
            return CONTENT
        if not known and not self._has_room(text):
            return OTHER
        if text in (trace.user_id, trace.session_id):
            return self._remember(text, self._redactor.pseudonym(text))
        if is_suspect and self._doubts and self._doubts.remain(text, trace, parsed):
            return CONTENT  # not remembered, since later traces may clear it
        name = self._redactor.text_in(self._field, text)
        if is_suspect and _is_quoted(name, trace):
            return CONTENT  # likewise
        if is_suspect and self._holds_a_known_value(name, trace, parsed):
            return self._remember(text, CONTENT)
        if self._doubts:
            self._doubts.admit(text)
        return self._remember(text, name)

    def _remember(self, text: str, name: str) -> str:
        self._names[text] = name[:_MAX_LENGTH].replace("\x00", "\ufffd")
        return self._names[text]

    def _has_room(self, text: str) -> bool:
        return len(self._names) < MAX_VALUES

    def _holds_a_known_value(self, name: str, trace: Trace, parsed: ParsedTrace | None) -> bool:
        known = parsed.known if parsed else self._redactor.known_in(trace)
        return self._redactor.text_in(self._field, name, known) != name


def _is_quoted(name: str, trace: Trace) -> bool:
    """A tenant or an intent may well be mentioned, so only three words or more make a quotation."""
    return len(name.split()) >= 3 and any(name in as_text(said) for said in (trace.input, trace.output))


class _LabelNamer(_Namer):
    """Keeps room for common labels, which one-off values would otherwise shut out for the day."""

    def __init__(self, redactor: Redactor, doubts: Doubts | None) -> None:
        super().__init__(redactor, True, doubts)
        self._waiting = Counter[str]()

    def _has_room(self, text: str) -> bool:
        if super()._has_room(text):
            return True
        if len(self._waiting) >= _MOST_WAITING:
            self._waiting.clear()
        self._waiting[text] += 1
        return self._waiting[text] >= _COMMON and len(self._names) < 2 * MAX_VALUES
