"""What is usual at a time of day: all that lies between the last few hours and this hour on earlier days."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from math import sqrt
from statistics import fmean, median

from msgspec import Struct, msgpack, structs

from tracegrade.core.stats.shift.stretch import Stretch

_DAY = 1440
_SAME_TIME = 90  # minutes either way
_MOST_PARTS = 120
_ENOUGH_FOR_DISPERSION = 3  # units on each side of a share
_UNSEEN_SWING = 0.3  # how far a mean may wander during a shift, when nothing is learned
_LEAST_SHARE = 0.003  # a rarer thing has to become this common to count

_unpack = msgpack.Decoder(Stretch).decode


class Hour(Struct, array_like=True, gc=False):
    """An hour, or as long as it takes a thin series to fill one. A stored format."""

    start: int
    end: int
    packed: bytes  # its sums. The state is read every minute, and few of these are needed
    level: float  # the median of its steps' means, which one freak number does not move
    dispersion: float  # how many times more its steps varied than independent units would

    @classmethod
    def of(cls, steps: Sequence[Stretch], ordered: bool) -> "Hour":
        sums = Stretch.joined(steps)
        largest = nlargest(_MOST_PARTS, sums.parts.items(), key=lambda part: part[1])
        sums.parts = {name: round(weight) for name, weight in largest}  # whole numbers pack smaller
        pooled = {
            name: share
            for name, share in sums.shares(sums.parts, ordered).items()
            if min(share, 1 - share) * sums.size >= _ENOUGH_FOR_DISPERSION
        }
        pearson = sum(
            step.size * (share - pooled[name]) ** 2 / (pooled[name] * (1 - pooled[name]))
            for step in steps
            for name, share in step.shares(pooled, ordered).items()
        )
        freedom = len(pooled) * (len(steps) - 1)
        level, dispersion = median(step.mean for step in steps), pearson / freedom if freedom else 1.0
        return cls(sums.start, sums.end, msgpack.encode(sums), level, dispersion)


class Band(Struct, array_like=True, gc=False):
    low: float
    recent: float
    high: float

    def is_left_by(self, share: float, rising: bool) -> bool:
        """What is hardly ever seen cannot become rarer."""
        return self.high < min(share, 1 - _LEAST_SHARE) if rising else self.low > max(share, _LEAST_SHARE)


class Usual(Struct):
    shares: dict[str, Band]
    unseen: Band  # the share of a name that has not been seen
    mean: Band
    swing: float  # between the highest and the lowest level of the last day
    dispersion: float
    knows_the_day: bool  # it has seen this time of day before

    @classmethod
    def at(cls, minute: int, hours: Sequence[Hour], ordered: bool) -> "Usual":
        """Needs two hours. The latest is left out, since a shift may have begun in it."""
        references = [hours[-3:-1], *_same_time_of_day(minute, hours[:-1])]
        sums = [Stretch.joined(_unpack(hour.packed) for hour in each) for each in references]
        dispersion = max(1.0, median(hour.dispersion for hour in hours[-24:]))
        names = {name for each in sums for name in each.parts}
        if ordered:  # each bin's upper edge too
            names |= {str(int(name) + 1) for name in names}
        shares = [each.shares(names, ordered) for each in sums]
        size = sums[0].size / dispersion
        levels = [fmean(hour.level for hour in each) for each in references]
        day = [hour.level for hour in hours[-25:-1]]
        return cls(
            {name: _band([each[name] for each in shares], size) for name in sorted(names)},
            _band([0.0], size),
            Band(min(levels), sums[0].mean, max(levels)),
            max(day) - min(day),
            dispersion,
            len(references) > 1,
        )

    def including(self, lately: Stretch, ordered: bool) -> "Usual":
        """With bands that also hold what has been seen `lately`."""
        size = lately.size / self.dispersion
        names = {*self.shares, *lately.parts}
        if ordered:
            names |= {str(int(name) + 1) for name in lately.parts}
        shares = {}
        for name, share in lately.shares(names, ordered).items():
            band, other = _band([share], size), self.band(name, ordered)
            shares[name] = Band(min(band.low, other.low), share, max(band.high, other.high))
        level, room = lately.mean, _UNSEEN_SWING * abs(lately.mean)
        mean = Band(min(self.mean.low, level - room), level, max(self.mean.high, level + room))
        return structs.replace(self, shares=shares, mean=mean)

    def band(self, name: str, ordered: bool) -> Band:
        if ordered and name not in self.shares:  # nothing lies between it and the next edge up
            name = min((edge for edge in self.shares if int(edge) > int(name)), key=int, default=name)
        return self.shares.get(name, self.unseen)


def _same_time_of_day(minute: int, hours: Sequence[Hour]) -> list[list[Hour]]:
    """For each earlier day."""
    days: defaultdict[int, list[Hour]] = defaultdict(list)
    for hour in hours:
        age = minute - (hour.start + hour.end) / 2
        reach = max(_SAME_TIME, (hour.end - hour.start) / 2)
        if (day := round(age / _DAY)) and abs(age - day * _DAY) <= reach:
            days[day].append(hour)
    return list(days.values())


def _band(shares: Sequence[float], size: float) -> Band:
    """The first is the recent share, which is known to about one standard error."""
    recent = shares[0]
    error = sqrt(recent * (1 - recent) / size + 1 / size**2)
    low = max(_LEAST_SHARE / 10, min(*shares, recent - error, 1 - _LEAST_SHARE))
    high = min(1 - _LEAST_SHARE / 10, max(*shares, recent + error, _LEAST_SHARE))
    return Band(low, recent, high)
