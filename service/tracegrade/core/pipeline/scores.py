"""A verdict as a trace store shows it beside its trace, and what became of a batch of them."""

from msgspec import Struct

from tracegrade.core.pipeline.events import VerdictEvent


class Score(Struct):
    event: VerdictEvent
    span_id: str | None  # None for a verdict on a whole trace or session
    is_graded: bool  # its score says more than whether it passed
    explanation: str | None = None

    @property
    def passed(self) -> bool | None:
        """None if the grader only measures or sorts."""
        return self.event.verdict == "pass" if self.event.rated else None

    @property
    def metadata(self) -> dict[str, str | float]:
        event = self.event
        known: dict[str, str | float | None] = {
            "monitor": event.monitor,
            "grader_version": event.grader_version,
            "judge_model": event.judge_model,
            "weight": event.weight,
        }
        return {key: value for key, value in known.items() if value is not None}


class Delivery(Struct):
    delivered: int = 0
    refused: int = 0  # for good
    missing: list[VerdictEvent] = []  # the store does not have their trace yet
    unsent: list[VerdictEvent] = []  # time ran out, or the store failed part of the way
