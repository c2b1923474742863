"""`tracegrade dataset ...`"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tracegrade.cli.runs import MapOption, ServerOption, with_server
from tracegrade.cli.shell import (
    ByOption,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    printable,
    with_runtime,
)
from tracegrade.core.actor import Actor
from tracegrade.core.formats import moment

if TYPE_CHECKING:
    from tracegrade.core.cases.datasets import DatasetSummary

app = typer.Typer(
    name="dataset", help="Regression datasets: list, import, export, edit and review.", no_args_is_help=True
)

Ids = Annotated[list[str], typer.Argument(help="Ids of cases.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=TEXT", help="A field of the case. Write KEY:=JSON for any other value."
    ),
]


@app.command("list")
def list_(server: ServerOption = None, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """List the datasets."""
    from tracegrade.core.cases.datasets import DatasetSummary
    from tracegrade.features.datasets.library import list_datasets

    if server is not None:
        datasets = with_server(server, lambda api: api.pages(DatasetSummary, "/datasets", None))
    else:
        datasets = with_runtime(config, lambda runtime: list_datasets(runtime.db))
    print_json(datasets) if as_json else _print_datasets(datasets)


@app.command()
def alike(name: str, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Suggest enabled cases that look alike. Nothing is merged: keep one of a set, and disable the others."""
    from tracegrade.features.meaning.alike import alike_cases
    from tracegrade.features.meaning.tables import COMMAND_PATIENCE

    report = with_runtime(config, lambda runtime: alike_cases(runtime, name, COMMAND_PATIENCE))
    if as_json:
        print_json(report)
        return
    rows = (
        (number, case.id, f"{case.closeness:.2f}", " ".join(case.request.split())[-100:])
        for number, cases in enumerate(report.sets, 1)
        for case in cases
    )
    print_table(["set", "case", "closeness", "request"], rows)
    print(f"\nCases compared: {report.compared}. Vectors: {report.vectors}.")


