"""Graders that compare values: `exact` and `json_path`."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import UNSET
from pydantic import JsonValue

from tracegrade.core.grading.base import CodeSpec, ValueSpec, either, failing, passing
from tracegrade.core.grading.fields import Field, FieldName
from tracegrade.core.grading.grader import Check
from tracegrade.core.grading.revisions import StoredSpec
from tracegrade.core.grading.values import as_json, same
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.traces.model import Trace
from tracegrade.core.traces.paths import JsonPath


class _Equals(CodeSpec):
    """`equals: null` asks for null, which is not the same as leaving `equals` out."""

    equals: JsonValue = None

    @property
    def wanted(self) -> Any:
        return self.equals if "equals" in self.model_fields_set else UNSET

    def stored(self) -> StoredSpec:
        return super().stored() | (
            {} if self.wanted is UNSET else self.model_dump(mode="json", include={"equals"})
        )


class ExactSpec(_Equals):
    type: Literal["exact"]
    of: FieldName = "output"
    ignore_case: bool = False

    @property
    def needs_expected(self) -> bool:
        return self.wanted is UNSET

    def reads(self) -> list[Field]:
        return [Field(self.of)]

    def check(self) -> Check:
        field, reference, fixed = Field(self.of), Field("expected"), self.wanted
        equal = passing(f"{field.name} is as expected")
        different = failing(f"{field.name} differs from what is expected")
        absent = failing(f"{field.name} is absent, but a value is expected")
        not_expected = Verdict("unknown", None, f"expected has no value for {field.name}")

        def check(trace: Trace) -> Verdict:
            expected = reference.read(trace) if fixed is UNSET else fixed
            if isinstance(expected, Verdict):
                return expected
            from_object = False
            if fixed is UNSET and field.path and field.root == "output" and not field.is_whole:
                whole = as_json(expected)
                if (part := field.path.value({"output": whole})) is not UNSET:
                    expected, from_object = part, True
                elif isinstance(whole, dict):
                    return not_expected
            actual = field.read(trace)
            if actual is field.unmatched:
                return absent
            if actual is field.unrecorded and field.is_whole and expected is None:
                return equal
            if isinstance(actual, Verdict):
                return actual
            return equal if self._agree(actual, expected, typed=from_object) else different

        return check

    def _agree(self, actual: Any, expected: Any, typed: bool) -> bool:
        """Unless both come from objects, text stands for the JSON it spells: a CSV cell has no type."""
        if isinstance(actual, str) and isinstance(expected, str):
            actual, expected = actual.strip(), expected.strip()
            if actual == expected or (self.ignore_case and actual.casefold() == expected.casefold()):
                return True
            structure = as_json(expected)
            return isinstance(structure, dict | list) and same(as_json(actual), structure)
        return same(actual, expected) if typed else same(as_json(actual), as_json(expected))


class JsonPathSpec(_Equals, ValueSpec):
    type: Literal["json_path"]
    path: JsonPath
    negate: bool = False

    def compile(self, field: Field) -> Callable[[Any], Verdict]:
        find, wanted, where = self.path.find, self.wanted, f"{self.path.source} in {field.name}"
        not_json = failing(f"{field.name} is not JSON")
        present, absent = either(self.negate, f"{where} is present", f"{where} is absent")
        equal, different = either(self.negate, f"{where} has the given value", f"{where} has another value")

        def test(value: Any) -> Verdict:
            document = as_json(value)
            if document is UNSET:
                return not_json
            matches = find(document)
            if not matches:
                return absent
            if wanted is UNSET:
                return present
            return equal if any(same(match, wanted) for match in matches) else different

        return test
