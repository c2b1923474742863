"""The one reader of rows: JSON, JSON Lines or CSV, gzipped or not. Traces, cases and labels all use it."""

import io
from collections.abc import Collection, Iterator
from typing import Any, BinaryIO, NamedTuple

from tracegrade.core.errors import BadInput
from tracegrade.core.files.csv_rows import csv_rows
from tracegrade.core.files.framing import first_bytes, json_frames, parse_frame
from tracegrade.core.files.unpacking import unpacked
from tracegrade.core.traces.model import Rejection

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_CSV_SUFFIXES = (".csv", ".tsv")
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


class Row(NamedTuple):
    """In a row from CSV, every value is text and empty cells are left out."""

    position: str
    fields: dict[str, Any]
    from_csv: bool = False


def read_rows(stream: BinaryIO, name: str, columns: Collection[str] = ()) -> Iterator[Row | Rejection]:
    """Streams the rows. Raises BadInput only when the rest of the file cannot be read.

    `columns` are the names that the caller knows. They find a CSV's header, whatever its capitals and spaces.
    """
    try:
        text = unpacked(stream)
        if holds_csv(text, name):
            for row in csv_rows(text, name, columns):
                yield row if isinstance(row, Rejection) else Row(*row, from_csv=True)
        else:
            for frame in json_frames(text, name):
                yield frame if isinstance(frame, Rejection) else _json_row(*frame)
    except BadInput as error:
        raise type(error)(f"{name}: {error}") from None


def strict_rows(stream: BinaryIO, name: str, columns: Collection[str] = ()) -> Iterator[Row]:
    """For imports that take a whole file or none of it."""
    for row in read_rows(stream, name, columns):
        if isinstance(row, Rejection):
            raise BadInput(f"{row.position}: {row.reason}")
        yield row


def holds_csv(text: io.BufferedReader, name: str) -> bool:
    head, name = first_bytes(text), name.lower().removesuffix(".gz")
    for magic, what in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise BadInput(f"this is {what}; give JSON, JSON Lines or CSV, plain or gzipped")
    if head.startswith((b"{", b"[")):
        return name.endswith(_CSV_SUFFIXES) and not head[1:].lstrip().startswith((b'"', b"{"))
    return not name.endswith(_JSON_SUFFIXES) and b'\n{"' not in head


def _json_row(position: str, data: bytes) -> Row | Rejection:
    try:
        return Row(position, parse_frame(data))
    except BadInput as error:
        return Rejection(position, str(error))
