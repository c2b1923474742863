"""The `choices` and `failing` keys of the graders that give labels."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints

from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.stats.measures import MAX_LABEL_LENGTH, MAX_LABELS
from tracegrade.core.traces.embedded_json import as_text


def _spelled(value: Any) -> Any:
    """YAML reads `5` and `true` as a number and a boolean."""
    return as_text(value) if isinstance(value, int | float) else value


Label = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=MAX_LABEL_LENGTH, pattern=r"^[^\x00-\x1f]*$"
    ),
    BeforeValidator(_spelled),
]


def check_choices(choices: Sequence[str], failing: Sequence[str]) -> None:
    if len(choices) >= MAX_LABELS:
        raise ValueError(f"`choices` holds at most {MAX_LABELS - 1} labels")
    if len({choice.casefold() for choice in choices}) < len(choices):
        raise ValueError("`choices` names a label twice; case does not tell labels apart")
    for label in failing:
        if choices and label not in choices:
            raise ValueError(f"`failing` names {label!r}, which is not among `choices`")


def labelled(label: str, failing: Collection[str], explanation: str = "") -> Verdict:
    if failing and label.casefold() in map(str.casefold, failing):
        return Verdict("fail", 0.0, explanation, label=label)
    return Verdict("pass", 1.0 if failing else None, explanation, label=label)
