"""The kinds of incident, and all that reports, pages and the search for a cause need to know of each."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tracegrade.adapters.store.incidents import Incident
from tracegrade.core.formats import amount, percent
from tracegrade.core.pipeline.effects import ProfiledVerdict
from tracegrade.features.monitoring.shifts import outcome_of


class Measure(NamedTuple):
    """What an incident is about, unit by unit."""

    of: Callable[[ProfiledVerdict], float | None]  # 1 or 0, or a number; None leaves the unit out
    numbers: bool = False
    falling: bool = False  # it went down
    against_target: bool = False  # it is compared with `rate_before`, not with the past


class IncidentKind(NamedTuple):
    title: str
    before: str  # what `rate_before` is
    rate: str  # what `rate_after` and `rate_now` are
    listed: str  # what its traces are
    outcomes: tuple[str, ...]  # of those traces' verdicts; empty if they are only the incident's own examples
    measure: Callable[[Incident], Measure] | None  # None if the cause does not lie in the traffic
    can_be_accepted: bool = True


def _passed(verdict: ProfiledVerdict) -> float | None:
    return {"pass": 1.0, "fail": 0.0}.get(verdict.verdict)


def _is_missing(verdict: ProfiledVerdict) -> float:
    return float(verdict.verdict not in ("pass", "fail"))


def _shifted(incident: Incident) -> Measure:
    shift = incident.shift
    assert shift
    return Measure(partial(outcome_of, shift), numbers=shift.is_number, falling=not shift.rising)


def figure_of(rate: float | None, incident: Incident) -> str:
    """One of the incident's rates, which for a shift may be a mean."""
    return amount(rate) if incident.shift and incident.shift.is_number else percent(rate)


KINDS = {
    "drift": IncidentKind(
        title="Pass rate dropped",
        before="Learned baseline",
        rate="Pass rate",
        listed="Failing traces",
        outcomes=("fail",),
        measure=lambda _: Measure(_passed, falling=True),
    ),
    "objective": IncidentKind(
        title="Below the objective",
        before="Objective",
        rate="Pass rate",
        listed="Failing traces",
        outcomes=("fail",),
        measure=lambda _: Measure(_passed, falling=True, against_target=True),
        can_be_accepted=False,
    ),
    "missing": IncidentKind(
        title="Verdicts are missing",
        before="Usually missing",
        rate="Missing",
        listed="Traces with no verdict",
        outcomes=("unknown", "error"),
        measure=lambda _: Measure(_is_missing),
    ),
    "shift": IncidentKind(
        title="Something shifted",
        before="Before",
        rate="Level",
        listed="Examples",
        outcomes=(),
        measure=_shifted,
    ),
    "new_topic": IncidentKind(
        title="New topic",
        before="Share before",
        rate="Share",
        listed="Examples",
        outcomes=(),
        measure=None,
        can_be_accepted=False,
    ),
    "judge_drift": IncidentKind(
        title="The judge drifted",
        before="Agreement at first",
        rate="Agreement",
        listed="Traces that the judge now grades differently",
        outcomes=(),
        measure=None,
    ),
}
