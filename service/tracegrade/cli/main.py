"""The `tracegrade` command."""

import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from tracegrade.cli import commands
from tracegrade.cli.shell import EXIT_BAD_INPUT, EXIT_UNKNOWN
from tracegrade.core.errors import BadInput, Unavailable


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tracegrade {version('tracegrade')}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Grade production LLM traces, alert on drift, and turn failures into regression tests.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_global_options)
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    return app


def main() -> None:
    try:
        build_app()(prog_name="tracegrade")
    except (BadInput, Unavailable) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, BadInput) else EXIT_UNKNOWN)
