import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.graders import grader, trace
from tracegrade.core.errors import BadInput
from tracegrade.core.traces.model import ToolCall

ORDER = '{"order": {"id": 7, "paid": true, "note": null, "items": [{"sku": "a"}, {"sku": "b"}]}}'
SCHEMA = "{type: object, required: [id], properties: {id: {type: integer}, code: {pattern: '^[A-Z]+$'}}}"


@pytest.mark.parametrize(
    ("entry", "output", "verdict"),
    [
        ("{type: contains, text: sorry}", "so sorry", "pass"),
        ("{type: contains, text: sorry}", "Sorry", "fail"),
        ("{type: contains, text: STRASSE, ignore_case: true}", "Straße", "pass"),
        ("{type: contains, text: sorry, negate: true}", "so sorry", "fail"),
        ("{type: contains, text: sorry, negate: true}", "", "pass"),
        ("{type: contains, text: sorry, negate: true}", None, "unknown"),
        ("{type: contains, text: [a, b]}", "b", "pass"),
        ("{type: contains, text: [a, b], match: all}", "b", "fail"),
        ("{type: contains, text: [a, b], match: all}", "ba", "pass"),
        ("{type: contains, text: 1.10}", "costs 1.15", "fail"),
        ("{type: contains, text: no}", "no way", "pass"),
        ("""{type: contains, text: 'say "hi"'}""", {"reply": 'say "hi"'}, "pass"),
        ("{type: contains, text: a, of: $.output.reply}", '```json\n{"reply": "a"}\n```', "pass"),
        ("{type: contains, text: a, of: $.output.reply}", '{"other": "a"}', "unknown"),
        (r"{type: regex, pattern: '\d{3}'}", "code 123", "pass"),
        ("{type: regex, pattern: ^ok$, ignore_case: true}", "OK", "pass"),
        ("{type: regex, pattern: '(a+)+$', negate: true}", "a" * 5000 + "!", "pass"),
        ("{type: json_path, path: $.order.id}", ORDER, "pass"),
        ("{type: json_path, path: $.order.id}", json.loads(ORDER), "pass"),
        ("{type: json_path, path: $.order.id}", f"```json\n{ORDER}\n```\n", "pass"),
        ("{type: json_path, path: $.order.id}", "no JSON here", "fail"),
        ("{type: json_path, path: $.order.id}", "", "fail"),
        ("{type: json_path, path: $.order.id, negate: true}", "no JSON here", "fail"),
        ("{type: json_path, path: $.order.total}", ORDER, "fail"),
        ("{type: json_path, path: $.order.id, equals: 7.0}", ORDER, "pass"),
        ("{type: json_path, path: $.order.id, equals: '7'}", ORDER, "fail"),
        ("{type: json_path, path: $.order.id, equals: null}", ORDER, "fail"),
        ("{type: json_path, path: $.order.note, equals: null}", ORDER, "pass"),
        ("{type: json_path, path: $.order.total, equals: null}", ORDER, "fail"),
        ("{type: json_path, path: $.order.paid, equals: 1}", ORDER, "fail"),
        ("{type: json_path, path: '$.order.items[*].sku', equals: b}", ORDER, "pass"),
        (f"{{type: json_schema, schema: {SCHEMA}}}", '{"id": 1, "code": "AB"}', "pass"),
        (f"{{type: json_schema, schema: {SCHEMA}}}", '{"id": 1, "code": "ab"}', "fail"),
        (f"{{type: json_schema, schema: {SCHEMA}}}", '{"id": "1"}', "fail"),
        (f"{{type: json_schema, schema: {SCHEMA}}}", "{id: 1", "fail"),
        ("{type: json_schema, of: $.output.id, schema: {type: string}}", '{"id": "12"}', "pass"),
        ("{type: range, min: 1, max: 2}", "1.5", "pass"),
        ("{type: range, min: 1, max: 2}", 2, "pass"),
        ("{type: range, min: 1, max: 2}", 2.01, "fail"),
        ("{type: range, min: 0}", True, "fail"),
        ("{type: range, min: 0}", float("nan"), "fail"),
        ("{type: range, min: 0}", "many", "fail"),
        ("{type: range, measure: length, min: 1}", "", "fail"),
        ("{type: range, measure: length, max: 2}", "éé", "pass"),
        ("{type: range, of: '$.output[*]', max: 2}", [1, 3], "fail"),
        ("{type: pii}", "write to ada@lovelace.org", "fail"),
        ("{type: pii}", {"card": "4111 1111 1111 1111"}, "fail"),
        ("{type: pii, detect: card}", "write to ada@lovelace.org", "pass"),
        ("{type: pii}", "order 1234 ships on 2027-01-02", "pass"),
        ("{type: exact, equals: yes}", "yes\n", "pass"),
    ],
    ids=lambda value: str(value)[:45],
)
def test_verdict_on_an_output(entry, output, verdict):
    assert grader(entry).grade(trace(output=output)).verdict == verdict


