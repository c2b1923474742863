"""`tracegrade runs ...`"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracegrade.cli.runs import (
    OutputsOption,
    ProgressLine,
    RunArgument,
    exit_unless_completed,
    print_report,
    until_terminated,
)
from tracegrade.cli.shell import (
    ActorOption,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    printable,
    with_runtime,
)

if TYPE_CHECKING:
    from tracegrade.adapters.store.run_results import Result
    from tracegrade.features.runs.lifecycle import OpenedCase
    from tracegrade.features.runs.summary import Report
    from tracegrade.features.runtime import Runtime

app = typer.Typer(
    name="runs", help="Past and present runs: list, open, cancel and resume.", no_args_is_help=True
)

LimitOption = Annotated[int, typer.Option(min=1, max=10**9, help="How many to show.")]


@app.command("list")
def list_(
    dataset: Annotated[str | None, typer.Option()] = None,
    version: Annotated[str | None, typer.Option()] = None,
    limit: LimitOption = 20,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List runs, newest first."""
    from tracegrade.adapters.store.runs import list_runs
    from tracegrade.features.runs.summary import report_of

    async def work(runtime: "Runtime") -> list["Report"]:
        return [
            await report_of(runtime.db, run) for run in await list_runs(runtime.db, dataset, version, limit)
        ]

    reports = with_runtime(config, work)
    rows = (
        (
            report.run_id,
            f"{report.manifest.started_at:%F %R}",
            report.version,
            report.manifest.dataset,
            report.caption
            if report.status == "completed"
            else f"{report.status} at {report.graded}/{report.cases}",
        )
        for report in reports
    )
    print_json(reports) if as_json else print_table(["run", "started", "version", "dataset", "result"], rows)


@app.command()
def show(run: RunArgument, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show a run's figures. The JSON holds its manifest."""
    from tracegrade.adapters.store.runs import find_run
    from tracegrade.features.runs.summary import report_of

    async def work(runtime: "Runtime") -> "Report":
        return await report_of(runtime.db, await find_run(runtime.db, run), so_far=True)

    print_report(with_runtime(config, work), as_json)


@app.command()
def cases(
    run: RunArgument,
    outcome: Annotated[Literal["pass", "fail", "unknown", "error", "pending"] | None, typer.Option()] = None,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List a run's results."""
    from tracegrade.adapters.store.run_results import load_results
    from tracegrade.adapters.store.runs import find_run
    from tracegrade.features.runs.reports import reasons

    async def work(runtime: "Runtime") -> list["Result"]:
        return await load_results(
            runtime.db, await find_run(runtime.db, run), answers=True, outcome=outcome, limit=limit
        )

    results = with_runtime(config, work)
    rows = (
        (result.case_id, result.category, result.outcome or "pending", reasons(result)) for result in results
    )
    print_json(results) if as_json else print_table(["case", "category", "outcome", "why"], rows)


@app.command()
def case(run: RunArgument, case_id: str, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Open one case: what was asked, the output and steps, and each verdict."""
    from tracegrade.adapters.store.runs import find_run
    from tracegrade.core.grading.values import as_text
    from tracegrade.features.runs.lifecycle import open_case

    async def work(runtime: "Runtime") -> "OpenedCase":
        return await open_case(runtime.db, await find_run(runtime.db, run), case_id)

    opened = with_runtime(config, work)
    if as_json:
        return print_json(opened)
    asked = {key: opened.case[key] for key in ("input", "expected") if key in opened.case}
    for key, value in (asked | (opened.result.answer or {})).items():
        print(printable(f"{key}: {as_text(value)}"))
    print()
    marks = [(name, mark.verdict, mark.score, mark.explanation) for name, mark in opened.result.marks.items()]
    return print_table(["grader", "verdict", "score", "explanation"], marks)


@app.command()
def cancel(run: RunArgument, actor: ActorOption, config: ConfigOption = None) -> None:
    """Stop a run, keeping what it has done."""
    from tracegrade.adapters.store.runs import find_run
    from tracegrade.features.runs import lifecycle as runs

    async def work(runtime: "Runtime") -> None:
        found = await find_run(runtime.db, run)
        await runs.cancel(runtime, found, actor)
        print(f"{found.id} is cancelled")

    with_runtime(config, work)


@app.command()
def resume(
    run: RunArgument, outputs: OutputsOption = None, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Do what is left of a run, with the settings that it started with."""
    from tracegrade.adapters.store.runs import find_run
    from tracegrade.features.datasets.files import read_outputs, rows_at
    from tracegrade.features.runs.lifecycle import check_resumable
    from tracegrade.features.runs.runner import execute
    from tracegrade.features.runs.summary import report_of

    recorded = read_outputs(rows_at(outputs)) if outputs else None

    async def work(runtime: "Runtime") -> "Report":
        found = await find_run(runtime.db, run)
        await check_resumable(runtime.db, found, recorded)
        resumed = await until_terminated(execute(runtime, found, recorded, ProgressLine()))
        return await report_of(runtime.db, resumed, so_far=True)

    report = with_runtime(config, work)
    print_report(report, as_json)
    exit_unless_completed(report)
