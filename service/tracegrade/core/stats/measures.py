"""Weighted numbers and labels that merge by addition."""

from collections.abc import Iterable
from math import copysign, exp, isfinite, log

from msgspec import Struct, field

from tracegrade.core.formats import amount, percent

MAX_LABELS = 50
OTHER_LABEL = "(other)"
MAX_LABEL_LENGTH = 80

# Bins grow by a fixed ratio, as in DDSketch, so a quantile is within 1% of a true value.
_LOG_RATIO = log(1.01 / 0.99)
_SMALLEST, _LARGEST = 1e-12, 1e100  # smaller sizes count as zero; larger ones would overflow when squared


class Values(Struct):
    """Weighted. The quantiles are within 1% of a true value."""

    mean: float
    p50: float
    p95: float


class Distribution(Struct, array_like=True, gc=False):
    """A stored format: add fields only at the end, with defaults."""

    count: int = 0
    weight: float = 0.0
    weight_squared: float = 0.0
    total: float = 0.0  # the sum of weight times value
    squares: float = 0.0  # the sum of weight times value squared
    lowest: float = _LARGEST
    highest: float = -_LARGEST
    bins: dict[int, float] = {}  # weights; the keys sort as the values do
    whole: bool = True  # every value is a whole number, as a count is

    def add(self, value: float, weight: float) -> None:
        value = max(-_LARGEST, min(value, _LARGEST))
        self.count += 1
        self.weight += weight
        self.weight_squared += weight * weight
        self.total += weight * value
        self.squares += weight * value * value
        self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
        if value % 1:
            self.whole = False
        size = abs(value)
        key = 0 if size < _SMALLEST else int(copysign(1 + log(size / _SMALLEST) // _LOG_RATIO, value))
        self.bins[key] = self.bins.get(key, 0.0) + weight

    def merge(self, other: "Distribution") -> None:
        self.count += other.count
        self.weight += other.weight
        self.weight_squared += other.weight_squared
        self.total += other.total
        self.squares += other.squares
        self.lowest, self.highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        self.whole &= other.whole
        bins = self.bins
        for key, weight in other.bins.items():
            bins[key] = bins.get(key, 0.0) + weight

    @property
    def mean(self) -> float:
        return self.total / self.weight

    def quantile(self, share: float) -> float:
        below = 0.0
        for key in sorted(self.bins):
            below += self.bins[key]
            if below >= share * self.weight:
                middle = round(bin_middle(key), 0) if self.whole else bin_middle(key)
                return max(self.lowest, min(middle, self.highest))
        return self.highest


def bin_middle(key: int) -> float:
    return copysign(_SMALLEST * exp((abs(key) - 0.5) * _LOG_RATIO), key) if key else 0.0


class ToolUse(Struct, array_like=True, gc=False):
    """A stored format: add fields only at the end, with defaults."""

    calls: Distribution = field(default_factory=Distribution)  # in each unit
    called: dict[str, float] = {}  # the weight of the units that called each tool

    def add(self, calls: int, tools: Iterable[str], weight: float) -> None:
        self.calls.add(calls, weight)
        for tool in tools:
            self.called[tool] = self.called.get(tool, 0.0) + weight

    def merge(self, other: "ToolUse") -> None:
        self.calls.merge(other.calls)
        for tool, weight in other.called.items():
            self.called[tool] = self.called.get(tool, 0.0) + weight


class Measures(Struct, array_like=True, gc=False):
    """What verdicts say besides pass or fail. A stored format: add fields only at the end, with defaults."""

    numbers: Distribution | None = None
    labels: dict[str, float] = {}  # weights
    unrated: bool = False  # the grader only measures or sorts, so its `pass` means only that it could
    tools: ToolUse | None = None  # of the profiled units; for the detector, so buckets do not keep it

    def add(self, number: float | None, label: str | None, weight: float) -> None:
        if weight <= 0:
            return
        if number is not None and isfinite(number):
            self.numbers = self.numbers or Distribution()
            self.numbers.add(number, weight)
        if label is not None:
            self._add_label(label[:MAX_LABEL_LENGTH], weight)

    def merge(self, other: "Measures") -> None:
        self.unrated |= other.unrated
        if other.numbers:
            self.numbers = self.numbers or Distribution()
            self.numbers.merge(other.numbers)
        if other.tools:
            self.tools = self.tools or ToolUse()
            self.tools.merge(other.tools)
        for label, weight in other.labels.items():
            self._add_label(label, weight)

    def values(self) -> Values | None:
        numbers = self.numbers
        return Values(numbers.mean, numbers.quantile(0.5), numbers.quantile(0.95)) if numbers else None

    def shares(self) -> dict[str, float]:
        """Largest first."""
        total = sum(self.labels.values())
        ranked = sorted(self.labels.items(), key=lambda item: (-item[1], item[0]))
        return {label: weight / total for label, weight in ranked}

    def _add_label(self, label: str, weight: float) -> None:
        labels = self.labels
        if label not in labels and label != OTHER_LABEL and len(labels) >= MAX_LABELS:
            # The lightest makes room, or rare labels that came first would hide a common one.
            lightest = min((each for each in labels if each != OTHER_LABEL), key=labels.__getitem__)
            if labels[lightest] <= weight:
                labels[OTHER_LABEL] = labels.get(OTHER_LABEL, 0.0) + labels.pop(lightest)
            else:
                label = OTHER_LABEL
        labels[label] = labels.get(label, 0.0) + weight


def describe(values: Values | None, shares: dict[str, float] | None, most: int = 5) -> str:
    """One line, or nothing."""
    parts = [f"{label} {percent(share)}" for label, share in list((shares or {}).items())[:most]]
    if shares and len(shares) > most:
        parts.append(f"and {len(shares) - most} more")
    if values:
        parts += f"mean {amount(values.mean)}", f"p50 {amount(values.p50)}", f"p95 {amount(values.p95)}"
    return ", ".join(parts)
