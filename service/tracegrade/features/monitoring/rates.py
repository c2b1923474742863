"""Each series' pass rate over a window, and whether it can be believed."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct, structs

from tracegrade.adapters.store.buckets import HOUR, MINUTES_KEPT, SeriesKey, load_totals, window_aggregates
from tracegrade.adapters.store.database import timestamp
from tracegrade.adapters.store.incidents import find_incidents
from tracegrade.adapters.store.watches import WatchSummary, watch_summaries
from tracegrade.core.config.alerting import AlertingKeys
from tracegrade.core.config.model import Config
from tracegrade.core.grading.grader import Grader
from tracegrade.core.pipeline.aggregates import Aggregate
from tracegrade.core.pipeline.dimensions import UNNAMED
from tracegrade.core.pipeline.effects import FEEDBACK, FEEDBACK_VERSION
from tracegrade.core.stats.intervals import Interval
from tracegrade.core.stats.measures import Measures, Values
from tracegrade.core.stats.rates import MAX_MISSING_SHARE, estimate_rate
from tracegrade.core.stats.tally import Tally
from tracegrade.features.runtime import Runtime

State = Literal["pass", "fail", "unknown"]

# Unless `freshness` is set, evidence is stale after a silence in which this many verdicts would usually come.
_SILENT_VERDICTS = 2000
_MIN_FRESHNESS = 3600
_BACKLOG = "backlog"  # stands for the kind of an incident that may be over already


class Figures(Struct, kw_only=True):
    """Counts are plain. Rates and shares are weighted, and None without evidence."""

    seen: int
    sampled: int
    passed: int
    failed: int
    unknown: int
    errors: int
    pass_rate: float | None
    interval: Interval | None
    unknown_share: float | None
    error_share: float | None
    bounds: Interval | None  # the pass rate if every unknown and error had failed, or passed
    design_effect: float
    values: Values | None = None  # of measurements, or of a judge's scores
    shares: dict[str, float] | None = None  # of labels, largest first
    rated: bool = True  # False if the grader only measures or sorts; `passed` then counts what it could

    @property
    def missing_share(self) -> float:
        """A unit with nothing to measure or sort is no gap in the evidence."""
        return ((self.unknown_share or 0) if self.rated else 0) + (self.error_share or 0)


class Series(Figures, kw_only=True):
    monitor: str
    grader: str
    grader_version: str
    current: bool  # the configuration has this version live
    state: State
    reason: str  # why it does not pass
    fresh: bool
    last_verdict_at: datetime | None
    objective: float | None
    warming_up: bool
    baseline: float | None
    detectable_drop: float | None  # the smallest fall in the pass rate that drift catches within a day
    segments: dict[str, Figures]  # by the first field of `segment_by`
    dimensions: dict[str, dict[str, Figures]]  # by each further field, then its value


def live_series(config: Config, graders: Mapping[str, Grader]) -> list[SeriesKey]:
    keys: list[SeriesKey] = []
    for name, monitor in config.monitors.items():
        keys += (
            SeriesKey(name, grader, graders[grader].version) for grader in dict.fromkeys(monitor.graders)
        )
        if monitor.feedback:
            keys.append(SeriesKey(name, FEEDBACK, FEEDBACK_VERSION))
    return keys


def first_minute(now: float, window: float) -> int:
    """A window that reaches past the minute buckets begins on the hour."""
    minute = int((now - window) // 60)
    return minute if window <= MINUTES_KEPT * 60 else minute // HOUR * HOUR


def figures(
    tally: Tally, clusters: bytes = b"", design_effect: float = 1.0, measures: Measures | None = None
) -> Figures:
    """`design_effect` stands in for `clusters` where it is already known."""
    widened = structs.replace(
        tally,
        pass_weight_squared=tally.pass_weight_squared * design_effect,
        fail_weight_squared=tally.fail_weight_squared * design_effect,
        max_weight=tally.max_weight * design_effect,
        # Errors that a regrade took back may leave a rounding remainder.
        error_weight=tally.error_weight if tally.errors else 0.0,
    )
    rate = estimate_rate(widened, clusters)
    found = Figures(
        seen=tally.seen,
        sampled=tally.sampled,
        passed=tally.passed,
        failed=tally.failed,
        unknown=tally.unknown,
        errors=tally.errors,
        pass_rate=rate.pass_rate,
        interval=rate.interval,
        unknown_share=rate.unknown_share,
        error_share=rate.error_share,
        bounds=rate.bounds,
        design_effect=rate.design_effect * design_effect,
    )
    if measures:
        found.values, found.shares = measures.values(), measures.shares() or None
        found.rated = not measures.unrated
        if measures.unrated:
            found.pass_rate = found.interval = found.bounds = None
    return found


def _split(aggregate: Aggregate, fields: Sequence[str]) -> dict[str, dict[str, Figures]]:
    """By field, then by value, busiest first."""
    split = {}
    for field in fields:
        parts = aggregate.with_effects(field, unnamed=fields[0]).items()
        split[field] = {
            value: figures(part.tally, b"", effect, part.measures)
            for (value,), (part, effect) in sorted(parts, key=lambda one: (-one[1][0].tally.seen, one[0]))
        }
    return split


def build_series(
    key: SeriesKey,
    settings: AlertingKeys,
    aggregate: Aggregate,
    fields: Sequence[str],
    watch: WatchSummary | None,
    firing: Iterable[str],
    *,
    current: bool,
    last_verdict: int | None,
    now: float,
    window: float,
) -> Series:
    summed = aggregate.total()
    total, whole = summed.tally, figures(summed.tally, aggregate.clusters, measures=summed.measures)
    usual = max(_MIN_FRESHNESS, _SILENT_VERDICTS * window / max(total.verdicts, 1))
    freshness = settings.freshness or min(usual, settings.window)
    fresh = last_verdict is not None and now - (last_verdict + 1) * 60 <= freshness
    state, reason = _state(whole, fresh, set(firing) if current else set())
    if watch is None or watch.grader_version != key.grader_version:
        watch = WatchSummary()
    unwatched = settings.objective is None and watch.detectable_drop is None
    if state == "pass" and unwatched and whole.failed > whole.passed:  # no alert could have fired
        state, reason = (
            "unknown",
            "most verdicts fail, and there is no objective or baseline to judge that by",
        )
    dimensions = _split(aggregate, fields)
    if not whole.rated:
        watch = WatchSummary(warming_up=watch.warming_up)
    return Series(
        **structs.asdict(whole),
        **key._asdict(),
        current=current,
        state=state,
        reason=reason,
        fresh=fresh,
        last_verdict_at=None if last_verdict is None else timestamp(last_verdict * 60),
        objective=settings.objective if whole.rated else None,
        warming_up=watch.warming_up,
        baseline=watch.baseline,
        detectable_drop=watch.detectable_drop,
        segments=dimensions.pop(fields[0]) if fields else {},
        dimensions=dimensions,
    )


def _state(whole: Figures, fresh: bool, firing: set[str]) -> tuple[State, str]:
    if whole.unknown_share is None:
        return "unknown", "no verdicts in the window"
    if not fresh:
        return "unknown", "no fresh verdicts"
    if whole.missing_share > MAX_MISSING_SHARE:
        return "unknown", f"{whole.missing_share:.0%} of verdicts are unknown or errors"
    if not whole.rated and not whole.passed:
        return "unknown", "no unit had anything to measure or sort"
    if "judge_drift" in firing:
        return "unknown", "the judge has drifted"
    if failing := sorted(firing - {"missing", "shift", _BACKLOG}):
        return "fail", f"{' and '.join(failing)} firing"
    if _BACKLOG in firing:
        return "unknown", "an incident was found in a backlog that is still being read"
    return ("unknown", "unknown and error verdicts have risen") if "missing" in firing else ("pass", "")


async def load_series(runtime: Runtime, window: float | None = None) -> list[Series]:
    """The configured series, then any others with traffic. Without `window`, each monitor has its own."""
    db, config, now = runtime.db, runtime.config, time.time()
    live = dict.fromkeys(live_series(config, runtime.graders))
    totals = await load_totals(db)
    settings = {key.monitor: AlertingKeys() for key in totals} | config.monitors
    fields = {name: monitor.dimension_fields for name, monitor in config.monitors.items()}
    windows = {monitor: window or keys.window for monitor, keys in settings.items()}
    since = {monitor: first_minute(now, seconds) for monitor, seconds in windows.items()}
    aggregates = await window_aggregates(db, since)
    # Read again: a fold may have moved deltas into the totals while the aggregates were read.
    last_verdicts = {key: total.last_verdict for key, total in (await load_totals(db)).items()}
    for key, aggregate in aggregates.items():
        if aggregate.last_unfolded:
            last_verdicts[key] = max(aggregate.last_unfolded, last_verdicts.get(key) or 0)
    watches, incidents = await watch_summaries(db), await find_incidents(db, open_only=True)
    return [
        build_series(
            key,
            settings[key.monitor],
            aggregates.get(key) or Aggregate(),
            fields.get(key.monitor, [UNNAMED]),
            watches.get(key[:2]),
            (
                _BACKLOG if incident.in_backlog else incident.kind
                for incident in incidents
                if (incident.monitor, incident.grader) == key[:2]
            ),
            current=key in live,
            last_verdict=last_verdicts.get(key),
            now=now,
            window=windows[key.monitor],
        )
        for key in dict.fromkeys([*live, *sorted(aggregates)])
    ]
