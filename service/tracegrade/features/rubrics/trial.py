"""Trying a grader on a few traces before it goes live: its prompts, its verdicts and what it would cost."""

import asyncio
from collections.abc import Iterable, Mapping
from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.llm.judge import Judge, price_of
from tracegrade.core.config.model import Config
from tracegrade.core.config.monitor import MonitorConfig
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import CodeGrader, Grader, JudgeGrader
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline.sampling import Sampler
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.model import Trace

AT_ONCE = 8
_ASSUMED_UNITS_PER_DAY = 10_000
_SHORTEST_TELLING_SECONDS = 600  # files that cover less say little about a day


class Tried(Struct, kw_only=True):
    trace_id: str
    prompt: str | None = None  # as sent: redacted
    verdict: str | None = None  # None when the judge was not asked
    score: float | None = None
    explanation: str = ""
    disagreement: bool = False
    cost_usd: float | None = None


class Projection(Struct, kw_only=True):
    """At the configured sampling rates, before the budget lowers them. Costs are None without a price."""

    units_per_day: float
    basis: str
    judged_share: float
    calls_per_day: float
    usd_per_verdict: float | None
    usd_per_day: float | None
    budget_usd_per_day: float


class Trial(Struct, kw_only=True):
    grader: str
    grader_version: str
    units: int
    results: list[Tried]
    projection: Projection | None = None
    warnings: list[str] = []


def monitors_of(config: Config, grader: str) -> list[MonitorConfig]:
    """The monitors that run a grader, at the scope of the first of them."""
    using = [monitor for monitor in config.monitors.values() if grader in (*monitor.graders, *monitor.shadow)]
    return [monitor for monitor in using if monitor.scope == using[0].scope]


async def grade_raw(grader: Grader, trace: Trace, judge: Judge, redactor: Redactor) -> Verdict:
    """As in the pipeline: code sees the raw trace, and a judge sees it redacted."""
    if isinstance(grader, JudgeGrader):
        return await judge.grade(grader, redactor.trace(trace))
    assert isinstance(grader, CodeGrader)
    verdict = grader.grade(trace)
    return Verdict(verdict=verdict.verdict, score=verdict.score, explanation=verdict.explanation)


class _Traffic:
    """One pass over the files: the units to try, and what the monitors would judge."""

    def __init__(self, config: Config, graders: Mapping[str, Grader], name: str, limit: int) -> None:
        self._monitors = [(monitor, Sampler(monitor.sampling)) for monitor in monitors_of(config, name)]
        self._graders, self._limit = graders, limit
        self.units = 0
        self.watched: list[Trace] = []
        self.unwatched: list[Trace] = []
        self.period: list[datetime] = []

    def add(self, unit: Trace) -> float:
        """The unit's chance of being judged; 1 for a grader that no monitor runs yet."""
        self.units += 1
        if unit.time:
            times = [*self.period, unit.time]
            self.period = [min(times), max(times)]
        chances = [
            self._chance(monitor, sampler, unit)
            for monitor, sampler in self._monitors
            if (not monitor.where or monitor.where.matches(unit))
            and not (monitor.exclude and monitor.exclude.matches(unit))
        ]
        watched = bool(chances) or not self._monitors
        if len(candidates := self.watched if watched else self.unwatched) < self._limit:
            candidates.append(unit)
        return max(chances, default=float(watched))

    def _chance(self, monitor: MonitorConfig, sampler: Sampler, unit: Trace) -> float:
        boosting = {name for boost in monitor.sampling.boost for name in boost.when.graders}
        failed = [
            name
            for name in boosting
            if isinstance(grader := self._graders.get(name), CodeGrader)
            and grader.grade(unit).verdict == "fail"
        ]
        segment = str(monitor.segment_by.value(unit)) if monitor.segment_by else ""
        return sampler.probability(unit, failed, segment, 1.0)

    def per_day(self, given: float | None) -> tuple[float, str]:
        if given is not None:
            return given, "as given"
        seconds = (self.period[1] - self.period[0]).total_seconds() if self.period else 0
        if seconds < _SHORTEST_TELLING_SECONDS:
            return _ASSUMED_UNITS_PER_DAY, "assumed, as the files cover under ten minutes; set --per-day"
        return self.units * 86400 / seconds, "at the pace of the files; --per-day sets another"


