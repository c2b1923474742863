"""Files of cases and of recorded outputs on this machine."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tracegrade.core.cases.files import Located, file_rows
from tracegrade.core.errors import BadInput


def rows_at(path: Path, mapped: Sequence[str] = ()) -> Iterator[Located]:
    try:
        with path.open("rb") as stream:
            yield from file_rows(stream, str(path), mapped)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
