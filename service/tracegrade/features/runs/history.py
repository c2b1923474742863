"""Reading runs. Each is named by its id, or by a version for that version's latest run."""

from collections.abc import Sequence

from msgspec import Struct

from tracegrade.adapters.store import runs as store
from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.datasets import load_cases
from tracegrade.adapters.store.run_results import count_results, load_results
from tracegrade.adapters.store.search import matching_cases
from tracegrade.core.cases.model import Case
from tracegrade.core.errors import NotFound
from tracegrade.core.runs.comparison import Comparison, compare
from tracegrade.core.runs.model import CaseResult, ResultFilter, RunState, RunStatus
from tracegrade.core.runs.reports import ReportFormat, render
from tracegrade.core.runs.summary import RunReport, run_report, summarise
from tracegrade.core.runs.trials import by_case, flaky_cases


class OpenedCase(Struct):
    case: Case
    result: CaseResult


async def list_runs(
    db: Database,
    dataset: str | None = None,
    version: str | None = None,
    limit: int | None = None,
    offset: int = 0,
    *,
    search: str | None = None,
    status: RunStatus | None = None,
) -> list[RunReport]:
    """Newest first."""
    runs = await store.list_runs(db, dataset, version, limit, offset, search=search, status=status)
    return [await _report(db, run) for run in runs]


async def show_run(db: Database, reference: str, *, so_far: bool = False) -> RunReport:
    """An unfinished run has figures only if `so_far` asks, since they take a pass over its results."""
    run = await store.find_run(db, reference)
    report = await _report(db, run, so_far)
    if run.summary or so_far:  # not stored with the summary, which outlives the erasure of a case
        report.flaky = flaky_cases(await load_results(db, run)) if run.settings.trials > 1 else []
    return report


async def render_run(db: Database, reference: str, format: ReportFormat) -> str:
    run = await store.find_run(db, reference)
    return render(format, await show_run(db, run.id, so_far=True), await load_results(db, run))


async def list_results(
    db: Database,
    reference: str,
    outcome: ResultFilter | None,
    limit: int,
    offset: int = 0,
    *,
    search: str | None = None,
    category: str | None = None,
) -> list[CaseResult]:
    run = await store.find_run(db, reference)
    selection = run.selection._replace(category=category)
    ids = await matching_cases(db, selection, search, run.number) if search or category else None
    return await load_results(
        db, run, answers=True, outcome=outcome, case_ids=ids, limit=limit, offset=offset
    )


async def open_case(db: Database, reference: str, case_id: str, trial: int | None = None) -> OpenedCase:
    """The case as the run saw it, with its output, steps and verdicts."""
    for opened in (await open_cases(db, reference, [case_id], trial)).values():
        return opened
    raise NotFound(f"{reference} has no result for the case {case_id!r}")


async def open_cases(
    db: Database, reference: str, case_ids: Sequence[str], trial: int | None = None
) -> dict[str, OpenedCase]:
    """By default, each case's first trial that did not pass."""
    run = await store.find_run(db, reference)
    loaded = await load_results(db, run, answers=True, case_ids=case_ids)
    results = {
        case_id: telling_trial(trials)
        for case_id, trials in by_case(each for each in loaded if trial in (None, each.trial)).items()
    }
    rows = await load_cases(db, run.selection, ids=results)
    return {row.id: OpenedCase(row.case(), results[row.id]) for row in rows}


def telling_trial(trials: Sequence[CaseResult]) -> CaseResult:
    """The first that did not pass, or else the first."""
    return min(trials, key=lambda result: result.outcome == "pass")


async def compare_runs(
    db: Database, before: str, after: str, allow_changed_graders: bool = False
) -> Comparison:
    old, new = await store.find_run(db, before), await store.find_run(db, after)
    return compare(old, await load_results(db, old), new, await load_results(db, new), allow_changed_graders)


async def _report(db: Database, run: RunState, so_far: bool = False) -> RunReport:
    if run.summary:
        return run_report(run, run.summary, run.cases, run.cases)
    summary = summarise(await load_results(db, run) if so_far else [])
    return run_report(run, summary, *await count_results(db, run))
