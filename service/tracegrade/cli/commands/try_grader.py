"""`try`: one grader on a few traces, with no database."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade.cli.shell import EXIT_UNKNOWN, ConfigOption, JsonOption, Skipped, print_json, printable
from tracegrade.core.formats import dollars

if TYPE_CHECKING:
    from tracegrade.features.rubrics.trial import Projection, Trial

app = typer.Typer()


@app.command("try")
def try_command(
    grader: Annotated[str, typer.Argument(help="A name under `graders`.")],
    files: Annotated[list[Path], typer.Argument(help="Traces or plain records.")],
    limit: Annotated[int, typer.Option(min=1, help="How many of them to grade.")] = 5,
    per_day: Annotated[
        float | None, typer.Option(min=0, max=1e12, help="Traces a day [default: the pace of the files].")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show prompts and cost; call no judge.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show a grader's rendered prompt, its verdict and its projected daily cost."""
    import logging

    import uvloop

    from tracegrade.features.intake.units import read_units
    from tracegrade.features.local import load_local
    from tracegrade.features.rubrics.trial import try_grader

    local = load_local(config)
    # The report has the judge's warnings, so they need not be logged as well.
    logging.getLogger("tracegrade.adapters.llm").addHandler(logging.NullHandler())
    skipped = Skipped()
    trial = uvloop.run(
        try_grader(
            local.config,
            local.graders,
            grader,
            lambda scope: read_units(files, local.config, scope, skipped.add),
            local.redactor,
            limit=limit,
            per_day=per_day,
            dry_run=dry_run,
        )
    )
    skipped.finish(trial.units)
    if as_json:
        print_json(trial)
    else:
        _print_trial(trial)
    if any(result.verdict == "error" for result in trial.results):
        raise typer.Exit(EXIT_UNKNOWN)


def _print_trial(trial: "Trial") -> None:
    print(f"{trial.grader}, version {trial.grader_version}: {len(trial.results)} of {trial.units} read")
    rubric_shown = False
    for result in trial.results:
        print(printable(f"\n--- {result.trace_id}"))
        if result.prompt:
            # The instructions and the rubric are the same each time.
            print(printable(result.prompt.rpartition("</rubric>\n\n")[2] if rubric_shown else result.prompt))
            rubric_shown = True
        if result.verdict:
            notes = [f"score {result.score:.2f}"] if result.score is not None else []
            notes += [f"value {result.value:g}"] if result.value is not None else []
            notes += [result.label] if result.label else []
            notes += ["the samples disagree"] if result.disagreement else []
            notes += [dollars(result.cost_usd)] if result.cost_usd else []
            aside = f" ({', '.join(notes)})" if notes else ""
            print(printable(f"=> {result.verdict}{aside}: {result.explanation}"))
    print(
        f"\n{_describe(trial.projection)}"
        if trial.projection
        else "\nProjected cost: $0, as no model is called."
    )
    for warning in trial.warnings:
        print(f"warning: {printable(warning)}")


def _describe(projection: "Projection") -> str:
    if projection.usd_per_day is None:
        cost = "unknown, as the model has no listed price; set judge.prices"
    else:
        usd, budget = projection.usd_per_day, projection.budget_usd_per_day
        cost = f"{dollars(usd)} a day, against a budget of {dollars(budget)}"
        cost += ", so the budget would lower the sampling rate" if usd > budget else ""
    return (
        f"Projected cost: {cost}.\n"
        f"That is {projection.calls_per_day:,.0f} calls for {projection.judged_share:.1%} "
        f"of {projection.units_per_day:,.0f} a day ({projection.basis})."
    )