async def try_grader(
    config: Config,
    graders: Mapping[str, Grader],
    name: str,
    units: Iterable[Trace],
    redactor: Redactor,
    *,
    limit: int,
    per_day: float | None = None,
    dry_run: bool = False,
) -> Trial:
    """Grades the first `limit` units that a monitor would, and projects the cost from all of them."""
    grader, traffic = graders[name], _Traffic(config, graders, name, limit)
    async with Judge(config.judge) as judge:
        judged = likely_usd = 0.0
        for unit in units:
            chance = traffic.add(unit)
            if isinstance(grader, JudgeGrader) and isinstance(prompt := grader.prepare(unit), Prompt):
                judged += chance
                likely_usd += chance * grader.samples * (judge.likely_cost(grader, prompt) or 0.0)
        if not traffic.units:
            raise BadInput("the files hold nothing to grade; `tracegrade inspect` shows how they are read")
        bench = _Bench(grader, judge, redactor, dry_run)
        results = await asyncio.gather(*map(bench.run, traffic.watched or traffic.unwatched))
        trial = Trial(grader=name, grader_version=grader.version, units=traffic.units, results=results)
        if not traffic.watched:
            trial.warnings.append("no monitor's `where` matches these traces, so none would be graded")
        if not isinstance(grader, JudgeGrader):
            return trial
        if bench.own_answers:
            trial.warnings.append(
                f"the judge model, {grader.model}, wrote these answers itself, and models favour their own"
            )
        units_per_day, basis = traffic.per_day(per_day)
        scale, usd = units_per_day / traffic.units, likely_usd * bench.correction
        priced = price_of(config.judge, grader.model) is not None
        trial.projection = Projection(
            units_per_day=units_per_day,
            basis=basis,
            judged_share=judged / traffic.units,
            calls_per_day=judged * grader.samples * scale,
            usd_per_verdict=usd / judged if priced and judged else None,
            usd_per_day=usd * scale if priced else None,
            budget_usd_per_day=config.judge.budget.usd_per_day,
        )
        return trial


class _Bench:
    """Runs the chosen units, and learns how the estimate of a call's cost compares with the real one."""

    def __init__(self, grader: Grader, judge: Judge, redactor: Redactor, dry_run: bool) -> None:
        self._grader, self._judge, self._redactor, self._dry_run = grader, judge, redactor, dry_run
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._charged = self._estimated = 0.0
        self.own_answers = False

    @property
    def correction(self) -> float:
        return self._charged / self._estimated if self._estimated else 1.0

    async def run(self, unit: Trace) -> Tried:
        grader, tried, estimate = self._grader, Tried(trace_id=unit.trace_id), 0.0
        if isinstance(grader, JudgeGrader):
            prompt = grader.prepare(self._redactor.trace(unit))
            if isinstance(prompt, Prompt):
                tried.prompt = f"{prompt.system}\n\n{prompt.user}"
                self.own_answers |= prompt.own_answer
                estimate = self._judge.likely_cost(grader, prompt) or 0.0
                if self._dry_run:
                    return tried
        async with self._slots:
            judgement = await grade_raw(grader, unit, self._judge, self._redactor)
        tried.verdict, tried.score = judgement.verdict, judgement.score
        tried.explanation, tried.disagreement = judgement.explanation, judgement.disagreement
        if charges := [call.cost_usd for call in judgement.calls if call.cost_usd]:
            tried.cost_usd = sum(charges)
            self._charged += sum(charges)
            self._estimated += estimate * len(charges)
        return tried
