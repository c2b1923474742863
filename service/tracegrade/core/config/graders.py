"""The configured graders, ready to run."""

from tracegrade.core.config.model import Config
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.revisions import FIRST_DETECTED, detectors_revision, stored_form


def build_graders(config: Config) -> dict[str, Grader]:
    rules = config.redaction
    if not rules.enabled and "detect" not in rules.model_fields_set:
        rules = rules.model_copy(update={"detect": FIRST_DETECTED})  # a default that is unused shapes nothing
    revision = detectors_revision(rules.detect if rules.enabled else ())
    judging = config.judge.grader_settings(stored_form(rules, {"detect": FIRST_DETECTED}, revision))
    return {name: spec.build(name, judging) for name, spec in config.graders.items()}
