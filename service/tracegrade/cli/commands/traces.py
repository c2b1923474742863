"""`inspect`, `ingest`, `explain` and `dead-letters`."""

from typing import Annotated

import typer

from tracegrade.cli.shell import (
    ConfigOption,
    FilesArgument,
    JsonOption,
    Skipped,
    print_json,
    print_table,
    printable,
    with_runtime,
)
from tracegrade.core.errors import Unavailable
from tracegrade.core.formats import moment, verdict_word

app = typer.Typer()


@app.command()
def inspect(
    files: FilesArgument,
    spans: Annotated[bool, typer.Option("--spans", help="Show each span, as span scope sees it.")] = False,
    why: Annotated[
        bool, typer.Option("--why", help="Add the span and attributes behind each field.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
    config: ConfigOption = None,
) -> None:
    """Show traces as graders see them, as JSON Lines. Needs no database."""
    from tracegrade.features.configuration import load_config
    from tracegrade.features.intake.inspection import inspect_files

    skipped, shown = Skipped(), 0
    for unit in inspect_files(files, load_config(config), skipped.add, spans=spans, why=why):
        print_json(unit)
        shown += 1
    skipped.finish(used=shown)


@app.command()
def ingest(
    files: FilesArgument,
    own_time: Annotated[
        bool,
        typer.Option(
            "--own-time", help="Count each trace at its own time, not now: for backfilling history."
        ),
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Put files through the pipeline, and wait for their verdicts."""
    from tracegrade.features.intake.ingest import ingest

    skipped = Skipped()
    result = with_runtime(config, lambda runtime: ingest(runtime, files, skipped.add, own_time=own_time))
    if as_json:
        print_json(result)
    else:
        print_table(
            ["traces", "duplicates", "rejected"], [[result.traces, result.duplicates, result.rejected]]
        )
    skipped.finish(used=result.traces + result.duplicates)
    if result.over_budget or result.thinned:
        lost = (
            f"{result.over_budget:,} verdicts are errors"
            if result.over_budget
            else "fewer traces were judged"
        )
        raise Unavailable(
            f"the traces are stored, but the judge budget ran short, so {lost}; "
            "raise judge.budget, then run `regrade`"
        )


@app.command()
def explain(trace_id: str, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Say why a trace was or was not graded."""
    from tracegrade.features.reports.explain import explain

    found = with_runtime(config, lambda runtime: explain(runtime.db, trace_id))
    if as_json:
        print_json(found)
        return
    closing = f"closed {found.closed}, spans: {found.spans}" if found.closed else "its ledger row has expired"
    print(f"{printable(found.trace_id)}  {moment(found.time, seconds=True)}  {closing}\n")
    if found.continued_at:
        print(
            f"These verdicts are of a part: the trace went on at {moment(found.continued_at, seconds=True)}.\n"
        )
    print_table(
        ["monitor", "decision", "probability", "policy", "why"],
        [[m.monitor, m.decision, m.probability, m.policy_version, m.reason] for m in found.monitors],
    )
    rows = [
        [
            m.monitor,
            v.grader,
            v.grader_version,
            v.origin,
            verdict_word(v.verdict, v.value, v.label),
            v.score,
            v.explanation,
        ]
        for m in found.monitors
        for v in m.verdicts + m.other_verdicts
    ]
    if rows:
        print()
        print_table(["monitor", "grader", "version", "origin", "verdict", "score", "explanation"], rows)


@app.command()
def dead_letters(
    limit: Annotated[int, typer.Option(min=1, max=10**6)] = 50,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List input that could not be read, newest first."""
    from tracegrade.features.reports.listings import recent_dead_letters

    letters = with_runtime(config, lambda runtime: recent_dead_letters(runtime.db, limit))
    if as_json:
        print_json(letters)
    else:
        rows = [
            [moment(letter.stored_at, seconds=True), letter.position, letter.reason] for letter in letters
        ]
        print_table(["time", "position", "reason"], rows)
