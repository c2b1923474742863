"""Quality metrics. They come from PostgreSQL, so they survive restarts and are the same on any replica."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, get_args

from tracegrade.adapters.store.balances import load_balances
from tracegrade.adapters.store.buckets import SeriesKey, load_totals
from tracegrade.adapters.store.budget import spent_by_grader
from tracegrade.adapters.store.canaries import WatchedCanary, watched_canaries
from tracegrade.adapters.store.incidents import Incident, find_incidents
from tracegrade.adapters.store.intake_health import dead_letter_summary
from tracegrade.adapters.store.judge_checks import latest_checks
from tracegrade.adapters.store.review import series_with_draws
from tracegrade.core.config.model import Config
from tracegrade.core.config.monitor import MonitorConfig
from tracegrade.core.meaning.names import NEW_TOPIC
from tracegrade.core.pipeline.effects import FEEDBACK
from tracegrade.core.pipeline.sharing import spellings
from tracegrade.core.stats.tally import OUTCOMES, Tally
from tracegrade.core.window import EPOCH
from tracegrade.features.calibration.correction import Correction, correct
from tracegrade.features.judging.budget import budget_status
from tracegrade.features.lanes.states import Lane, evaluate_lanes
from tracegrade.features.monitoring.causes import configured_part
from tracegrade.features.monitoring.rates import Figures, Series, State, load_series
from tracegrade.features.runtime import Runtime

_MAX_SEGMENTS = _MAX_LABELS = 20
_MAX_CANARIES = 50
# Rates over a window move slowly and are the costly part. With this many series and segments, they are reused.
_MANY_RATES, _REUSE_SECONDS = 2000, 60
_SKETCH_COST = 50  # rates that take as long to read as one segment's quantiles

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_HELP = {
    "verdicts_total": "Live verdicts.",
    "units_seen_total": "Units that matched the monitor.",
    "units_sampled_total": "Units that were chosen for the grader.",
    "pass_rate": "Weighted pass rate over the monitor's window.",
    "pass_rate_lower": "Lower limit of the pass rate's 95% interval.",
    "pass_rate_upper": "Upper limit of the pass rate's 95% interval.",
    "corrected_pass_rate": "A judge's pass rate over the monitor's window, corrected by people's labels.",
    "corrected_pass_rate_lower": "Lower limit of the corrected pass rate's 95% interval.",
    "corrected_pass_rate_upper": "Upper limit of the corrected pass rate's 95% interval.",
    "segment_pass_rate": "Weighted pass rate of one segment over the monitor's window.",
    "segment_pass_rate_lower": "Lower limit of a segment's 95% interval.",
    "segment_pass_rate_upper": "Upper limit of a segment's 95% interval.",
    "value_mean": "Weighted mean of a grader's numbers, or of a judge's scores, over the monitor's window.",
    "value_p50": "Their weighted median.",
    "value_p95": "Their weighted 95th percentile.",
    "segment_value_mean": "Weighted mean of one segment's numbers over the monitor's window.",
    "label_share": "Weighted share of one label over the monitor's window.",
    "unknown_ratio": "Weighted share of unknown verdicts over the monitor's window.",
    "error_ratio": "Weighted share of error verdicts over the monitor's window.",
    "baseline_pass_rate": "The learned pass rate that drift is measured against.",
    "detectable_drop_ratio": "The smallest fall in the pass rate that drift would catch within a day.",
    "warming_up": "1 until the series has a baseline.",
    "last_verdict_timestamp_seconds": "The latest minute with a verdict.",
    "evidence_fresh": "1 while the grader has fresh verdicts.",
    "drift_firing": "1 while the pass rate is below its learned baseline.",
    "objective_firing": "1 while the pass rate is below the monitor's objective.",
    "missing_firing": "1 while unknown and error verdicts have risen.",
    "shift_firing": "1 while numbers, labels or tool use have moved from what is usual.",
    "judge_drift_firing": "1 while the judge grades its fixed labelled set differently than it first did.",
    "new_topic_firing": "1 while the monitor has an open notice of a new topic.",
    "incident_start_timestamp_seconds": "The estimated start of an open incident.",
    "incident_cause_info": "The `segment_by` values that explain an open incident.",
    "canary_difference": "How much worse a watched canary is than the stable side.",
    "canary_difference_lower": "Lower limit of a canary's difference, valid at all times.",
    "canary_difference_upper": "Upper limit of a canary's difference, valid at all times.",
    "canary_margin": "How much worse a watched canary may be.",
    "canary_decision": "1 for a grader's latest decision on a watched canary.",
    "judge_agreement_ratio": "Agreement with the labels in the judge's latest check.",
    "objective_ratio": "The monitor's objective.",
    "monitor_info": "A configured monitor and its labels.",
    "grader_info": "The configured version of a monitor's grader.",
    "lane_state": "1 for the state that an expected lane is in.",
    "lane_evidence_timestamp_seconds": "The time of a lane's latest evidence.",
    "budget_factor": "What the budget multiplies sampling rates by.",
    "judge_queue_jobs": "Jobs that await a judge.",
    "judge_queue_age_seconds": "How long the oldest live job has waited.",
    "judge_spend_usd": "Spent on judges since midnight UTC.",
    "grader_spend_usd_total": "What a judge's calls have cost, live and offline.",
    "judge_budget_usd": "The daily budget for judges.",
    "audit_records": "Spans and records of a partition: those read, and where they are now.",
    "audit_gap": "Spans and records that were read from a partition and are not accounted for.",
    "dead_letters_kept": "Unreadable records whose reasons are kept.",
    "last_dead_letter_timestamp_seconds": "When the latest unreadable record was met.",
}


class _Page:
    """Writes the text format itself, since a page may hold 30,000 samples and their labels repeat."""

    def __init__(self) -> None:
        self._lines: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, name: str, labels: Mapping[str, str], value: float | datetime | None) -> None:
        """A value that is not known is left out: a zero would be believed."""
        if value is not None:
            number = value.timestamp() if isinstance(value, datetime) else value
            self._lines[name].append(f"tracegrade_{name}{_labels(*labels.items())} {float(number)}\n")

    def add_pass_rate(self, name: str, labels: Mapping[str, str], figures: Figures | Correction) -> None:
        """With the limits of its interval."""
        if figures.interval:
            text, values = _labels(*labels.items()), (figures.pass_rate, *figures.interval)
            for each, value in zip((name, f"{name}_lower", f"{name}_upper"), values, strict=True):
                self._lines[each].append(f"tracegrade_{each}{text} {value}\n")

    def text(self) -> bytes:
        return "".join(
            f"# HELP tracegrade_{name} {_HELP[name]}\n"
            f"# TYPE tracegrade_{name} {'counter' if name.endswith('_total') else 'gauge'}\n{''.join(lines)}"
            for name, lines in self._lines.items()
        ).encode()


@lru_cache(maxsize=32768)
def _labels(*pairs: tuple[str, str]) -> str:
    text = ",".join(f'{name}="{value.translate(_ESCAPES)}"' for name, value in sorted(pairs))
    return f"{{{text}}}" if text else ""


class _Rates(NamedTuple):
    config: Config
    series: list[Series]
    text: bytes
    reuse_until: float


class QualityMetrics:
    """Keep one for all scrapes."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._rates: _Rates | None = None

    async def page(self) -> bytes:
        """In Prometheus' text format."""
        rates, config = self._rates, self._runtime.config
        if rates is None or rates.config is not config or time.monotonic() >= rates.reuse_until:
            rates = self._rates = await _rate_metrics(self._runtime)
        return rates.text + await _present_metrics(self._runtime, rates.series)


