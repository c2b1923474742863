"""One grader's verdicts on both sides, as sums for each step of time, over the period in which both ran."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tracegrade.core.canary.model import CANDIDATE, STABLE
from tracegrade.core.pipeline.effects import Delta
from tracegrade.core.stats.tally import OUTCOMES

Array = Any
PASS, FAIL, UNKNOWN, ERROR = map(OUTCOMES.index, ("pass", "fail", "unknown", "error"))
NO_CLUSTER = -1

# A stratum ends once each side has this many units in it, or after this many minutes.
_STRATUM_UNITS, _STRATUM_MINUTES = 20, 30

# A user is heavy with this share of a side and this many verdicts. Then none counts for more than the others.
_HEAVY_SHARE, _HEAVY_VERDICTS = 0.03, 60
_FAIR_SHARE, _FAIR_VERDICTS = 0.003, 10


class Units(NamedTuple):
    """Parallel arrays, with an entry for each verdict."""

    minute: Array
    side: Array
    weight: Array
    cluster: Array
    outcome: Array  # an index into OUTCOMES
    value: Array  # 1 for a failure and 0 for a pass, or the number

    @classmethod
    def of(cls, rows: Iterable[tuple[float, ...]]) -> "Units":
        minute, side, weight, cluster, outcome, value = np.array(list(rows), float).reshape(-1, 6).T
        return cls(minute.astype(int), side.astype(int), weight, cluster.astype(int), outcome, value)

    def where(self, keep: Array) -> "Units":
        return Units(*(column[keep] for column in self))

    def without_heavy_users(self) -> "Units | None":
        """Each user's verdicts up to a fair share of its side's so far. None if nobody is heavy."""
        units = self.where(np.argsort(self.minute, kind="stable"))
        known = units.cluster != NO_CLUSTER
        _, user, counts = np.unique(units.cluster * 2 + units.side, return_inverse=True, return_counts=True)
        share = np.bincount(user, units.weight)[user] / np.bincount(units.side, units.weight)[units.side]
        if not (known & (share >= _HEAVY_SHARE) & (counts[user] >= _HEAVY_VERDICTS)).any():
            return None
        keep, totals, kept = ~known, [0.0, 0.0], [0.0] * len(counts)
        columns = user.tolist(), units.side.tolist(), units.weight.tolist()
        usual = float(np.median(units.weight))
        for index, (who, side, weight) in enumerate(zip(*columns, strict=True)):
            if keep[index] or kept[who] < max(_FAIR_VERDICTS * usual, _FAIR_SHARE * totals[side]):
                keep[index] = True
                kept[who] += weight
                totals[side] += weight
        return units.where(keep)


class Sums(NamedTuple):
    """Each is an array by side and step. `w` is a verdict's weight and `y` its value."""

    traffic: Array
    sampled: Array
    waiting: Array
    decided: Array
    unknown_w: Array
    error_w: Array
    w: Array
    wy: Array
    wyy: Array
    ww: Array
    wwy: Array
    wwyy: Array


class Pairs(NamedTuple):
    """Over the pairs of verdicts from one user or session, by side and by the later verdict's step.

    With its weights, a sample of the verdicts estimates these sums for all of them.
    """

    drawn: Array  # the verdicts in that sample
    ww: Array
    ww_sum: Array  # times the sum of the two values
    ww_product: Array


class CanaryEvidence(NamedTuple):
    minutes: Array  # where each step begins
    sums: Sums
    pairs: Pairs
    balance: Array  # by side and step: multiplies weights, so that both sides have the same mix of times
    least_effect: float = 1.0  # a design effect known from elsewhere
    thinly_clustered: bool = False  # there are users or sessions, and `pairs` has seen only a sample
    tempered: "CanaryEvidence | None" = None  # if there are heavy users, the same with their say limited

    @classmethod
    def of_units(cls, units: Units) -> "CanaryEvidence":
        minutes = _shared_period(units.minute, units.side)
        units, cells = _placed(units, minutes)
        w, y = units.weight * (units.outcome <= FAIL), units.value
        columns = (
            *(units.weight, np.ones_like(w), np.zeros_like(w), units.outcome <= FAIL),
            *(units.weight * (units.outcome == UNKNOWN), units.weight * (units.outcome == ERROR)),
            *(w, w * y, w * y * y, w * w, w * w * y, w * w * y * y),
        )
        sums = Sums(*(_by_cell(cells, column, len(minutes)) for column in columns))
        return cls(minutes, sums, _pairs(units, cells, len(minutes)), _balance(minutes, sums.traffic))

    @classmethod
    def of_counts(
        cls, counts: Mapping[tuple[int, int], Delta], sample: Units, numbers: bool
    ) -> "CanaryEvidence":
        """`counts` are by minute and side. The `sample` of the same verdicts shows how they cluster."""
        minute, side = np.array(list(counts), int).reshape(-1, 2).T
        minutes = _shared_period(minute, side)
        within = np.isin(minute, minutes)
        cells = side[within] * len(minutes) + np.searchsorted(minutes, minute[within])
        rows = np.array([_row(delta, numbers) for delta in counts.values()], float)
        rows = rows.reshape(-1, len(Sums._fields))[within]
        sums = Sums(*(_by_cell(cells, column, len(minutes)) for column in rows.T))
        pairs = _pairs(*_placed(sample, minutes), len(minutes))
        return cls(minutes, sums, pairs, _balance(minutes, sums.traffic))

    def until(self, minute: int) -> "CanaryEvidence":
        steps = np.searchsorted(self.minutes, minute, "right")
        return self._replace(
            minutes=self.minutes[:steps],
            sums=Sums(*(column[:, :steps] for column in self.sums)),
            pairs=Pairs(*(column[:, :steps] for column in self.pairs)),
            balance=self.balance[:, :steps],
            tempered=self.tempered and self.tempered.until(minute),
        )


