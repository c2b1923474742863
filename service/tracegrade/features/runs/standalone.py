"""Runs, comparisons and the gate with no database. They take the same steps as those that have one."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from tracegrade.adapters.store.evidence import LaneEvidence
from tracegrade.adapters.targets.external import check_target
from tracegrade.core.actor import Actor
from tracegrade.core.cases.datasets import FILE_PREFIX, case_row
from tracegrade.core.cases.files import read_cases
from tracegrade.core.cases.model import Case, as_key, no_such_grader
from tracegrade.core.config.datasets import Limits
from tracegrade.core.config.lanes import Expectation
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.runs.answers import Outputs
from tracegrade.core.runs.case_grading import CaseGrader
from tracegrade.core.runs.comparison import Comparison, Incomparable, compare
from tracegrade.core.runs.gate import Finding, regression
from tracegrade.core.runs.model import CaseResult, ErasureKeys, RunState
from tracegrade.core.runs.plan import (
    RunPlan,
    checked_version,
    chosen_cases,
    freeze_settings,
    no_cases,
    no_match,
)
from tracegrade.core.runs.record import CaseFile, RunRecord
from tracegrade.core.runs.summary import summarise
from tracegrade.core.versions import content_version
from tracegrade.features.datasets.files import rows_at
from tracegrade.features.judging.grading import Grading
from tracegrade.features.lanes.states import Lane, Need, evaluate, overall
from tracegrade.features.local import Local
from tracegrade.features.runs.gate import GateDecision, weigh
from tracegrade.features.runs.preference import prefer
from tracegrade.features.runs.runner import LiveTarget, Progress, Runner


def create_run(local: Local, plan: RunPlan, actor: Actor, origin: CaseFile | None = None) -> RunRecord:
    """Fix the run's cases and settings. It is `interrupted` until `execute` completes it."""
    version = checked_version(plan.version)
    if plan.cases is None or plan.dataset_version:
        raise BadInput(
            "a stored dataset, or a version of one, needs a database or --server; give a file of cases"
        )
    cases = chosen_cases(plan.cases, plan.category)
    if not cases:
        raise no_cases(plan.dataset, plan.category)
    if isinstance(plan.source, dict) and not any(case["id"] in plan.source for case in cases):
        raise no_match(plan.dataset, plan.source)
    settings = freeze_settings(plan, cases, local.graders, local.config.targets)
    if settings.target:
        check_target(settings.target, plan.directory)
    run = RunState(
        number=0,
        id=f"run-{secrets.token_hex(5)}",
        dataset=FILE_PREFIX + as_key(plan.dataset),
        dataset_version=1,
        category=plan.category,
        version=version,
        cases=len(cases),
        settings=settings,
        actor=actor.name,
        status="interrupted",
        background=False,
        started_at=datetime.now(UTC),
        finished_at=None,
        problem=None,
        summary=None,
    )
    return RunRecord(run, [case_row(case, local.redactor) for case in cases], [], origin)


async def execute(
    local: Local, record: RunRecord, source: Outputs | LiveTarget | None, progress: Progress | None = None
) -> None:
    """Fills the record in. `source` answers unless the run has a target in its settings."""
    run, results, settings = record.run, record.results, record.run.settings
    total = run.cases * settings.trials

    async def heartbeat(step: str, left: int) -> None:
        if progress:
            progress(step, total - left, total)

    async def keep(batch: list[tuple[CaseResult, ErasureKeys]]) -> None:
        results.extend(result for result, _ in batch)
        await asyncio.sleep(0)  # nothing else may suspend, and progress and Ctrl-C need a turn

    graders = {name: local.graders[name] for name in settings.graders}
    try:
        async with Grading(local.config.judge, local.redactor) as grading:
            runner = Runner(CaseGrader(graders, settings.for_all_cases, local.redactor), grading, heartbeat)
            answering = settings.target or source or {}
            await runner.answer(record.cases, answering, keep, settings.directory, trials=settings.trials)
            if pending := [result for result in results if result.outcome is None]:
                await runner.judge(record.cases, pending)
    except (BadInput, Unavailable) as error:
        run.problem = str(error)
    else:
        run.status, run.finished_at, run.summary = "completed", datetime.now(UTC), summarise(results)
    finally:
        results.sort(key=lambda result: (result.case_id, result.trial))


def compare_runs(before: RunRecord, after: RunRecord, allow_changed_graders: bool = False) -> Comparison:
    return compare(before.run, before.results, after.run, after.results, allow_changed_graders)


async def compare_by_judge(
    local: Local, before: RunRecord, after: RunRecord, judge: str, allow_changed_graders: bool = False
) -> Comparison:
    if judge not in local.graders:
        raise no_such_grader(judge, local.graders)
    comparison = compare_runs(before, after, allow_changed_graders)
    old, new = ({each.case_id: each for each in side.results if each.trial == 1} for side in (before, after))
    answered = ((row.case(), old[row.id], new[row.id]) for row in after.cases if row.id in old)
    async with Grading(local.config.judge, local.redactor) as grading:
        comparison.preference = await prefer(grading, local.graders[judge], answered)
    return comparison


def gate_run(local: Local, record: RunRecord, baseline: RunRecord | None, limits: Limits) -> GateDecision:
    """There are no releases, so no baseline is implied."""
    return decide(local, assess(local, record, baseline, limits))


def assess(
    local: Local, record: RunRecord, baseline: RunRecord | str | None, limits: Limits
) -> list[LaneEvidence]:
    """A baseline that is given as text was not found."""
    run = record.run
    assessment = weigh(
        local.config.gate, local.graders, run, limits, baseline is not None, *_untested(record)
    )
    compared = None
    if isinstance(baseline, str):
        compared = Finding(None, f"there is no run of {baseline} to compare with")
    elif baseline:
        try:
            compared = regression(baseline.run, run, compare_runs(baseline, record), assessment.config)
        except Incomparable as error:
            compared = Finding(None, str(error))
    return assessment.evidence(compared)


def _untested(record: RunRecord) -> tuple[int, int]:
    """How many of its file's present cases the run did not test, and how many there are."""
    cases: Sequence[Case] = ()
    if record.origin and (path := Path(record.origin.path)).is_file():
        with suppress(BadInput):  # it is no longer the file that was run
            cases = chosen_cases(read_cases(rows_at(path, record.origin.mapped)), record.run.category)
    tested = {row.digest for row in record.cases}
    return sum(content_version(case) not in tested for case in cases), len(cases)


def decide(local: Local, evidence: Sequence[LaneEvidence]) -> GateDecision:
    lanes = [evaluate(item.kind, item.scope, [Need(item.kind, item.id)], [item], True) for item in evidence]
    decided = {(lane.lane, lane.scope) for lane in lanes}
    declared: dict[str, Expectation]
    for name, declared in local.config.lanes:
        missing = ["its evidence, which is in a database; use --server"]
        lanes += (
            Lane(lane=name, scope=scope, state="unknown", expected=expectation.gate, missing=missing)
            for scope, expectation in declared.items()
            if (name, scope) not in decided
        )
    findings = [item.detail for item in evidence]
    return GateDecision(overall(lanes), evidence[0].id, findings, lanes)
