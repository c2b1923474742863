"""Searches attributes, alone and in pairs, for the part of the traffic in which an outcome changed."""

from collections.abc import Collection, Iterator, Sequence
from math import comb, log, prod
from typing import NamedTuple

import numpy as np

from tracegrade.core.stats.causes.evidence import rise, stands_out
from tracegrade.core.stats.causes.table import PartSums, Table
from tracegrade.core.stats.causes.units import CauseFinding, Part, Unit

# Log-likelihood ratios.
_THRESHOLD = 3.0  # beyond the log of the number of parts tried
_NARROWER = 2.0  # by which a pair must stand out from the rest of each of its values
_SOMEWHAT_NARROWER = 0.75  # from the rest of a value that would be named, if the pair fits better
_PREFERENCE = 0.5

_SEEDS = 12  # the values that pairs are built on
_REST_RISE = 1 / 3  # of the part's
_REST_RATIO = 1.5  # beyond this the rest has changed too, and the part must hold most of the change
_SMALL_SHARE = 0.25  # of the traffic; an even fall may well show first in a larger segment
_MIX_SHARE = 0.7
_NEW_WITHIN = 3 * 3600  # seconds from the start, which is an estimate; more in a longer change
_NEW_WOULD_HAVE_SHOWN = 7.0  # clusters that a value's later share would have brought earlier
_NEW_LEAST_CLUSTERS = 3


class _Candidate(NamedTuple):
    score: float  # the evidence, less the price of having looked in so many places
    part: Part
    sums: PartSums


def find_cause(
    before: Sequence[Unit],
    after: Sequence[Unit],
    *,
    numbers: bool = False,
    falling: bool = False,
    usual: float | None = None,
    preferred: Collection[str] = (),
    unnamed: Collection[str] = (),
    alerted: Collection[tuple[str, str]] = (),
) -> CauseFinding:
    """Outcomes are 1 or 0, unless `numbers`. They went up, unless `falling`.

    With no units from before, give the `usual` share of ones. Of parts that hold the same units, one of the
    `preferred` fields is named. The `unnamed` values stand for many, and are never a cause. The
    `alerted` fields and values are those whose own tests raised the alert.
    """
    if not after or (not before and usual is None):
        return CauseFinding(None, [])
    table = Table(before, after, numbers=numbers, falling=falling)
    new_values = [value for value in _new_values(table) if before and value[1] not in unnamed]
    # The start is an estimate. What a new value did just before it is no part of the past.
    early = np.zeros(len(table.after), bool)
    for name, value in new_values:
        early |= table.rows({name: value}) & ~table.after
    if falling and usual is not None:
        usual = 1 - usual
    table.expect(None if before else usual, early)

    search = _Search(table, preferred, unnamed)
    changed = search.changed_part()
    grown = None if changed else search.grown_part()
    found = changed or grown or search.alerted_part(alerted)
    if found is None:
        return CauseFinding(None, new_values)
    part, share = found
    rows = table.rows(part)

    def traffic(period: np.ndarray) -> float:
        return float(table.weight[rows & period].sum() / table.weight[period].sum())

    grew_from = traffic(~table.after) if grown else None
    means = table.mean(rows & ~table.after), table.mean(rows & table.after)
    return CauseFinding(part, new_values, *means, float(min(1.0, share)), traffic(table.after), grew_from)


