"""`tracegrade runs ...`"""

from typing import Annotated, Literal

import typer

from tracegrade.cli.runs import (
    OutputsOption,
    ProgressLine,
    RunArgument,
    ServerOption,
    exit_unless_completed,
    print_report,
    until_terminated,
    where_runs_are,
    with_server,
)
from tracegrade.cli.shell import (
    ByOption,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    printable,
    with_runtime,
)
from tracegrade.core.formats import moment, verdict_word

app = typer.Typer(
    name="runs", help="Past and present runs: list, open, cancel and resume.", no_args_is_help=True
)

LimitOption = Annotated[int, typer.Option(min=1, max=10**9, help="How many to show.")]


@app.command("list")
def list_(
    dataset: Annotated[str | None, typer.Option()] = None,
    version: Annotated[str | None, typer.Option()] = None,
    limit: LimitOption = 20,
    server: ServerOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List runs, newest first."""
    from tracegrade.features.runs import history, remote, saved

    reports = where_runs_are(
        server,
        config,
        [],
        lambda api: remote.list_runs(api, dataset, version, limit),
        lambda runtime: history.list_runs(runtime.db, dataset, version, limit),
        lambda: saved.list_runs(dataset, version, limit),
    )
    rows = (
        (
            report.run_id,
            moment(report.manifest.started_at),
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
def show(
    run: RunArgument, server: ServerOption = None, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Show a run's figures. The JSON holds its manifest."""
    from tracegrade.features.runs import history, remote, saved

    report = where_runs_are(
        server,
        config,
        [run],
        lambda api: remote.show_run(api, run),
        lambda runtime: history.show_run(runtime.db, run, so_far=True),
        lambda: saved.find_run(run).report(),
    )
    print_report(report, as_json)


@app.command()
def cases(
    run: RunArgument,
    outcome: Annotated[Literal["pass", "fail", "unknown", "error", "pending"] | None, typer.Option()] = None,
    limit: LimitOption = 100,
    server: ServerOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List a run's results."""
    from tracegrade.core.runs.reports import reasons, result_name
    from tracegrade.features.runs import history, remote, saved

    results = where_runs_are(
        server,
        config,
        [run],
        lambda api: remote.list_results(api, run, outcome, limit),
        lambda runtime: history.list_results(runtime.db, run, outcome, limit),
        lambda: saved.list_results(run, outcome, limit),
    )
    trials = max((result.trial for result in results), default=1)
    rows = (
        (result_name(trials, result), result.category, result.outcome or "pending", reasons(result))
        for result in results
    )
    print_json(results) if as_json else print_table(["case", "category", "outcome", "why"], rows)


@app.command()
def case(
    run: RunArgument,
    case_id: str,
    trial: Annotated[int | None, typer.Option(min=1, help="[default: the first that did not pass]")] = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Open one case: what was asked, the output and steps, and each verdict."""
    from tracegrade.core.traces.embedded_json import as_text
    from tracegrade.features.runs import history, remote, saved

    opened = where_runs_are(
        server,
        config,
        [run],
        lambda api: remote.open_case(api, run, case_id, trial),
        lambda runtime: history.open_case(runtime.db, run, case_id, trial),
        lambda: saved.open_case(run, case_id, trial),
    )
    if as_json:
        return print_json(opened)
    asked = {key: value for key, value in opened.case.items() if key in ("input", "expected")}
    for key, value in {**asked, **(opened.result.answer or {})}.items():
        print(printable(f"{key}: {as_text(value)}"))
    print()
    marks = [
        (name, verdict_word(mark.verdict, mark.value, mark.label), mark.score, mark.explanation)
        for name, mark in opened.result.marks.items()
    ]
    return print_table(["grader", "verdict", "score", "explanation"], marks)


@app.command()
def cancel(
    run: RunArgument, actor: ByOption, server: ServerOption = None, config: ConfigOption = None
) -> None:
    """Stop a run, keeping what it has done."""
    from tracegrade.features.runs import lifecycle, remote

    if server is not None:
        report = with_server(server, lambda api: remote.cancel_run(api, run))
    else:
        report = with_runtime(config, lambda runtime: lifecycle.cancel_run(runtime.db, run, actor))
    print(f"{report.run_id} is cancelled")


@app.command()
def resume(
    run: RunArgument,
    actor: ByOption,
    outputs: OutputsOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Do what is left of a run, with the settings that it started with."""
    from tracegrade.core.cases.files import read_outputs
    from tracegrade.features.datasets.files import rows_at
    from tracegrade.features.runs import remote
    from tracegrade.features.runs.lifecycle import resume_run

    if server is not None and outputs:
        raise typer.BadParameter("a server has read all of a run's outputs already", param_hint="--outputs")
    recorded = read_outputs(rows_at(outputs)) if outputs else None
    if server is not None:
        report = with_server(server, lambda api: remote.resume_run(api, run, ProgressLine()))
    else:
        report = with_runtime(
            config,
            lambda runtime: until_terminated(
                resume_run(runtime, run, actor, recorded, progress=ProgressLine())
            ),
        )
    print_report(report, as_json)
    exit_unless_completed(report)
