"""A run's figures, by grader and category, and the report that carries them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain
from math import ceil

import msgspec
from msgspec import Struct

from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.formats import counted
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.runs.measured import with_measures
from tracegrade.core.runs.model import (
    CaseResult,
    CategoryFigures,
    Figure,
    Latency,
    RunState,
    RunStatus,
    Summary,
)
from tracegrade.core.runs.trials import pass_k
from tracegrade.core.stats.intervals import describe_passes, repeats_interval, wilson
from tracegrade.core.versions import content_version

_MAX_CATEGORIES = 200  # the largest are reported
_MAX_PROBLEMS = 5

Votes = tuple[int, int]  # of a judge's samples: those that passed, and those that decided
Counts = Counter[tuple[str, Votes | None]]  # cases, by outcome and by how a judge's samples voted


class Manifest(Struct, kw_only=True):
    dataset: str
    dataset_version: int
    category: str | None
    target: str
    model: str | None
    prompt_version: str | None
    outputs_version: str | None
    grader_versions: dict[str, str]
    judge_models: dict[str, str]
    judge_calls: int
    judge_cost_usd: float | None
    target_cost_usd: float | None
    started_by: str
    schedule: str | None = None  # the one that started the run
    started_at: datetime
    finished_at: datetime | None
    unsent: list[str] = []  # keys of the cases that the target did not get


class RunReport(Figure, kw_only=True):
    """Its own figure counts the cases that pass every one of their graders."""

    run_id: str
    version: str
    status: RunStatus
    problem: str | None
    cases: int
    answered: int
    graded: int
    graders: dict[str, Figure]
    categories: dict[str, CategoryFigures]
    problems: dict[str, int]
    manifest: Manifest
    trials: int = 1  # of each case; the figures count trials
    pass_k: dict[int, float] = {}
    flaky: list[str] | None = None  # cases that both passed and failed; None in a list of runs
    latency: Latency | None = None


def run_report(run: RunState, summary: Summary, answered: int, graded: int) -> RunReport:
    graders, target = run.settings.graders, run.settings.target
    manifest = Manifest(
        dataset=run.dataset,
        dataset_version=run.dataset_version,
        category=run.category,
        target=f"function {run.settings.function}" if run.settings.function else _describe(target),
        model=target.model if target else None,
        prompt_version=content_version(target.prompt) if target and target.prompt is not None else None,
        outputs_version=run.settings.outputs_version,
        grader_versions={name: grader.version for name, grader in graders.items()},
        judge_models={
            name: grader.spec["model"] for name, grader in graders.items() if "rubric" in grader.spec
        },
        judge_calls=summary.judge_calls,
        judge_cost_usd=summary.judge_cost_usd,
        target_cost_usd=summary.target_cost_usd,
        started_by=run.actor,
        schedule=run.schedule,
        started_at=run.started_at,
        finished_at=run.finished_at,
        unsent=run.settings.unsent,
    )
    return RunReport(
        **msgspec.structs.asdict(summary.overall),
        run_id=run.id,
        version=run.version,
        status=run.status,
        problem=run.problem,
        cases=run.cases,
        answered=answered,
        graded=graded,
        graders=summary.graders,
        categories=summary.categories,
        problems=summary.problems,
        manifest=manifest,
        trials=run.settings.trials,
        pass_k=summary.pass_k,
        latency=summary.latency,
    )


def _describe(target: TargetConfig | None) -> str:
    if target is None:
        return "recorded outputs"
    if target.url:
        return f"url {target.without_secrets().url}"
    return f"command {target.command[0]}" if target.command else f"model {target.model}"


def summarise(results: Sequence[CaseResult]) -> Summary:
    # Under each category, None holds the cases' overall outcomes.
    counts: dict[str | None, dict[str | None, Counts]] = defaultdict(lambda: defaultdict(Counter))
    problems: Counter[str] = Counter()
    measured: defaultdict[str, defaultdict[str | None, list[Verdict]]] = defaultdict(
        lambda: defaultdict(list)
    )
    costs: list[float | None] = []
    for result in results:
        if result.outcome is None:
            continue
        category, marks = counts[result.category], result.marks
        category[None][result.outcome, weakest_votes(marks.values())] += 1
        for name, mark in marks.items():
            category[name][mark.verdict, mark.votes] += 1
            if not mark.rated or mark.label or mark.value is not None or mark.judge_model:
                measured[name][result.category].append(mark)
            if mark.calls:
                costs += (call.cost_usd for call in mark.calls)
        if result.outcome in ("error", "unknown"):
            # A judge's own words may quote the case, and a summary outlives erasure.
            reasons = (
                f"{name} could not tell" if mark.calls and mark.verdict == "unknown" else mark.explanation
                for name, mark in marks.items()
                if mark.verdict == result.outcome and mark.rated
            )
            problems[
                next(reasons, "the case names no grader" + (" that passes or fails" if marks else ""))
            ] += 1

    whole: dict[str | None, Counts] = defaultdict(Counter)
    for category in counts.values():
        for key, part in category.items():
            whole[key].update(part)
    largest = sorted(filter(None, counts), key=lambda name: -counts[name][None].total())[:_MAX_CATEGORIES]
    target_costs = [result.cost_usd for result in results if result.cost_usd is not None]
    trials = max((result.trial for result in results), default=1)
    summary = Summary(
        **msgspec.structs.asdict(_category(whole, trials)),
        categories={name: _category(counts[name], trials) for name in sorted(largest)},
        problems=dict(problems.most_common(_MAX_PROBLEMS)),
        judge_calls=len(costs),
        judge_cost_usd=None if None in costs else sum(filter(None, costs), 0.0),
        target_cost_usd=sum(target_costs) if target_costs else None,
        pass_k=pass_k(results, trials) if trials > 1 else {},
        latency=_latency(results),
    )
    for name, by_category in measured.items():
        summary.graders[name] = with_measures(summary.graders[name], list(chain(*by_category.values())))
        for part_name, part_marks in by_category.items():
            if part_name in summary.categories:
                figures = summary.categories[part_name].graders
                figures[name] = with_measures(figures[name], part_marks)
    return summary


def _latency(results: Sequence[CaseResult]) -> Latency | None:
    """By nearest rank."""
    times = sorted(result.latency_ms for result in results if result.latency_ms is not None)
    return Latency(*(times[ceil(share * len(times)) - 1] for share in (0.5, 0.95))) if times else None


def weakest_votes(marks: Iterable[Verdict]) -> Votes | None:
    """How sure a case's overall outcome is: as sure as the grader that came nearest to failing it."""
    weakest = None
    for mark in marks:
        if mark.votes:
            if weakest is None or mark.votes[0] * weakest[1] < weakest[0] * mark.votes[1]:
                weakest = mark.votes
        elif mark.verdict == "fail":
            return None
    return weakest


