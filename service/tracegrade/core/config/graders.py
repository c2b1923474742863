"""The configured graders, ready to run."""

from tracegrade.core.config.model import Config
from tracegrade.core.grading.grader import Grader


def build_graders(config: Config) -> dict[str, Grader]:
    # What shapes a judge's verdicts besides its own entry. Defaults are left out so that versions
    # stay as they are when a key is added.
    judging = {
        "provider": config.judge.provider,
        "model": config.judge.model,
        **config.judge.model_dump(
            include={"max_tokens", "max_input_chars", "parameters"}, exclude_defaults=True
        ),
        "redaction": config.redaction.model_dump(mode="json", exclude_defaults=True),
    }
    return {name: spec.build(name, judging) for name, spec in config.graders.items()}
