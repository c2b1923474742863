"""Dates as people write them, so that one birth date is recognised in all its spellings."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date
from typing import NamedTuple

_MONTH_NAMES = [
    names.split()
    for names in (
        "january february march april may june july august september october november december",
        "jan feb mar apr may jun jul aug sep oct nov dec",
        "jan feb mar apr may jun jul aug sept oct nov dec",
        "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
        "januar februar märz april mai juni juli august september oktober november dezember",
        "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
        "januari februari maart april mei juni juli augustus september oktober november december",
        "มกราคม กุมภาพันธ์ มีนาคม เมษายน พฤษภาคม มิถุนายน กรกฎาคม สิงหาคม กันยายน ตุลาคม พฤศจิกายน ธันวาคม",
    )
]
_MONTHS = {name: names for names in reversed(_MONTH_NAMES) for name in names}
_MONTH = f"(?:{'|'.join(sorted(_MONTHS, key=len, reverse=True))})"
_DAY, _YEAR = r"[0-3]?[0-9](?:st|nd|rd|th|er)?", r"(?:19|20|25)[0-9][0-9]"  # 25xx is the Thai calendar

# Both RE2 and Python read it.
DATE = (
    rf"(?i:{_YEAR}(?:[-/.]|[年년] ?)[01]?[0-9](?:[-/.]|[月월] ?)[0-3]?[0-9]|{_YEAR}[01][0-9][0-3][0-9]"
    rf"|[0-3]?[0-9][-/.][0-3]?[0-9][-/.](?:{_YEAR}|[0-9][0-9])"
    rf"|{_DAY}(?:\.? | of | de |-)?{_MONTH}(?:[.,]? | de |-)?{_YEAR}|{_MONTH}\.? {_DAY},? {_YEAR})"
)
_ANY_DATE = re.compile(rf"(?<![0-9]){DATE}(?![0-9])")
_YEAR_OR_SHORT_DATE = re.compile(r"[0-9](?:[0-9]{3}|[-/.][0-9][0-9]?[-/.][0-9][0-9](?![0-9]))")
_REACH = 24  # characters from its year to either end of a date
_PART = re.compile(rf"(?i)(?P<number>[0-9]+)(?P<ordinal>st|nd|rd|th)?(?:er)?|{_MONTH}")


class DateReading(NamedTuple):
    day: date
    order: str  # of the parts, such as "dmy"


def readings(text: str) -> list[DateReading]:
    """The likelier first: 04/05/1990 can be read two ways."""
    parts = [part["number"] or part[0].lower() for part in _PART.finditer(text)]
    if len(parts) == 1:
        parts = [text[:4], text[4:6], text[6:]]
    if len(parts) != 3:
        return []
    orders = ["mdy", "dmy"] if "/" in text else ["dmy", "mdy"]
    found = []
    for order in ["ymd"] if len(parts[0]) == 4 and parts[0].isdigit() else orders:
        year, month, day = (parts[order.index(part)] for part in "ymd")
        number = _MONTHS[month].index(month) + 1 if month in _MONTHS else month
        with suppress(ValueError):
            found.append(
                DateReading(date(int(year if len(year) == 4 else f"19{year}"), int(number), int(day)), order)
            )
    return found


def written_like(text: str, order: str, day: date) -> str:
    if text.isdigit():
        return f"{day:%Y%m%d}"
    parts = iter(order)
    pads = bool(re.search(r"(?<![0-9])0|^[0-9]{4}-|^[0-9]{2}[-/.][0-9]{2}[-/.]", text))

    def write(old: re.Match[str]) -> str:
        part = next(parts)
        if part == "y":
            return str(day.year)[-len(old[0]) :]
        if not old["number"]:
            name = _MONTHS[old[0].lower()][day.month - 1]
            return name.upper() if old[0].isupper() else name.title() if old[0].istitle() else name
        number = day.month if part == "m" else day.day
        ordinal = "th" if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
        return f"{number:0{1 + pads}}{ordinal if old['ordinal'] else ''}"

    return _PART.sub(write, text)


def dates_in(text: str) -> list[str]:
    return _ANY_DATE.findall(text)


def replace_dates(text: str, substitutes: Mapping[date, date], years: Collection[int]) -> str:
    """`years` are those of the dates to replace. Looking only around them is ten times quicker."""
    pieces, position = [], 0
    for landmark in _YEAR_OR_SHORT_DATE.finditer(text):
        if landmark.start() < position or (landmark[0].isdigit() and int(landmark[0]) not in years):
            continue
        around = _ANY_DATE.finditer(text, max(position, landmark.start() - _REACH), landmark.end() + _REACH)
        match = next((each for each in around if each.start() <= landmark.start() < each.end()), None)
        if match and (known := [each for each in readings(match[0]) if each.day in substitutes]):
            day, order = known[0]
            pieces += [text[position : match.start()], written_like(match[0], order, substitutes[day])]
            position = match.end()
    return "".join([*pieces, text[position:]])
