"""Where the core leans on a library's particulars, and what it must leave as it found it."""

import csv
import io
import operator
import re

from jsonpath_ng.ext import arithmetic, parse
from stdnum import numdb

from tracegrade.core.files.csv_rows import csv_rows
from tracegrade.core.redaction.detectors import IBAN_COUNTRIES
from tracegrade.core.redaction.substitutes import Substitutes
from tracegrade.core.traces.paths import JsonPath


def test_our_paths_match_with_re2_and_other_users_of_the_library_do_not():
    rows = [{"a": "é"}, {"a": "1"}, {"a": 1}, {}]
    assert JsonPath(r"$[?(@.a =~ '^\\pL$')]").find(rows) == [{"a": "é"}]  # `re` has no \pL
    assert JsonPath(r"$[?(@.a == 1 || @.a =~ '^\\pL$')].a").find(rows) == ["é", 1]
    assert [match.value for match in parse("$[?(@.a =~ '(?=1)')].a").find(rows)] == ["1"]  # RE2 has no (?=


def test_our_paths_multiply_only_numbers_and_the_library_is_unchanged():
    product = JsonPath("$.a * $.b")
    assert (product.find({"a": 2, "b": 3}), product.find({"a": "x", "b": 3})) == ([6], [])
    assert arithmetic.OPERATOR_MAP["*"] is operator.mul


def test_a_long_cell_is_read_whatever_limit_the_process_had():
    before = csv.field_size_limit(1000)
    try:
        [(_, row)] = csv_rows(io.BytesIO(b"output\n" + b"x" * 200_000), "long.csv", ["output"])
    finally:
        csv.field_size_limit(before)
    assert len(row["output"]) == 200_000


def test_iban_lengths_are_those_of_the_registry():
    registry = {
        country: 4 + sum(map(int, re.findall(r"\d+", facts["bban"])))
        for _, country, _, facts, _ in numdb.get("iban").prefixes
    }
    assert {name: length for length, names in IBAN_COUNTRIES.items() for name in names.split()} == registry


def test_a_letter_that_only_folds_to_ascii_makes_no_iban():
    assert Substitutes(b"key").iban("DK50 0040 0440 1162 43")
    assert Substitutes(b"key").iban("D\N{KELVIN SIGN}50 0040 0440 1162 43") is None
