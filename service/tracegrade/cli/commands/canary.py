"""`canary`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade.cli.runs import ServerOption, with_server
from tracegrade.cli.shell import (
    EXIT_FAILED,
    EXIT_UNKNOWN,
    ConfigOption,
    JsonOption,
    Skipped,
    print_json,
    print_table,
    printable,
    with_runtime,
)
from tracegrade.core.errors import BadInput

if TYPE_CHECKING:
    from tracegrade.core.canary.model import Canary, Question

app = typer.Typer()

_EXIT_CODES = {"not_worse": 0, "worse": EXIT_FAILED, "undecided": EXIT_UNKNOWN}


@app.command()
def canary(
    monitor: str,
    field: Annotated[str, typer.Option(help="Named as in segment_by, such as attributes.service.version.")],
    stable: Annotated[str, typer.Option(help="The field's value on the side that you trust.")],
    candidate: Annotated[str, typer.Option(help="Its value on the canary.")],
    more_files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", hidden=True)] = None,
    margin: Annotated[
        float | None, typer.Option(help="How much more often it may fail [default: 0.03, or 3 points].")
    ] = None,
    value_margin: Annotated[
        float | None,
        typer.Option(help="How much worse a mean, such as latency, may be [default: 0.1, or 10%]."),
    ] = None,
    graders: Annotated[
        list[str] | None, typer.Option("--grader", help="Compare only this grader. May be repeated.")
    ] = None,
    higher_is_better: Annotated[
        list[str] | None,
        typer.Option(metavar="GRADER", help="Compare this number too, which should not fall."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(help="A duration ago, or a date [default: since both have run].")
    ] = None,
    wait: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Keep asking this long, until it is decided.")
    ] = None,
    replay: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE...", help="Follow these files on their own clock. Stores nothing."),
    ] = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Is the candidate worse than the stable side? Exits with 0 for not_worse, 1 for worse and 3 for undecided."""
    from tracegrade.core.canary.model import Question

    question = Question.of(
        monitor=monitor,
        field=field,
        stable=stable,
        candidate=candidate,
        margin=margin,
        value_margin=value_margin,
        since=since,
        graders=graders,
        higher_is_better=higher_is_better,
    )
    if more_files and not replay:
        raise BadInput(f"{more_files[0]}: name one monitor, and put --replay before any files")
    if replay and (server or wait):
        raise BadInput("--replay reads files here and to their end, so it takes neither --server nor --wait")
    if replay:
        answer = _replayed(question, [*replay, *(more_files or ())], config)
    else:
        answer = _live(question, wait, server, config)
    print_json(answer) if as_json else _print_canary(answer)
    raise typer.Exit(_EXIT_CODES[answer.decision])


def _live(question: "Question", wait: str | None, server: str | None, config: Path | None) -> "Canary":
    from collections.abc import Awaitable, Callable
    from functools import partial

    from tracegrade.core.canary.model import Canary
    from tracegrade.core.schema import parse_duration
    from tracegrade.features.canaries.live import ask_server, until_decided, watch_canary

    try:
        seconds = parse_duration(wait or 0)
    except ValueError as error:
        raise BadInput(f"--wait: {error}") from None

    def follow(ask: "Callable[[Question], Awaitable[Canary]]") -> Awaitable[Canary]:
        return until_decided(ask, question, seconds, lambda news: print(printable(news), file=sys.stderr))

    if server:
        return with_server(server, lambda api: follow(partial(ask_server, api)))
    return with_runtime(config, lambda runtime: follow(partial(watch_canary, runtime)))


def _replayed(question: "Question", files: list[Path], config: Path | None) -> "Canary":
    import uvloop

    from tracegrade.features.canaries.replay import replay_canary
    from tracegrade.features.local import load_local

    local, skipped = load_local(config), Skipped()
    secret = local.settings.secret_key
    key = secret.get_secret_value().encode() if secret else None
    answer = uvloop.run(replay_canary(files, question, local.config, local.graders, key, skipped.add))
    skipped.finish(used=sum(each.stable.verdicts + each.candidate.verdicts for each in answer.graders))
    return answer


def _print_canary(answer: "Canary") -> None:
    from tracegrade.core.canary.model import COLUMNS
    from tracegrade.core.formats import dollars, moment

    print_table(
        ["Grader", "Decision", *COLUMNS, "Decided after"],
        ([each.grader, each.decision, *each.cells(), each.decided_after] for each in answer.graders),
        title=f"{answer.monitor}: {answer.field} = {answer.candidate} against {answer.stable}",
    )
    notes = [f"\n{answer.decision}: {answer.reason}"]
    if timed := next((each for each in answer.graders if each.start), None):
        notes.append(f"Both sides are compared from {moment(timed.start)} to {moment(timed.end)}.")
    if answer.not_compared:
        notes.append(f"Not compared: {', '.join(answer.not_compared)}.")
    if answer.advice:
        notes.append(f"{answer.advice}.")
    if answer.judge_cost_usd:
        notes.append(f"Judges cost {dollars(answer.judge_cost_usd)}.")
    print(printable("\n".join(notes)))
