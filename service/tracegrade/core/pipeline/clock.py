"""Time as the log tells it, so that a backlog gives the verdicts that live running would have."""

import math
from collections.abc import Mapping, Sequence

# One producer with a wrong clock must not close everyone's traces. So a jump forward counts only as far as
# the earliest of this many records, starting with the one that jumps.
_CONFIRMING_RECORDS = 16
_MAX_UNCONFIRMED_STEP = 1.0
_TOLERATED_SKEW = 60.0  # a timestamp further in the future is ignored


class LogClock:
    """One partition's time. It never goes back and never passes the wall clock."""

    def __init__(self) -> None:
        self.time = -math.inf
        self._last_read = math.inf

    def stamp(
        self, timestamps: Sequence[float], now: float, *, trusted: bool, more: bool = False
    ) -> list[float]:
        """The times of consecutive records. `trusted` timestamps are the broker's own.

        A forward jump needs later records to confirm it. If those are not fetched yet (`more`), fewer times
        are returned, and the caller passes the remaining records again.
        """
        start = self.time
        # The epoch and before is how clients say that they have no clock.
        claims = [stamp if 0 < stamp <= now + _TOLERATED_SKEW else -math.inf for stamp in timestamps]
        if not any(claim >= start and claim > 0 for claim in claims):
            # Nothing here can be believed, yet traces must close: move on at the pace of reading.
            elapsed = min(max(now - self._last_read, 0), _MAX_UNCONFIRMED_STEP)
            self.time = now if start == -math.inf else max(start, min(start + elapsed, now))
        elif start == -math.inf:
            self.time = min(now, *[claim for claim in claims if claim > 0][:2])
        self._last_read = now
        times = []
        for index, claim in enumerate(claims):
            if claim > self.time:
                if not trusted and claim > self.time + _MAX_UNCONFIRMED_STEP:
                    if more and index + _CONFIRMING_RECORDS > len(claims):
                        break
                    claim = min(
                        other for other in claims[index : index + _CONFIRMING_RECORDS] if other >= self.time
                    )
                self.time = max(self.time, min(claim, now))
            times.append(self.time)
        return times

    def catch_up(self, wall_time: float) -> None:
        """The partition was read to its end at `wall_time`."""
        self.time = max(self.time, wall_time)


def source_name(topic: str, partition: int) -> str:
    return f"{topic}:{partition}"


class Watermarks:
    """The clock of a re-keyed partition: that of its slowest source."""

    def __init__(self) -> None:
        self._times: dict[str, float] = {}
        self._partitions: Mapping[str, int] = {}

    def observe(self, times: Mapping[str, float], partitions: Mapping[str, int]) -> None:
        """`partitions` counts those of every source topic, whichever re-keyer reads them."""
        self._partitions = partitions or self._partitions
        for source, time in times.items():
            self._times[source] = max(time, self._times.get(source, -math.inf))

    @property
    def time(self) -> float:
        sources = (source_name(topic, n) for topic, count in self._partitions.items() for n in range(count))
        return min((self._times.get(source, -math.inf) for source in sources), default=-math.inf)
