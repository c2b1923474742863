"""What shapes a judge's verdicts besides its own entry under `graders`."""

from pydantic import JsonValue

from tracegrade.core.grading.revisions import StoredSpec, stored_form
from tracegrade.core.schema import Section


class JudgeSettings(Section):
    """Its defaults are those that stored specifications leave out, so they never change."""

    provider: str
    model: str
    instructions: str
    redaction: dict[str, JsonValue]  # recorded only: traces are redacted before a grader sees them
    max_tokens: int = 2048
    max_input_chars: int = 300_000
    parameters: dict[str, JsonValue] = {}

    def stored(self) -> StoredSpec:
        return stored_form(self, {})
