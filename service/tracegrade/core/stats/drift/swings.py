"""How far the mix of a field's values usually swings. Only that much of a rise is put down to the mix.

A swing is a change of mix that came back, and it is usual once it has happened twice. So the daily cycle is
excused, and the promotion of a version that was bad all along is not. A rollout that was rolled back has come
back too, so a swing that raised an alert must have been there from the start, or for long. A swing excuses
only the values that take part in it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from typing import NamedTuple

from msgspec import Struct

DAY = 24 * 60

_HOUR, _WEEK = 60, 7 * DAY
FIRST_CYCLE = DAY * 3 // 2  # until then a daily swing cannot have shown itself
LEAST_SWING = 1.05  # a mix that moves the rate less than this is not allowed for
_SAME_SWING = DAY // 2
_MEMORY = 22 * DAY  # three weekends
_HABIT = 10  # peaks, after which even alarming ones that keep no time are usual
_BEATS = {DAY: _HABIT, _WEEK: 3}  # by period: the alarming peaks that make usual a swing which began late
_KEPT_HIGHS = 3  # days
_EARLY, _LATE = 3 * _HOUR, _HOUR  # around the hours of a peak that keeps time
_OVERSTAY = 2  # times the longest peak
_KEPT_LOWS = 48
_NOISE = 4.5  # standard errors of independent verdicts, which is about two if they come in sessions
_RELEASE_FIELD = re.compile(
    r"(?<![a-z])(version|revision|release|rollout|canary|commit|build|hash|sha)(?![a-z])"
)

Sizes = Mapping[str, float]  # verdicts, by value
Rates = Mapping[str, float]  # by value, over the rate of the learned mix


class Mix(Struct, array_like=True, gc=False):
    """An hour or more of traffic."""

    minute: int
    sizes: dict[str, float]

    def lift(self, rates: Rates) -> float:
        """What the mix alone multiplies the rate by."""
        total = sum([size * rates.get(value, 1.0) for value, size in self.sizes.items()])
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

    def repeats(self, other: "Peak", period: int) -> bool:
        """Whether the two lie a whole number of periods apart."""
        shift = round((self.began - other.began) / period) * period
        shared = min(self.ended, other.ended + shift) - max(self.began, other.began + shift)
        return bool(shift) and 2 * shared >= max(self.ended - self.began, other.ended - other.began) - _HOUR

    def is_due(self, minute: int, period: int) -> bool:
        return (minute - self.began + _EARLY) % period <= self.ended - self.began + _EARLY + _LATE


class _Swing(NamedTuple):
    """Peaks that together are usual, the lowest last."""

    peaks: list[Peak]
    period: int = 0  # it is usual only around their hours of this period, or else at any time

    def share(self, value: str) -> float:
        return min(_share(peak.sizes, value) for peak in self.peaks)


class Swings(Struct):
    first: Mix
    young: bool = True
    rising: Mix | None = None  # the worst since the last one that came back
    alarming: bool = False  # of `rising`
    peaks: list[Peak] = []  # the worst first
    lows: list[tuple[int, float]] = []  # the minute and lift of each hour that was lower than all since
    ceiling: float = 1.0  # the lift of the swing that is usual at this hour
    reach: float = 1.0  # the highest ceiling or, while young, the furthest that the mix may be swinging
    highs: list[dict[str, float]] = []  # each value's greatest share, on the latest days without an alert
    today: dict[str, float] | None = {}  # likewise; None once there has been an alert
    day: int = 0  # counted from `first`
    excused: int = -1  # the latest minute under a ceiling that allowed for a swing

    def learn(self, mix: Mix, learned: Sizes, rates: Rates, *, alarmed: bool) -> None:
        """`alarmed` says that an alert was firing that did not allow for this mix."""
        self.young &= mix.minute - self.first.minute < FIRST_CYCLE
        if self.ceiling >= LEAST_SWING:
            self.excused = mix.minute
        self._learn_highs(mix, alarmed)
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

        swings = list(self._usual_swings())
        always, due, timed = _ceilings(swings, mix.minute, rates)
        familiar = self._familiar_part(mix, learned, rates, swings)
        noise = mix.noise(rates)
        excused = always < (always + timed) / 2 < lift - noise
        self.alarming |= (lift - noise > always or familiar is not mix) and (alarmed or excused)
        stayed = mix.minute - self._above_since((1 + always) / 2)
        stays = (peak.ended - peak.began for peak in self._comparable(always, rates))
        ceiling = max(due, always if stayed <= _OVERSTAY * max(stays, default=0) else 1.0)
        if ceiling >= LEAST_SWING:  # peaks are read short, so that chance makes none; a real one goes higher
            ceiling += noise / 2
        if familiar is not mix:
            ceiling = min(ceiling, max(1.0, familiar.lift(rates)))
        # A mix that has stayed has not recovered when its usual hours come round.
        self.ceiling = min(ceiling, self.ceiling) if alarmed else ceiling
        self.reach = max(always, timed)
        if self.young:
            self.reach = max(self.reach, height, lift, 1 / lift)

    def _usual_swings(self) -> Iterator[_Swing]:
        quiet: list[Peak] = []
        for rank, peak in enumerate(self.peaks):
            higher = self.peaks[:rank]
            if not peak.alarming:
                quiet.append(peak)
                if len(quiet) > 1:
                    yield _Swing(quiet[-2:])
            if rank + 1 >= _HABIT:
                yield _Swing([*higher, peak])
            for period, enough in _BEATS.items():
                beats = [*(other for other in higher if peak.repeats(other, period)), peak]
                chances = (max(beat.began for beat in beats) - self.first.minute + _LATE) // period + 1
                if len(beats) >= max(2, min(enough, chances)):
                    yield _Swing(beats, period)

    def _familiar_part(self, mix: Mix, learned: Sizes, rates: Rates, swings: Sequence[_Swing]) -> Mix:
        """The mix, with each hard value that has outgrown its own swings cut back to them."""
        total, cut = sum(mix.sizes.values()), {}
        for value, size in mix.sizes.items():
            surely = (size - _NOISE * sqrt(size)) / total
            daily = min((highs.get(value, 0.0) for highs in self.highs), default=0.0)
            if swings and surely > daily and rates.get(value, 1.0) > 1:
                usual = max(daily, _share(learned, value), *(swing.share(value) for swing in swings))
                if surely > usual:
                    cut[value] = max(usual * total, 1e-9)
        return Mix(mix.minute, mix.sizes | cut) if cut else mix

    def _learn_highs(self, mix: Mix, alarmed: bool) -> None:
        day = (mix.minute - self.first.minute) // DAY
        if day != self.day:
            if self.today:
                self.highs = [*self.highs, self.today][-_KEPT_HIGHS:]
            self.day, self.today = day, {}
        if alarmed:
            self.today = None
        elif self.today is not None:
            total = sum(mix.sizes.values())
            for value, size in mix.sizes.items():
                self.today[value] = max(self.today.get(value, 0.0), size / total)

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
                return
        self.peaks.append(peak)


def names_a_release(field: str) -> bool:
    """Such a field's mix moves by rollouts, so it is not presumed to swing before it has been seen to."""
    return bool(_RELEASE_FIELD.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", field).lower()))


def _ceilings(swings: Sequence[_Swing], now: int, rates: Rates) -> tuple[float, float, float]:
    """The lifts that are usual at any time, at this time, and at their own times."""
    always = due = timed = 1.0
    for peaks, period in swings:
        lowest = peaks[-1]
        if lowest.lift(rates) <= (due if period else always):
            continue
        lift = lowest.lift(rates) - lowest.noise(rates)
        if not period:
            always = max(always, lift)
            continue
        timed = max(timed, lift)
        if lowest.is_due(now, period):
            due = max(due, lift)
    return always, due, timed


def _share(sizes: Sizes, value: str) -> float:
    return sizes[value] / sum(sizes.values()) if value in sizes else 0.0
