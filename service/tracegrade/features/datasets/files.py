"""Reads files of cases and of recorded outputs, whole or not at all, and writes files of cases."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec

from tracegrade.adapters.store.datasets import Case
from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.files.tables import strict_rows
from tracegrade.features.datasets.cases import case_id, checked_case
from tracegrade.features.datasets.sheets import KNOWN_COLUMNS, read_cells, write_sheet

MAX_CASES = 500_000

Format = Literal["jsonl", "json", "csv"]
Record = dict[str, Any]  # what a target answers: `output`, and any other field of a trace
Located = tuple[str, dict[str, Any]]  # a row, after where it was found


def file_rows(stream: BinaryIO, name: str) -> Iterator[Located]:
    for row in strict_rows(stream, name, KNOWN_COLUMNS):
        yield row.position, read_cells(row.fields) if row.from_csv else row.fields


def rows_at(path: Path) -> Iterator[Located]:
    try:
        with path.open("rb") as stream:
            yield from file_rows(stream, str(path))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def posted_rows(rows: Sequence[dict[str, Any]], name: str) -> Iterator[Located]:
    """Rows from a request get the checks and repairs that a file's do."""
    return file_rows(BytesIO(json.dumps(rows).encode()), name)


def read_cases(rows: Iterable[Located]) -> list[Case]:
    cases = _by_id(rows, checked_case)
    if not cases:
        raise BadInput("the file holds no cases")
    return list(cases.values())


def read_outputs(rows: Iterable[Located]) -> dict[str, Record]:
    outputs = _by_id(rows, lambda fields: fields | {"id": case_id(fields.get("id"))})
    if not any(
        "output" in record or "messages" in record or "error" in record for record in outputs.values()
    ):
        raise BadInput('the recorded outputs hold no `output`; write lines like {"id": "a", "output": "…"}')
    return outputs


def write_file(cases: Sequence[Case], format: Format) -> bytes:
    if format == "csv":
        return write_sheet(cases).encode()
    if format == "json":
        return msgspec.json.format(msgspec.json.encode(cases)) + b"\n"
    return msgspec.json.Encoder().encode_lines(cases)


def _by_id(
    rows: Iterable[Located], check: Callable[[dict[str, Any]], dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    positions: dict[str, str] = {}
    for position, fields in rows:
        try:
            row = check(fields)
        except BadInput as error:
            raise BadInput(f"{position}: {error}") from None
        if (first := positions.setdefault(row["id"], position)) is not position:
            repeated = "row" if fields.get("id") is None else f"id {row['id']!r}"
            raise BadInput(f"{position}: this {repeated} is also at {first}; give each row an id of its own")
        found[row["id"]] = row
        if len(found) > MAX_CASES:
            raise TooLarge(f"{position}: a file holds at most {MAX_CASES:,} rows; split it")
    return found