@app.command("import")
def import_(
    name: str,
    file: Annotated[
        Path, typer.Argument(help="JSON Lines, a JSON array or CSV.", exists=True, dir_okay=False)
    ],
    actor: ByOption,
    replace: Annotated[bool, typer.Option("--replace", help="Drop the cases that the file lacks.")] = False,
    mapped: MapOption = None,
    server: ServerOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Add a file's cases to a dataset, or revise them by id, as one new version."""
    from tracegrade.core.cases.files import read_cases
    from tracegrade.features.datasets import remote
    from tracegrade.features.datasets.files import rows_at
    from tracegrade.features.datasets.library import import_cases

    cases = read_cases(rows_at(file, mapped or ()))
    if server is not None:
        dataset = with_server(server, lambda api: remote.import_cases(api, name, cases, replace))
    else:
        dataset = with_runtime(
            config, lambda runtime: import_cases(runtime.db, runtime.redactor, name, cases, actor, replace)
        )
    print_json(dataset) if as_json else _print_datasets([dataset])


@app.command()
def export(
    name: str,
    format: Annotated[
        Literal["jsonl", "json", "csv", "promptfoo", "inspect", "pydantic-evals"], typer.Option()
    ] = "jsonl",
    version: Annotated[int | None, typer.Option(help="An earlier version of the dataset.")] = None,
    category: Annotated[str | None, typer.Option(help="Only this category.")] = None,
    state: Annotated[
        Literal["enabled", "disabled", "pending"] | None, typer.Option(help="Only these cases.")
    ] = None,
    mirrored: Annotated[
        bool, typer.Option("--mirror", help="Draw cases in production's proportions.")
    ] = False,
    server: ServerOption = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
    config: ConfigOption = None,
) -> None:
    """Print a dataset's cases."""
    from tracegrade.core.cases.files import left_out, write_file
    from tracegrade.features.datasets import remote
    from tracegrade.features.datasets.library import export_cases

    if server is not None:
        asked = {"version": version, "category": category, "state": state, "mirror": mirrored}
        cases = with_server(server, lambda api: remote.load_cases(api, name, **asked))
    else:
        cases = with_runtime(
            config,
            lambda runtime: export_cases(
                runtime.db, runtime.config, name, version, category, state, mirrored=mirrored
            ),
        )
    sys.stdout.buffer.write(write_file(cases, format, name, state))
    for line in left_out(cases, format, state):
        print(printable(line), file=sys.stderr)


@app.command()
def show(
    name: str, server: ServerOption = None, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """Show a dataset's categories beside their shares of production, and its latest versions."""
    from tracegrade.features.datasets import remote
    from tracegrade.features.datasets.shares import describe_dataset

    if server is not None:
        described = with_server(server, lambda api: remote.describe_dataset(api, name))
    else:
        described = with_runtime(config, lambda runtime: describe_dataset(runtime.db, runtime.config, name))
    if as_json:
        return print_json(described)
    _print_datasets([described.dataset])
    print()
    print_table(
        ["category", "cases", "share", "in production"],
        [
            (
                s.category,
                s.cases,
                f"{s.share:.0%}",
                None if s.production_share is None else f"{s.production_share:.0%}",
            )
            for s in described.categories
        ],
    )
    print()
    return print_table(
        ["version", "time", "by", "written", "removed"],
        [(v.version, moment(v.time), v.actor, v.written, v.removed) for v in described.versions],
    )


@app.command()
def add(
    name: str, trace_id: str, actor: ByOption, fields: SetOption = None, config: ConfigOption = None
) -> None:
    """Save a kept trace as a case, and print it."""
    from tracegrade.features.datasets.library import save_unit

    changes = _changes(fields)
    print_json(with_runtime(config, lambda runtime: save_unit(runtime, name, trace_id, changes, actor)))


@app.command()
def edit(
    name: str,
    ids: Ids,
    actor: ByOption,
    fields: SetOption = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A field to remove.")] = None,
    config: ConfigOption = None,
) -> None:
    """Change fields of cases, and print them."""
    _edit(config, name, ids, _changes(fields), actor, unset or ())


@app.command()
def enable(name: str, ids: Ids, actor: ByOption, config: ConfigOption = None) -> None:
    """Put cases into runs. This accepts those that wait for review."""
    _edit(config, name, ids, {"enabled": True}, actor)


@app.command()
def disable(name: str, ids: Ids, actor: ByOption, config: ConfigOption = None) -> None:
    """Leave cases out of runs. Their duplicates are not harvested again."""
    _edit(config, name, ids, {"enabled": False}, actor)


@app.command()
def delete(
    name: str,
    actor: ByOption,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    config: ConfigOption = None,
) -> None:
    """Delete a dataset, with every version and run."""
    from tracegrade.features.datasets.library import delete_dataset

    if yes or typer.confirm(f"Delete {name!r}, with every version and run?", abort=True):
        with_runtime(config, lambda runtime: delete_dataset(runtime.db, name, actor))


def _edit(
    config: Path | None,
    name: str,
    ids: list[str],
    changes: dict[str, Any],
    actor: Actor,
    unset: Sequence[str] = (),
) -> None:
    from tracegrade.features.datasets.library import edit_cases

    for case in with_runtime(config, lambda runtime: edit_cases(runtime, name, ids, changes, actor, unset)):
        print_json(case)


def _changes(assignments: list[str] | None) -> dict[str, Any]:
    import msgspec

    changes = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise typer.BadParameter("write KEY=TEXT or KEY:=JSON", param_hint="--set")
        try:
            changes[key.removesuffix(":")] = msgspec.json.decode(value) if key.endswith(":") else value
        except msgspec.DecodeError as error:
            raise typer.BadParameter(f"{key}= {error}", param_hint="--set") from None
    return changes


def _print_datasets(datasets: Sequence["DatasetSummary"]) -> None:
    print_table(
        ["dataset", "version", "cases", "enabled", "pending", "turned away", "updated"],
        [
            (d.name, d.version, d.cases, d.enabled, d.pending, d.turned_away, moment(d.updated_at))
            for d in datasets
        ],
    )