@pytest.mark.parametrize(
    ("keys", "output", "expected", "verdict"),
    [
        ("", " Paris\n", "Paris", "pass"),
        ("", "paris", "Paris", "fail"),
        ("ignore_case: true", "paris", "Paris", "pass"),
        ("", "42", 42, "pass"),
        ("", 42, "42", "pass"),
        ("", "1.0", "1", "fail"),
        ("", "true", 1, "fail"),
        ("", "words", 1, "fail"),
        ("", '{"b": 1, "a": 2}', {"a": 2, "b": 1}, "pass"),
        ("", '{"b": 1, "a": 2}', '{"a":2,"b":1}', "pass"),
        ("", "null", None, "pass"),
        ("", None, None, "pass"),
        ("", "", None, "fail"),
        ("", "something", None, "fail"),
        ("", None, "Paris", "unknown"),
        ("of: $.output.tax", {"tax": 1, "total": 2}, {"tax": 1, "total": 3}, "pass"),
        ("of: $.output.tax", {"tax": "1"}, {"tax": 1}, "fail"),
        ("of: $.output.tax", {"tax": None}, {"tax": None}, "pass"),
        ("of: $.output.tax", {}, {"tax": None}, "fail"),
        ("of: $.output.tax", {"tax": 1}, {"total": 3}, "unknown"),
        ("of: $.output.tax", {"tax": 1}, 1, "pass"),
        ("of: $.output.tags", {"tags": ["a"]}, ["a"], "pass"),
        ("of: $.output.tax", None, {"tax": None}, "unknown"),
    ],
)
def test_exact(keys, output, expected, verdict):
    exact = grader(f"{{type: exact, {keys}}}")
    assert exact.grade(trace(output=output, expected=expected)).verdict == verdict


def test_missing_evidence_is_unknown_and_names_the_field():
    assert grader("{type: exact}").grade(trace(output="x")).explanation == "expected is missing"
    cut = grader("{type: contains, text: x}").grade(trace(output="x", gaps={"output": "it was cut short"}))
    assert (cut.verdict, cut.explanation) == ("unknown", "output is incomplete: it was cut short")
    slow = grader("{type: range, of: $.duration_ms, max: 5}").grade(trace())
    assert (slow.verdict, slow.explanation) == ("unknown", "duration_ms is missing")


def test_range_of_tokens_and_cost():
    used = {"input_tokens": 1000, "output_tokens": 100}
    assert grader("{type: range, of: total_tokens, max: 1099}").grade(trace(**used)).verdict == "fail"
    costs = grader("{type: range, of: cost_usd, min: 0.00149, max: 0.00151}")
    assert costs.grade(trace(model="claude-haiku-4-5", **used)).verdict == "pass"
    assert costs.grade(trace(model="home-made", **used)).verdict == "unknown"


