"""Graders of text: `contains`, `regex` and `pii`."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from tracegrade.core.grading.base import OneOrMore, ValueSpec, either, failing, passing
from tracegrade.core.grading.fields import Field
from tracegrade.core.grading.revisions import FIRST_DETECTED, detectors_revision
from tracegrade.core.grading.values import searchable_texts
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.redaction.detectors import DETECTORS, Kind
from tracegrade.core.redaction.scanner import kinds_in
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.patterns import Pattern


class ContainsSpec(ValueSpec):
    type: Literal["contains"]
    text: OneOrMore[Annotated[str, pydantic.Field(min_length=1)]] = pydantic.Field(min_length=1)
    match: Literal["any", "all"] = "any"
    ignore_case: bool = False
    negate: bool = False

    def compile(self, field: Field) -> Callable[[Any], Verdict]:
        fold, wants_all = self.ignore_case, self.match == "all"
        needles = [text.casefold() if fold else text for text in self.text]
        what = repr(self.text[0]) if len(self.text) == 1 else f"{self.match} of {self.text}"
        found, absent = either(
            self.negate, f"{field.name} contains {what}", f"{field.name} does not contain {what}"
        )

        def test(value: Any) -> Verdict:
            text = value if type(value) is str else "\n".join(searchable_texts(value))
            if fold:
                text = text.casefold()
            for needle in needles:
                if (needle in text) != wants_all:
                    return absent if wants_all else found
            return found if wants_all else absent

        return test


class RegexSpec(ValueSpec):
    type: Literal["regex"]
    pattern: Pattern
    ignore_case: bool = False
    negate: bool = False

    def compile(self, field: Field) -> Callable[[Any], Verdict]:
        source = self.pattern.source
        search = Pattern(f"(?i){source}").search if self.ignore_case else self.pattern.search
        found, absent = either(
            self.negate, f"{field.name} matches {source}", f"{field.name} does not match {source}"
        )

        def test(value: Any) -> Verdict:
            matched = search(value) if type(value) is str else any(map(search, searchable_texts(value)))
            return found if matched else absent

        return test


class PiiSpec(ValueSpec):
    type: Literal["pii"]
    detect: OneOrMore[Kind] = pydantic.Field(list(DETECTORS), min_length=1)

    first_defaults: ClassVar = {"detect": FIRST_DETECTED}

    @property
    def revision(self) -> int:
        return detectors_revision(self.detect)

    def compile(self, field: Field) -> Callable[[Any], Verdict]:
        clean = passing(f"{field.name} holds no private value")

        def test(value: Any) -> Verdict:
            kinds = kinds_in(as_text(value), self.detect)
            return (
                failing(f"{field.name} holds a private value: {', '.join(sorted(kinds))}") if kinds else clean
            )

        return test
