"""Seeded streams of verdicts for the drift and interval benchmarks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.signal import lfilter

from tracegrade.core.stats.drift.baseline import DAY
from tracegrade.core.stats.drift.detector import MinuteEvidence, Segments
from tracegrade.core.stats.drift.window_counts import Cell
from tracegrade.core.stats.tally import OBSERVATION, Tally, observation_array

Array = Any
WANDER_MINUTES = 360

# A verdict's `segment` is a number with a digit for each field, the first field's lowest.
FIELDS = {
    "model": ["a", "b"],
    "tenant": [f"t{number}" for number in range(40)],
    "locale": ["en", "de", "fr", "ja"],
    "version": ["v1", "v2"],
}
PLACES = dict(zip(FIELDS, (1, 2, 80, 320), strict=True))
_CELLS = 640
# From 9% down to 1%. The first tenant has exactly 2%.
_TENANT_SHARES = np.append(0.02, 0.98 * (_sizes := 1 / np.arange(5, 44)) / _sizes.sum())
_LOCALE_SHARES = [0.5, 0.25, 0.15, 0.1]


@dataclass(frozen=True)
class Traffic:
    """5% of verdicts fail, before bursts."""

    per_minute: float = 10
    sessions: bool = False  # of geometric length (mean 4), a turn a minute, with correlation 0.3
    bursts: bool = False  # once a day, 40 verdicts from one user within ten minutes, 80% failing
    mix: bool = False  # segments failing at 2% and 14%, the second's share swinging from 5% to 45% daily
    wander: float = 0.0  # the standard deviation of the log rate, with a six-hour memory
    budget: bool = False  # the sampling rate moves between 1, 1/2 and 1/4 every eight hours
    fields: tuple[str, ...] = ("model",)  # what the series is segmented by


ALL_FOUR = Traffic(sessions=True, bursts=True, mix=True, wander=0.1)
TENANTS = replace(ALL_FOUR, fields=("tenant", "model", "locale", "version"))


@dataclass(frozen=True)
class Change:
    """What goes wrong, as a function of the minute."""

    factor: Callable[[Array], Array] = np.ones_like  # on the failure rate
    late_failures: Callable[[Array], Array] = np.zeros_like  # extra failures from a session's fifth turn on
    errors: Callable[[Array], Array] = np.zeros_like  # extra bad answers that break the judge
    canary: Callable[[Array], Array] = np.zeros_like  # the share of new sessions that go to version v2
    floor: Callable[[Array], Array] = np.zeros_like  # the failure rate is raised to this
    part: tuple[tuple[str, str], ...] = ()  # `factor` and `floor` act only on sessions with these values


@dataclass(frozen=True)
class Verdicts:
    """Parallel arrays, in order of time."""

    minute: Array
    segment: Array
    cluster: Array  # 0 for none
    turn: Array
    weight: Array
    outcome: Array
    fields: tuple[str, ...] = ("model",)

    def where(self, keep: Array) -> "Verdicts":
        *columns, fields = vars(self).values()
        return Verdicts(*(column[keep] for column in columns), fields)

    def copy(self) -> "Verdicts":
        return self.where(np.arange(len(self.minute)))

    def between(self, start: int, end: int) -> "Verdicts":
        return self.where(slice(*np.searchsorted(self.minute, [start, end])))

    def minutes(self) -> Iterator[tuple[int, Segments]]:
        """As the monitor would feed them."""
        if len(self.minute):
            for start in range(self.minute[0], self.minute[-1] + 1, DAY):
                yield from self.between(start, start + DAY)._minutes().items()

    def _minutes(self) -> dict[int, dict[Cell, MinuteEvidence]]:
        named = sum(_digit(self.segment, name) * PLACES[name] for name in self.fields)
        places = self.minute * _CELLS + named
        order = np.argsort(places, kind="stable")
        ordered = self.where(order)
        keys, bucket = np.unique(places[order], return_inverse=True)
        counts, weights, squares = (
            np.bincount(bucket * 4 + ordered.outcome, values, len(keys) * 4).reshape(-1, 4)
            for values in (None, ordered.weight, ordered.weight**2)
        )
        heaviest = np.zeros(len(keys))
        np.maximum.at(heaviest, bucket, ordered.weight)
        clustered = ordered.cluster != 0
        packed = observation_array(bytearray(OBSERVATION.size * clustered.sum()))
        for column in packed.dtype.names:
            packed[column] = getattr(ordered, column)[clustered]
        data = packed.tobytes()
        ends = np.cumsum(np.bincount(bucket[clustered], minlength=len(keys))) * OBSERVATION.size

        minutes: dict[int, dict[Cell, MinuteEvidence]] = {}
        start = 0
        sums = np.column_stack([weights, squares[:, :2], heaviest])
        for key, count, sum_, end in zip(*(a.tolist() for a in (keys, counts, sums, ends)), strict=True):
            evidence = MinuteEvidence(Tally(0, 0, *count, *sum_), data[start:end])
            minutes.setdefault(key // _CELLS, {})[cell_of(key % _CELLS, self.fields)] = evidence
            start = end
        return minutes


@cache
def cell_of(segment: int, fields: tuple[str, ...]) -> Cell:
    return tuple((name, FIELDS[name][_digit(segment, name)]) for name in fields)


def _digit(segment: Array, name: str) -> Array:
    return segment // PLACES[name] % len(FIELDS[name])


def generate(traffic: Traffic, minutes: int, seed: Any, change: Change | None = None) -> Verdicts:
    """The same seed gives the same arrivals and the same wander, whatever the change."""
    change = change or Change()
    rng = np.random.default_rng(seed)
    clock = np.arange(minutes, dtype=float)
    keep = np.exp(-1 / WANDER_MINUTES)
    shocks = rng.normal(0, traffic.wander, minutes)
    shocks[1:] *= np.sqrt(1 - keep**2)
    level = np.exp(lfilter([1], [1, -keep], shocks) - traffic.wander**2 / 2)
    second_share = 0.25 + 0.2 * np.sin(2 * np.pi * (clock / DAY + rng.random()))
    weights = np.repeat(rng.choice([1.0, 2.0, 4.0] if traffic.budget else [1.0], minutes // 480 + 1), 480)

    arrivals = rng.poisson(traffic.per_minute / (4 if traffic.sessions else 1), minutes)
    opened = np.repeat(np.arange(minutes), arrivals)
    count = len(opened)
    lengths = rng.geometric(1 / 4, count) if traffic.sessions else np.ones(count, int)
    segment = (rng.random(count) < second_share[opened]) * traffic.mix
    cluster = rng.integers(1, 2**32, count) * traffic.sessions
    session = np.repeat(np.arange(count), lengths)
    turn = np.arange(len(session)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    minute = opened[session] + turn
    luck, sampled, burst_rng = rng.random((3, len(session))), rng.random(len(session)), rng.spawn(1)[0]

    rate = np.where(segment, 0.14, 0.02) if traffic.mix else 0.05
    [others] = rng.spawn(1)
    segment = segment + _other_fields(count, others)
    segment += (others.random(count) < change.canary(clock)[opened]) * PLACES["version"]
    affected = np.ones(count, bool)
    for name, value in change.part:
        affected &= _digit(segment, name) == FIELDS[name].index(value)
    rate = rate * level[opened] * np.where(affected, change.factor(clock)[opened], 1)
    rate = np.minimum(0.95, np.where(affected, np.maximum(rate, change.floor(clock)[opened]), rate))
    if traffic.sessions:
        concentration = 1 / 0.3 - 1
        rate = rng.beta(rate * concentration, (1 - rate) * concentration)
    time = minute.astype(float)
    failed = (luck[0] < rate[session]) | ((turn >= 4) & (luck[1] < change.late_failures(time)))
    outcome = np.where(luck[2] < change.errors(time), 3, failed)
    columns = [minute, segment[session].astype(int), cluster[session], turn, sampled, outcome]
    if traffic.bursts:
        columns = [np.concatenate(pair) for pair in zip(columns, _bursts(minutes, burst_rng), strict=True)]
    minute, segment, cluster, turn, sampled, outcome = columns
    weight = weights[np.minimum(minute, minutes - 1)]
    kept = np.flatnonzero((minute < minutes) & (sampled * weight < 1))
    verdicts = Verdicts(minute, segment, cluster, turn, weight, outcome, traffic.fields)
    return verdicts.where(kept[np.argsort(minute[kept], kind="stable")])


def plain_verdicts(outcomes: Array, per_minute: float) -> Verdicts:
    """Evenly spaced, unweighted and without clusters. An outcome is an index into `OUTCOMES`."""
    none = np.zeros(len(outcomes), int)
    minute = (np.arange(len(outcomes)) / per_minute).astype(int)
    return Verdicts(minute, none, none, none, none + 1.0, np.array(outcomes, int))


def _bursts(minutes: int, rng: np.random.Generator) -> list[Array]:
    days = np.arange(0, minutes, DAY)
    turn = np.tile(np.arange(40), len(days))
    minute = np.repeat(days + rng.integers(0, DAY, len(days)), 40) + turn // 4
    cluster = np.repeat(rng.integers(1, 2**32, len(days)), 40)
    sampled, failed = rng.random(len(turn)), rng.random(len(turn)) < 0.8
    return [minute, np.repeat(_other_fields(len(days), rng), 40), cluster, turn, sampled, failed]


def _other_fields(count: int, rng: np.random.Generator) -> Array:
    tenant, locale = rng.choice(40, count, p=_TENANT_SHARES), rng.choice(4, count, p=_LOCALE_SHARES)
    return tenant * PLACES["tenant"] + locale * PLACES["locale"]
