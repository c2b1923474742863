"""`policy`: stored versions of monitors' filters and sampling."""

from typing import Annotated

import typer

from tracegrade.cli.shell import ConfigOption, JsonOption, print_json, print_table, with_runtime
from tracegrade.core.formats import moment

app = typer.Typer()


@app.command()
def policy(
    monitor: Annotated[str | None, typer.Argument(help="Only this monitor's.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List every sampling policy that has been in use, with its exclusions."""
    from msgspec.json import encode

    from tracegrade.features.rubrics.versions import list_policies

    listed = with_runtime(config, lambda runtime: list_policies(runtime.db, runtime.config, monitor))
    if as_json:
        print_json(listed)
        return
    keys = ["where", "exclude", "sampling"]
    print_table(
        ["monitor", "version", "first seen (UTC)", *keys],
        (
            [
                p.name,
                p.version,
                moment(p.created_at),
                *(p.spec.get(key) and encode(p.spec[key]).decode() for key in keys),
            ]
            for p in listed.policies
        ),
    )