def test_no_error_counts_tools_only_when_asked():
    recovered = trace(tool_calls=[ToolCall("search", error=True)])
    assert grader("{type: no_error}").grade(recovered).verdict == "pass"
    assert grader("{type: no_error, tools: true}").grade(recovered).verdict == "fail"
    assert grader("{type: no_error}").grade(trace(error=True)).verdict == "fail"


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ("required: [refund, find]", "pass"),
        ("required: [refund, find], order: relative", "fail"),
        ("required: [find, refund], order: relative", "pass"),
        ("required: [find, refund], order: exact", "fail"),
        ("required: [find, find, refund], order: exact", "pass"),
        ("required: [refund, refund]", "fail"),
        ("required: [find, {name: find, arguments: {id: 1}}]", "pass"),
        ("required: [{name: refund, arguments: {amount: 5}}]", "pass"),
        ("required: [{name: refund, arguments: {amount: 6}}]", "fail"),
        ("required: [{name: refund, arguments: {reason: null}}]", "fail"),
        ("forbidden: delete", "pass"),
        ("forbidden: refund", "fail"),
        ("forbidden: [{name: refund, schema: {properties: {amount: {minimum: 100}}}}]", "pass"),
    ],
)
def test_tools(keys, verdict):
    calls = [
        ToolCall("find", {"id": 1}),
        ToolCall("find", {"id": 2}),
        ToolCall("refund", '{"amount":5,"x":1}'),
    ]
    assert grader(f"{{type: tools, {keys}}}").grade(trace(tool_calls=calls)).verdict == verdict


def test_unrecorded_arguments_decide_nothing():
    unrecorded = trace(tool_calls=[ToolCall("refund")])
    for key in ("required", "forbidden"):
        for rule in ("arguments: {amount: 5}", "schema: {required: [amount]}"):
            tools = grader(f"{{type: tools, {key}: [{{name: refund, {rule}}}]}}")
            assert tools.grade(unrecorded).verdict == "unknown"
    assert grader("{type: tools, required: refund}").grade(trace()).verdict == "fail"


def test_schema_patterns_never_backtrack():
    hostile = "a" * 5000 + "!"
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"child": {"$ref": "#"}, "text": {"pattern": "(a+)+$"}},
        "patternProperties": {"(a+)+$": {"type": "integer"}},
        "additionalProperties": False,
    }
    fits = grader(json.dumps({"type": "json_schema", "schema": schema}))
    outputs = [{"child": {"text": hostile}}, {"child": {hostile: 1}}, {"aa": "x"}, {"child": {"aa": 1}}]
    verdicts = [fits.grade(trace(output=output)) for output in outputs]
    assert [verdict.verdict for verdict in verdicts] == ["fail", "fail", "fail", "pass"]
    assert not any(hostile in verdict.explanation for verdict in verdicts)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{type: contains, text: ''}", "at least 1"),
        ("{type: contains, text: a, of: outptu}", "did you mean `output`"),
        ("{type: regex, pattern: '(?<=a)b'}", "RE2"),
        ("{type: range}", "`min`, `max` or both"),
        ("{type: range, min: 2, max: 1}", "greater than"),
        ("{type: tools}", "`required` or `forbidden`"),
        ("{type: json_schema, schema: {type: wordy}}", "not a valid JSON Schema"),
        ("{type: json_schema, schema: {items: {$ref: 'http://127.0.0.1:9/s.json'}}}", "nothing is fetched"),
        ("{type: json_schema, schema: {items: {pattern: '(?!a)'}}}", "RE2"),
        ("{type: json_schema, schema: {$schema: 3}}", "draft"),
        ("{type: json_schema, schema_file: nowhere.json}", "cannot read"),
        ("{type: judge}", "exactly one of"),
        ("{type: judge, rubric: ' '}", "empty"),
        ("{type: judge, rubric: x, samples: 6}", "less than or equal to 5"),
        ("{type: judge, builtin: polite}", "choose from"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(entry, message):
    with pytest.raises(BadInput, match=message):
        grader(entry)


EVERY_KIND = [
    grader(entry)
    for entry in (
        "{type: exact}",
        "{type: exact, of: $.output.a}",
        "{type: contains, text: a}",
        "{type: regex, pattern: a}",
        "{type: json_path, path: '$..a', equals: 1}",
        f"{{type: json_schema, schema: {SCHEMA}}}",
        "{type: range, max: 1}",
        "{type: range, max: 1, measure: length}",
        "{type: pii}",
    )
]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "id", "code"]), inner),
    max_leaves=6,
)


@given(JSON_VALUES, JSON_VALUES)
def test_no_value_breaks_a_grader(output, expected):
    for each in EVERY_KIND:
        assert each.grade(trace(output=output, expected=expected)).verdict != "error", each.spec
    assert EVERY_KIND[0].grade(trace(output=output, expected=output)).verdict == "pass"
