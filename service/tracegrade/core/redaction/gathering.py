"""The first pass over a trace: collecting the personal values that its fields and labels give away."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from tracegrade.core.redaction.detectors import RedactedKind
from tracegrade.core.redaction.field_names import Meaning
from tracegrade.core.redaction.identity import BIRTH_DATES, LABELLED_ID, LOOSELY_LABELLED_ID, PASSPORT
from tracegrade.core.redaction.known import KnownValues
from tracegrade.core.redaction.personal_fields import fields_in, may_hold_fields
from tracegrade.core.redaction.scanner import Scanner, narrowed
from tracegrade.core.redaction.shapes import PrivateValueDetector
from tracegrade.core.redaction.substitutes import Substitutes
from tracegrade.core.traces.model import Trace

_CAPITALISED = r"\p{Lu}\p{Ll}[\pL'-]*"
_LABELLED_NAME = PrivateValueDetector(
    r"(?i:\bmy (?:(?:first|last|full) )?name is |\b(?:ich hei(?:ß|ss)e|mein name ist|me llamo|mi nombre es|meu nome é) "
    r"|\b(?:me chamo|je m['’]appelle|mi chiamo|mijn naam is) |меня зовут "
    r"|\b(?:first|last|full|passenger|customer|patient) name\**:\** ?)"
    rf"({_CAPITALISED}(?: {_CAPITALISED}){{0,2}})",
    lambda _, name, before: name,
)
_LABELLED_LOGIN = PrivateValueDetector(
    r"(?i:\buser[ _]?(?:id|name)(?:[ :*\"'`]|is|be|should|might){1,8})([a-z]+[._][a-z]+[._]?\d*)\b",
    lambda _, login, before: login,
)
_LABELS: dict[PrivateValueDetector, Meaning] = {
    LABELLED_ID: "national_id",
    LOOSELY_LABELLED_ID: "national_id",
    PASSPORT: "passport",
    **dict.fromkeys(BIRTH_DATES, "birth_date"),
    _LABELLED_NAME: "name",
    _LABELLED_LOGIN: "login",
}
_KINDS: dict[Meaning, str] = {"login": "name", "thing": "name", "postcode": "address"}
_SHORTEST_LABELLED = 10  # characters


class Gatherer:
    def __init__(self, kinds: Collection[RedactedKind], substitutes: Substitutes) -> None:
        self._kinds = set(kinds) & {*_LABELS.values(), "address"}
        self._substitutes = substitutes
        self._labelled = Scanner(
            (each for each, kind in _LABELS.items() if _KINDS.get(kind, kind) in kinds), substitutes
        )

    def in_trace(self, trace: Trace) -> KnownValues:
        return self._gather(_fields_of(trace))

    def across_turns(self, turns: Iterable[Trace]) -> KnownValues:
        """In turns that were redacted one by one: what one left standing, and another's fields gave away."""
        fields = list(dict.fromkeys(field for turn in turns for field in _fields_of(turn)))
        known = self._gather(fields)
        if known:
            known.recover_from([text for meaning, text in fields if not meaning])
        return known

    def in_value(self, value: Any) -> KnownValues:
        return self._gather(fields_in(value))

    def may_find(self, text: str) -> bool:
        """A quick test. Text that is no JSON and quotes no field can give a value away only by a label."""
        return may_hold_fields(text) or any(self._labelled.finds(text))

    def _gather(self, fields: Iterable[tuple[Meaning | None, str]]) -> KnownValues:
        known = KnownValues(self._substitutes)
        if not self._kinds:
            return known
        distinct = dict.fromkeys(fields)
        for meaning, text in distinct:
            if meaning and _KINDS.get(meaning, meaning) in self._kinds:
                known.add(meaning, narrowed(text))
        # Second, so that a field's date settles how an ambiguous one in the text is read.
        texts = [text for meaning, text in distinct if not meaning and len(text) >= _SHORTEST_LABELLED]
        for detector, value in self._labelled.finds("\x00".join(texts)):
            known.add(_LABELS[detector], value)
        return known


def _fields_of(trace: Trace) -> Iterator[tuple[Meaning | None, str]]:
    for call in (*trace.tool_calls, *(call for message in trace.messages for call in message.tool_calls)):
        yield "thing", call.name
        yield from fields_in([call.arguments, call.result], call.name)
    texts = [each.content for each in trace.messages] + [each.content for each in trace.documents]
    yield from fields_in(
        [trace.input, trace.output, trace.expected, trace.error_message, trace.attributes, texts]
    )
