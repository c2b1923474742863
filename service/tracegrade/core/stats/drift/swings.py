"""How far the mix of a field's values usually swings. Only that much of a rise is put down to the mix.

A swing is a change of mix that came back, and it is usual once it has happened twice. So the daily cycle is
excused, and the promotion of a version that was bad all along is not.
"""

from collections.abc import Mapping
from math import sqrt

from msgspec import Struct

DAY = 24 * 60

_FIRST_CYCLE = DAY * 3 // 2  # until then a daily swing cannot have shown itself
_SAME_SWING = DAY // 2
_MEMORY = 22 * DAY  # three weekends
_KEPT = 4
_NOISE = 4.5  # standard errors of independent verdicts, which is about two if they come in sessions
_TAKEOVER_GAIN = 0.25
_TAKEOVER_REST = 0.4  # the other values have shrunk to this part of their share

Sizes = Mapping[str, float]  # verdicts, by value
Rates = Mapping[str, float]  # by value, over the rate of the learned mix


class Mix(Struct, array_like=True, gc=False):
    """An hour or more of traffic."""

    minute: int
    sizes: dict[str, float]

    def lift(self, rates: Rates) -> float:
        """What the mix alone multiplies the rate by."""
        total = sum(size * rates.get(value, 1.0) for value, size in self.sizes.items())
        return total / sum(self.sizes.values())

    def noise(self, rates: Rates) -> float:
        """How far chance takes the lift."""
        lift = self.lift(rates)
        squares = sum(size * (rates.get(value, 1.0) - lift) ** 2 for value, size in self.sizes.items())
        return _NOISE * sqrt(squares) / sum(self.sizes.values())


class Swings(Struct):
    first: Mix
    young: bool = True
    rising: Mix | None = None  # the worst since the last one that came back
    peaks: list[Mix] = []  # the worst of those that came back
    founding: list[int] = []  # the minutes of the first cycle's peaks
    ceiling: float = 1.0  # the lift of the usual swing
    reach: float = 1.0  # the ceiling or, while young, the furthest that the mix may be swinging

    def learn(self, mix: Mix, rates: Rates) -> None:
        self.young = mix.minute - self.first.minute < _FIRST_CYCLE
        lift, worst = mix.lift(rates), self.rising or mix
        height = worst.lift(rates)
        if lift >= height or mix.minute - worst.minute > _MEMORY:
            self.rising = mix
        elif height - lift > max(mix.noise(rates), (height - 1) / 2):
            self._add_peak(worst, rates)
            self.rising = mix
        self.peaks = [peak for peak in self.peaks if mix.minute - peak.minute <= _MEMORY]
        self.peaks.sort(key=lambda peak: -peak.lift(rates))
        del self.peaks[_KEPT:]

        # A swing of the first cycle is taken to have been there before, too.
        usual = [peak for rank, peak in enumerate(self.peaks) if rank or peak.minute in self.founding]
        self.ceiling = max([1.0, *(peak.lift(rates) - peak.noise(rates) for peak in usual)])
        self.reach = max(self.ceiling, height, lift, 1 / lift) if self.young else self.ceiling

    def _add_peak(self, peak: Mix, rates: Rates) -> None:
        for known in self.peaks:
            if abs(peak.minute - known.minute) < _SAME_SWING:
                if peak.lift(rates) > known.lift(rates):
                    known.sizes = peak.sizes
                return
        self.peaks.append(Mix(peak.minute, peak.sizes))
        if self.young and not is_takeover(self.first.sizes, peak.sizes):
            self.founding.append(peak.minute)


def is_takeover(before: Sizes, after: Sizes) -> bool:
    """Whether one value has pushed out most of the others."""
    if not before or not after:
        return False
    value = max(after, key=after.__getitem__)
    was, now = before.get(value, 0.0) / sum(before.values()), after[value] / sum(after.values())
    return now - was >= _TAKEOVER_GAIN and 1 - now <= (1 - was) * _TAKEOVER_REST
