"""Cases that were tried several times: how reliably they pass, and which changed by more than chance."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from math import comb, exp, lgamma
from typing import NamedTuple

ALPHA = 0.05


class Trials(NamedTuple):
    """Of one case, those that ended in a pass or a fail."""

    passed: int
    failed: int

    @property
    def decided(self) -> int:
        return self.passed + self.failed

    @property
    def is_flaky(self) -> bool:
        return bool(self.passed and self.failed)


class Drops(NamedTuple):
    certain: list[str]
    unsure: list[str]  # they went from always passing to never, but so may flaky cases by chance


def pass_hat_k(cases: Collection[Trials], k: int) -> float | None:
    """The chance that k trials of a case all pass, averaged over the cases that have k (tau-bench's pass^k)."""
    chances = [comb(case.passed, k) / comb(case.decided, k) for case in cases if case.decided >= k]
    return sum(chances) / len(chances) if chances else None


def find_drops(cases: Mapping[str, tuple[Trials, Trials]]) -> Drops:
    """The cases that pass less often in the second run. With one trial each, that is every pass that became a fail.

    A drop is certain if Fisher's exact test shows it, allowing for the number of cases that varied. Few trials
    cannot show that, so drops from always to never are also certain when the flaky cases make so many unlikely.
    """
    varied = {name: (a, b) for name, (a, b) in cases.items() if a.passed + b.passed and a.failed + b.failed}
    shown = {name for name, pair in varied.items() if _fisher(*pair) <= ALPHA / len(varied)}
    flipped = {name for name, (a, b) in varied.items() if not a.failed and not b.passed} - shown
    by_chance = sum(_flip_chance(a, b) for a, b in varied.values() if a.is_flaky or b.is_flaky)
    if _poisson_tail(len(flipped), by_chance) <= ALPHA:
        shown, flipped = shown | flipped, set()
    return Drops([name for name in varied if name in shown], [name for name in varied if name in flipped])


@lru_cache(maxsize=4096)
def _fisher(before: Trials, after: Trials) -> float:
    """One-sided: the chance that the first run gets this many of the passes, or more."""
    passes, fails = before.passed + after.passed, before.failed + after.failed
    ways = sum(
        comb(passes, taken) * comb(fails, before.decided - taken)
        for taken in range(before.passed, before.decided + 1)
    )
    return ways / comb(passes + fails, before.decided)


def _flip_chance(before: Trials, after: Trials) -> float:
    """That an unchanged case like this one passes all of one run and fails all of the next (Jeffreys prior)."""
    passes, fails = before.passed + after.passed + 0.5, before.failed + after.failed + 0.5
    return exp(_log_beta(passes + before.decided, fails + after.decided) - _log_beta(passes, fails))


def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def _poisson_tail(count: int, mean: float) -> float:
    if not count or not mean:
        return float(not count)
    from scipy.special import pdtrc

    return float(pdtrc(count - 1, mean))
