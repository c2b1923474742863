"""Cases that were tried several times: how reliably they pass, and which changed by more than chance."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from math import comb
from typing import NamedTuple

ALPHA = 0.05
_LEVEL = ALPHA * (1 + 1e-9)  # three trials against three give exactly 1 in 20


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
    cannot show that, so drops from always to never are also tested together, and need no test if no case is flaky.
    """
    varied = {name: (a, b) for name, (a, b) in cases.items() if a.passed + b.passed and a.failed + b.failed}
    shown = {name for name, pair in varied.items() if _fisher(*pair) <= _LEVEL / len(varied)}
    flipped = {name for name, (a, b) in varied.items() if not a.failed and not b.passed} - shown
    is_noisy = any(a.is_flaky or b.is_flaky for a, b in varied.values())
    if (
        not is_noisy
        or _chance_of_flips(len(flipped), [varied[name] for name in varied.keys() - shown]) <= _LEVEL
    ):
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


def _chance_of_flips(count: int, cases: Collection[tuple[Trials, Trials]]) -> float:
    """That this many cases or more go from always to never, if each one's trials are dealt to the runs at random."""
    if not count:
        return 1.0
    from scipy.special import bdtrc

    # Only a case with as many passes as the first run has trials can be dealt that way.
    chances = [1 / comb(a.decided + b.decided, a.decided) for a, b in cases if a.failed == b.passed]
    return float(bdtrc(count - 1, len(chances), sum(chances) / len(chances)))