def _category(counts: dict[str | None, Counts], trials: int) -> CategoryFigures:
    return CategoryFigures(
        _figure(counts[None], trials),
        {name: _figure(counts[name], trials) for name in sorted(filter(None, counts))},
    )


def _figure(counts: Counts, trials: int) -> Figure:
    outcomes: Counter[str] = Counter()
    decided: Counter[Votes] = Counter()
    for (outcome, votes), cases in counts.items():
        outcomes[outcome] += cases
        if outcome in ("pass", "fail"):
            decided[votes or (int(outcome == "pass"), 1)] += cases
    passed, total = outcomes["pass"], decided.total()
    disagreements = sum(cases for (passes, samples), cases in decided.items() if 0 < passes < samples)
    interval = repeats_interval(list(decided.elements()), passed) if disagreements else wilson(passed, total)
    if trials > 1:  # a case's trials are not independent, so each case counts once
        interval = wilson(passed / trials, total / trials)

    caption = describe_passes(passed, total, interval)
    if trials > 1:
        caption += f", in {trials} trials of each case"
    elif disagreements:
        caption += f", widened because judge samples disagreed on {counted(disagreements, 'case')}"
    if outcomes["error"]:
        caption += f"; {counted(outcomes['error'], 'error')}"
    if outcomes["unknown"]:
        caption += f"; {outcomes['unknown']} unknown"
    return Figure(
        passed=passed,
        total=total,
        failed=outcomes["fail"],
        unknown=outcomes["unknown"],
        errors=outcomes["error"],
        pass_rate=passed / total if total else None,
        interval=interval if total else None,
        disagreements=disagreements,
        caption=caption,
    )
