"""What a `shift` incident is about, unit by unit."""

from tracegrade.core.pipeline.effects import TOOL_FIELD, ProfiledVerdict
from tracegrade.core.stats.shift.alarm import Shift
from tracegrade.core.stats.shift.stretch import LOWEST_SCORE


def outcome_of(shift: Shift, verdict: ProfiledVerdict) -> float | None:
    """None where the unit says nothing of it."""
    match shift.of:
        case "value":
            return verdict.number
        case "score":
            return verdict.number if (verdict.number or 0) > LOWEST_SCORE else None
        case "label":
            return None if verdict.label is None else float(verdict.label == shift.name)
        case "unknown":
            return None if verdict.verdict == "error" else float(verdict.verdict == "unknown")
        case "tool":
            called = f"{TOOL_FIELD}{shift.name}" in verdict.attributes
            return None if verdict.tool_calls is None else float(called)
        case "tool_calls":
            return verdict.tool_calls


def restating_fields(shift: Shift, verdicts: list[ProfiledVerdict]) -> set[str]:
    """Fields that only say what moved again, such as the attribute that a `category` reads. They are no cause."""
    if shift.is_of_tools:
        return {f"{TOOL_FIELD}{shift.name}"}
    same: set[str] = set()
    other: set[str] = set()
    for verdict in verdicts:
        said = verdict.label or (None if verdict.number is None else f"{verdict.number:.15g}")
        for field, value in verdict.attributes.items():
            if said and not said.startswith("(") and not value.startswith("("):
                (same if value.casefold() == said.casefold() else other).add(field)
    return same - other
