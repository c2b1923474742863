"""Which unjudged units keep their content, for harvesting and for people to look at."""

import re
from math import exp

_BURST_MINUTES = 20
_VARIETY_SHARE = 0.25
_REMEMBERED = 5000
_EARLIER_PERIODS = 2000
_VARYING = re.compile(r"\S*\d\S*")


class Pace:
    """Chances that draw about `per_minute` units a minute, and every unit of a short burst.

    A chance depends only on how many units came before, so its inverse is an unbiased weight.
    """

    def __init__(self, per_minute: float, burst_minutes: float) -> None:
        self._allowance = per_minute * burst_minutes
        self._memory = burst_minutes * 60
        self._recent = 0.0  # units offered, each fading with age
        self._time = 0.0
        self._earlier: dict[int, Pace] = {}  # for each period as long as the memory

    def chance(self, time: float) -> float:
        """Ask once for each unit."""
        if abs(time - self._time) >= 1:
            if time < self._time - self._memory:
                return self._pace_at(time).chance(time)
            if time > self._time:
                self._recent *= exp((self._time - time) / self._memory)
            self._time = max(time, self._time)
        self._recent += 1
        return 1.0 if self._recent <= self._allowance else self._allowance / self._recent

    def _pace_at(self, time: float) -> "Pace":
        """A backlog's partitions are read hours apart. On the leader's clock, the others would be one burst."""
        period = int(time // self._memory)
        if period not in self._earlier:
            if len(self._earlier) >= _EARLIER_PERIODS:
                del self._earlier[next(iter(self._earlier))]
            pace = self._earlier[period] = Pace(self._allowance * 60 / self._memory, self._memory / 60)
            if before := self._earlier.get(period - 1):
                pace._recent, pace._time = before._recent, before._time
        return self._earlier[period]


class Keeper:
    """Two draws. The first is random, and describes the traffic. The second adds unusual inputs to it."""

    def __init__(self, per_minute: float) -> None:
        self.chance = Pace(per_minute * (1 - _VARIETY_SHARE), _BURST_MINUTES).chance
        self._per_second = per_minute * _VARIETY_SHARE / 60
        self._room = self._capacity = per_minute * _VARIETY_SHARE * _BURST_MINUTES
        self._filled_at = 0.0
        self._kinds: set[int] = set()

    def adds_variety(self, time: float, text: object) -> bool:
        """Whether there is room for a unit that the first draw passed over, and it is unlike the others."""
        if time > self._filled_at:
            self._room = min(self._capacity, self._room + (time - self._filled_at) * self._per_second)
            self._filled_at = time
        if self._room < 1:
            return False
        kind = hash(_VARYING.sub("", str(text)[:200]))
        if kind in self._kinds:
            return False
        if len(self._kinds) >= _REMEMBERED:
            self._kinds.clear()
        self._kinds.add(kind)
        self._room -= 1
        return True
