"""`check`: is the configuration ready to run?"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade.cli.shell import (
    EXIT_FAILED,
    EXIT_UNKNOWN,
    ConfigOption,
    JsonOption,
    Skipped,
    print_json,
    print_table,
    printable,
)

if TYPE_CHECKING:
    from tracegrade.features.rubrics.checkup import Checkup, Coverage, ExampleResult

app = typer.Typer()


@app.command()
def check(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Traces in which to look for missing content.")
    ] = None,
    connect: Annotated[
        bool, typer.Option("--connect", help="Also try the database, Kafka and the judge.")
    ] = False,
    examples: Annotated[bool, typer.Option(help="Run the graders' examples; a judge's cost money.")] = True,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Validate the configuration and run the graders' examples."""
    import uvloop

    from tracegrade.adapters.config_file import DEFAULT_PATH
    from tracegrade.features.intake.units import read_units
    from tracegrade.features.local import load_local
    from tracegrade.features.rubrics.checkup import check_graders

    # With nothing else to check, a missing file must not pass as a valid configuration.
    local = load_local(config or (None if files or connect else DEFAULT_PATH))
    skipped, connections = Skipped(), None
    if connect:
        from tracegrade.serve.connections import check_connections

        connections = uvloop.run(check_connections(local.config, local.settings))
    checkup = uvloop.run(
        check_graders(
            local.config,
            local.graders,
            local.redactor,
            traces=read_units(files, local.config, "trace", skipped.add) if files else None,
            examples=examples,
            connections=connections,
        )
    )
    if checkup.coverage:
        skipped.finish(checkup.coverage.traces)
    if as_json:
        print_json(checkup)
    else:
        _print_checkup(checkup, len(local.config.monitors))
    raise typer.Exit(0 if checkup.ok else EXIT_FAILED if checkup.failed else EXIT_UNKNOWN)


def _print_checkup(checkup: "Checkup", monitors: int) -> None:
    print(f"The configuration is valid. Graders: {len(checkup.graders)}. Monitors: {monitors}.")
    if checkup.graders:
        rows = [(each.grader, each.type, each.grader_version) for each in checkup.graders]
        print_table(["grader", "type", "version"], rows)
    if checkup.examples:
        _print_examples(checkup.examples)
    if checkup.coverage:
        _print_coverage(checkup.coverage)
    if checkup.connections:
        print()
        rows = [(each.name, "ok" if each.ok else "FAILED", each.detail) for each in checkup.connections]
        print_table(["connection", "state", "detail"], rows)
    for warning in checkup.warnings:
        print(f"warning: {printable(warning)}")


def _print_examples(results: "list[ExampleResult]") -> None:
    missed = [result for result in results if result.verdict != result.wanted]
    print(f"\n{len(results) - len(missed)} of {len(results)} examples got the verdict they must.")
    if missed:
        rows = [(each.grader, each.example, each.verdict, each.score, each.explanation) for each in missed]
        print_table(["grader", "example", "verdict", "score", "explanation"], rows)


def _print_coverage(coverage: "Coverage") -> None:
    print(f"\nTraces with LLM work: {coverage.traces}. Kinds of missing content: {len(coverage.gaps)}.")
    for gap in coverage.gaps:
        print(printable(f"- {gap.field} in {gap.traces} from {gap.service or 'no service'}: {gap.reason}"))
    if coverage.unknown:
        rows = [(each.grader, each.traces, each.reason) for each in coverage.unknown]
        print_table(["grader", "traces without a verdict", "because"], rows)
