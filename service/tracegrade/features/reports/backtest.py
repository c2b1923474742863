"""History through the live pipeline and detector, on its own clock and with nothing stored."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping
from heapq import nlargest

import msgspec

from tracegrade.adapters.llm.judge import Judge
from tracegrade.adapters.store.buckets import SeriesKey
from tracegrade.adapters.store.incidents import Incident
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import CodeGrader, Grader, JudgeGrader
from tracegrade.core.grading.verdict import Outcome
from tracegrade.core.pipeline.effects import FEEDBACK, Delta, Deltas, Job, SeriesAttribution
from tracegrade.core.pipeline.outcome import Effects
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.stats.clusters import summarise
from tracegrade.core.stats.tally import Tally
from tracegrade.core.traces.model import Trace
from tracegrade.features.judging.costs import charge
from tracegrade.features.judging.unqueued import grade_all
from tracegrade.features.monitoring.detection import EXAMPLES, SeriesWatch, by_minute, example_outcomes
from tracegrade.features.monitoring.history import History, point, step_for
from tracegrade.features.monitoring.rates import Series, build_series, live_series

_JOBS_BETWEEN_BUDGET_CHECKS = 200

_decode_trace = msgspec.json.Decoder(Trace).decode


class Backtest(msgspec.Struct):
    series: list[Series]
    alerts: list[Incident]
    judge_cost_usd: float
    undated: int  # traces that state no time, which all count in the present minute


class ReplayRedactor(Redactor):
    """Groups users the same way every time, and spends nothing on samples that nobody will read."""

    def __init__(self, config: Config, graders: Mapping[str, Grader], key: bytes | None) -> None:
        super().__init__(config.redaction, key or secrets.token_bytes())
        self._grouping = Redactor(config.redaction, key or b"")  # its hashes never leave the process
        self._samples_are_graded = any(isinstance(each, JudgeGrader) for each in graders.values()) or any(
            monitor.scope == "session" for monitor in config.monitors.values()
        )

    def cluster(self, identifier: str) -> int:
        return self._grouping.cluster(identifier)

    def trace(self, trace: Trace) -> Trace:
        return super().trace(trace) if self._samples_are_graded else Trace(trace_id=trace.trace_id)


class _Replayed:
    """What the database would hold of one series."""

    def __init__(self) -> None:
        self.deltas = Deltas()
        # By minute, outcome and segment: the times and ids of a few kept traces.
        self.examples: defaultdict[tuple[int, str, str], list[tuple[float, str]]] = defaultdict(list)

    def keep(self, attribution: SeriesAttribution, outcome: str, trace_id: str) -> None:
        if outcome != "pass":
            kept = self.examples[int(attribution.time // 60), outcome, attribution.segment]
            kept[:] = nlargest(EXAMPLES, [*kept, (attribution.time, trace_id)])

    def example_traces(self, incident: Incident) -> list[str]:
        start, end = incident.started_at.timestamp(), incident.fired_at.timestamp()
        found = (
            (segment == incident.segment, *example)
            for (minute, outcome, segment), examples in self.examples.items()
            if start <= minute * 60 < end and outcome in example_outcomes(incident)
            for example in examples
        )
        return list(dict.fromkeys(trace_id for *_, trace_id in nlargest(EXAMPLES, found)))


async def backtest(
    replayed: Iterable[Effects], config: Config, graders: Mapping[str, Grader]
) -> tuple[Backtest, list[History]]:
    """Judges are really called. The histories are for drawing."""
    series = {key: _Replayed() for key in live_series(config, graders) if key.grader != FEEDBACK}
    if not series:
        raise BadInput("there is nothing to backtest: the configuration has no monitors")
    cost, undated = await _collect(replayed, series, config, graders)
    minutes = [key.minute for one in series.values() for key in one.deltas]
    first, last = min(minutes, default=0), max(minutes, default=0)
    report, histories = Backtest([], [], cost, undated), []
    for key, one in series.items():
        settings, watch, alerts = config.monitors[key.monitor], SeriesWatch(*key), []
        judged = Deltas((bucket, delta) for bucket, delta in one.deltas.items() if delta.tally.verdicts)
        for minute, versions in by_minute(judged).items():
            for incident in watch.take(minute, versions[key.grader_version], settings.objective):
                if incident.resolved_at is None:
                    incident.trace_ids = one.example_traces(incident)
                    alerts.append(incident)
        segments: defaultdict[str, Tally] = defaultdict(Tally)
        for bucket, delta in one.deltas.items():
            segments[bucket.segment].merge(delta.tally)
        report.alerts += alerts
        report.series.append(
            build_series(
                key,
                settings,
                segments,
                _clusters(judged.values()),
                watch.summary(),
                watch.open,
                current=True,
                last_verdict=watch.cursor if judged else None,
                now=(last + 1) * 60,
                window=(last + 1 - first) * 60,
            )
        )
        histories.append(_history(key, judged, first, last + 1, settings.objective, alerts))
    report.alerts.sort(key=lambda alert: alert.fired_at)
    return report, histories


async def _collect(
    replayed: Iterable[Effects],
    series: dict[SeriesKey, _Replayed],
    config: Config,
    graders: Mapping[str, Grader],
) -> tuple[float, int]:
    """Returns what the judges cost, and how many traces state no time."""
    judges = {grader.version: grader for grader in graders.values() if isinstance(grader, JudgeGrader)}
    coded = {grader.version: grader for grader in graders.values() if isinstance(grader, CodeGrader)}
    cost, undated, probed = 0.0, 0, set[str]()
    async with Judge(config.judge) as judge:
        for effects in replayed:
            undated += effects.undated
            for key, delta in effects.deltas.items():
                if key.origin == "live":
                    merged = series[SeriesKey(*key[:3])].deltas[key]
                    merged.tally.merge(delta.tally)
                    merged.observations += delta.observations
            samples = {sample.unit_id: sample for sample in effects.samples}
            for kept in effects.verdicts:
                if one := _live(series, kept.attribution):
                    one.keep(kept.attribution, kept.judgement.verdict, samples[kept.unit_id].trace_id)
            jobs = [
                job
                for job in effects.jobs
                if any(attribution.origin == "live" for attribution in job.attributions)
            ]
            jobs.sort(key=lambda job: (job.attributions[0].time, samples[job.unit_id].trace_id))
            for job in jobs:
                if grader := coded.get(job.grader_version):  # a session's code graders are queued too
                    sample = samples[job.unit_id]
                    _post(series, job, grader.grade(_decode_trace(sample.content)).verdict, sample.trace_id)
            jobs = [job for job in jobs if job.grader_version in judges]
            for model in {judges[job.grader_version].model for job in jobs} - probed:
                await judge.probe(model)  # or a missing key would be waited out call by call
                probed.add(model)
            for start in range(0, len(jobs), _JOBS_BETWEEN_BUDGET_CHECKS):
                _require_budget(config, cost)
                batch = jobs[start : start + _JOBS_BETWEEN_BUDGET_CHECKS]
                work = [
                    (judges[job.grader_version], _decode_trace(samples[job.unit_id].content)) for job in batch
                ]
                for job, judgement in zip(batch, await grade_all(judge, work), strict=True):
                    cost += sum(map(charge, judgement.calls))
                    _post(series, job, judgement.verdict, samples[job.unit_id].trace_id)
    return cost, undated


def _post(series: Mapping[SeriesKey, _Replayed], job: Job, outcome: Outcome, trace_id: str) -> None:
    for attribution in job.attributions:
        if one := _live(series, attribution):
            one.deltas.post(attribution, outcome)
            one.keep(attribution, outcome, trace_id)


def _live(series: Mapping[SeriesKey, _Replayed], attribution: SeriesAttribution) -> _Replayed | None:
    key = SeriesKey(attribution.monitor, attribution.grader, attribution.grader_version)
    return series[key] if attribution.origin == "live" else None


def _require_budget(config: Config, spent: float) -> None:
    if spent >= config.judge.budget.usd_per_day:
        raise BadInput(
            f"the backtest has spent ${spent:.4g} on judges, a whole day's budget, and has more to grade; "
            "raise judge.budget.usd_per_day, lower the sampling rate, or give it fewer traces"
        )


def _clusters(deltas: Iterable[Delta]) -> bytes:
    return summarise(b"".join(delta.observations for delta in deltas))


def _history(
    key: SeriesKey, deltas: Deltas, start: int, end: int, objective: float | None, alerts: list[Incident]
) -> History:
    step = step_for(end - start)
    steps: defaultdict[int, list[Delta]] = defaultdict(list)
    for bucket, delta in deltas.items():
        steps[bucket.minute // step * step].append(delta)
    points = [
        point(minute, key.grader_version, Tally.total(delta.tally for delta in own), _clusters(own))
        for minute, own in sorted(steps.items())
    ]
    return History.of(key.monitor, key.grader, start, end, step, objective, points, alerts)
