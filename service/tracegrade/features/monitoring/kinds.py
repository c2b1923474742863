"""The kinds of incident, and all that reports, pages and the search for a cause need to know of each."""

from collections.abc import Callable
from typing import NamedTuple

from tracegrade.adapters.store.incidents import Incident
from tracegrade.core.pipeline.effects import ProfiledVerdict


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
    "judge_drift": IncidentKind(
        title="The judge drifted",
        before="Agreement at first",
        rate="Agreement",
        listed="Traces that the judge now grades differently",
        outcomes=(),
        measure=None,
    ),
}
