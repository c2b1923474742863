"""Trying a grader on a few traces before it goes live: its prompts, its verdicts and what it would cost."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.llm.judge import price_of
from tracegrade.core.config.model import Config
from tracegrade.core.config.monitor import MonitorConfig
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline.sampling import Sampler
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.compiled import suggest
from tracegrade.core.traces.model import Trace
from tracegrade.features.judging.costs import likely_cost
from tracegrade.features.judging.grading import Grading

_ASSUMED_UNITS_PER_DAY = 10_000
_SHORTEST_TELLING_SECONDS = 600  # files that cover less say little about a day


class Tried(Struct, kw_only=True):
    trace_id: str
    prompt: str | None = None  # as sent: redacted
    verdict: str | None = None  # None when the judge was not asked
    score: float | None = None
    value: float | None = None
    label: str | None = None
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


def _monitors_of(config: Config, grader: str) -> list[MonitorConfig]:
    """The monitors that run a grader, at the scope of the first of them."""
    using = [monitor for monitor in config.monitors.values() if grader in (*monitor.graders, *monitor.shadow)]
    return [monitor for monitor in using if monitor.scope == using[0].scope]


class _Traffic:
    """One pass over the files: the units to try, and what the monitors would judge."""

    def __init__(self, config: Config, graders: Mapping[str, Grader], name: str, limit: int) -> None:
        self._monitors = [(monitor, Sampler(monitor.sampling)) for monitor in _monitors_of(config, name)]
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
            for name in boosting & self._graders.keys()
            if isinstance(verdict := self._graders[name].prepare(unit), Verdict) and verdict.verdict == "fail"
        ]
        segment = str(monitor.segment_by[0].value(unit)) if monitor.segment_by else ""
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
    read_units: Callable[[str], Iterable[Trace]],
    redactor: Redactor,
    *,
    limit: int,
    per_day: float | None = None,
    dry_run: bool = False,
) -> Trial:
    """Grades the first `limit` units that a monitor would, and projects the cost from all of them."""
    if name not in graders:
        advice = suggest(name, graders) if graders else "define it under `graders`"
        raise NotFound(f"there is no grader {name!r}; {advice}")
    scope = next((monitor.scope for monitor in _monitors_of(config, name)), "trace")
    grader, traffic = graders[name], _Traffic(config, graders, name, limit)
    judged = calls = likely_usd = 0.0
    for unit in read_units(scope):
        chance = traffic.add(unit)
        if grader.is_judge and isinstance(prompt := grader.prepare(unit), Prompt):
            judged += chance
            calls += chance * prompt.grader.repeats
            likely_usd += chance * prompt.grader.repeats * likely_cost(config.judge, prompt)
    if not traffic.units:
        raise BadInput("the files hold nothing to grade; `tracegrade inspect` shows how they are read")

    chosen = traffic.watched or traffic.unwatched
    if grader.is_judge:
        chosen = [redactor.trace(unit) for unit in chosen]
    steps = [grader.prepare(unit) for unit in chosen] if grader.is_judge else []
    prompts = {position: step for position, step in enumerate(steps) if isinstance(step, Prompt)}
    costly = {position for position, step in enumerate(steps) if not isinstance(step, Verdict)}
    to_grade = [position for position in range(len(chosen)) if not (dry_run and position in costly)]
    async with Grading(config.judge, redactor) as grading:
        graded = await grading.grade([(grader, chosen[p]) for p in to_grade], redacted=True, fresh=True)
    verdicts = dict(zip(to_grade, graded, strict=True))

    results = [_tried(unit, prompts.get(p), verdicts.get(p)) for p, unit in enumerate(chosen)]
    trial = Trial(grader=name, grader_version=grader.version, units=traffic.units, results=results)
    if not traffic.watched:
        trial.warnings.append("no monitor's `where` matches these traces, so none would be graded")
    if any(prompt.own_answer for prompt in prompts.values()):
        trial.warnings.append(
            f"the judge model, {grader.model}, wrote these answers itself, and models favour their own"
        )
    if grader.model:
        units_per_day, basis = traffic.per_day(per_day)
        scale, usd = units_per_day / traffic.units, likely_usd * _correction(config, prompts, verdicts)
        priced = price_of(config.judge, grader.model) is not None
        trial.projection = Projection(
            units_per_day=units_per_day,
            basis=basis,
            judged_share=judged / traffic.units,
            calls_per_day=calls * scale,
            usd_per_verdict=usd / judged if priced and judged else None,
            usd_per_day=usd * scale if priced else None,
            budget_usd_per_day=config.judge.budget.usd_per_day,
        )
    return trial


def _tried(unit: Trace, prompt: Prompt | None, verdict: Verdict | None) -> Tried:
    tried = Tried(trace_id=unit.trace_id, prompt=f"{prompt.system}\n\n{prompt.user}" if prompt else None)
    if verdict:
        tried.verdict, tried.score = verdict.verdict, verdict.score
        tried.value, tried.label = verdict.value, verdict.label
        tried.explanation, tried.disagreement = verdict.explanation, verdict.disagreement
        tried.cost_usd = sum(call.cost_usd or 0 for call in verdict.calls) or None
    return tried


def _correction(config: Config, prompts: Mapping[int, Prompt], verdicts: Mapping[int, Verdict]) -> float:
    """What the calls that were made cost, as a multiple of their estimate."""
    charged = estimated = 0.0
    for position, verdict in verdicts.items():
        for call in verdict.calls:
            if call.cost_usd:
                charged += call.cost_usd
                estimated += likely_cost(config.judge, prompts[position])
    return charged / estimated if estimated else 1.0
