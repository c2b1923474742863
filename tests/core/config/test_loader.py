from pathlib import Path

import pytest

from tracegrade.core.config.document import YamlDocument
from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.loader import parse_config
from tracegrade.core.errors import BadInput
from tracegrade.core.traces.model import Trace

GRADER = "graders:\n  g: {type: contains, text: x}\n"
BOMB = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def passes(spec, output):
    grader = build_graders(parse_config(f"graders:\n  g: {spec}".encode()))["g"]
    return grader.grade(Trace(trace_id="t", output=output)).verdict == "pass"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("monitor: {}", "1: monitor: unknown key; did you mean `monitors`?"),
        ("kafka:\n  topic: [a]", "2: kafka.topic: unknown key; did you mean `topics`?"),
        (
            "graders:\n  g:\n    type: contains\n    txet: a",
            "4: graders.g.txet: unknown key; did you mean `text`?",
        ),
        (
            "graders:\n  g: {type: contians}",
            "2: graders.g: unknown type `contians`; did you mean `contains`?",
        ),
        ("graders:\n  g: {text: a}", "2: graders.g: add the key `type`"),
        (GRADER + "  g: {type: exact}", "3: `g` is already set on line 2"),
        (GRADER + "monitors:\n  m: {scope: trace}", "4: monitors.m: add the key `graders`"),
        (GRADER + "monitors:\n  m:\n    graders: [h]", "5: monitors.m.graders: there is no grader 'h'"),
        (
            GRADER + "monitors:\n  m:\n    graders: [g]\n    where: {servce: a}",
            "6: monitors.m.where: a trace has no",
        ),
        (
            GRADER + "monitors:\n  m:\n    graders: [g]\n    sampling: {rate: 5}",
            "6: monitors.m.sampling.rate: must",
        ),
        (
            GRADER + "monitors:\n  m:\n    graders: [g]\n    sampling: {boost: [{when: {}, rte: 1}]}",
            "6: monitors.m.sampling.boost[0].rte: unknown key; did you mean `rate`?",
        ),
        (
            GRADER + "monitors:\n  m:\n    graders: [g]\n    sampling: {boost: [{when: {failed: h}}]}",
            "6: monitors.m.sampling.boost: `failed` names 'h'",
        ),
        ("graders:\n  feedback: {type: exact}", "2: graders.feedback: "),
        ("retention: {ledger: 99999999999w}", "1: retention.ledger: a duration is at most 36500d"),
        ("retention: {ledger: soon}", "1: retention.ledger: 'soon' is not a duration"),
        ("mapping:\n  input: $.a[", "2: mapping.input: not a valid JSONPath"),
        ("kafka:\n\tkeyed: true", "use spaces, not tabs"),
        ("kafka: {}\n---\nkafka: {}", "remove the extra ---"),
        ("kafka: !!python/object:os.system {}", "is not supported"),
        ("- a", "1: a configuration maps sections"),
        ("kafka: &a [*a]", "an alias contains itself"),
        ("kafka: &a {<<: *a}", "an alias contains itself"),
        pytest.param("kafka: " + "\n - " + "- " * 5000, "nested too deeply", id="deep"),
        pytest.param(BOMB, "once its aliases are expanded", id="alias bomb"),
    ],
)
def test_an_error_names_the_file_the_line_the_key_and_the_fix(source, message):
    with pytest.raises(BadInput) as caught:
        parse_config(source.encode(), Path("team.yaml"))
    first = str(caught.value).splitlines()[0]
    assert first.startswith("team.yaml:") and message in first


@pytest.mark.parametrize(
    "text", ["no", "On", "010", "1.10", "1e3", "12:30", "0x1F", "2027-01-02", "1_000", "+1", "42"]
)
def test_text_that_yaml_could_mistake_stays_as_written(text):
    assert passes(f"{{type: contains, text: {text}}}", f"({text})")
    assert not passes(f"{{type: contains, text: {text}}}", "False True 8 1.1 1000.0 750 31")


def test_values_that_may_be_numbers_or_text():
    assert passes("{type: json_path, path: $.a, equals: 010}", {"a": "010"})
    assert not passes("{type: json_path, path: $.a, equals: 010}", {"a": 8})
    assert passes("{type: json_path, path: $.a, equals: 1.50}", {"a": 1.5})
    assert passes("{type: contains, text: a, negate: yes}", "b")
    assert YamlDocument(b'a: "\\ud83d\\ude00"\nno: ~').data == {"a": "😀", "no": None}


def test_a_question_needs_no_quotes_between_braces():
    assert YamlDocument(b"{rubric: Is it polite?, samples: 3}").data == {
        "rubric": "Is it polite?",
        "samples": 3,
    }


def test_anchors_merges_and_empty_sections():
    config = parse_config(
        b"x-base: &base {ledger: 1h, samples: 1d}\nretention: {<<: *base, ledger: 2h}\nmonitors:\n"
    )
    assert (config.retention.ledger, config.retention.samples, config.monitors) == (7200, 86400, {})