async def _rate_metrics(runtime: Runtime) -> _Rates:
    config, series, page = runtime.config, await load_series(runtime), _Page()
    drawn = await series_with_draws(runtime.db)
    for one in series:
        if one.current:
            key = SeriesKey(one.monitor, one.grader, one.grader_version)
            _add_rates(page, key._asdict(), one)
            if one.fresh and key[:2] in drawn:
                corrected = await correct(runtime.db, key, one, EPOCH)
                page.add_pass_rate("corrected_pass_rate", key._asdict(), corrected)
    count = sum(
        (1 + len(one.segments) + sum(map(len, one.dimensions.values()))) * (_SKETCH_COST if one.values else 1)
        for one in series
    )
    reuse = _REUSE_SECONDS if count >= _MANY_RATES else 0
    return _Rates(config, series, page.text(), time.monotonic() + reuse)


async def _present_metrics(runtime: Runtime, series: list[Series]) -> bytes:
    """Alerts, counters, lanes and the budget."""
    db, monitors, graders, page = runtime.db, runtime.config.monitors, runtime.graders, _Page()
    incidents = await find_incidents(db, open_only=True)
    totals = {key: total.tally for key, total in (await load_totals(db)).items()}
    fresh = {(one.monitor, one.grader) for one in series if one.fresh}  # under any version
    for one in series:
        if one.current and one.monitor in monitors:
            key = SeriesKey(one.monitor, one.grader, one.grader_version)
            totals.setdefault(key, Tally())
            judged = one.grader in graders and graders[one.grader].is_judge
            _add_alerts(
                page, one, monitors[one.monitor], incidents, judged, (one.monitor, one.grader) in fresh
            )
    for key, tally in totals.items():
        _add_counts(page, key._asdict(), tally)
    for lane in await evaluate_lanes(runtime, series=series):
        _add_lane(page, lane)
    for canary in await watched_canaries(db, _MAX_CANARIES):
        if canary.current and canary.answer.monitor in monitors:
            _add_canary(page, canary, monitors[canary.answer.monitor], series)
    for (grader, version), check in (await latest_checks(db)).items():
        if grader in graders and graders[grader].version == version:
            page.add("judge_agreement_ratio", {"grader": grader, "grader_version": version}, check.agreement)

    budget, dead_letters = await budget_status(runtime), await dead_letter_summary(db)
    for name, monitor in monitors.items():
        page.add("monitor_info", {"monitor": name} | monitor.labels, 1)
        if monitor.topics:
            _add_new_topics(page, name, monitor, incidents)
        page.add("objective_ratio", {"monitor": name}, monitor.objective)
        page.add("budget_factor", {"monitor": name} | monitor.labels, budget.factors.get(name))
    page.add("judge_queue_jobs", {}, budget.queue_jobs)
    page.add("judge_queue_age_seconds", {}, budget.queue_age_seconds)
    page.add("judge_spend_usd", {}, budget.spend_usd)
    # A zero from the start lets `increase` see a judge's first call.
    unspent = {name: 0.0 for name, grader in graders.items() if grader.is_judge}
    for grader, usd in (unspent | await spent_by_grader(db)).items():
        page.add("grader_spend_usd_total", {"grader": grader}, usd)
    page.add("judge_budget_usd", {}, budget.budget_usd)
    for balance in await load_balances(db):
        for state in "read", "open", "finished", "repeats", "dead_letters":
            page.add(
                "audit_records", {"partition": balance.partition, "state": state}, getattr(balance, state)
            )
        page.add("audit_gap", {"partition": balance.partition}, balance.gap)
    page.add("dead_letters_kept", {}, dead_letters.count)
    page.add("last_dead_letter_timestamp_seconds", {}, dead_letters.last_at)
    return page.text()


