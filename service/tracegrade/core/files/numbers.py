"""Numbers as spreadsheets write them, with either decimal mark and with their thousands grouped."""

import re
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal[".", ","]

_GAPS = " \u00a0\u202f\u2009'’"
_SPELLINGS: dict[DecimalMark, re.Pattern[str]] = {
    # The middle form is India's: 1,20,000.
    ".": re.compile(rf"(\d+|[1-9]\d?(?:,\d\d)+,\d{{3}}|[1-9]\d{{0,2}}(?:[,{_GAPS}]\d{{3}})+)(?:\.(\d+))?"),
    ",": re.compile(rf"(\d+|[1-9]\d{{0,2}}(?:[.{_GAPS}]\d{{3}})+)(?:,(\d+))?"),
}


def readings(text: str) -> dict[DecimalMark, float]:
    """The number that the text is under each decimal mark that fits it. `1.200` has two that differ."""
    found = {}
    for mark, spelling in _SPELLINGS.items():
        if match := spelling.fullmatch(text.strip()):
            found[mark] = float(f"{''.join(filter(str.isdecimal, match[1]))}.{match[2] or 0}")
    return found


def marks_shown(texts: Iterable[str]) -> set[DecimalMark]:
    """The decimal marks of those numbers that can be read in only one way."""
    return {next(iter(found)) for found in map(readings, texts) if len(found) == 1}
