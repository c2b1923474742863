"""`status`."""

from typing import Annotated

import typer

from tracegrade.cli.runs import ServerOption, with_server
from tracegrade.cli.shell import ConfigOption, JsonOption, print_json, print_table, printable, with_runtime

app = typer.Typer()

_SIDE_BY_SIDE = (
    "Each trace is graded by whichever reads it. If this is an update, finish or undo it. If one is another "
    "installation, give it its own database, kafka.group and TRACEGRADE_INSTALLATION."
)


@app.command()
def status(
    window: Annotated[
        str | None,
        typer.Option(help="How far back rates reach, such as 1h or 7d.", show_default="each monitor's"),
    ] = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show rates, alerts and lanes."""
    from msgspec.structs import astuple

    from tracegrade.cli.lanes import print_lanes
    from tracegrade.cli.rates import print_alerts, print_series
    from tracegrade.core.formats import moment
    from tracegrade.core.window import parse_rate_window
    from tracegrade.features.reports.status import Status
    from tracegrade.features.reports.status import status as load_status

    covered = parse_rate_window(window)
    if server is not None:
        report = with_server(server, lambda api: api.call(Status, "/status", window=window))
    else:
        report = with_runtime(config, lambda runtime: load_status(runtime, covered))
    if as_json:
        print_json(report)
        return
    print_series(report.series)
    print()
    print_alerts(report.alerts)
    print()
    print_lanes(report.lanes)
    if (dead := report.dead_letters).count:
        print(f"\nDead letters: {dead.count}. Latest, {moment(dead.last_at)}: {printable(dead.last_reason)}")
    if any(balance.read or balance.gap for balance in report.audit):
        print()
        balances = (astuple(balance) for balance in report.audit)
        columns = ["partition", "read", "open", "finished", "repeats", "dead letters", "gap"]
        print_table(columns, balances, "Audit of spans and records")
    if len(report.configurations) > 1:
        print()
        running = (
            (moment(each.since), *map(", ".join, (each.processes, each.monitors, each.source_topics)))
            for each in report.configurations
        )
        print_table(["since", "processes", "monitors", "topics"], running, "Configurations side by side")
        print(_SIDE_BY_SIDE)
    if report.gaps:
        print()
        rows = ((gap.service, gap.reason, moment(gap.last_seen)) for gap in report.gaps)
        print_table(["service", "what is missing", "last seen"], rows, "Gaps in traces")
