"""What is watched for a shift, and its sums over a stretch of time."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from tracegrade.core.stats.measures import Distribution, Measures, bin_middle
from tracegrade.core.stats.tally import Tally

Quantity = Literal["value", "score", "label", "unknown", "tool", "tool_calls"]
NUMBERS = ("value", "score", "tool_calls")  # the others are shares of names

# Lower scores are mostly failures, which `drift` watches.
LOWEST_SCORE = 0.5

# A sketch's bins are 2% wide. This many make one part: 25% of a number, or 6% of a score.
_BINS_IN_PART, _SCORE_BINS_IN_PART = 11, 3


class Stretch(Struct, array_like=True, gc=False):
    """A stored format: add fields only at the end, with defaults."""

    start: int = 0  # minutes since the epoch
    end: int = 0  # left out
    weight: float = 0.0
    weight_squared: float = 0.0
    total: float = 0.0  # of weight times number
    parts: dict[str, float] = {}  # weights, by name or by the number of a bin

    @classmethod
    def joined(cls, stretches: Iterable["Stretch"]) -> "Stretch":
        whole = cls()
        for stretch in stretches:
            whole.merge(stretch)
        return whole

    def merge(self, later: "Stretch") -> None:
        if not self.weight:
            self.start = later.start
        self.end = later.end
        self.weight += later.weight
        self.weight_squared += later.weight_squared
        self.total += later.total
        parts = self.parts
        for part, weight in later.parts.items():
            parts[part] = parts.get(part, 0.0) + weight

    @property
    def size(self) -> float:
        """How many units of equal weight it is worth."""
        return self.weight**2 / self.weight_squared if self.weight_squared else 0.0

    @property
    def mean(self) -> float:
        return self.total / self.weight

    def shares(self, names: Collection[str], ordered: bool) -> dict[str, float]:
        """Of the weight under each name. If they are `ordered` bins, of the weight in or above each."""
        if not ordered:
            return {name: min(1.0, self.parts.get(name, 0.0) / self.weight) for name in names}
        bins = sorted((int(part), weight) for part, weight in self.parts.items())
        shares, above = {}, 0.0
        for name in sorted(names, key=int, reverse=True):
            edge = int(name)
            while bins and bins[-1][0] >= edge:
                above += bins.pop()[1]
            shares[name] = min(1.0, above / self.weight)
        return shares


def grader_stretches(minute: int, tally: Tally, measures: Measures) -> Iterator[tuple[Quantity, Stretch]]:
    """What one minute's verdicts say."""
    squared = tally.pass_weight_squared + tally.fail_weight_squared
    if measures.numbers and measures.unrated:
        yield "value", _numbers(minute, measures.numbers)
    elif measures.numbers and (scores := _scores(minute, measures.numbers)).weight:
        yield "score", scores
    if measures.labels and squared:
        yield (
            "label",
            Stretch(minute, minute + 1, sum(measures.labels.values()), squared, 0.0, measures.labels),
        )
    if measures.unrated and (weight := tally.decided_weight + tally.unknown_weight):
        squared += tally.unknown_weight**2 / max(tally.unknown, 1)
        yield "unknown", Stretch(minute, minute + 1, weight, squared, 0.0, {"": tally.unknown_weight})


def tool_stretches(minute: int, measures: Measures) -> Iterator[tuple[Quantity, Stretch]]:
    if tools := measures.tools:
        calls = tools.calls
        yield "tool", Stretch(minute, minute + 1, calls.weight, calls.weight_squared, 0.0, tools.called)
        yield "tool_calls", _numbers(minute, calls)


def _numbers(minute: int, numbers: Distribution) -> Stretch:
    parts = _coarser(numbers.bins, _BINS_IN_PART)
    return Stretch(minute, minute + 1, numbers.weight, numbers.weight_squared, numbers.total, parts)


def _scores(minute: int, scores: Distribution) -> Stretch:
    high = {key: weight for key, weight in scores.bins.items() if bin_middle(key) > LOWEST_SCORE}
    weight = sum(high.values())
    total = sum(min(1.0, bin_middle(key)) * each for key, each in high.items())
    squared = scores.weight_squared * weight / scores.weight
    return Stretch(minute, minute + 1, weight, squared, total, _coarser(high, _SCORE_BINS_IN_PART))


def _coarser(bins: dict[int, float], factor: int) -> dict[str, float]:
    parts: dict[str, float] = {}
    for key, weight in bins.items():
        part = str(key // factor)
        parts[part] = parts.get(part, 0.0) + weight
    return parts
