"""Which unjudged units keep their content, for harvesting and for people to look at."""

import re

_BURST_MINUTES = 20
_REMEMBERED = 5000
_VARYING = re.compile(r"\S*\d\S*")


class Reservoir:
    """A token bucket whose second half is reserved for inputs unlike those kept lately."""

    def __init__(self, per_minute: float) -> None:
        self._per_second = per_minute / 60
        self._room = self._capacity = per_minute * _BURST_MINUTES
        self._filled_at = 0.0
        self._kinds: set[int] = set()

    def admits(self, time: float, text: object) -> bool:
        if time > self._filled_at:
            self._room = min(self._capacity, self._room + (time - self._filled_at) * self._per_second)
            self._filled_at = time
        if self._room < 1:
            return False
        kind = hash(_VARYING.sub("", str(text)[:200]))
        if self._room < self._capacity / 2 and kind in self._kinds:
            return False
        if len(self._kinds) >= _REMEMBERED:
            self._kinds.clear()
        self._kinds.add(kind)
        self._room -= 1
        return True
