"""Turns a minute's verdicts into evidence in which one session or user cannot speak for many.

A cluster's first failure counts in full, at whatever turn it comes. It then owes a debt, and its verdicts
are set aside until passes have repaid it or an hour has gone by. A cluster with a long record of normal
traffic has credit to spend, so a series with a handful of tenants is still heard. Whether a verdict counts
depends only on earlier ones, so the gate cannot invent a change.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct, field

from tracegrade.core.stats.drift.window_counts import Cell, WindowCounts
from tracegrade.core.stats.tally import OBSERVATION, Tally, observation_array

_MEMORY = 60  # minutes
_SWEEP_EVERY = 15  # minutes
_MAX_REMEMBERED = 1024
# A busier minute is read through a sample of its clusters.
_MAX_CLUSTERS = 512
_MAX_OBSERVATIONS = 4096

_MAX_REPEATS = 10.0
_MAX_DEBT = 3.0
_MAX_CREDIT = 50.0
_DEPTHS = "01112"  # by earlier verdicts: a session that has not failed yet grows less likely to
_UNIT_DECAY = 0.995  # per verdict


class SegmentMinute(Protocol):
    @property
    def tally(self) -> Tally: ...

    @property
    def observations(self) -> bytes | bytearray: ...


class MinuteEvidence(NamedTuple):
    """One cell's minute. The observations are those of the tally's verdicts that have a cluster."""

    tally: Tally
    observations: bytes | bytearray = b""


Segments = Mapping[Cell, SegmentMinute]


class LimitedMinute(NamedTuple):
    failing: WindowCounts  # failures among the decided verdicts that the gate let through
    missing: WindowCounts  # likewise, missing verdicts among all
    plain: WindowCounts  # failures among all decided verdicts, but for one cluster's flood


class _Cluster(Struct, gc=False, array_like=True):
    heard: int  # the last minute in which it owed nothing
    verdicts: int = 0
    fail_credit: float = 0.0
    missing_credit: float = 0.0
    repeats: float = 0.0  # failures since it fell into debt


class ClusterLimiter(Struct):
    unit: float = 0.0  # the largest recent weight
    swept: int = 0
    clusters: dict[int, _Cluster] = field(default_factory=dict)

    def read(
        self, minute: int, segments: Segments, usual_failing: float, usual_missing: float
    ) -> LimitedMinute:
        reading = LimitedMinute(
            WindowCounts(minute, minute), WindowCounts(minute, minute), WindowCounts(minute, minute)
        )
        failing, missing, plain = reading
        verdicts = observed = 0
        heaviest = 0.0
        for evidence in segments.values():
            tally = evidence.tally
            failing.weight += tally.pass_weight + tally.fail_weight
            failing.bad_weight += tally.fail_weight
            missing.bad_weight += tally.unknown_weight + tally.error_weight
            verdicts += tally.passed + tally.failed + tally.unknown + tally.errors
            observed += len(evidence.observations)
            heaviest = max(heaviest, tally.max_weight)
        missing.weight = failing.weight + missing.bad_weight
        if not missing.weight:
            return reading
        self.unit = max(heaviest, self.unit * _UNIT_DECAY**verdicts)

        if observed > _MAX_OBSERVATIONS * OBSERVATION.size:
            segments = _sample(segments)
        allowances = _allowance(usual_failing), _allowance(usual_missing)
        for segment, evidence in segments.items():
            self._read_segment(segment, evidence, reading, *allowances)
        plain.weight, plain.bad_weight, plain.sources = failing.weight, failing.bad_weight, failing.bad
        if abs(minute - self.swept) >= _SWEEP_EVERY or len(self.clusters) > _MAX_REMEMBERED:
            self._forget(minute)
        return reading

    def _read_segment(
        self,
        segment: Cell,
        evidence: SegmentMinute,
        reading: LimitedMinute,
        fail_allowance: float,
        missing_allowance: float,
    ) -> None:
        """Starts from the whole tally, then sets aside or moves deeper what came from a known cluster."""
        failing, missing, plain = reading
        tally, unit, minute, clusters = evidence.tally, self.unit, failing.start, self.clusters
        decided, failed = (tally.pass_weight + tally.fail_weight) / unit, tally.fail_weight / unit
        absent = (tally.unknown_weight + tally.error_weight) / unit
        deeper: dict[str, tuple[float, float]] = {}
        size, plain_decided, plain_failed = decided + absent, decided, failed
        for key, weight, outcome in OBSERVATION.iter_unpack(evidence.observations):
            cluster = clusters.get(key)
            if cluster is None or minute - cluster.heard > _MEMORY:
                cluster = clusters[key] = _Cluster(minute)
            share = weight / unit
            if cluster.fail_credit >= 0 and cluster.missing_credit >= 0:
                cluster.heard = minute

            lost = share if outcome > 1 else 0.0
            if cluster.missing_credit < 0:
                size, absent = size - share, absent - lost
            cluster.missing_credit = _settle(cluster.missing_credit + share * missing_allowance - lost)
            if lost:
                continue

            bad = share * outcome
            if cluster.verdicts:
                decided, failed = decided - share, failed - bad
                if cluster.fail_credit >= 0:
                    depth = _DEPTHS[cluster.verdicts]
                    before = deeper.get(depth)
                    deeper[depth] = (before[0] + share, before[1] + bad) if before else (share, bad)
                    cluster.repeats = 0.0
                elif cluster.repeats < _MAX_REPEATS:
                    cluster.repeats += bad
                else:
                    plain_decided, plain_failed = plain_decided - share, plain_failed - bad
            cluster.fail_credit = _settle(cluster.fail_credit + share * fail_allowance - bad)
            if cluster.verdicts < len(_DEPTHS) - 1:
                cluster.verdicts += 1
        for depth, counts in deeper.items():
            failing.count(depth, segment, *counts)
        _count_rest(failing, segment, decided, failed)
        _count_rest(missing, segment, size, absent)
        _count_rest(plain, (), plain_decided, plain_failed)

    def _forget(self, minute: int) -> None:
        self.swept = minute
        kept = [item for item in self.clusters.items() if minute - item[1].heard <= _MEMORY]
        if len(kept) > _MAX_REMEMBERED:
            kept.sort(key=lambda item: (min(item[1].fail_credit, item[1].missing_credit) < 0, item[1].heard))
            del kept[: -_MAX_REMEMBERED * 3 // 4]
        self.clusters = dict(kept)


def _allowance(usual_rate: float) -> float:
    """The credit that a verdict earns: enough for a cluster at the usual rate to stay out of debt."""
    return 0.05 + 1.5 * usual_rate


def _settle(credit: float) -> float:
    return _MAX_CREDIT if credit > _MAX_CREDIT else credit if credit > -_MAX_DEBT else -_MAX_DEBT


def _count_rest(stretch: WindowCounts, segment: Cell, size: float, bad: float) -> None:
    if size > 1e-4:  # observations round their weights, so subtraction leaves crumbs
        stretch.count(_DEPTHS[0], segment, size, min(size, bad) if bad > 1e-4 else 0.0)


def _sample(segments: Segments) -> Segments:
    """The clusters with the lowest hashes, and a like share of the verdicts that have no cluster."""
    import numpy as np

    arrays = {segment: observation_array(evidence.observations) for segment, evidence in segments.items()}
    hashes = np.sort(np.concatenate([array["cluster"] for array in arrays.values()]))
    distinct = hashes[np.append(True, hashes[1:] != hashes[:-1])]
    highest = distinct[:_MAX_CLUSTERS][-1]
    stride = -(-int(np.searchsorted(hashes, highest, "right")) // _MAX_OBSERVATIONS)
    share = min(1.0, _MAX_CLUSTERS / len(distinct))

    sample = {}
    for segment, array in arrays.items():
        kept = array[array["cluster"] <= highest][::stride]
        tally = segments[segment].tally
        whole = np.array([tally.pass_weight, tally.fail_weight, tally.unknown_weight, tally.error_weight])
        loose = (whole - np.bincount(array["outcome"], array["weight"], 4)).clip(0) * share
        passed, failed, *absent = (loose + np.bincount(kept["outcome"], kept["weight"], 4)).tolist()
        thinned = Tally(pass_weight=passed, fail_weight=failed, unknown_weight=sum(absent))
        sample[segment] = MinuteEvidence(thinned, kept.tobytes())
    return sample
