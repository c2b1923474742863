"""Time as the log tells it, so that a backlog gives the verdicts that live running would have."""

import math
from collections.abc import Mapping, Sequence

# One producer with a wrong clock must not close everyone's traces. So a jump forward counts only as far as
# the earliest of this many records, starting with the one that jumps.
_CONFIRMING_RECORDS = 16
_MAX_UNCONFIRMED_STEP = 1.0
_TOLERATED_SKEW = 60.0  # a timestamp further in the future is ignored
_DISAGREEMENT_SECONDS = 10


class LogClock:
    """One partition's time. It never goes back and never passes the wall clock."""

    def __init__(self, stored: float = -math.inf) -> None:
        """`stored` is the time that an earlier reader had reached where this one begins."""
        self.time = stored
        self._last_read = math.inf
        self._may_lag = stored > -math.inf  # until a record agrees with the time that was last known
        self._lag = 0.0  # negative if the producers are ahead
        self._first_stamp = self._last_stamp = -math.inf

    @property
    def lag(self) -> float:
        """What is being added to timestamps. It is too little by however long the partition was silent at first."""
        return self._lag if self._may_lag else 0.0

    def stamp(
        self, timestamps: Sequence[float], now: float, *, trusted: bool, more: bool = False
    ) -> list[float]:
        """The times of consecutive records. `trusted` timestamps are the broker's own.

        A forward jump needs later records to confirm it. If those are not fetched yet (`more`), fewer times
        are returned, and the caller passes the remaining records again.
        """
        start = self.time
        if self._may_lag:
            timestamps = self._without_lag(timestamps, now)
        # The epoch and before is how clients say that they have no clock.
        claims = [stamp if 0 < stamp <= now + _TOLERATED_SKEW else -math.inf for stamp in timestamps]
        # Timestamps that are a little behind will reach the clock. A slow reader's pace would outrun them.
        if not any(claim >= start - _TOLERATED_SKEW and claim > 0 for claim in claims):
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

    def _without_lag(self, timestamps: Sequence[float], now: float) -> list[float]:
        """If all producers' clocks are far off the known time, they still tell how much time has passed since."""
        corrected: list[float] = []
        for stamp in timestamps:
            may_be_right = self.time - _TOLERATED_SKEW <= stamp <= now + _TOLERATED_SKEW
            if may_be_right and (not self._lag or abs(stamp - self._last_stamp) > abs(self._lag) / 2):
                self._may_lag = False  # a producer whose clock is right
                break
            if stamp > 0:
                if not self._lag:
                    self._lag, self._first_stamp = self.time - stamp, stamp
                self._last_stamp = stamp
            has_moved = stamp > 0 and stamp != self._first_stamp  # a clock that stands still tells nothing
            corrected.append(stamp + self._lag if has_moved else 0.0)
        return [*corrected, *timestamps[len(corrected) :]]

    def catch_up(self, wall_time: float) -> None:
        """The partition was read to its end at `wall_time`. A reader that falls behind counts on from there."""
        self._may_lag, self._lag = True, 0.0
        self.time = max(self.time, wall_time)


def latest_times(
    timestamps: Sequence[float], times: Sequence[float], now: float, slack: float, most: float = math.inf
) -> list[float]:
    """For each record whose timestamp was not believed, how late it may truly have arrived. 0 for the others.

    In a backlog such a record gets the time of the one before it, which may be long before the rest of its trace.
    No time is too early by more than `most`.
    """
    latest, bound = [], now
    for stamp, time in zip(reversed(timestamps), reversed(times), strict=True):
        error = abs(stamp - time)
        if error <= slack:
            bound = time
        until = min(bound, time + error, time + most)
        latest.append(until if until > time + slack else 0.0)
    return latest[::-1]


def source_name(topic: str, partition: int) -> str:
    return f"{topic}:{partition}"


class Watermarks:
    """The clock of a re-keyed partition: that of its slowest source. It falls when one with history is added."""

    def __init__(self) -> None:
        self._times: dict[str, float] = {}
        self._newest = -math.inf
        self._partitions: Mapping[str, int] = {}
        self._sources: set[str] = set()
        self._dropped_at: dict[str, float] = {}
        self._has_new_source = False

    def observe(self, times: Mapping[str, float], partitions: Mapping[str, int]) -> None:
        """`partitions` counts those of every source topic, whichever re-keyer reads them."""
        for source, time in times.items():
            self._times[source] = max(time, self._times.get(source, -math.inf))
            self._newest = max(self._newest, time)
        if partitions and partitions != self._partitions:
            listed = {source_name(topic, n) for topic, count in partitions.items() for n in range(count)}
            self._has_new_source |= bool(listed - self._sources - self._dropped_at.keys())
            dropped = self._dropped_at | dict.fromkeys(self._sources - listed, self._newest)
            self._dropped_at = {source: time for source, time in dropped.items() if source not in listed}
            self._partitions, self._sources = partitions, listed

    def take_new_source(self) -> bool:
        """Whether one has appeared since the last call. The time may have fallen and risen again meanwhile."""
        found, self._has_new_source = self._has_new_source, False
        return found

    @property
    def time(self) -> float:
        # Re-keyers learn of a new source at different times, so one that is left out may still be read.
        recent = (s for s, time in self._dropped_at.items() if time >= self._newest - _DISAGREEMENT_SECONDS)
        return min((self._times.get(s, -math.inf) for s in (*self._sources, *recent)), default=-math.inf)
