"""Reads files of cases and of recorded outputs, whole or not at all, and writes files of cases."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from typing import BinaryIO, Literal, TypeVar, cast

import msgspec

from tracegrade.core.cases.model import Case, Fields, case_id, checked_case
from tracegrade.core.cases.sheets import KNOWN_COLUMNS, read_cells, write_sheet
from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.files.tables import strict_rows
from tracegrade.core.runs.answers import AnswerRecord, Outputs

MAX_CASES = 500_000

Format = Literal["jsonl", "json", "csv"]
Located = tuple[str, Fields]  # where a row was found, and the row
Checked = TypeVar("Checked", Case, AnswerRecord)


def file_rows(stream: BinaryIO, name: str) -> Iterator[Located]:
    for row in strict_rows(stream, name, KNOWN_COLUMNS):
        yield row.position, read_cells(row.fields) if row.from_csv else row.fields


def posted_rows(rows: Sequence[Fields], name: str) -> Iterator[Located]:
    """Rows from a request get the checks and repairs that a file's do."""
    return file_rows(BytesIO(json.dumps(rows).encode()), name)


def read_cases(rows: Iterable[Located]) -> list[Case]:
    cases = _by_id(rows, checked_case)
    if not cases:
        raise BadInput("the file holds no cases")
    return list(cases.values())


def read_outputs(rows: Iterable[Located]) -> Outputs:
    outputs = _by_id(rows, lambda fields: cast(AnswerRecord, {**fields, "id": case_id(fields.get("id"))}))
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


def _by_id(rows: Iterable[Located], check: Callable[[Fields], Checked]) -> dict[str, Checked]:
    found: dict[str, Checked] = {}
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
