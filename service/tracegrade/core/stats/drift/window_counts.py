"""The evidence of some consecutive minutes. "Bad" is a failure, or a missing verdict, as the watch needs."""

from collections.abc import Iterable
from math import log

from msgspec import Struct, field

_NEGLIGIBLE = 1e-3  # verdicts

Strata = dict[str, tuple[float, float]]  # size and bad
Cell = tuple[tuple[str, str], ...]  # the fields and values that some verdicts share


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
    strata: Strata = field(default_factory=dict)  # by one digit for the depth into the session
    fields: dict[str, Strata] = field(default_factory=dict)  # for each field, by that digit and the value

    @property
    def minutes(self) -> int:
        return self.end - self.start + 1

    @property
    def rate(self) -> float:
        return self.bad_weight / self.weight if self.weight else 0.0

    def count(self, depth: str, cell: Cell, size: float, bad: float) -> None:
        self.size += size
        self.bad += bad
        self.sources += bad
        before = self.strata.get(depth)
        self.strata[depth] = (before[0] + size, before[1] + bad) if before else (size, bad)
        for name, value in cell:
            strata, stratum = self.fields.setdefault(name, {}), depth + value
            before = strata.get(stratum)
            strata[stratum] = (before[0] + size, before[1] + bad) if before else (size, bad)

    def extend(self, other: "WindowCounts") -> None:
        """Adds a later stretch."""
        self.add_totals(other)
        if other.strata:
            _add(self.strata, other.strata)
            for name, strata in other.fields.items():
                _add(self.fields.setdefault(name, {}), strata)

    def add_totals(self, other: "WindowCounts") -> None:
        if other.end > self.end:
            self.end = other.end
        self.size += other.size
        self.bad += other.bad
        self.expected += other.expected
        self.sources += other.sources
        self.weight += other.weight
        self.bad_weight += other.bad_weight

    def sizes(self, name: str) -> dict[str, float]:
        """Of each of a field's values."""
        sizes: dict[str, float] = {}
        for stratum, (size, _) in self.fields.get(name, {}).items():
            sizes[stratum[1:]] = sizes.get(stratum[1:], 0.0) + size
        return sizes

    def scaled(self, factor: float, bad_factor: float = 1.0) -> "WindowCounts":
        """A copy with `factor` times the evidence and `bad_factor` times the rate."""

        def scale(strata: Strata) -> Strata:
            return {
                stratum: (size * factor, min(size, bad * bad_factor) * factor)
                for stratum, (size, bad) in strata.items()
                if size * factor > _NEGLIGIBLE
            }

        copy = WindowCounts(self.start, self.end, weight=self.weight * factor)
        copy.bad_weight = min(self.weight, self.bad_weight * bad_factor) * factor
        for depth, (size, bad) in scale(self.strata).items():
            copy.count(depth, (), size, bad)
        copy.fields = {name: kept for name, strata in self.fields.items() if (kept := scale(strata))}
        return copy

    def name_field(self, name: str | None) -> None:
        """Version 0.1.0 knew one field, without its name, and kept its values in `strata`."""
        unnamed, self.strata = self.strata, {}
        for stratum, counts in unnamed.items():
            _add(self.strata, {stratum[0]: counts})
            if name is not None and stratum[1:]:
                self.fields.setdefault(name, {})[stratum] = counts


def _add(strata: Strata, more: Strata) -> None:
    for stratum, counts in more.items():
        before = strata.get(stratum)
        strata[stratum] = (before[0] + counts[0], before[1] + counts[1]) if before else counts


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