def _add_counts(page: _Page, labels: dict[str, str], tally: Tally) -> None:
    page.add("units_seen_total", labels, tally.seen)
    page.add("units_sampled_total", labels, tally.sampled)
    for verdict, count in zip(
        OUTCOMES, (tally.passed, tally.failed, tally.unknown, tally.errors), strict=True
    ):
        page.add("verdicts_total", labels | {"verdict": verdict}, count)


def _add_rates(page: _Page, labels: dict[str, str], series: Series) -> None:
    page.add("grader_info", labels, 1)
    page.add("warming_up", labels, series.warming_up)
    page.add("last_verdict_timestamp_seconds", labels, series.last_verdict_at)
    if not series.fresh:
        return
    page.add_pass_rate("pass_rate", labels, series)
    page.add("unknown_ratio", labels, series.unknown_share)
    page.add("error_ratio", labels, series.error_share)
    page.add("baseline_pass_rate", labels, series.baseline)
    page.add("detectable_drop_ratio", labels, series.detectable_drop)
    if values := series.values:
        page.add("value_mean", labels, values.mean)
        page.add("value_p50", labels, values.p50)
        page.add("value_p95", labels, values.p95)
    for label, share in islice((series.shares or {}).items(), _MAX_LABELS):
        page.add("label_share", labels | {"label": label}, share)
    for segment, figures in islice(series.segments.items(), _MAX_SEGMENTS):
        _add_segment(page, labels | {"segment": segment}, figures)
    for field, segments in series.dimensions.items():
        for segment, figures in islice(segments.items(), _MAX_SEGMENTS):
            _add_segment(page, labels | {"field": field, "segment": segment}, figures)


