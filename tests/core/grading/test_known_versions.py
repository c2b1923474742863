"""One version, one behaviour.

known_versions.jsonl has a line for each version that an entry has had. Those of release 0.1.0 were written by that
release's own code. Lines are added, and never changed. A version gets a further line when it comes to give a verdict
where it gave an error.
"""

import json
from pathlib import Path

import pytest

from tests.core.grading.behaviour import ENTRIES, MODULE, behaviour, settings
from tests.support.graders import grader, rebuilt
from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.judge import JudgeConfig
from tracegrade.core.config.loader import parse_config
from tracegrade.core.config.model import Config
from tracegrade.core.grading.checks.text import PiiSpec
from tracegrade.core.grading.revisions import DETECTOR_REVISIONS, FIRST_DETECTED
from tracegrade.core.grading.specs import SPEC_TYPES
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.features.configuration import grader_context

LINES = Path(__file__).with_name("known_versions.jsonl").read_text().splitlines()
KNOWN = {known["version"]: known for known in map(json.loads, LINES)}
JUDGE = "{type: judge, rubric: Be right.}"


def assert_behaves(now, then):
    for part, words in now.items():
        for case, (got, had) in enumerate(zip(words.split(), then[part].split(), strict=False)):
            assert got == had, (
                f"{part}[{case}] changed under one version; raise a revision (docs/extending.md)"
            )


def test_every_type_is_watched():
    assert {known["spec"]["type"] for known in KNOWN.values() if known["entry"] in ENTRIES} == set(SPEC_TYPES)


@pytest.mark.parametrize("entry", ENTRIES)
def test_behaviour_and_defaults_change_only_with_the_version(entry, tmp_path):
    (tmp_path / "checks.py").write_text(MODULE)
    config = parse_config(f"graders:\n  g: {entry}".encode(), **grader_context(tmp_path))
    built = build_graders(config)["g"]
    now = {
        "version": built.version,
        "entry": entry,
        "spec": built.spec,
        "settings": settings(config),
        "behaviour": behaviour(built, Redactor(config.redaction, b"key")),
    }
    assert built.version in KNOWN, (
        f"if a new version is meant, add to known_versions.jsonl:\n{json.dumps(now)}"
    )
    then = KNOWN[built.version]
    assert_behaves(now["behaviour"], then["behaviour"])
    kept = {key: now["settings"].get(key) for key in then["settings"]}
    assert kept == then["settings"], (
        "a default changed under one version; put the old one in `first_defaults`"
    )


def test_a_further_line_for_a_version_only_makes_up_errors():
    for earlier in map(json.loads, LINES):
        latest = KNOWN[earlier["version"]]["behaviour"]
        for part, words in earlier["behaviour"].items():
            pairs = zip(words.split(), latest[part].split(), strict=False)
            assert [(had, got) for had, got in pairs if had not in (got, "e")] == []


@pytest.mark.parametrize("version", KNOWN)
def test_every_stored_version_still_builds(version):
    old = rebuilt(KNOWN[version]["spec"])
    assert old.version == version
    if not old.outdated:
        assert_behaves(behaviour(old), KNOWN[version]["behaviour"])


def test_of_the_released_versions_only_those_that_use_a_detector_were_renewed(tmp_path):
    (tmp_path / "checks.py").write_text(MODULE)
    released = [known for known in map(json.loads, LINES) if "release" in known]
    renewed = [old for old in released if grader(old["entry"], directory=tmp_path).version != old["version"]]
    assert {old["spec"]["type"] for old in renewed} == {"pii", "judge"}


@pytest.mark.parametrize(
    ("redaction", "released"),
    [("{enabled: false}", "541569250dd2"), ("{detect: [], patterns: ['B-[0-9]+']}", "7c9c2a4677e9")],
)
def test_a_judge_that_uses_no_detector_keeps_its_released_version(redaction, released):
    assert grader(JUDGE, f"redaction: {redaction}").version == released


def test_a_changed_detector_renews_only_the_graders_that_use_it(monkeypatch):
    def versions():
        using = [grader("{type: pii}"), grader(JUDGE)]
        others = [grader("{type: pii, detect: email}"), grader(JUDGE, "redaction: {enabled: false}")]
        return [each.version for each in using], [each.version for each in others]

    old, (using, others) = grader("{type: pii}"), versions()
    monkeypatch.setitem(DETECTOR_REVISIONS, "phone", DETECTOR_REVISIONS.get("phone", 1) + 1)
    assert not set(versions()[0]) & set(using)
    assert versions()[1] == others
    assert (rebuilt(old.spec).version, rebuilt(old.spec).outdated) == (old.version, True)
    assert not rebuilt(grader("{type: pii}").spec).outdated


def test_a_changed_default_is_a_new_version_and_the_old_value_keeps_the_old_one():
    class FewerKinds(PiiSpec):
        detect: list[str] = ["email"]

    class LongerReplies(JudgeConfig):
        max_tokens: int = 4096

    def judge(section):
        return build_graders(Config(judge=section, graders={"g": {"type": "judge", "rubric": "Be right."}}))[
            "g"
        ]

    first = PiiSpec(type="pii", detect=FIRST_DETECTED).build("g")
    assert FewerKinds(type="pii").build("g").version != first.version
    assert FewerKinds(type="pii", detect=FIRST_DETECTED).build("g").version == first.version
    assert judge(LongerReplies()).version != grader(JUDGE).version
    assert judge(LongerReplies(max_tokens=2048)).version == grader(JUDGE).version
