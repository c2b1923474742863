"""From the evidence of each grader to one decision, with its reason."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import numpy as np

from tracegrade.core.canary.evidence import CanaryEvidence
from tracegrade.core.canary.model import CANDIDATE, STABLE, Decision, GraderDecision, Side, signed
from tracegrade.core.canary.sequence import MOST_UNANSWERED, Looks, Test, growth_needed, look
from tracegrade.core.formats import percent

_SIDE_NAMES = "the stable side", "the candidate"


def decide(grader: str, evidence: CanaryEvidence, test: Test) -> GraderDecision:
    """More verdicts from one user settle nothing, so a heavy one would keep the question open for ever.

    Then the other users decide. They cannot clear a candidate that fails the heavy one.
    """
    whole = _decide(grader, evidence, test)
    if whole.decision != "undecided" or whole.difference is None or evidence.tempered is None:
        return whole
    tempered, looks = _decide(grader, evidence.tempered, test), look(evidence, test)
    if tempered.decision != "worse" and _missing_reason(looks):
        return whole
    against = min(whole.difference, _worsening(tempered.candidate, whole.candidate, test)) + looks.hidden[-1]
    if tempered.decision == "not_worse" and against >= test.margin / 2:
        whole.verdicts_needed = None
        whole.reason = "within the margin for most users, but not for a few who send much of the traffic"
        return whole
    tempered.reason += ", counting only a fair share of the heaviest users' verdicts"
    return tempered


def _worsening(before: Side, after: Side, test: Test) -> float:
    if before.value is None or after.value is None:
        return math.inf
    scale = max(abs(before.value), 1e-12) if test.numbers else 1.0
    return (after.value - before.value) / scale * (-1 if test.higher_is_better else 1)


def _decide(grader: str, evidence: CanaryEvidence, test: Test) -> GraderDecision:
    """By all the evidence. Since the limits hold at all times, earlier answers need not be remembered."""
    result = GraderDecision(
        grader=grader,
        compares="mean" if test.numbers else "failure_rate",
        decision="undecided",
        margin=test.margin,
        reason="the two sides have no verdicts from the same period",
        stable=Side(0, None, 0.0),
        candidate=Side(0, None, 0.0),
    )
    if not len(evidence.minutes):
        return result
    looks = look(evidence, test)
    result.stable, result.candidate = _side(looks, STABLE), _side(looks, CANDIDATE)
    result.start, result.end = _moment(evidence.minutes[0]), _moment(evidence.minutes[-1] + 1)
    if not (result.stable.verdicts and result.candidate.verdicts):
        result.reason = _missing_reason(looks) or result.reason
        return result
    widest = math.inf if test.numbers else 1.0
    lower, upper = max(-widest, float(looks.lower[-1])), min(widest, float(looks.upper[-1]))
    result.difference = round(float(looks.difference[-1]), 6)
    result.interval = round(lower, 6), round(upper, 6)
    if looks.worse[-1] or looks.cleared[-1]:
        result.decision, reached = ("worse", looks.worse) if looks.worse[-1] else ("not_worse", looks.cleared)
        result.decided_after = int(looks.verdicts[CANDIDATE, reached.argmax()])
        result.reason = (
            f"worse by at least {signed(lower, result.compares)[1:]}"
            if looks.worse[-1]
            else f"at worst {signed(upper, result.compares)}, within the margin"
        )
    else:
        result.verdicts_needed, result.reason = _still_needed(looks, test, result.candidate.verdicts)
    return result


def overall(graders: Sequence[GraderDecision]) -> tuple[Decision, str]:
    """One grader is enough for `worse`. Only all of them together give `not_worse`."""
    decision: Decision
    for decision in ("worse", "undecided"):
        if found := [each for each in graders if each.decision == decision]:
            return decision, "; ".join(f"{each.grader}: {each.reason}" for each in found)
    return "not_worse", "every grader is within its margin"


def first_decided(evidence: Mapping[str, CanaryEvidence], tests: Mapping[str, Test]) -> int | None:
    """The minute after which someone who asked all along would have had a decision."""
    minutes = np.unique(np.concatenate([each.minutes for each in evidence.values()]))
    worse, cleared = np.zeros(len(minutes), bool), np.ones(len(minutes), bool)
    for grader, each in evidence.items():
        looks = look(each, tests[grader])
        steps = np.searchsorted(each.minutes, minutes, "right")  # 0 before the grader's first
        worse |= np.append(False, looks.worse)[steps]
        cleared &= np.append(False, looks.cleared)[steps]
    decided = minutes[worse | cleared]
    return int(decided[0]) if len(decided) else None


def _side(looks: Looks, side: int) -> Side:
    verdicts = int(looks.verdicts[side, -1])
    value = float(f"{looks.values[side, -1]:.6g}") if verdicts else None
    return Side(verdicts, value, round(float(looks.missing[side, -1]), 6))


def _still_needed(looks: Looks, test: Test, verdicts: int) -> tuple[int | None, str]:
    if missing := _missing_reason(looks):
        return None, missing
    growth = growth_needed(looks, test)
    if growth is None:
        return None, "the verdicts vary too much, or come from too few users, for this margin"
    more = max(10, int(float(f"{verdicts * (growth - 1):.2g}")))
    reason = f"about {more:,} more of the candidate's verdicts are needed"
    independent = looks.independent[:, -1]
    if independent.min() < test.least_independent:
        name = _SIDE_NAMES[independent.argmin()]
        reason += (
            f" (those of {name} are worth {independent.min():.0f} separate users or sessions, "
            f"and nothing is decided before {test.least_independent})"
        )
    return more, reason


def _missing_reason(looks: Looks) -> str | None:
    if not looks.too_many_missing[-1] and looks.hidden[-1] <= 0.01:
        return None
    stable, candidate = map(percent, looks.missing[:, -1].tolist())
    cause = "errors, or wait for a judge" if looks.unanswered[:, -1].max() > MOST_UNANSWERED else "unknown"
    return f"{candidate} of the candidate's verdicts and {stable} of the stable side's are missing: they are {cause}"


def _moment(minute: int) -> datetime:
    return datetime.fromtimestamp(int(minute) * 60, UTC)
