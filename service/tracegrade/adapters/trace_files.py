"""Streams trace files of every supported kind."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from tracegrade.core.errors import BadInput
from tracegrade.core.reading.payload import decode_stream
from tracegrade.core.reading.records.mapping import RecordMapping
from tracegrade.core.traces.model import Decoded, Rejection

STDIN = Path("-")
_SMALLEST_WITH_PROGRESS = 4 * 2**20
_NOT_TRACES = ("expected.json", "license", ".md", ".yaml", ".yml")


def read_files(paths: Sequence[Path], mapping: RecordMapping | None) -> Iterator[Decoded]:
    """A folder stands for the files under it, and `-` for standard input.

    A missing path raises BadInput before anything is read. A file that cannot be read is a rejection.
    """
    files = [file for path in paths for file in _files_at(Path(path))]
    with _progress(sum(file.stat().st_size for file in files if file != STDIN)) as tracked:
        for file in files:
            name = "stdin" if file == STDIN else str(file).encode(errors="replace").decode()
            try:
                with nullcontext(sys.stdin.buffer) if file == STDIN else file.open("rb") as stream:
                    yield from decode_stream(tracked(stream), name, mapping)
            except OSError as error:
                yield Decoded(rejections=[Rejection(name, error.strerror or "cannot be read")])


def _files_at(path: Path) -> list[Path]:
    if path != STDIN and not path.exists():
        raise BadInput(f"{path}: no such file or folder")
    if path == STDIN or not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.name.lower() not in _NOT_TRACES
        and file.suffix.lower() not in _NOT_TRACES
    ]
    if not files:
        raise BadInput(f"{path}: the folder holds no trace files")
    return files


@contextmanager
def _progress(total_bytes: int) -> Iterator[Callable[[BinaryIO], BinaryIO]]:
    if total_bytes < _SMALLEST_WITH_PROGRESS or not sys.stderr.isatty():
        yield lambda stream: stream
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("Reading", total=total_bytes)
        yield lambda stream: progress.wrap_file(stream, task_id=task)
