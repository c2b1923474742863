"""`rubric`: stored grader versions, and what a candidate would change."""

from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade.cli.shell import (
    EXIT_UNKNOWN,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    printable,
    with_runtime,
)
from tracegrade.core.formats import moment, percent

if TYPE_CHECKING:
    from tracegrade.features.rubrics.shadow import ShadowReport

app = typer.Typer(name="rubric", help="List and compare versions of graders.", no_args_is_help=True)

_REFERENCE = "A grader's name, NAME@VERSION, or a version."


@app.command("list")
def list_(
    grader: Annotated[str | None, typer.Argument(help="Only this grader's.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List every version that has been in use."""
    from tracegrade.features.rubrics.versions import list_versions

    listed = with_runtime(config, lambda runtime: list_versions(runtime.db, runtime.graders, grader))
    if as_json:
        print_json(listed)
        return
    print_table(
        ["grader", "version", "type", "model", "first seen (UTC)", ""],
        (
            [v.name, v.version, v.type, v.model, moment(v.created_at), "current" * v.current]
            for v in listed.versions
        ),
    )


@app.command()
def diff(
    old: Annotated[str, typer.Argument(help=_REFERENCE)],
    new: Annotated[str | None, typer.Argument(help="The same. Left out, OLD's last change is shown.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show how two versions differ."""
    from tracegrade.features.rubrics.versions import diff_versions

    difference = with_runtime(config, lambda runtime: diff_versions(runtime.db, runtime.graders, old, new))
    if as_json:
        print_json(difference)
    else:
        print(printable(difference.diff or f"{difference.old} and {difference.new} are the same"))


@app.command()
def shadow(
    candidate: Annotated[str | None, typer.Argument(help=f"{_REFERENCE} By default, every shadow.")] = None,
    against: Annotated[str | None, typer.Option(help="The live grader to compare it with.")] = None,
    window: Annotated[str | None, typer.Option(help="Only units this recent, such as 24h.")] = None,
    limit: Annotated[int, typer.Option(min=0, max=100_000, help="Flips to list.")] = 20,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Report the verdicts that a shadow or regraded version flips."""
    from tracegrade.features.rubrics.shadow import shadow_reports

    shadows = with_runtime(
        config,
        lambda runtime: shadow_reports(
            runtime.db, runtime.config, runtime.graders, candidate, against, window, limit
        ),
    )
    if as_json:
        print_json(shadows)
    elif not shadows.reports:
        print("No unit has verdicts from both graders. Name another live grader with --against.")
    else:
        for report in shadows.reports:
            _print_report(report)
    if not shadows.reports:
        raise typer.Exit(EXIT_UNKNOWN)


def _print_report(report: "ShadowReport") -> None:
    print(
        f"{report.monitor}: {report.candidate}@{report.candidate_version} against "
        f"{report.live}@{report.live_version}, on {report.compared:,} units\n"
        f"  {report.agreed:,} agree, {report.pass_to_fail:,} flip to fail, "
        f"{report.fail_to_pass:,} flip to pass (p = {report.p_value:.2g}), {report.undecided:,} undecided"
    )
    if report.live_pass_rate is not None or report.candidate_pass_rate is not None:
        print(
            f"  pass rate: live {percent(report.live_pass_rate)}, candidate {percent(report.candidate_pass_rate)}"
        )
    if report.measured:
        print(printable(f"  {report.measured}"))
    if report.relabelled:
        print(f"  {report.relabelled:,} get another label")
    if report.flips:
        print_table(
            ["unit", "live", "candidate", "candidate's explanation"],
            (
                [
                    flip.unit_id,
                    flip.live_label or flip.live,
                    flip.candidate_label or flip.candidate,
                    flip.candidate_explanation,
                ]
                for flip in report.flips
            ),
        )
    print()
