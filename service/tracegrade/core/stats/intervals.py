"""95% intervals for unweighted counts: plain, and with repeated judge samples."""

from collections.abc import Sequence
from math import sqrt

Z = 1.959963984540054

Interval = tuple[float, float]


def wilson(hits: float, total: float) -> Interval:
    """With no trials, anything is possible."""
    if total <= 0:
        return 0.0, 1.0
    centre = (hits + Z * Z / 2) / (total + Z * Z)
    margin = Z * sqrt(max(0.0, hits * (total - hits)) / total + Z * Z / 4) / (total + Z * Z)
    return (centre - margin if hits > 0 else 0.0), (centre + margin if hits < total else 1.0)


def repeats_interval(cases: Sequence[tuple[int, int]], passed: float | None = None) -> Interval:
    """Wilson over cases, each `(passing samples, decided samples)`, widened where samples disagree.

    The interval is for the mean pass fraction. Give `passed`, the number of cases that passed by
    vote, to have it around that rate instead. Unanimous samples leave plain Wilson.
    """
    cases = [case for case in cases if case[1]]
    if not cases:
        return 0.0, 1.0
    mean = sum(passes / samples for passes, samples in cases) / len(cases)
    disagreement = sum(
        passes * (samples - passes) / (samples * samples * (samples - 1))
        for passes, samples in cases
        if samples > 1
    ) / len(cases)
    size = float(len(cases))
    if disagreement:
        size *= mean * (1 - mean) / (mean * (1 - mean) + disagreement)
    return wilson((mean if passed is None else passed / len(cases)) * size, size)


def describe_passes(passed: int, total: int, interval: Interval | None = None) -> str:
    """A count with its interval, which is Wilson's unless one is given."""
    if not total:
        return "0/0 passed (no evidence)"
    low, high = interval or wilson(passed, total)
    digits = next((n for n in range(4) if round(low * 100, n) != round(high * 100, n)), 4)
    return f"{passed}/{total} passed (95% CI {low * 100:.{digits}f}–{high * 100:.{digits}f}%)"
