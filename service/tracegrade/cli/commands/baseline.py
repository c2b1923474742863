"""`baseline accept`."""

from typing import Annotated

import typer

from tracegrade.cli.shell import ByOption, ConfigOption, JsonOption, print_json, with_runtime
from tracegrade.core.formats import percent

app = typer.Typer(name="baseline", help="What drift is measured against.", no_args_is_help=True)


@app.command()
def accept(
    monitor: str,
    by: ByOption,
    grader: Annotated[str | None, typer.Argument(help="Needed if the monitor has several.")] = None,
    reason: Annotated[str, typer.Option(help="Why the change is fine. It is recorded.")] = "",
    kind: Annotated[
        str | None, typer.Option(help="End only this alert: drift, missing, shift or judge_drift.")
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Take a series' present rate as normal, which ends its drift incident."""
    from tracegrade.features.monitoring.watch import accept_baseline

    accepted = with_runtime(
        config, lambda runtime: accept_baseline(runtime, monitor, grader, by, reason, kind)
    )
    if as_json:
        print_json(accepted)
    else:
        kinds = ", ".join(incident.kind for incident in accepted.resolved)
        print(f"Accepted. Resolved: {kinds or 'nothing was firing'}.")
        if accepted.baseline is not None:
            print(f"The baseline is a pass rate of {percent(accepted.baseline)}.")
