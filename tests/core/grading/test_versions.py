import subprocess
import sys

import pytest

from tests.support.graders import grader, rebuilt

JUDGE = "{type: judge, rubric: Be right.}"


@pytest.mark.parametrize(
    "entry",
    [
        "{type: exact, equals: null}",
        "{type: contains, text: a, of: $.input}",
        "{type: regex, pattern: a}",
        "{type: json_path, path: $.a, equals: {price: 1.10}}",
        "{type: json_schema, schema: {maximum: 1.10}}",
        "{type: range, max: 3}",
        "{type: no_error}",
        "{type: pii, detect: email}",
        "{type: tools, required: [a, {name: b, arguments: {n: 1.10}, schema: {type: object}}]}",
        "{type: judge, builtin: grounded, threshold: 1, samples: 3}",
    ],
)
def test_a_stored_spec_rebuilds_the_same_version(entry):
    original = grader(entry)
    assert rebuilt(original.spec).version == original.version


def test_a_spec_leaves_defaults_out():
    assert grader("{type: contains, text: sorry, negate: true}").spec == {
        "type": "contains",
        "text": ["sorry"],
        "negate": True,
    }


def test_what_shapes_a_verdict_changes_the_version():
    variants = [
        grader(JUDGE),
        grader("{type: judge, rubric: Be kind.}"),
        grader("{type: judge, rubric: Be right., threshold: 0.5}"),
        grader("{type: judge, rubric: Be right., samples: 3}"),
        grader("{type: judge, rubric: Be right., sees: output}"),
        grader(JUDGE, "judge: {model: claude-sonnet-5-6}"),
        grader(JUDGE, "judge: {provider: vertex}"),
        grader(JUDGE, "judge: {parameters: {output_config: {effort: low}}}"),
        grader(JUDGE, "redaction: {enabled: false}"),
        grader("{type: json_path, path: $.a}"),
        grader("{type: json_path, path: $.a, equals: null}"),
    ]
    assert len({variant.version for variant in variants}) == len(variants)


def test_nothing_else_does(tmp_path):
    (tmp_path / "rubric.md").write_bytes(b"\xef\xbb\xbfBe right.\r\n")
    variants = [
        grader("{type: judge, rubric_file: rubric.md}", directory=tmp_path),
        grader(
            "{type: judge, rubric: Be right., samples: 1, sees: [input, $.output], model: claude-haiku-5-5}"
        ),
        grader("{type: judge, rubric: Be right., examples: {must_pass: [{output: a}]}}"),
        grader(JUDGE, "judge: {base_url: 'http://127.0.0.1:9', timeout: 1s, budget: {usd_per_day: 1}}"),
    ]
    assert {variant.version for variant in variants} == {grader(JUDGE).version}


def test_reading_a_configuration_imports_no_heavy_library():
    code = "import sys, tracegrade.core.config.graders; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"anthropic", "jsonschema", "jsonpath_ng", "genai_prices"} & set(modules.split())