def _shared_period(minute: Array, side: Array) -> Array:
    stable, candidate = minute[side == STABLE], minute[side == CANDIDATE]
    if not (len(stable) and len(candidate)):
        return minute[:0]
    start, end = max(stable.min(), candidate.min()), min(stable.max(), candidate.max())
    return np.unique(minute[(start <= minute) & (minute <= end)])


def _placed(units: Units, minutes: Array) -> tuple[Units, Array]:
    """Those within the period, and the position of each in a flattened array by side and step."""
    first, last = (minutes[0], minutes[-1]) if len(minutes) else (1, 0)
    units = units.where((first <= units.minute) & (units.minute <= last))
    return units, units.side * len(minutes) + np.searchsorted(minutes, units.minute, "right") - 1


def _by_cell(cells: Array, values: Array, steps: int) -> Array:
    return np.bincount(cells, values, 2 * steps).astype(float).reshape(2, steps)


def _row(delta: Delta, numbers: bool) -> Sums:
    tally = delta.tally
    common = tally.seen, tally.sampled, tally.sampled - tally.verdicts
    if not numbers:
        failed, failed_squared = tally.fail_weight, tally.fail_weight_squared
        return Sums(
            *(*common, tally.passed + tally.failed, tally.unknown_weight, tally.error_weight),
            *(tally.decided_weight, failed, failed),
            *(tally.pass_weight_squared + failed_squared, failed_squared, failed_squared),
        )
    found = delta.measures.numbers if delta.measures else None
    if not found:
        return Sums(*common, 0, tally.unknown_weight + tally.decided_weight, tally.error_weight, *[0] * 6)
    # Squared weights are not stored beside values. Within one step the weights hardly differ.
    typical_weight = found.weight_squared / found.weight
    return Sums(
        *(*common, found.count, tally.unknown_weight, tally.error_weight),
        *(found.weight, found.total, found.squares),
        *(found.weight_squared, typical_weight * found.total, typical_weight * found.squares),
    )


def _pairs(units: Units, cells: Array, steps: int) -> Pairs:
    decided = units.outcome <= FAIL
    drawn = _by_cell(cells, decided, steps)
    kept = np.flatnonzero(decided & (units.cluster != NO_CLUSTER))
    kept = kept[np.lexsort((cells[kept], units.cluster[kept]))]  # by cluster, then side, then time
    units, cells = units.where(kept), cells[kept]
    group = units.cluster * 2 + units.side
    first_of_group = np.searchsorted(group, group)

    def earlier_in_group(values: Array) -> Array:
        before = np.cumsum(values) - values
        return before - before[first_of_group]

    w, wy = units.weight, units.weight * units.value
    earlier_w, earlier_wy = earlier_in_group(w), earlier_in_group(wy)
    columns = w * earlier_w, wy * earlier_w + w * earlier_wy, wy * earlier_wy
    return Pairs(drawn, *(_by_cell(cells, column, steps) for column in columns))


def _balance(minutes: Array, traffic: Array) -> Array:
    """Mantel-Haenszel weights: within a stratum of time, each side is scaled by the other's share.

    Otherwise a canary whose share grows would be blamed for whatever else happened late.
    """
    strata, stratum, began, units = [], 0, None, (0.0, 0.0)
    for minute, stable, candidate in zip(minutes.tolist(), *traffic.tolist(), strict=True):
        if began is None or min(units) >= _STRATUM_UNITS or minute - began >= _STRATUM_MINUTES:
            stratum, began, units = stratum + 1, minute, (0.0, 0.0)
        units = units[STABLE] + stable, units[CANDIDATE] + candidate
        strata.append(stratum)
    index = np.array(strata, int)
    totals = np.array([np.bincount(index, side)[index] for side in traffic], float)
    return totals[::-1] / np.maximum(totals.sum(axis=0), 1e-12)
