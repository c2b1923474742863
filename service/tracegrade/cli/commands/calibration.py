"""`review`, `label` and `calibrate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade.cli.shell import (
    EXIT_UNKNOWN,
    ByOption,
    ConfigOption,
    JsonOption,
    Skipped,
    print_json,
    print_table,
    with_runtime,
)

if TYPE_CHECKING:
    from tracegrade.features.calibration.agreement import Calibration
    from tracegrade.features.calibration.review import ReviewItem
    from tracegrade.features.runtime import Runtime

app = typer.Typer()

GraderArgument = Annotated[str | None, typer.Argument(help="Needed if there are several judges.")]
MonitorOption = Annotated[str | None, typer.Option(help="Only this monitor's verdicts.")]
WindowOption = Annotated[
    str | None, typer.Option(help="Only this far back, such as 7d.", show_default="all kept")
]

_EXCERPT = 200


@app.command()
def review(
    by: ByOption,
    grader: GraderArgument = None,
    draw: Annotated[int, typer.Option(min=0, max=10_000, help="First add this many samples, at random.")] = 0,
    monitor: MonitorOption = None,
    window: WindowOption = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 1000,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List the samples that await a label, and draw more."""
    from tracegrade.core.window import parse_rate_window
    from tracegrade.features.calibration.review import draw_for_review, review_queue

    covered = parse_rate_window(window)

    async def work(runtime: "Runtime") -> list["ReviewItem"]:
        if draw:
            drawn = await draw_for_review(runtime, grader, draw, covered, by, monitor)
            print(
                f"Drew {drawn.random} at random, and {drawn.doubtful} that the judge was unsure of.",
                file=sys.stderr,
            )
        return await review_queue(runtime, grader, limit, reviewer=by)

    queue = with_runtime(config, work)
    if as_json:
        print_json(queue)
    elif not queue:
        print("Nothing awaits a label. `tracegrade review --draw 100` draws a sample.")
    else:
        rows = (
            (
                item.unit_id,
                item.reason,
                item.probability and f"{item.probability:.3g}",
                *map(_excerpt, (item.trace.input, item.trace.output)),
            )
            for item in queue
        )
        print_table(["id", "reason", "probability", "input", "output"], rows)


def _excerpt(value: object) -> str | None:
    text = " ".join(str(value).split())
    return None if value is None else text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"


@app.command()
def label(
    by: ByOption,
    unit_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A trace's id, or one from `review`.")
    ] = None,
    verdict: Annotated[str | None, typer.Argument(metavar="[pass|fail]")] = None,
    grader: Annotated[str | None, typer.Option(help="Needed if there are several judges.")] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="Rows of trace_id and label: JSON, JSON Lines or CSV."
        ),
    ] = None,
    note: str = "",
    settle: Annotated[bool, typer.Option("--settle", help="Decide between people's labels.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take back your own label.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Say what a grader should have concluded, for one sample or a file of them."""
    from tracegrade.core.errors import BadInput
    from tracegrade.features.calibration.labels import (
        LabelImport,
        add_label,
        add_labels,
        read_labels,
        remove_label,
    )

    if remove:
        if unit_id is None or verdict or file or settle:
            raise BadInput("--remove takes an id, and no label")
        with_runtime(config, lambda runtime: remove_label(runtime, unit_id, grader, by))
        if as_json:
            print_json({"removed": 1})
        else:
            print("Removed your label.")
        return
    if settle and file:
        raise BadInput("--settle takes one id, and no file")
    skipped = Skipped()

    async def work(runtime: "Runtime") -> LabelImport:
        if file:
            with file.open("rb") as stream:
                rows = read_labels(runtime, stream, str(file), grader, by.name)
                return await add_labels(runtime.db, rows, by, skipped.add)
        await add_label(runtime, unit_id, verdict, grader, by, note, settle=settle)
        return LabelImport(labelled=1, rejected=0)

    if (unit_id is not None) if file else (verdict is None):
        raise BadInput("give an id and `pass` or `fail`, or else --file FILE")
    result = with_runtime(config, work)
    if as_json:
        print_json(result)
    else:
        print(f"Labelled {result.labelled}.")
    skipped.finish(used=result.labelled)


@app.command()
def calibrate(
    grader: Annotated[
        str | None, typer.Argument(help="NAME or NAME@VERSION. Needed if there are several judges.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="Compare with this grader.", show_default="the labels")
    ] = None,
    monitor: MonitorOption = None,
    window: WindowOption = None,
    check: Annotated[bool, typer.Option("--check", help="First regrade the fixed labelled set.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Compare a judge with people's labels or with a code grader. Exits 3 if there is nothing to compare."""
    from tracegrade.cli.calibration import print_calibration
    from tracegrade.core.window import parse_rate_window
    from tracegrade.features.calibration.agreement import calibrate
    from tracegrade.features.calibration.judge_drift import check_now

    covered = parse_rate_window(window)

    async def work(runtime: "Runtime") -> "Calibration":
        if check:
            await check_now(runtime, grader)
        return await calibrate(runtime, grader, covered, against, monitor)

    report = with_runtime(config, work)
    if as_json:
        print_json(report)
    else:
        print_calibration(report)
    if not report.compared:
        raise typer.Exit(EXIT_UNKNOWN)