def _add_segment(page: _Page, labels: dict[str, str], figures: Figures) -> None:
    page.add_pass_rate("segment_pass_rate", labels, figures)
    if figures.values and not figures.rated:
        page.add("segment_value_mean", labels, figures.values.mean)


def _add_alerts(
    page: _Page,
    series: Series,
    settings: MonitorConfig,
    incidents: Iterable[Incident],
    judged: bool,
    fresh: bool,
) -> None:
    """These carry no version, so that a rubric change neither resolves an alert nor pages again."""
    labels = {"monitor": series.monitor, "grader": series.grader}
    routing = settings.labels
    own = (i for i in incidents if (i.monitor, i.grader) == (series.monitor, series.grader))
    firing = [incident for incident in own if not incident.in_backlog]
    for kind in ("drift", "objective", "missing", *(["judge_drift"] if judged else [])):
        page.add(f"{kind}_firing", labels | routing, any(each.kind == kind for each in firing))
    # A series may have several shifts at once, and each is an alert of its own.
    for own_label in [{"incident": each.id} for each in firing if each.kind == "shift"] or [{}]:
        page.add("shift_firing", labels | routing | own_label, bool(own_label))
    for incident in firing:
        identity = {"kind": incident.kind, "incident": incident.id}
        page.add("incident_start_timestamp_seconds", labels | identity, incident.started_at)
        if part := configured_part(incident, settings.dimension_fields):
            cause = ", ".join(f"{field}={value}" for field, value in part.items())
            page.add("incident_cause_info", labels | identity | {"cause": cause}, 1)
    if series.grader != FEEDBACK:
        page.add("evidence_fresh", labels | routing, fresh)


def _add_new_topics(page: _Page, name: str, settings: MonitorConfig, incidents: Iterable[Incident]) -> None:
    """A topic's name is content, so only the latest notice's id is given."""
    latest = next((one for one in incidents if (one.monitor, one.kind) == (name, NEW_TOPIC)), None)
    page.add("new_topic_firing", {"monitor": name} | settings.labels, latest is not None)
    if latest:
        labels = {"monitor": name, "kind": NEW_TOPIC, "incident": latest.id}
        page.add("incident_start_timestamp_seconds", labels, latest.started_at)


def _segments_of(series: list[Series], name: str, monitor: MonitorConfig, field: str) -> set[str]:
    """The values that a monitor's traffic has, if the field is a configured one."""
    first = field in monitor.dimension_fields[:1]
    own = (one for one in series if one.monitor == name)
    return {value for one in own for value in (one.segments if first else one.dimensions.get(field, ()))}


def _add_canary(page: _Page, canary: WatchedCanary, monitor: MonitorConfig, series: list[Series]) -> None:
    answer = canary.answer
    # Typed text can match a segment once it is redacted or cut short, so only a segment's own name is shown.
    known = spellings(answer.candidate) & _segments_of(series, answer.monitor, monitor, answer.field)
    name = f"#{canary.id} {min(known)}" if known else f"#{canary.id}"
    for one in answer.graders:
        labels = {"monitor": answer.monitor, "grader": one.grader, "canary": name}
        lower, upper = one.interval or (None, None)
        page.add("canary_difference", labels, one.difference)
        page.add("canary_difference_lower", labels, lower)
        page.add("canary_difference_upper", labels, upper)
        page.add("canary_margin", labels, one.margin)
        page.add("canary_decision", labels | {"decision": one.decision}, 1)


def _add_lane(page: _Page, lane: Lane) -> None:
    if lane.expected and lane.scope:
        labels = {"lane": lane.lane, "scope": lane.scope}
        for state in get_args(State):
            page.add("lane_state", labels | lane.labels | {"state": state}, lane.state == state)
        page.add("lane_evidence_timestamp_seconds", labels, lane.evidence_at)
