"""Cases as CSV cells. Whatever is written reads back the same, and no cell is a formula."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from tracegrade.core.cases.columns import REFERENCE_NAMES, REQUEST_NAMES
from tracegrade.core.cases.model import Fields

_JSON_MARK = "json:"  # before a value that plain text cannot stand for
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_FRAGILE = re.compile(r"^\s|\s$|[\x00\r]|^$")  # readers trim or rewrite these
_TEXT_COLUMNS = ("id", "category")
_FLAG_COLUMNS = ("enabled", "pending", "control")
_FLAGS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
KNOWN_COLUMNS = (
    *_TEXT_COLUMNS,
    *_FLAG_COLUMNS,
    "input",
    "expected",
    "output",
    "graders",
    "messages",
    "documents",
    *REQUEST_NAMES,
    *REFERENCE_NAMES,
)


def write_sheet(cases: Sequence[Fields]) -> str:
    columns = list(dict.fromkeys(key for case in cases for key in case)) or ["id", "input", "expected"]
    sheet = io.StringIO()
    writer = csv.writer(sheet)
    writer.writerow(map(no_formula, columns))
    writer.writerows(
        [_write_cell(key, case[key]) if key in case else "" for key in columns] for case in cases
    )
    return sheet.getvalue()


def read_cells(cells: Mapping[str, Any]) -> Fields:
    """An empty cell is absent; `null`, objects and lists are JSON; numbers stay text."""
    columns = map(_unguarded, cells)
    return {column: _read_cell(column, cell) for column, cell in zip(columns, cells.values(), strict=True)}


def _read_cell(column: str, cell: Any) -> Any:
    if not isinstance(cell, str):  # a JSONPath took it out of a cell
        return cell
    marked = cell.startswith(_JSON_MARK)
    if marked or (column not in _TEXT_COLUMNS and (cell == "null" or cell.startswith(("{", "[")))):
        try:
            return msgspec.json.decode(cell.removeprefix(_JSON_MARK))
        except (msgspec.DecodeError, RecursionError):
            pass  # text that only starts like JSON
    if column in _FLAG_COLUMNS:
        return _FLAGS.get(cell.strip().lower(), cell)
    if column == "graders":
        return re.findall(r"[^\s,;|]+", cell)
    if column == "count" and cell.isascii() and cell.isdigit() and len(cell) < 19:
        return int(cell)
    return _unguarded(cell)


def _write_cell(column: str, value: Any) -> str:
    as_json = msgspec.json.encode(value).decode()
    cell = no_formula(value) if isinstance(value, str) else as_json
    read = _read_cell(column, cell)
    if type(read) is type(value) and read == value and not _FRAGILE.search(cell):
        return cell
    return _JSON_MARK + as_json


def no_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text.lstrip("'")) else text


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell.lstrip("'")) else cell
