"""What the detector is compared with: a window threshold, and river's ADWIN and Page-Hinkley.

Each is given every advantage that is cheap to give: only a cluster's first three verdicts, only upward
alarms, and the lowest threshold that keeps to the allowed false alarms on the very streams it is scored on.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from bench.drift_streams import Array, Verdicts
from tracegrade.core.stats.drift.baseline import DAY

QUIET = 6 * 60  # alarms closer together than this count as one


class Plain(NamedTuple):
    minute: Array
    failed: Array

    @classmethod
    def of(cls, verdicts: Verdicts) -> "Plain":
        keep = verdicts.turn < 3
        return cls(verdicts.minute[keep].astype(np.int32), verdicts.outcome[keep].astype(np.int8))


class Run(NamedTuple):
    """A steady stream, and the changed days that branch off it, by factor and then by first minute."""

    steady: Plain
    branches: dict[float, dict[int, Plain]]

    @classmethod
    def of(cls, steady: Verdicts, branches: dict[float, dict[int, Verdicts]]) -> "Run":
        plain = {f: {start: Plain.of(day) for start, day in days.items()} for f, days in branches.items()}
        return cls(Plain.of(steady), plain)


class Score(NamedTuple):
    setting: str
    false_alarms: int
    delays: dict[float, list[float]]


def window_threshold(runs: Sequence[Run], allowed: int, width: int) -> Score:
    rates = [_window_rates(run.steady, width) for run in runs]

    def count(limit: float) -> int:
        return sum(_episodes(np.flatnonzero(rate > limit)) for rate in rates)

    everything = np.concatenate(rates)
    limits = np.unique(everything[everything >= np.quantile(everything, 0.98)])
    limit = limits[bisect_left(limits, True, key=lambda limit: count(limit) <= allowed)]
    delays: dict[float, list[float]] = {}
    for run in runs:
        for factor, branches in run.branches.items():
            for start, branch in branches.items():
                past = slice(*np.searchsorted(run.steady.minute, [start - width, start]))
                minute = np.append(run.steady.minute[past], branch.minute) - (start - width)
                rate = _window_rates(Plain(minute, np.append(run.steady.failed[past], branch.failed)), width)
                over = np.flatnonzero(rate[1:] > limit)
                delays.setdefault(factor, []).append(over[0] + 1 if len(over) else np.inf)
    return Score(f"{width} minutes over {limit:.1%}", count(limit), delays)


def page_hinkley(runs: Sequence[Run], allowed: int) -> Score:
    from river.drift import PageHinkley

    def make(threshold: float) -> Any:
        return PageHinkley(threshold=threshold, mode="up")

    ladder = [round(100 * 1.08**step) for step in range(30)]
    return _tune(runs, allowed, make, ladder, "threshold {}")


def adwin(runs: Sequence[Run], allowed: int) -> Score:
    from river.drift import ADWIN

    ladder = [10.0**-exponent for exponent in range(6, 200, 3)]
    return _tune(runs, allowed, lambda delta: ADWIN(delta=delta), ladder, "delta {:.0e}")


def _tune(
    runs: Sequence[Run], allowed: int, make: Callable[[float], Any], ladder: list[float], label: str
) -> Score:
    for setting in ladder:
        alarms = 0
        forks = []
        for done, run in enumerate(runs, 1):
            found, detectors = _follow(make(setting), run)
            alarms += _episodes(np.array(found))
            forks.append(detectors)
            if alarms > allowed or alarms > 4 + 2 * allowed * done / len(runs):  # or clearly heading there
                break
        else:
            delays: dict[float, list[float]] = {}
            for run, detectors in zip(runs, forks, strict=True):
                for factor, branches in run.branches.items():
                    for start, branch in branches.items():
                        first = next(_alarms(deepcopy(detectors[start]), branch), np.inf)
                        delays.setdefault(factor, []).append(first - start + 1)
            return Score(label.format(setting), alarms, delays)
    raise RuntimeError("no setting keeps to the allowed false alarms")


def _follow(detector: Any, run: Run) -> tuple[list[int], dict[int, Any]]:
    """The alarms on the steady stream, and a copy of the detector at each branch."""
    starts = sorted(next(iter(run.branches.values())))
    cuts = np.searchsorted(run.steady.minute, starts)
    pieces = map(Plain, np.split(run.steady.minute, cuts), np.split(run.steady.failed, cuts))
    alarms = list(_alarms(detector, next(pieces)))
    copies = {}
    for start, piece in zip(starts, pieces, strict=True):
        copies[start] = deepcopy(detector)
        alarms += _alarms(detector, piece)
    return [minute for minute in alarms if minute >= DAY], copies


def _alarms(detector: Any, verdicts: Plain) -> Iterator[int]:
    for index, failed in enumerate(verdicts.failed.tolist()):
        detector.update(failed)
        # ADWIN is two-sided. After a fall, the window that it keeps is below the true mean.
        if detector.drift_detected and getattr(detector, "estimation", 1) > 0.05:
            yield int(verdicts.minute[index])


def _window_rates(verdicts: Plain, width: int) -> Array:
    counts, failures = (
        np.cumsum(np.append(0, np.bincount(verdicts.minute, w))) for w in (None, verdicts.failed)
    )
    return (failures[width:] - failures[:-width]) / np.maximum(1, counts[width:] - counts[:-width])


def _episodes(minutes: Array) -> int:
    return int(len(minutes) and 1 + (np.diff(minutes) > QUIET).sum())
