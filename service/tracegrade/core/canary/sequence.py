"""A confidence sequence on how much worse the candidate is. Its limits hold at all times at once.

Each limit is a one-sided normal mixture (Howard, Ramdas, McAuliffe and Sekhon, 2021), with an estimated
variance. Arrays have an entry for each step, or a row of them for each side.
"""

from typing import NamedTuple

import numpy as np

from tracegrade.core.canary.evidence import Array, CanaryEvidence, Pairs, Sums
from tracegrade.core.canary.model import CANDIDATE, STABLE

FALSE_WORSE = 0.01  # that an equal canary is ever called worse, by any grader
FALSE_CLEAR = 0.05  # that one which is worse by the whole margin is ever cleared
LEAST_INDEPENDENT = 30  # on each side, in equal users or sessions; a mean needs more
LEAST_INDEPENDENT_NUMBERS = 100

MOST_UNANSWERED = 0.05  # of a side: errors, and units that wait for a judge
MOST_MISSING = 0.5  # of a side, with unknown verdicts
MOST_MISSING_GAP = 0.1  # between the sides
MOST_MISSING_NUMBERS_GAP = 0.03  # a missing number might have been any size, so nothing bounds its effect

_WORSE_TUNING = 1.5  # the lower limit is tightest for a difference of this many margins
_LEAST_TUNING = 0.01
# Few failures cannot show how they cluster, so a side leans on both, and both on a typical correlation.
_TYPICAL_CORRELATION = 0.3
_LEANING = 10  # in failures
# While few failures are expected their count is skewed, and the pooled variance alone would be too small.
# With a third of a side's own, the test follows the likelihood ratio. Numbers may stay skewed for long.
_OWN_SPREAD, _OWN_SPREAD_NUMBERS = 1 / 3, 1 / 2
_SKEW_FADES = 6  # independent failures
_TINY = 1e-300


class Test(NamedTuple):
    margin: float
    graders: int = 1  # that share the chance of a false `worse`
    numbers: bool = False
    higher_is_better: bool = False

    @property
    def least_independent(self) -> int:
        return LEAST_INDEPENDENT_NUMBERS if self.numbers else LEAST_INDEPENDENT

    def below(self, variance: Array) -> Array:
        return _width(variance, _WORSE_TUNING * self.margin, FALSE_WORSE / self.graders)

    def above(self, variance: Array) -> Array:
        """A canary is cleared only by all graders, so they need not share this chance."""
        return _width(variance, self.margin, FALSE_CLEAR)


class Looks(NamedTuple):
    """What was known after each step."""

    verdicts: Array
    values: Array
    independent: Array
    missing: Array
    unanswered: Array
    difference: Array
    variance_if_equal: Array
    variance_at_margin: Array
    hidden: Array  # how much worse the candidate would be if the missing verdicts all told against it
    lower: Array
    upper: Array
    too_many_missing: Array
    worse: Array
    cleared: Array


