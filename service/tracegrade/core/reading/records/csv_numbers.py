"""Settles what `1.200` means in a CSV, from the other numbers in its first rows."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from tracegrade.core.errors import BadInput
from tracegrade.core.files.csv_rows import Cells
from tracegrade.core.files.numbers import DecimalMark, marks_shown
from tracegrade.core.reading.records.fields import NUMBERS
from tracegrade.core.reading.records.mapping import RecordMapping
from tracegrade.core.traces.model import Rejection

_ROWS_AHEAD = 1000
_CHARACTERS_AHEAD = 2**22

Rows = Iterator[tuple[str, Cells] | Rejection]


def with_decimal_marks(rows: Rows, mapping: RecordMapping | None) -> Rows:
    ahead: list[tuple[str, Cells] | Rejection] = []
    marks: set[DecimalMark] = set()
    size, damage = 0, None
    try:
        for row in rows:
            ahead.append(row)
            if not isinstance(row, Rejection):
                marks |= _marks_of(row[1], mapping)
                size += sum(map(len, row[1].values()))
            if len(ahead) >= _ROWS_AHEAD or size > _CHARACTERS_AHEAD:
                break
    except BadInput as error:  # the rows before it still count
        damage = error
    for row in chain(ahead, rows):
        if not isinstance(row, Rejection):
            row[1].marks = frozenset(marks)
        yield row
    if damage:
        raise damage


def _marks_of(cells: Cells, mapping: RecordMapping | None) -> set[DecimalMark]:
    with suppress(BadInput):
        fields = mapping.apply(cells) if mapping else cells
        return marks_shown(text for key in NUMBERS if isinstance(text := fields.get(key), str))
    return set()
