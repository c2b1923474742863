"""The evidence of some consecutive minutes. "Bad" is a failure, or a missing verdict, as the watch needs."""

from collections.abc import Callable, Iterable
from math import log
from typing import NamedTuple

from msgspec import Struct, field

_NEGLIGIBLE = 1e-3  # verdicts

# A stratum is named by one digit for the depth into the session, and then the segment.
DEPTH, SEGMENT = slice(1), slice(1, None)


class SegmentCounts(NamedTuple):
    size: float = 0.0
    bad: float = 0.0
    expected: float = 0.0


class WindowCounts(Struct, gc=False, array_like=True):
    """Sizes count verdicts in units of the largest weight, so that no verdict counts for more than one."""

    start: int
    end: int
    size: float = 0.0
    bad: float = 0.0
    expected: float = 0.0  # what `bad` would be under the reference
    sources: float = 0.0  # the bad verdicts that do not repeat one from the same cluster
    weight: float = 0.0  # of all verdicts, for the rates that people are shown
    bad_weight: float = 0.0
    strata: dict[str, tuple[float, float]] = field(default_factory=dict)  # size and bad

    @property
    def minutes(self) -> int:
        return self.end - self.start + 1

    @property
    def rate(self) -> float:
        return self.bad_weight / self.weight if self.weight else 0.0

    def count(self, stratum: str, size: float, bad: float) -> None:
        self.size += size
        self.bad += bad
        self.sources += bad
        before = self.strata.get(stratum)
        self.strata[stratum] = (before[0] + size, before[1] + bad) if before else (size, bad)

    def extend(self, other: "WindowCounts") -> None:
        """Adds a later stretch."""
        self.add_totals(other)
        strata = self.strata
        for stratum, counts in other.strata.items():
            before = strata.get(stratum)
            strata[stratum] = (before[0] + counts[0], before[1] + counts[1]) if before else counts

    def add_totals(self, other: "WindowCounts") -> None:
        if other.end > self.end:
            self.end = other.end
        self.size += other.size
        self.bad += other.bad
        self.expected += other.expected
        self.sources += other.sources
        self.weight += other.weight
        self.bad_weight += other.bad_weight

    def grouped(self, part: slice, usual_in: Callable[[str], float]) -> dict[str, SegmentCounts]:
        """Totals by `DEPTH` or by `SEGMENT`, given each stratum's usual rate."""
        groups: dict[str, SegmentCounts] = {}
        for stratum, (size, bad) in self.strata.items():
            before = groups.get(stratum[part], SegmentCounts())
            expected = before.expected + size * usual_in(stratum)
            groups[stratum[part]] = SegmentCounts(before.size + size, before.bad + bad, expected)
        return groups

    def scaled(self, factor: float, bad_factor: float = 1.0) -> "WindowCounts":
        """A copy with `factor` times the evidence and `bad_factor` times the rate."""
        copy = WindowCounts(self.start, self.end, weight=self.weight * factor)
        copy.bad_weight = min(self.weight, self.bad_weight * bad_factor) * factor
        for stratum, (size, bad) in self.strata.items():
            if size * factor > _NEGLIGIBLE:
                copy.count(stratum, size * factor, min(size, bad * bad_factor) * factor)
        return copy


def join(stretches: Iterable[WindowCounts]) -> WindowCounts:
    """A new stretch from one or more, oldest first."""
    first, *rest = stretches
    joined = WindowCounts(first.start, first.end)
    for stretch in first, *rest:
        joined.extend(stretch)
    return joined


def log_ratio(size: float, bad: float, rate: float, other: float) -> float:
    """The log-likelihood of the counts under `rate`, less that under `other`."""
    evidence = bad * log(rate / other) if bad > 0 else 0.0
    return evidence + ((size - bad) * log((1 - rate) / (1 - other)) if rate < 1 else 0.0)


def logit(rate: float) -> float:
    return log(rate / (1 - rate))
