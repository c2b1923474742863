"""`check`: is the configuration ready to run?"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    from tracegrade.features.rubrics.checkup import Coverage, ExampleResult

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
    from tracegrade.cli.local import load_local
    from tracegrade.features.intake.units import read_units
    from tracegrade.features.rubrics import checkup

    # With nothing else to check, a missing file must not pass as a valid configuration.
    local = load_local(config or (None if files or connect else DEFAULT_PATH))
    graders = local.graders
    checkup.load_functions(graders)
    coverage = None
    if files:
        skipped = Skipped()
        coverage = checkup.measure_coverage(read_units(files, local.config, "trace", skipped.add), graders)
        skipped.finish(coverage.traces)
    results = uvloop.run(checkup.run_examples(local.config, graders, local.redactor)) if examples else []
    connections: list[Any] = []
    if connect:
        from tracegrade.serve.connections import check_connections

        connections += uvloop.run(check_connections(local.config, local.settings))
        connections += uvloop.run(checkup.probe_judges(local.config, graders))
    warnings = list(checkup.warnings_about(local.config, graders))

    failed = any(result.is_wrong for result in results) or not all(each.ok for each in connections)
    code = EXIT_FAILED if failed else EXIT_UNKNOWN if any(r.verdict == "error" for r in results) else 0
    versions = [
        {"grader": name, "type": grader.spec["type"], "grader_version": grader.version}
        for name, grader in graders.items()
    ]
    if as_json:
        report = {"ok": not code, "graders": versions, "examples": results, "warnings": warnings}
        print_json(report | {"connections": connections, "coverage": coverage})
        raise typer.Exit(code)
    print(f"The configuration is valid. Graders: {len(graders)}. Monitors: {len(local.config.monitors)}.")
    if versions:
        print_table(["grader", "type", "version"], [list(row.values()) for row in versions])
    if results:
        _print_examples(results)
    if coverage:
        _print_coverage(coverage)
    if connections:
        print()
        rows = [(each.name, "ok" if each.ok else "FAILED", each.detail) for each in connections]
        print_table(["connection", "state", "detail"], rows)
    for warning in warnings:
        print(f"warning: {printable(warning)}")
    raise typer.Exit(code)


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
