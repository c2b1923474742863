"""What all commands share: options, exit codes, the runtime and printing."""

import gc
import getpass
import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from tracegrade.core.actor import Actor

if TYPE_CHECKING:
    from tracegrade.core.traces.model import Rejection
    from tracegrade.features.runtime import Runtime

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_UNKNOWN = 1, 2, 3

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config", envvar="TRACEGRADE_CONFIG", help="The configuration file [default: ./tracegrade.yaml]."
    ),
]
FilesArgument = Annotated[
    list[Path],
    typer.Argument(help="OTLP requests or plain records: files, folders, or - for standard input."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ByOption = Annotated[
    Actor,
    typer.Option(
        "--by",
        parser=Actor,
        metavar="NAME",
        default_factory=getpass.getuser,
        show_default="your login",
        help="Who is doing this.",
    ),
]

Result = TypeVar("Result")

_REJECTIONS_SHOWN = 20
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def with_runtime(
    config: Path | None, work: Callable[["Runtime"], Awaitable[Result]], *, upgrade: bool = False
) -> Result:
    import uvloop

    from tracegrade.core.errors import Unavailable
    from tracegrade.features.runtime import open_runtime
    from tracegrade.features.storage import OUTAGES

    async def run() -> Result:
        async with open_runtime(config, upgrade=upgrade) as runtime:
            try:
                return await work(runtime)
            except OUTAGES as error:
                # OSError is also how a file fails.
                if isinstance(error, OSError) and (error.filename or isinstance(error, BrokenPipeError)):
                    raise
                raise Unavailable(f"lost the connection to PostgreSQL: {error}") from error

    collect_rarely()
    return uvloop.run(run())


def collect_rarely() -> None:
    """What is loaded by now lives for good, and the work makes few cycles: collecting often would be wasted."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)


def print_json(value: object) -> None:
    """One JSON value on one line."""
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def printable(value: object) -> str:
    """Users' text with no way to steer the terminal."""
    return "-" if value is None else _CONTROL_CHARACTERS.sub("\ufffd", str(value))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    if title:
        console.print(Text(printable(title), style="bold"))
    with console.capture() as padded:
        console.print(table)
    print(re.sub(r" +$", "", padded.get(), flags=re.MULTILINE), end="")


class Skipped:
    """Tells of input that could not be read while the rest goes on."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, rejection: "Rejection") -> None:
        self.count += 1
        if self.count <= _REJECTIONS_SHOWN:
            print(printable(f"rejected: {rejection.position}: {rejection.reason}"), file=sys.stderr)

    def finish(self, used: int) -> None:
        """Exits with 2 if nothing at all could be read."""
        if self.count > _REJECTIONS_SHOWN:
            print(f"rejected: {self.count - _REJECTIONS_SHOWN} more", file=sys.stderr)
        if self.count and not used:
            raise typer.Exit(EXIT_BAD_INPUT)
