"""How far the mix of a field's values usually swings. Only that much of a rise is put down to the mix.

A swing is a change of mix that came back, and it is usual once it has happened twice. So the daily cycle is
excused, and the promotion of a version that was bad all along is not. A rollout that was rolled back has come
back too, so a swing that raised an alert must also keep time, by the day or the week.
"""

from collections.abc import Mapping
from math import sqrt

from msgspec import Struct

DAY = 24 * 60

_HOUR, _WEEK = 60, 7 * DAY
FIRST_CYCLE = DAY * 3 // 2  # until then a daily swing cannot have shown itself
_SAME_SWING = DAY // 2
_MEMORY = 22 * DAY  # three weekends
_HABIT = 5  # peaks, after which even alarming ones that keep no time are usual
_EARLY, _LATE = 3 * _HOUR, _HOUR  # around the hours of a peak that keeps time
_OVERSTAY = 2  # times the longest peak
_KEPT_LOWS = 48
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


class Peak(Mix, array_like=True, gc=False):
    """The worst hour of a change of mix that came back."""

    began: int = 0  # the mix was over halfway there from this minute
    ended: int = 0
    alarming: bool = False  # it raised an alert, or would have at another time of day

    def repeats(self, earlier: "Peak", period: int) -> bool:
        shared = min(self.ended, earlier.ended + period) - max(self.began, earlier.began + period)
        return 2 * shared >= max(self.ended - self.began, earlier.ended - earlier.began) - _HOUR

    def is_due(self, minute: int, period: int) -> bool:
        return (minute - self.began + _EARLY) % period <= self.ended - self.began + _EARLY + _LATE


class Swings(Struct):
    first: Mix
    young: bool = True
    rising: Mix | None = None  # the worst since the last one that came back
    alarming: bool = False  # of `rising`
    peaks: list[Peak] = []  # the worst first
    founding: list[int] = []  # the minutes of the first cycle's peaks
    lows: list[tuple[int, float]] = []  # the minute and lift of each hour that was lower than all since
    ceiling: float = 1.0  # the lift of the swing that is usual at this hour
    reach: float = 1.0  # the highest ceiling or, while young, the furthest that the mix may be swinging

    def learn(self, mix: Mix, rates: Rates, *, alarmed: bool) -> None:
        """`alarmed` says that an alert was firing that did not allow for this mix."""
        self.young = mix.minute - self.first.minute < FIRST_CYCLE
        lift, worst = mix.lift(rates), self.rising or mix
        height = worst.lift(rates)
        if lift >= height or mix.minute - worst.minute > _MEMORY:
            self.rising = mix
        elif height - lift > max(mix.noise(rates), (height - 1) / 2):
            began = min(self._above_since((1 + height) / 2), worst.minute - _HOUR)
            self._add_peak(Peak(worst.minute, worst.sizes, began, mix.minute, self.alarming), rates)
            self.rising, self.alarming, alarmed = mix, False, False
        self.lows = [*(low for low in self.lows[-_KEPT_LOWS:] if low[1] < lift), (mix.minute, lift)]
        self._forget(mix.minute, rates)

        always, due, timed = self._ceilings(mix.minute, rates)
        noise = mix.noise(rates)
        excused = always < (always + timed) / 2 < lift - noise
        self.alarming |= lift - noise > always and (alarmed or excused)
        stayed = mix.minute - self._above_since((1 + always) / 2)
        stays = (peak.ended - peak.began for peak in self._comparable(always, rates))
        ceiling = max(due, always if stayed <= _OVERSTAY * max(stays, default=0) else 1.0)
        # A mix that has stayed has not recovered when its usual hours come round.
        self.ceiling = min(ceiling, self.ceiling) if alarmed else ceiling
        self.reach = max(always, timed, height, lift, 1 / lift) if self.young else max(always, timed)

    def _ceilings(self, now: int, rates: Rates) -> tuple[float, float, float]:
        """The lifts that are usual at any time, at this time, and at their own times."""
        always = due = timed = 1.0
        quiet = 0
        for rank, peak in enumerate(self.peaks):
            lift = peak.lift(rates) - peak.noise(rates)
            founding = peak.minute in self.founding  # so it is taken to have been there before, too
            quiet += not peak.alarming
            if rank + 1 >= _HABIT or (not peak.alarming and (founding or quiet > 1)):
                always = max(always, lift)
            periods: list[int] = []
            for higher in self.peaks[:rank]:
                earlier, later = sorted((peak, higher), key=lambda each: each.minute)
                periods += (period for period in (DAY, _WEEK) if later.repeats(earlier, period))
            if periods:
                timed = max(timed, lift)
            if any(peak.is_due(now, period) for period in periods):
                due = max(due, lift)
        return always, due, timed

    def _above_since(self, lift: float) -> int:
        return max((minute for minute, low in self.lows if low < lift), default=self.first.minute)

    def _comparable(self, lift: float, rates: Rates) -> list[Peak]:
        return [peak for peak in self.peaks if peak.lift(rates) >= (1 + lift) / 2]

    def _forget(self, now: int, rates: Rates) -> None:
        """Keeps the highest peaks, and the longest: a weekend may be no higher than an evening."""
        self.peaks = [peak for peak in self.peaks if now - peak.minute <= _MEMORY]
        self.peaks.sort(key=lambda peak: -peak.lift(rates))
        if len(self.peaks) > _HABIT + 1:
            others = self._comparable(self.peaks[_HABIT - 1].lift(rates), rates)[_HABIT:]
            self.peaks[_HABIT:] = sorted(others, key=lambda peak: peak.began - peak.ended)[:1]

    def _add_peak(self, peak: Peak, rates: Rates) -> None:
        for known in self.peaks:
            if abs(peak.minute - known.minute) < _SAME_SWING:
                # A ripple before or after a swing says nothing of how long that lasts.
                old, new = known.lift(rates), peak.lift(rates)
                if old < (1 + new) / 2:
                    known.began, known.ended = peak.began, peak.ended
                elif new >= (1 + old) / 2:
                    known.ended = peak.ended
                if new > old:
                    known.sizes = peak.sizes
                known.alarming |= peak.alarming
                if known.minute in self.founding and is_takeover(self.first.sizes, known.sizes):
                    self.founding.remove(known.minute)
                return
        self.peaks.append(peak)
        if self.young and not is_takeover(self.first.sizes, peak.sizes):
            self.founding.append(peak.minute)


def is_takeover(before: Sizes, after: Sizes) -> bool:
    """Whether one value has pushed out most of the others."""
    if not before or not after:
        return False
    value = max(after, key=after.__getitem__)
    was, now = before.get(value, 0.0) / sum(before.values()), after[value] / sum(after.values())
    return now - was >= _TAKEOVER_GAIN and 1 - now <= (1 - was) * _TAKEOVER_REST
