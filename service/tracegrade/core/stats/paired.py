"""Whether two runs over the same cases differ."""

from collections.abc import Sequence
from fractions import Fraction
from math import erfc, gcd, lcm, sqrt

from msgspec import Struct

from tracegrade.core.stats.intervals import Interval, Z

_MAX_EXACT_WORK = 50_000_000  # additions; past it there are so many cases that the normal curve serves


class PairedTest(Struct, frozen=True):
    difference: float  # the mean of after minus before
    interval: Interval  # 95%
    p_value: float  # two-sided


def mcnemar(broke: int, fixed: int) -> float:
    """The exact two-sided p-value."""
    from scipy.special import bdtr

    if broke == fixed:
        return 1.0
    return min(1.0, 2 * float(bdtr(min(broke, fixed), broke + fixed, 0.5)))


def paired_test(differences: Sequence[float]) -> PairedTest:
    """Takes each case's pass fraction after minus before, unchanged cases included.

    The p-value is the sign-flip test's, which for single verdicts is McNemar's.
    """
    if not differences:
        return PairedTest(0.0, (-1.0, 1.0), 1.0)
    padded = len(differences) + 2  # as if one more case had broken and one more been fixed
    centre = sum(differences) / padded
    margin = Z * sqrt(((sum(d * d for d in differences) + 2) / padded - centre**2) / padded)
    interval = max(-1.0, centre - margin), min(1.0, centre + margin)
    return PairedTest(sum(differences) / len(differences), interval, _sign_flip(differences))


def _sign_flip(differences: Sequence[float]) -> float:
    fractions = {d: Fraction(d).limit_denominator(10_000) for d in set(differences)}
    denominator = lcm(*(fraction.denominator for fraction in fractions.values()))
    steps = [int(fractions[d] * denominator) for d in differences if fractions[d]]
    if len({abs(step) for step in steps}) <= 1:
        return mcnemar(sum(step < 0 for step in steps), sum(step > 0 for step in steps))
    unit = gcd(*steps)
    smaller_side = min(sum(s for s in steps if s > 0), -sum(s for s in steps if s < 0)) // unit
    if smaller_side * len(steps) > _MAX_EXACT_WORK:
        return erfc(abs(sum(differences)) / sqrt(2 * sum(d * d for d in differences)))

    import numpy as np

    chances = np.zeros(smaller_side + 1)  # of each total that the cases flipped to one side can have
    chances[0] = 1.0
    for step in steps:
        size = abs(step) // unit
        chances[size:] += chances[:-size]
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))
