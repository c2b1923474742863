"""A judge's pass rate, corrected by the labels on randomly drawn samples."""

import time
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.store.buckets import SeriesKey, window_tallies
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.review import oldest_drawable, random_draws
from tracegrade.core.stats.calibration import WeightedLabel, corrected_rate
from tracegrade.core.stats.intervals import Interval
from tracegrade.core.stats.tally import Tally
from tracegrade.core.window import Window
from tracegrade.features.monitoring.rates import Figures, figures, first_minute, load_series
from tracegrade.features.runtime import Runtime


class Correction(Struct, kw_only=True):
    """A monitor's pass rate as the judge has it, and as people would."""

    monitor: str
    judge_pass_rate: float | None
    judge_interval: Interval | None
    drawn: int
    labelled: int
    pass_rate: float | None = None  # None until random draws of each of the judge's verdicts are labelled
    interval: Interval | None = None


async def corrections(runtime: Runtime, keys: Sequence[SeriesKey], since: datetime) -> list[Correction]:
    """Of each series' rate over the time that draws are made from."""
    rates = await load_series(runtime, time.time() - since.timestamp())
    effects = {(one.monitor, one.grader, one.grader_version): one.design_effect for one in rates}
    found = []
    for key in keys:
        rate = figures(await _judged_tally(runtime, key, since), design_effect=effects.get(key, 1.0))
        found.append(await correct(runtime.db, key, rate, since))
    return found


async def correct(db: Executor, series: SeriesKey, rate: Figures, drawn_since: datetime) -> Correction:
    drawn = await random_draws(db, series, drawn_since)
    labels = [
        WeightedLabel(unit.verdict == "pass", unit.label == "pass", unit.weight)
        for unit in drawn
        if unit.label
    ]
    correction = Correction(
        monitor=series.monitor,
        judge_pass_rate=rate.pass_rate,
        judge_interval=rate.interval,
        drawn=len(drawn),
        labelled=len(labels),
    )
    if (
        rate.pass_rate is not None
        and rate.interval
        and (found := corrected_rate(rate.pass_rate, rate.interval, labels))
    ):
        correction.pass_rate, correction.interval = found.pass_rate, found.interval
    return correction


async def _judged_tally(runtime: Runtime, series: SeriesKey, since: datetime) -> Tally:
    """The judge's counts over the time that draws are made from, read from buckets and not from each verdict."""
    now, kept_since = time.time(), Window.last(runtime.config.retention.samples).start
    if (oldest := await oldest_drawable(runtime.db, series, since, kept_since)) is None:
        return Tally()
    tallies = await window_tallies(runtime.db, {series.monitor: first_minute(now, now - oldest.timestamp())})
    return Tally.total(tallies.get(series, {}).values())
