"""The units from before and after a change as arrays, with what each was expected to do."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tracegrade.core.stats.causes.units import Unit

Array = Any

_MAX_UNITS = 50_000  # on each side
_STRETCH = 2 * 3600
_POOLING = 5.0  # a value leans on the overall rate by this much outcome
_TYPICAL_CORRELATION, _LEAST_CORRELATION = 0.3, 0.05
_LARGEST_CLUSTER = 10  # larger ones say no more about the correlation
_ENOUGH_FOR_CORRELATION = 30
_REGULAR_UNITS = 50  # before the change
_MOST_FOR_A_STRANGER = 5  # units


class PartSums(NamedTuple):
    """Each has a row for before and one for after, and a column for each part of the traffic."""

    weight: Array
    total: Array  # of weight times outcome
    expected: Array  # likewise
    size: Array  # these three discount units that share a cluster
    hits: Array
    usual: Array
    squares: Array  # of the discounted weights

    def less(self, part: "PartSums") -> "PartSums":
        return PartSums(*(np.maximum(whole - some, 0.0) for whole, some in zip(self, part, strict=True)))

    def column(self, index: int) -> "PartSums":
        return PartSums(*(each[:, index : index + 1] for each in self))


class Table:
    """`outcome` lies between 0 and 1, and is higher where the change went."""

    def __init__(
        self, before: Sequence[Unit], after: Sequence[Unit], *, numbers: bool, falling: bool
    ) -> None:
        before, after = (units[:: len(units) // _MAX_UNITS + 1] for units in (before, after))
        units = [*before, *after]
        self.after = np.arange(len(units)) >= len(before)
        self.raw, weight, self.time, self.copies = np.array(
            [(unit.outcome, unit.weight, unit.time, unit.copies) for unit in units]
        ).T
        self._each, self.weight = weight, weight * self.copies
        # Ranks keep one freak number from deciding anything.
        outcome = _ranks(self.raw, self.weight) if numbers else self.raw
        self.outcome = 1 - outcome if falling else outcome
        # A unit without a cluster is one of its own, and a cluster that spans the change is two.
        ids = np.array([-1 - n if unit.cluster is None else unit.cluster for n, unit in enumerate(units)])
        self.cluster = np.unique(ids * 2 + self.after, return_inverse=True)[1]
        whose = np.unique(ids, return_inverse=True)[1]
        self._is_regular = (np.bincount(whose, ~self.after) >= _REGULAR_UNITS)[whose]
        self.values: dict[str, list[str]] = {}
        self.codes: dict[str, Array] = {}  # places in `values`, from 1; 0 where a unit lacks the field
        for name in sorted(set().union(*(unit.attributes for unit in units))):
            column = [unit.attributes.get(name) for unit in units]
            values = sorted(value for value in set(column) if value is not None)
            places = {None: 0} | {value: place for place, value in enumerate(values, 1)}
            self.values[name], self.codes[name] = values, np.array([places[value] for value in column])

    def expect(self, usual: float | None, left_out: Array) -> None:
        """Fits each value's usual effect on the units from before. Without any, all expect `usual`."""
        self.weight = np.where(left_out, 0.0, self.weight)
        past = self.weight * ~self.after
        past = past / self._each.max()
        self.level = (
            max(usual, 1e-6) if usual is not None else float((past @ self.outcome + 0.5) / (past.sum() + 1))
        )
        self.expected = np.full(len(past), self.level)
        for codes in self.codes.values():
            hits, expected = (np.bincount(codes, past * each) for each in (self.outcome, self.expected))
            self.expected *= ((hits + _POOLING) / (expected + _POOLING))[codes]
        self.expected = self.expected.clip(1e-9, 1)
        mean = np.average(self.outcome, weights=self.weight)
        # The variance over the mean, which is 1 for rare failures.
        self.spread = max(1e-6, np.average((self.outcome - mean) ** 2, weights=self.weight) / max(mean, 1e-9))
        members = np.bincount(self.cluster)
        discount = (1 + (members - 1) * self._correlation(members))[self.cluster]
        # As in the detector, one user's flood counts for little, and a tenant with a long record is heard.
        flood = np.where(self._is_regular, 1.0, members[self.cluster] / _MOST_FOR_A_STRANGER)
        discounted = self.weight / np.maximum(discount, flood)
        plain = [self.weight, self.weight * self.outcome, self.weight * self.expected]
        evidence = [discounted, discounted * self.outcome, discounted * self.expected]
        self._columns = np.array([*plain, *evidence, discounted * self._each])
        self.whole = self.sums(np.zeros(len(past), int), 1)

    def sums(self, codes: Array, count: int, rows: Array = slice(None)) -> PartSums:
        """For each of `count` codes, among `rows`."""
        cells = codes[rows] + self.after[rows] * count
        return PartSums(
            *(np.bincount(cells, each, 2 * count).reshape(2, count) for each in self._columns[:, rows])
        )

    def rows(self, part: Mapping[str, str]) -> Array:
        matches = [self.codes[name] == self.values[name].index(value) + 1 for name, value in part.items()]
        return np.logical_and.reduce(matches)

    def sources(self, rows: Array) -> float:
        """How many independent units there are among these."""
        return float(self.copies[rows][np.unique(self.cluster[rows], return_index=True)[1]].sum())

    def varies(self, name: str) -> bool:
        return bool(np.ptp(self.codes[name]))

    def highest_share_before(self, part: Mapping[str, str]) -> float:
        """In any stretch of a few hours with a fair amount of traffic."""
        past = ~self.after
        stretch = np.unique(self.time[past] // _STRETCH, return_inverse=True)[1]
        own, whole = (np.bincount(stretch, self.weight[past] * rows) for rows in (self.rows(part)[past], 1))
        return float((own / np.maximum(whole, whole.mean() / 2)).max())

    def mean(self, rows: Array) -> float | None:
        """Of the outcomes as they were given."""
        weight = self.weight[rows]
        return float(weight @ self.raw[rows] / weight.sum()) if weight.sum() else None

    def _correlation(self, members: Array) -> float:
        """Between the units of one cluster, before the change."""
        residual = np.where(self.after, 0.0, self.outcome - self.expected)
        totals, squares = np.bincount(self.cluster, residual), np.bincount(self.cluster, residual**2)
        shared = (members > 1) & (squares > 0)
        if self.outcome[shared[self.cluster]].sum() < _ENOUGH_FOR_CORRELATION:
            return _TYPICAL_CORRELATION
        size = members[shared]
        worth = np.minimum(size, _LARGEST_CLUSTER) - 1
        covariance = worth @ ((totals**2 - squares)[shared] / (size * (size - 1)))
        return float(np.clip(covariance / (worth @ (squares[shared] / size)), _LEAST_CORRELATION, 1))


def _ranks(values: Array, weight: Array) -> Array:
    places = np.unique(values, return_inverse=True)[1]
    weights = np.bincount(places, weight)
    return ((np.cumsum(weights) - weights / 2) / weights.sum())[places]
