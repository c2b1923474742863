"""How a group's part of some weighted units moved over time."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

Direction = Literal["rising", "falling", "steady", "unknown"]

STEPS = 12

_LEAST_UNITS = 10
_DEVIATIONS = 3.0  # many groups are looked at together
_LEAST_RATIO = 1.5


def trend(
    times: Sequence[float], weights: Sequence[float], start: float, end: float, early_share: float = 0.5
) -> tuple[list[float], Direction]:
    """The weight in each of equal steps, and whether the second half has clearly more or less than the first.

    `early_share` is the part of the weight that a steady group would have in the first half.
    """
    if end <= start:
        return [], "unknown"
    steps = np.histogram(times, STEPS, (start, end), weights=weights)[0]
    first, second = steps[: STEPS // 2].sum(), steps[STEPS // 2 :].sum()
    first, second = first * (1 - early_share), second * early_share
    chance = np.linalg.norm(weights) * (early_share * (1 - early_share)) ** 0.5
    beyond_chance = abs(second - first) > _DEVIATIONS * chance
    direction: Direction = "steady"
    if np.count_nonzero(weights) < _LEAST_UNITS:
        direction = "unknown"
    elif beyond_chance and max(first, second) >= _LEAST_RATIO * min(first, second):
        direction = "rising" if second > first else "falling"
    return steps.round(1).tolist(), direction
