"""Shares a monitor's judge calls evenly between the two sides of a canary.

Like the rest of sampling, it goes by the unit's side and by earlier traffic, never by the draw.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tracegrade.core.pipeline.sampling import quantise
from tracegrade.core.traces.filters import FieldPath
from tracegrade.core.traces.model import Trace

_LEAST_MULTIPLIER = 0.1  # the busier side still has alerts to feed
_LEAST_UNITS = 5
_HALF_LIFE = 2000  # units
_GONE_AFTER = 40  # of a side's usual gaps. Sessions arrive in runs, so long gaps are common.


class Sides(NamedTuple):
    field: str
    stable: str
    candidate: str


def spellings(value: str) -> set[str]:
    """How a typed value may read once a trace's value has been made text."""
    return {value, value.capitalize()} if value in ("true", "false") else {value}


class Shares:
    """One canary's multipliers on the probability of being judged."""

    def __init__(self) -> None:
        self._units = [0.0, 0.0]
        self._calls = [0.0, 0.0]  # that each side would get without sharing
        self._absent_for = [0, 0]  # units of the other side since this one's last

    def multiplier(self, side: int, probability: float) -> float:
        """Ask once for each unit. The two sides together never get more calls than they would have."""
        units, calls, other = self._units, self._calls, 1 - side
        if sum(units) >= 2 * _HALF_LIFE:
            units[:], calls[:] = [each / 2 for each in units], [each / 2 for each in calls]
        units[side] += 1
        calls[side] += probability
        self._absent_for[side] = 0
        self._absent_for[other] += 1
        other_is_gone = self._absent_for[other] * units[other] / sum(units) > _GONE_AFTER
        if min(units) < _LEAST_UNITS or not min(calls) or other_is_gone:
            return 1.0
        each = min(sum(calls) / 2, *units)
        return max(_LEAST_MULTIPLIER, quantise(each / calls[side]))


class Sharing:
    """The canaries that are being watched on one monitor. The first that has both its sides running applies."""

    def __init__(self) -> None:
        self.canaries: dict[Sides, tuple[FieldPath, dict[str, int], Shares]] = {}

    def watch(self, canaries: Iterable[Sides]) -> None:
        self.canaries = {sides: self.canaries.get(sides) or _follow(sides) for sides in canaries}

    def applied(self, unit: Trace, probability: float, factor: float) -> tuple[float, float]:
        """The probability of being judged, and the factor that gives the largest weight on the unit's side."""
        chosen = 1.0
        for path, side_of, shares in self.canaries.values():
            if (side := side_of.get(str(path.value(unit)))) is not None:
                multiplier = shares.multiplier(side, probability)
                chosen = multiplier if chosen == 1 else chosen
        if chosen == 1:
            return probability, factor
        return min(1.0, quantise(probability * chosen, 3)), factor * min(chosen, 1.0)


def _follow(sides: Sides) -> tuple[FieldPath, dict[str, int], Shares]:
    side_of = {text: side for side, value in enumerate(sides[1:]) for text in spellings(value)}
    return FieldPath(sides.field), side_of, Shares()
