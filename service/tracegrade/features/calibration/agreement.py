"""A grader's verdicts against people's labels, or against another grader's."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, structs

from tracegrade.adapters.store.buckets import SeriesKey, window_tallies
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.judge_checks import JudgeCheck, latest_checks
from tracegrade.adapters.store.labels import VerdictPair, pairs_with_grader, pairs_with_labels
from tracegrade.adapters.store.review import oldest_drawable, random_draws
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.stats.calibration import Confusion, WeightedLabel, corrected_rate
from tracegrade.core.stats.intervals import Interval
from tracegrade.core.stats.tally import Tally
from tracegrade.core.window import Window, start_of
from tracegrade.features.calibration.labels import choose_grader
from tracegrade.features.calibration.review import judged_series
from tracegrade.features.monitoring.rates import figures, first_minute, load_series
from tracegrade.features.runtime import Runtime

MAX_PAIRS = 10_000

_SAMPLES_AT_ONCE = 200


class Agreement(Struct, kw_only=True):
    compared: int
    confusion: Confusion
    agreement: float | None
    kappa: float | None
    pass_rate: float | None  # among those compared, unweighted
    reference_pass_rate: float | None


class Disagreement(VerdictPair):
    model: str | None


class Correction(Struct, kw_only=True):
    """A monitor's pass rate as the judge has it, and as people would."""

    monitor: str
    judge_pass_rate: float | None
    judge_interval: Interval | None
    drawn: int
    labelled: int
    pass_rate: float | None = None  # None until random draws of each of the judge's verdicts are labelled
    interval: Interval | None = None


class Calibration(Agreement, kw_only=True):
    grader: str
    grader_version: str
    against: str  # `labels`, or a grader
    undecided: int  # had a reference, but the grader said unknown or error
    capped: bool  # only the newest MAX_PAIRS were compared
    models: dict[str, Agreement]  # by the model that answered
    disagreements: list[Disagreement]
    corrected: list[Correction]
    judge_check: JudgeCheck | None


async def calibrate(
    runtime: Runtime,
    name: str | None,
    window: Window | None = None,
    against: str | None = None,
    monitor: str | None = None,
) -> Calibration:
    db, grader, since = runtime.db, choose_grader(runtime, name), start_of(window)
    if monitor is not None and monitor not in runtime.config.monitors:
        raise NotFound(f"there is no monitor {monitor!r}")
    if against is None:
        pairs = await pairs_with_labels(db, grader.name, grader.version, monitor, since, MAX_PAIRS)
        corrected = await _corrections(runtime, judged_series(runtime.config, grader, monitor), since)
    else:
        other = choose_grader(runtime, against)
        if other.version == grader.version:
            raise BadInput(f"{grader.name} and {against} are the same grader")
        pairs, corrected = (
            await pairs_with_grader(db, other.version, grader.version, monitor, since, MAX_PAIRS),
            [],
        )
    decided = [pair for pair in pairs if pair.verdict in ("pass", "fail")]
    models = await _answering_models(db, [pair.unit_id for pair in decided])
    by_model: defaultdict[str, list[VerdictPair]] = defaultdict(list)
    for pair in decided:
        by_model[models.get(pair.unit_id) or "(none)"].append(pair)
    return Calibration(
        **structs.asdict(_agreement(decided)),
        grader=grader.name,
        grader_version=grader.version,
        against=against or "labels",
        undecided=len(pairs) - len(decided),
        capped=len(pairs) == MAX_PAIRS,
        models={model: _agreement(own) for model, own in sorted(by_model.items())},
        disagreements=[
            Disagreement(**structs.asdict(pair), model=models.get(pair.unit_id))
            for pair in decided
            if pair.verdict != pair.reference
        ],
        corrected=corrected,
        judge_check=(await latest_checks(db)).get((grader.name, grader.version)),
    )


def _agreement(pairs: Sequence[VerdictPair]) -> Agreement:
    confusion = Confusion.of((pair.verdict == "pass", pair.reference == "pass") for pair in pairs)
    total = confusion.total
    return Agreement(
        compared=total,
        confusion=confusion,
        agreement=confusion.agreement,
        kappa=confusion.kappa,
        pass_rate=(confusion.true_pass + confusion.false_pass) / total if total else None,
        reference_pass_rate=(confusion.true_pass + confusion.false_fail) / total if total else None,
    )


async def _answering_models(db: Executor, unit_ids: Sequence[str]) -> dict[str, str | None]:
    models: dict[str, str | None] = {}
    for start in range(0, len(unit_ids), _SAMPLES_AT_ONCE):
        traces = await load_samples(db, unit_ids[start : start + _SAMPLES_AT_ONCE])
        models |= {unit_id: trace.model for unit_id, trace in traces.items()}
    return models


async def _corrections(runtime: Runtime, keys: Sequence[SeriesKey], since: datetime) -> list[Correction]:
    rates = await load_series(runtime, time.time() - since.timestamp())
    effects = {(one.monitor, one.grader, one.grader_version): one.design_effect for one in rates}
    return [await _correction(runtime, key, since, effects.get(key, 1.0)) for key in keys]


async def _judged_tally(runtime: Runtime, series: SeriesKey, since: datetime) -> Tally:
    """The judge's counts over the time that draws are made from, read from buckets and not from each verdict."""
    now, kept_since = time.time(), Window.last(runtime.config.retention.samples).start
    if (oldest := await oldest_drawable(runtime.db, series, since, kept_since)) is None:
        return Tally()
    tallies = await window_tallies(runtime.db, {series.monitor: first_minute(now, now - oldest.timestamp())})
    return Tally.total(tallies.get(series, {}).values())


async def _correction(
    runtime: Runtime, series: SeriesKey, since: datetime, design_effect: float
) -> Correction:
    judged, drawn = await _judged_tally(runtime, series, since), await random_draws(runtime.db, series, since)
    rate = figures(judged, design_effect=design_effect)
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