class _Search:
    def __init__(self, table: Table, preferred: Collection[str], unnamed: Collection[str]) -> None:
        self._table, self._preferred, self._unnamed = table, preferred, unnamed
        self._fields = max(1, sum(map(table.varies, table.values)))
        self._singles = sorted(self._within({}), key=lambda found: -found.score)

    def changed_part(self) -> tuple[Part, float] | None:
        """The part whose outcome rose while the rest's hardly did, and its share of the change."""
        found = self._singles + [pair for seed in self._singles[:_SEEDS] for pair in self._within(seed.part)]
        found.sort(key=lambda candidate: -candidate.score)
        best = next((each for each in found if each.score < _THRESHOLD or self._needs_all(each)), None)
        if best is None or best.score < _THRESHOLD:
            return None
        return self._if_alone(self._narrowed(best))

    def alerted_part(self, alerted: Collection[tuple[str, str]]) -> tuple[Part, float] | None:
        """A small segment that has proved its own rise, before the rest can prove that it had none."""
        parts, small = [dict([each]) for each in alerted], self._table.whole.weight[1, 0] * _SMALL_SHARE
        found = (each for each in self._singles if each.part in parts and each.sums.weight[1, 0] <= small)
        best = next(found, None)
        return self._if_alone(self._narrowed(best)) if best else None

    def _narrowed(self, named: _Candidate) -> _Candidate:
        """Once a value has earned its place, a large part of it is a likely cause, and needs less proof."""
        if len(named.part) > 1:
            return named
        best, most = named, 0.0
        for pair in self._within(named.part):
            share = pair.sums.weight[1, 0] / named.sums.weight[1, 0]
            gain = self._evidence(pair) - self._evidence(named) - log(max(1, self._fields - 1) / share)
            if gain > most and self._needs_all(pair, named.part):
                best, most = pair, gain
        return best

    def _evidence(self, candidate: _Candidate) -> float:
        return float(stands_out(self._table, candidate.sums, self._table.whole.less(candidate.sums))[0])

    def _if_alone(self, best: _Candidate) -> tuple[Part, float] | None:
        rest = self._table.whole.less(best.sums)
        own, others = (float((sums.total[1] - sums.expected[1])[0]) for sums in (best.sums, rest))
        if own <= 0 or rise(rest)[0] > rise(best.sums)[0] * _REST_RISE:
            return None
        share = own / (own + max(0.0, others))
        if share < 0.5 and rest.hits[1, 0] > rest.usual[1, 0] * _REST_RATIO:
            return None
        return best.part, share

    def grown_part(self) -> tuple[Part, float] | None:
        """The value that is no worse than it was, or is new, and explains the change by its growth."""
        whole = self._table.whole
        if not whole.weight[0, 0]:
            return None
        change = float(np.diff(whole.total[:, 0] / whole.weight[:, 0])[0])
        best, most = None, _MIX_SHARE
        for _, part, sums in self._singles if change > 0 else ():
            rest = whole.less(sums)
            if rest.weight[0, 0] < whole.weight[0, 0] * 0.05:
                continue
            known = 0 if sums.weight[0, 0] else 1
            rate = sums.total[known, 0] / sums.weight[known, 0]
            excess = rate - rest.total[0, 0] / rest.weight[0, 0]
            growth = float(np.diff(sums.weight[:, 0] / whole.weight[:, 0])[0])
            # A harmless release in the middle of an even fall leaves the rest as bad as itself.
            if known and self._shares_the_rise(rest, excess):
                continue
            share = growth * excess / change + 0.01 * self._is_preferred(part)
            if growth > 0 and share > most and self._is_worse(part, sums, rest, known):
                best, most = part, share
        return (best, most) if best else None

    def _within(self, seed: Part) -> Iterator[_Candidate]:
        table = self._table
        rows = np.flatnonzero(table.rows(seed)) if seed else slice(None)
        for name, values in table.values.items():
            if name in seed:
                continue
            sums = table.sums(table.codes[name], len(values) + 1, rows)
            scores = stands_out(table, sums, table.whole.less(sums)) - self._price([*seed, name])
            for code, value in enumerate(values, 1):
                if sums.weight[1, code] and value not in self._unnamed and (not seed or scores[code] > 0):
                    part = dict(sorted((seed | {name: value}).items()))
                    score = scores[code] + _PREFERENCE * self._is_preferred(part)
                    yield _Candidate(score, part, sums.column(code))

    def _price(self, names: Sequence[str]) -> float:
        """Each field, or pair of fields, has an equal chance to be named wrongly, shared among its values."""
        choices = max(self._fields, comb(self._fields, len(names)))
        return log(choices * prod(len(self._table.values[name]) for name in names))

    def _needs_all(self, candidate: _Candidate, named: Part | None = None) -> bool:
        """A pair is named only if neither of its values would do alone."""
        if len(candidate.part) == 1:
            return True
        wider = (each for each in self._singles if each.part.items() <= candidate.part.items())
        return all(
            stands_out(self._table, candidate.sums, sums.less(candidate.sums))[0]
            >= (_SOMEWHAT_NARROWER if part == named else _NARROWER)
            for _, part, sums in wider
        )

    def _is_preferred(self, part: Part) -> bool:
        return all(name in self._preferred for name in part)

    def _shares_the_rise(self, rest: PartSums, excess: float) -> bool:
        units = rest.size[1, 0] ** 2 / max(rest.squares[1, 0], 1e-300)
        return bool(units * excess >= _THRESHOLD and rise(rest)[0] > excess * _REST_RISE)

    def _is_worse(self, part: Part, sums: PartSums, rest: PartSums, known: int) -> bool:
        """Whether the part's rate is surely above the one that the rest had, and its share beyond its swing."""
        usual = rest.hits[0, 0] / rest.size[0, 0]
        rate = sums.hits[known, 0] / sums.size[known, 0]
        units = sums.size[known, 0] ** 2 / sums.squares[known, 0]
        share = sums.weight[1, 0] / self._table.whole.weight[1, 0]
        if rate <= usual or share <= self._table.highest_share_before(part):
            return False
        evidence = units * (rate * log(rate / max(usual, 1e-9)) - rate + usual) / self._table.spread
        return bool(evidence >= _THRESHOLD + self._price(list(part)))


def _new_values(table: Table) -> list[tuple[str, str]]:
    start, end = table.time[table.after].min(), table.time.max()
    near = min(max(_NEW_WITHIN, (end - start) / 2), 8 * _NEW_WITHIN)
    found = []
    for name, codes in table.codes.items():
        first = np.full(len(table.values[name]) + 1, np.inf)
        np.minimum.at(first, codes, table.time)
        # A value is recorded only once a few users have shown it, so an old one may first show a little late.
        late_enough = first[1:] >= (table.time.min() + start) / 2
        for code in np.flatnonzero((np.abs(first[1:] - start) <= near) & late_enough) + 1:
            rows = (codes == code) & table.after
            if not table.time.any() and code in codes[~table.after]:
                continue  # with no times, only a value that was absent before is new
            share = table.weight[rows].sum() / table.weight[table.after].sum()
            earlier = table.sources((table.time <= first[code]) & (codes != code) & ~table.after)
            busy = table.sources(rows) >= _NEW_LEAST_CLUSTERS
            if busy and share * earlier >= _NEW_WOULD_HAVE_SHOWN:
                found.append((-share, name, table.values[name][code - 1]))
    return [(name, value) for _, name, value in sorted(found)]
