"""How values read on a page. Plain text is escaped by the templates; what returns markup escapes for itself."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from markupsafe import Markup, escape

from tracegrade.core.formats import amount, dollars, moment, percent, spread
from tracegrade.core.stats.measures import describe
from tracegrade.features.monitoring.history import History, Point
from tracegrade.features.monitoring.kinds import figure_of
from tracegrade.web.chart import chart

MAX_SHOWN = 20_000  # characters of one value

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
# A browser would drop control characters, and obey those that reverse the text.
_VISIBLE = {code: chr(0x2400 + code) for code in range(32) if chr(code) not in "\t\n\r"} | {
    code: f"[U+{code:X}]" for code in (0x202D, 0x202E)
}
_QUOTED = re.compile(r"`([^`\n]+)`")
_INCOMPLETE = re.compile(r"(?<=the trace is incomplete: )\w+", re.IGNORECASE)
# A clause that tells a user of the command line what to type.
_COMMAND_ADVICE = re.compile(
    r"(?:[;:]|, (?:so|or)) [^;:,]*(?:`(?:tracegrade|dataset|runs|compare) | --[a-z])[^;]*"
)
_CLOSINGS = {
    "complete": "complete",
    "rootless": "its root span never came",
    "too_old": "cut off for being open too long",
    "too_large": "cut off for its size",
    "damaged": "some could not be read",
    "evicted": "cut off when memory ran short",
}


def link(path: str, /, *segments: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    address = "/".join([quote(path), *(quote(segment, safe="@") for segment in segments)])
    return address + (f"?{urlencode(given, doseq=True)}" if given else "")


def traces_link(part: Mapping[str, str] | None = None, **filters: object) -> str:
    """The traces behind a figure. `part` gives values of dimensions."""
    for name, value in filters.items():
        if isinstance(value, datetime):
            filters[name] = moment(value, seconds=bool(value.second)).replace(" ", "T")
    return link("/traces", **filters, where=[f"{field}={value}" for field, value in (part or {}).items()])


def linked_chart(history: History, part: Mapping[str, str] | None = None, measures: bool = False) -> Markup:
    def behind(point: Point) -> str:
        return traces_link(
            part,
            monitor=history.monitor,
            grader=history.grader,
            version=point.grader_version,
            since=point.time,
            until=point.time + timedelta(seconds=history.step_seconds),
        )

    return Markup(chart(history, link=behind, measures=measures))


def zoned_moment(time: datetime | None, *, seconds: bool = False) -> Markup:
    """In UTC, until the page's script shows it in the browser's zone."""
    if time is None:
        return Markup("-")
    tag = Markup('<time datetime="{}" data-zoned>{}</time>')
    return tag.format(time.isoformat(), moment(time, seconds=seconds))


def indented_json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode()


def shown(value: Any, limit: int = MAX_SHOWN) -> str:
    text = value if isinstance(value, str) else indented_json(value)
    more = len(text) - limit
    ending = "" if more <= 0 else "…" if limit < MAX_SHOWN else f"\n… and {more:,} more characters"
    return text[:limit].translate(_VISIBLE) + ending


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), _UNITS[-1])
    return f"{max(seconds, 0) / size:.0f} {unit}"


def exact_duration(seconds: float) -> str:
    """As a user would type it."""
    unit, size = next((pair for pair in _UNITS if seconds % pair[1] == 0), _UNITS[-1])
    return f"{seconds / size:.0f}{unit[0]}"


def ago(time: datetime) -> str:
    return f"{duration((datetime.now(UTC) - time).total_seconds())} ago"


def sentence(message: str) -> str:
    return message[:1].upper() + message[1:]


def prose(message: str) -> Markup:
    """One of tracegrade's own messages, with what it quotes in backticks set as code."""
    message = _INCOMPLETE.sub(lambda code: closing(code[0]), message)
    return Markup(_QUOTED.sub(r"<code>\1</code>", str(escape(message))))


def advice(message: str, capital: bool = True) -> Markup:
    """An error or a finding, less what applies only to the command line."""
    text = _COMMAND_ADVICE.sub("", shown(message, 2000))
    return prose(sentence(text) if capital else text)


def name_columns(rows: Markup, headings: Sequence[str]) -> Markup:
    """Gives each cell of a table its heading, which a phone shows beside it."""
    cells = iter(headings)

    def name(tag: re.Match[str]) -> str:
        nonlocal cells
        if tag[0] == "<tr":
            cells = iter(headings)
        elif heading := next(cells, "").lstrip("#"):
            return f'<td data-column="{escape(heading)}"'
        return tag[0]

    return Markup(re.sub(r"<t[rd]\b", name, str(rows)))


def closing(code: str) -> str:
    return _CLOSINGS.get(code, words(code))


def words(code: str) -> str:
    return code.replace("_", " ")


def figure(value: Any) -> Any:
    return f"{value:.4g}" if isinstance(value, float) else value


FILTERS: dict[str, Callable[..., object]] = {
    **{f.__name__: f for f in (ago, amount, dollars, duration, percent, sentence, shown, spread)},
    **{f.__name__: f for f in (advice, closing, exact_duration, figure, name_columns, prose, words)},
    **{f.__name__: f for f in (describe, figure_of)},
    "chart": linked_chart,
    "moment": zoned_moment,
    "utc": moment,
    "number": "{:,}".format,
}
