"""How strongly the counts say that one part of the traffic rose more than another."""

import numpy as np
from scipy.special import xlogy

from tracegrade.core.stats.causes.table import Array, PartSums, Table

_POOLING = 2.0  # a part's past leans on what was expected of it by this much outcome
_NO_DOUBT = 1e4  # the same for a part that has no past


def stands_out(table: Table, part: PartSums, rest: PartSums) -> Array:
    """A log-likelihood ratio for each column, which is negative where the rest rose more.

    A fall is even if it multiplies every rate alike, and also if it adds the same to each. So this is the
    lesser of the evidence on those two scales.
    """
    ratios = [_counts(each) for each in (part, rest)]
    differences = [_counts(each, table.level) for each in (part, rest)]
    least = np.minimum(_unequal_rises(*ratios), _unequal_rises(*differences))
    return least / table.spread


def rise(sums: PartSums) -> Array:
    """Of the mean outcome over what was expected, with each cluster's say limited."""
    return (sums.hits[1] - sums.usual[1]) / np.maximum(sums.size[1], 1e-12)


def _counts(sums: PartSums, level: float | None = None) -> tuple[Array, Array, Array]:
    """The outcome before and after, in independent units, and the exposure after over that before.

    With `level`, as if every unit had been expected at that level and had departed from it as it did.
    """
    scale = sums.size / np.maximum(sums.squares, 1e-300)
    hits, usual = sums.hits * scale, sums.usual * scale
    if level is not None:
        flat = sums.size * scale * level
        hits, usual = np.maximum(0.0, flat + hits - usual), flat
    pooling = np.where(sums.size[0] > 0, _POOLING, _NO_DOUBT)
    return hits[0] + pooling, hits[1], np.maximum(usual[1], 1e-9) / (usual[0] + pooling)


def _unequal_rises(one: tuple[Array, Array, Array], other: tuple[Array, Array, Array]) -> Array:
    """Poisson counts: a rise for each, against the best common one, which solves a quadratic."""
    (before, after, exposure), (other_before, other_after, other_exposure) = one, other
    afters = after + other_after
    a = exposure * other_exposure * (before + other_before)
    b = exposure * (before - other_after) + other_exposure * (other_before - after)
    root = np.sqrt(b * b + 4 * a * afters)
    common = np.where(b > 0, 2 * afters / np.maximum(root + b, 1e-300), (root - b) / (2 * a))
    evidence = _misfit(*one, common) + _misfit(*other, common)
    higher = after * other_before * other_exposure > other_after * before * exposure
    return np.where(higher, evidence, -evidence)


def _misfit(before: Array, after: Array, exposure: Array, common: Array) -> Array:
    fitted = (before + after) / (1 + common * exposure)
    return xlogy(before, before / fitted) + xlogy(
        after, after / np.maximum(fitted * common * exposure, 1e-300)
    )