def look(evidence: CanaryEvidence, test: Test) -> Looks:
    balance, steps = evidence.balance, evidence.sums
    plain = Sums(*(column.cumsum(axis=1) for column in steps))
    pairs = Pairs(*(column.cumsum(axis=1) for column in evidence.pairs))

    def balanced(column: Array, power: int = 1) -> Array:
        return (column * balance**power).cumsum(axis=1)

    weight = balanced(steps.w)
    values = _ratio(balanced(steps.wy), weight)
    size = _ratio(weight**2, balanced(steps.ww, 2))  # in equal, independent verdicts, before clustering
    companions = _ratio(2 * pairs.ww, plain.ww)  # a verdict's fellows in its cluster
    independent = size / (1 + companions)
    if evidence.thinly_clustered:  # n verdicts with no two from one user speak for about n²/4 users, no more
        independent = np.minimum(independent, pairs.drawn**2 / 4)
    own, correlation = _spread(plain, pairs, test.numbers)
    effect = np.maximum(1 + correlation * companions, evidence.least_effect)
    per_verdict = effect / np.maximum(size, 1e-9)

    # A side that has been lucky also looks steady, so each limit takes its variance from what it must rule out.
    pooled = _ratio((own * size).sum(axis=0), size.sum(axis=0))
    if test.numbers:
        scale = np.maximum(abs(values[STABLE]), 1e-12)
        at_margin = np.maximum(own, pooled)
        at_margin[CANDIDATE] *= (1 + test.margin) ** 2
        own_share = _OWN_SPREAD_NUMBERS
    else:
        scale, at_margin = 1.0, np.maximum(own, _spread_at_margin(values, size, test.margin))
        pooled = np.maximum(pooled, 1 / (1 + size.sum(axis=0)))
        # With clusters, the measured correlation already grows with a side's bad luck. Without, nothing does.
        few_failures = np.exp(-pooled / per_verdict.max(axis=0) / _SKEW_FADES)
        own_share = _OWN_SPREAD * np.maximum(few_failures, 1 / effect.max(axis=0) ** 2)
    difference = (values[CANDIDATE] - values[STABLE]) / scale * (-1 if test.higher_is_better else 1)
    variance_if_equal = ((own_share * own + (1 - own_share) * pooled) * per_verdict).sum(axis=0) / scale**2
    variance_at_margin = (at_margin * per_verdict).sum(axis=0) / scale**2

    unknown, errors = balanced(steps.unknown_w), balanced(steps.error_w)
    answered = 1 - np.clip(_ratio(plain.waiting, plain.sampled), 0, 1)
    missing = 1 - answered * (1 - _ratio(unknown + errors, weight + unknown + errors))
    unanswered = 1 - answered * (1 - _ratio(errors, weight + unknown + errors))
    gap = missing[CANDIDATE] - missing[STABLE]
    too_many_missing = (
        (unanswered.max(axis=0) > MOST_UNANSWERED)
        | (missing.max(axis=0) > MOST_MISSING)
        | (abs(gap) > (MOST_MISSING_NUMBERS_GAP if test.numbers else MOST_MISSING_GAP))
    )
    # The candidate's excess counts as failures, and the stable side's as passes.
    hidden = np.where(gap > 0, gap * (1 - values[CANDIDATE]), -gap * values[STABLE]) * (not test.numbers)

    lower = difference - test.below(variance_if_equal)
    upper = difference + test.above(variance_at_margin)
    enough = independent.min(axis=0) >= test.least_independent
    within_margin = upper + hidden < test.margin
    return Looks(
        *(plain.decided, values, independent, missing, unanswered),
        *(difference, variance_if_equal, variance_at_margin, hidden, lower, upper, too_many_missing),
        worse=enough & (lower > 0) & (upper >= test.margin),
        cleared=enough & within_margin & ~too_many_missing,
    )


def growth_needed(looks: Looks, test: Test) -> float | None:
    """How many times the present evidence would decide, if the difference stayed as it is."""
    growth = np.geomspace(1, 1e4, 400)
    difference = looks.difference[-1]
    worse = difference > test.below(looks.variance_if_equal[-1] / growth)
    cleared = difference + looks.hidden[-1] + test.above(looks.variance_at_margin[-1] / growth) < test.margin
    decides = (worse | cleared) & (growth * looks.independent[:, -1].min() >= test.least_independent)
    return float(growth[decides][0]) if decides.any() else None


def _width(variance: Array, tuned_for: float, chance: float) -> Array:
    variance, mixing = np.maximum(variance, 1e-24), max(tuned_for, _LEAST_TUNING) ** 2
    odds = np.log1p(np.sqrt((variance + mixing) / variance) / (2 * chance))
    return np.sqrt(2 * (variance + mixing) * variance / mixing * odds)


def _spread(sums: Sums, pairs: Pairs, numbers: bool) -> tuple[Array, Array]:
    """Each side's variance for one verdict, and the correlation between two of one cluster."""
    mean = _ratio(sums.wy, sums.w)
    variance = np.maximum(_ratio(sums.wyy, sums.w) - mean**2, 0)
    as_sampled = _ratio(sums.wwyy - 2 * mean * sums.wwy, sums.ww) + mean**2
    covariance = _ratio(pairs.ww_product - mean * pairs.ww_sum + mean**2 * pairs.ww, pairs.ww)
    own = np.where(variance > 1e-12 * mean**2, _ratio(covariance, variance), 0)
    worth = pairs.drawn * (0.25 if numbers else np.minimum(mean, 1 - mean))
    shown = np.clip(own, 0, 1) * worth
    pooled = (shown.sum(axis=0) + _TYPICAL_CORRELATION * _LEANING) / (worth.sum(axis=0) + _LEANING)
    leaning = (shown + pooled * _LEANING) / (worth + _LEANING)
    return np.maximum(variance, as_sampled), np.maximum(own, leaning)


def _spread_at_margin(rates: Array, size: Array, margin: float) -> Array:
    """The variances of the two rates that fit best while lying a margin apart."""
    stable = _ratio((rates * size).sum(axis=0) - margin * size[CANDIDATE], size.sum(axis=0))
    stable = np.clip(stable, 0, 1 - margin)
    apart = np.array([stable, stable + margin])
    return apart * (1 - apart)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.where(bottom > 0, top, 0) / np.maximum(bottom, _TINY)
