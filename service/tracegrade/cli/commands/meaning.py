"""`failures` and `topics`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade.cli.shell import ByOption, ConfigOption, JsonOption, print_json, print_table, with_runtime
from tracegrade.core.errors import BadInput
from tracegrade.core.formats import counted, percent

if TYPE_CHECKING:
    from tracegrade.features.meaning.failures import FailureGroup, FailureGroups
    from tracegrade.features.runtime import Runtime

app = typer.Typer()

Monitor = Annotated[str, typer.Argument(help="The monitor's name.")]
Moment = Annotated[str | None, typer.Option(help="A duration ago, such as 24h, or a date.")]

_SHOWN = 20


@app.command()
def failures(
    monitor: Monitor,
    by: ByOption,
    grader: Annotated[str | None, typer.Option(help="Only this grader's failures.")] = None,
    since: Moment = None,
    until: Moment = None,
    add: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Add the examples of group N to --dataset.")
    ] = None,
    dataset: Annotated[str, typer.Option(help="Where --add saves them.")] = "regressions",
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show why a monitor fails: its failures in groups, by what was asked and by the grader's reason."""
    from tracegrade.core.window import parse_moment
    from tracegrade.features.datasets.library import save_units
    from tracegrade.features.meaning.failures import failure_groups
    from tracegrade.features.meaning.tables import COMMAND_PATIENCE

    span = parse_moment("since", since), parse_moment("until", until)

    async def work(runtime: "Runtime") -> tuple["FailureGroups", int]:
        report = await failure_groups(runtime, monitor, grader, *span, patience=COMMAND_PATIENCE)
        groups = {number: group for number, group in enumerate(report.groups, 1) if group.examples}
        if unknown := set(add or ()) - groups.keys():
            raise BadInput(f"--add: there is no group {min(unknown)}")
        ids = [example.unit_id for number in add or () for example in groups[number].examples]
        return report, await save_units(runtime, dataset, ids, by) if ids else 0

    report, added = with_runtime(config, work)
    if as_json:
        print_json(report)
    elif not report.groups:
        print("No failure is kept for this time.")
    else:
        _print_groups(report.groups, "By what was asked")
        _print_groups(report.reasons, "By the grader's reason")
        print(f"{report.grouped} grouped, of about {report.failures} failures. Vectors: {report.vectors}.")
        if add:
            print(f"Added {counted(added, 'case')} to {dataset}.")


def _print_groups(groups: Sequence["FailureGroup"], title: str) -> None:
    from tracegrade.core.formats import sparkline

    rows = (
        (
            number,
            group.name,
            percent(group.share),
            group.count,
            f"{sparkline(group.trend)} {group.direction}",
            group.examples[0].trace_id if group.examples else None,
        )
        for number, group in enumerate(groups[:_SHOWN], 1)
    )
    print_table(["", "group", "share", "failures", "trend", "typical trace"], rows, title)
    print(f"and {len(groups) - _SHOWN} more in --json\n" if len(groups) > _SHOWN else "")


@app.command()
def topics(
    monitor: Monitor,
    since: Moment = None,
    until: Moment = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what a monitor's users ask about, with each topic's share and pass rate."""
    from tracegrade.cli.topics import print_new_topics
    from tracegrade.core.formats import sparkline
    from tracegrade.core.window import parse_moment
    from tracegrade.features.meaning.tables import COMMAND_PATIENCE
    from tracegrade.features.meaning.topics import topics as learn_topics

    span = parse_moment("since", since), parse_moment("until", until)
    report = with_runtime(config, lambda runtime: learn_topics(runtime, monitor, *span, COMMAND_PATIENCE))
    if as_json:
        print_json(report)
        return
    rows = (
        (
            topic.name,
            percent(topic.share),
            percent(topic.pass_rate),
            f"{sparkline(topic.trend)} {topic.direction}",
            " ".join(topic.examples[0].request.split())[-80:],
        )
        for topic in report.topics[:_SHOWN]
    )
    print_table(["topic", "share", "pass rate", "trend", "typical request"], rows, "Topics")
    if len(report.topics) > _SHOWN:
        print(f"and {len(report.topics) - _SHOWN} more in --json")
    print_new_topics(report.new_topics)
    print(f"\nFrom {counted(report.sampled, 'request')}. Vectors: {report.vectors}.")
