"""Reads files of cases and of recorded outputs, whole or not at all, and writes files of cases."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from itertools import filterfalse
from typing import BinaryIO, Literal, TypeVar, cast

import msgspec

from tracegrade.core.cases.columns import ColumnMap
from tracegrade.core.cases.exports import WRITERS, omissions
from tracegrade.core.cases.model import Case, CaseState, Fields, case_id, checked_case, has_request
from tracegrade.core.cases.sheets import KNOWN_COLUMNS, read_cells, write_sheet
from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.files.tables import Row, strict_rows
from tracegrade.core.runs.answers import AnswerRecord, Outputs, output_key

MAX_CASES = 500_000

Format = Literal["jsonl", "json", "csv", "promptfoo", "inspect", "pydantic-evals"]
Located = tuple[str, Fields]  # where a row was found, and the row
Checked = TypeVar("Checked", Case, AnswerRecord)


def file_rows(stream: BinaryIO, name: str, mapped: Sequence[str] = ()) -> Iterator[Located]:
    """`mapped` holds pairs such as `input=question`."""
    columns = ColumnMap(mapped)
    rows: Iterable[Row] = strict_rows(stream, name, {*KNOWN_COLUMNS, *columns.titles})
    if mapped:  # a column that is not there is the cause of whatever else is wrong with the rows
        rows = [row._replace(fields=dict(columns.apply(row.fields))) for row in rows]
        columns.check_all_met()
    for position, fields, from_csv in rows:
        yield position, read_cells(fields) if from_csv else fields


def posted_rows(rows: Sequence[Fields], name: str) -> Iterator[Located]:
    """Rows from a request get the checks and repairs that a file's do."""
    return file_rows(BytesIO(json.dumps(rows).encode()), name)


def read_cases(rows: Iterable[Located]) -> list[Case]:
    """A row that is repeated exactly counts once."""
    cases: dict[str, tuple[str, Case]] = {}
    for position, case in _checked(rows, checked_case):
        first, known = cases.setdefault(case["id"], (position, case))
        if known is not case and known != case:
            raise _repeated(case["id"], position, first)
    if not cases:
        raise BadInput("the file holds no cases")
    listed = [case for _, case in cases.values()]
    if any(map(has_request, listed)):  # so in a row that leaves it blank, the other columns are no request
        for case in filterfalse(has_request, listed):
            if not case.keys() <= Case.__annotations__.keys():
                case.setdefault("send", [])
    return listed


def read_outputs(rows: Iterable[Located]) -> Outputs:
    """Rows with one id are trials of one case, in the order of their `trial`."""
    outputs: Outputs = {}
    positions: dict[str, str] = {}
    later: dict[str, dict[int, AnswerRecord]] = {}
    for position, record in _checked(rows, _checked_output):
        name = record["id"]
        positions.setdefault(name, position)
        first = outputs.setdefault(name, record)
        if first is record or first == record:
            continue
        before, number = _trial_number(first), _trial_number(record)
        if before is None or number is None:
            raise _repeated(name, position, positions[name], ", or number its `trial`")
        if later.setdefault(name, {before: first}).setdefault(number, record) != record:
            raise BadInput(f"{position}: the id {name!r} has trial {number} twice")
    for name, trials in later.items():
        for trial, number in enumerate(sorted(trials), 1):
            outputs[output_key(name, trial)] = trials[number]
    if not any(
        "output" in record or "messages" in record or "error" in record for record in outputs.values()
    ):
        raise BadInput('the recorded outputs hold no `output`; write lines like {"id": "a", "output": "…"}')
    return outputs


def write_file(
    cases: Sequence[Case], format: Format, name: str = "cases", state: CaseState | None = None
) -> bytes:
    if format in WRITERS:
        return WRITERS[format](_for_other_tools(cases, state), name)
    if format == "csv":
        return write_sheet(cases).encode()
    if format == "json":
        return msgspec.json.format(msgspec.json.encode(cases)) + b"\n"
    return msgspec.json.Encoder().encode_lines(cases)


def left_out(cases: Sequence[Case], format: Format, state: CaseState | None = None) -> list[str]:
    """What `write_file` leaves out, in a line each. Our own formats keep everything."""
    exported = _for_other_tools(cases, state)
    return omissions(exported, format, len(cases) - len(exported)) if format in WRITERS else []


def _for_other_tools(cases: Sequence[Case], state: CaseState | None) -> list[Case]:
    """They run every case that they are given, so they get only enabled ones unless a `state` was asked for."""
    return [case for case in cases if state or case["enabled"]]


def _checked(rows: Iterable[Located], check: Callable[[Fields], Checked]) -> Iterator[tuple[str, Checked]]:
    for count, (position, fields) in enumerate(rows, 1):
        if count > MAX_CASES:
            raise TooLarge(f"{position}: a file holds at most {MAX_CASES:,} rows; split it")
        try:
            row = check(fields)
        except BadInput as error:
            raise BadInput(f"{position}: {error}") from None
        yield position, row


def _checked_output(fields: Fields) -> AnswerRecord:
    return cast(AnswerRecord, {**fields, "id": case_id(fields.get("id"))})


def _trial_number(record: AnswerRecord) -> int | None:
    text = str(record.get("trial")).strip()
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _repeated(name: str, position: str, first: str, other_fix: str = "") -> BadInput:
    return BadInput(
        f"{position}: this id {name!r} is also at {first}; give each row an id of its own{other_fix}"
    )
