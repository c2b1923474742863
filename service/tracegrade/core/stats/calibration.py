"""A judge against a reference: agreement, and the pass rate corrected for the judge's mistakes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import comb, hypot
from statistics import fmean
from typing import NamedTuple, Self

from msgspec import Struct

from tracegrade.core.stats.intervals import Interval, wilson


class Confusion(Struct, frozen=True):
    """Positive means pass: a false pass is one that the judge passed and the reference failed."""

    true_pass: int = 0
    false_fail: int = 0
    false_pass: int = 0
    true_fail: int = 0

    @classmethod
    def of(cls, pairs: Iterable[tuple[bool, bool]]) -> Self:
        """Each pair is `(the judge passed it, the reference passed it)`."""
        counts = Counter(pairs)
        return cls(counts[True, True], counts[False, True], counts[True, False], counts[False, False])

    @property
    def total(self) -> int:
        return self.true_pass + self.false_fail + self.false_pass + self.true_fail

    @property
    def agreement(self) -> float | None:
        return (self.true_pass + self.true_fail) / self.total if self.total else None

    @property
    def kappa(self) -> float | None:
        """Cohen's. None when both sides only ever gave the same one answer."""
        judge, reference = self.true_pass + self.false_pass, self.true_pass + self.false_fail
        chance = judge * reference + (self.total - judge) * (self.total - reference)
        room = self.total**2 - chance
        return (self.total * (self.true_pass + self.true_fail) - chance) / room if room else None


def agreement_among(votes: Sequence[tuple[int, int]]) -> tuple[float | None, float | None]:
    """Agreement and Fleiss' kappa, from each sample's counts of passes and fails, which add up to two or more."""
    if not votes:
        return None, None
    agreement = fmean(1 - passes * fails / comb(passes + fails, 2) for passes, fails in votes)
    pass_share = fmean(passes / (passes + fails) for passes, fails in votes)
    room = 2 * pass_share * (1 - pass_share)  # how often two labels would differ by chance
    return agreement, 1 - (1 - agreement) / room if room else None


class WeightedLabel(NamedTuple):
    """A randomly drawn unit that has both a verdict and a label."""

    judge_passed: bool
    label_passed: bool
    weight: float = 1.0  # the unit's sampling weight over its chance of being drawn for review


class CorrectedRate(Struct, frozen=True):
    pass_rate: float
    interval: Interval  # 95%


def corrected_rate(
    judge_rate: float, judge_interval: Interval, labels: Iterable[WeightedLabel]
) -> CorrectedRate | None:
    """The pass rate that labelling all traffic would give, stratified by the judge's verdict.

    None until there is a label for each verdict that the judge gives.
    """
    labels = list(labels)
    rate = below = above = 0.0
    label_rates = []
    for verdict, share in (True, judge_rate), (False, 1 - judge_rate):
        stratum = [label for label in labels if label.judge_passed == verdict]
        if share and not stratum:
            return None
        # A verdict that the judge never gave is taken at its word.
        label_rate, (low, high) = _label_rate(stratum) if stratum else (float(verdict), (0.0, 1.0))
        label_rates.append(label_rate)
        rate += share * label_rate
        below = hypot(below, share * (label_rate - low))
        above = hypot(above, share * (high - label_rate))
    down, up = sorted((label_rates[0] - label_rates[1]) * (limit - judge_rate) for limit in judge_interval)
    return CorrectedRate(rate, (max(0.0, rate - hypot(below, down)), min(1.0, rate + hypot(above, up))))


def _label_rate(stratum: list[WeightedLabel]) -> tuple[float, Interval]:
    total = sum(label.weight for label in stratum)
    rate = sum(label.weight for label in stratum if label.label_passed) / total
    size = total**2 / sum(label.weight**2 for label in stratum)
    return rate, wilson(rate * size, size)
