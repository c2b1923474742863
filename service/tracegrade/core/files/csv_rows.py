"""CSV as spreadsheets save it: any usual separator, and titles or blank rows around the table."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import BinaryIO

from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.files.framing import MAX_RECORD_BYTES, TOO_LARGE
from tracegrade.core.files.numbers import DecimalMark
from tracegrade.core.traces.model import Rejection

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "not UTF-8 text; save the file as CSV UTF-8"


class Cells(dict[str, str]):
    """A row, with what its file shows of how it writes numbers."""

    separator = ","
    marks: frozenset[DecimalMark] = frozenset()


def csv_rows(
    stream: BinaryIO, name: str, columns: Collection[str]
) -> Iterator[tuple[str, Cells] | Rejection]:
    """Each row's position and its cells that are not empty."""
    # The csv module has one limit for the whole process, 128 KiB by default, and none for a single reader.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    lines = _lines(stream)
    top = list(islice(lines, _LINES_ABOVE_HEADER))
    if not any(line.strip() for line in top):
        return
    above, separator, header = _find_header(top, columns)
    spaced = f"{separator} " in top[above]  # else a leading space is part of the text
    reader = csv.reader(chain(top[above:], lines), delimiter=separator, skipinitialspace=spaced, strict=True)
    titles: list[str] | None = None
    while True:
        first_line = above + reader.line_num + 1
        position = f"{name}:{first_line}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            span = f"lines {first_line} to {above + reader.line_num}"
            yield Rejection(
                position, f'{span} are not valid CSV; close each quote, and write " in a cell as ""'
            )
            continue
        if titles is None or cells == titles:  # files joined end to end repeat their header
            titles = cells
        elif any(cell.strip() for cell in cells[len(header) :]):
            problem = f"{len(cells)} cells under {len(header)} columns; quote cells that hold {separator!r}"
            yield Rejection(position, problem)
        elif not all(map(str.isascii, cells)) and _UNDECODED.search("".join(cells)):
            yield Rejection(position, _NOT_UTF8)
        elif any(map(str.strip, cells)):
            row = Cells((title, cell) for title, cell in zip(header, cells, strict=False) if cell)
            row.separator = separator
            yield position, row


def _lines(stream: BinaryIO) -> Iterator[str]:
    text = io.TextIOWrapper(stream, "utf-8", errors="surrogateescape", newline="")
    while line := text.readline(MAX_RECORD_BYTES + 1):
        if len(line) > MAX_RECORD_BYTES:
            raise TooLarge(TOO_LARGE)
        yield line


def _find_header(top: list[str], columns: Collection[str]) -> tuple[int, str, list[str]]:
    """The first line that names a known column; failing that, the first with several cells."""
    candidates = []
    for index, line in enumerate(top):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            titles = [_title(cell, columns) for cell in cells]
            known, width = sum(title in columns for title in titles), sum(map(bool, titles))
            if width and not line.startswith("sep="):
                candidates.append(
                    ((known > 0, width > 1 and not known, -index, known, width), separator, titles)
                )
    if not candidates:
        raise BadInput("the CSV has no header row")
    (_, _, negated_index, _, _), separator, titles = max(candidates)
    if _UNDECODED.search(top[-negated_index]) or "\x00" in top[-negated_index]:
        raise BadInput(_NOT_UTF8)
    header = [title or f"column {number}" for number, title in enumerate(titles, 1)]
    numbers: dict[str, int] = {}
    for number, title in enumerate(header, 1):
        if numbers.setdefault(title, number) != number:
            raise BadInput(f"columns {numbers[title]} and {number} have the same name; rename one")
    return -negated_index, separator, header


def _title(cell: str, columns: Collection[str]) -> str:
    plain = "_".join(cell.lower().replace("-", " ").split())
    return plain if plain in columns else cell.strip()
