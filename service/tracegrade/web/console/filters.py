"""How values read on a page. Plain text is escaped by the templates; what returns markup escapes for itself."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from markupsafe import Markup, escape

from tracegrade.core.formats import amount, dollars, moment, percent, spread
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
    given = {name: value for name, value in query.items() if value not in (None, "")}
    address = "/".join([quote(path), *(quote(segment, safe="@") for segment in segments)])
    return address + (f"?{urlencode(given)}" if given else "")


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
    **{f.__name__: f for f in (ago, amount, dollars, duration, moment, percent, sentence, shown, spread)},
    **{f.__name__: f for f in (advice, closing, figure, name_columns, prose, words)},
    "chart": lambda history: Markup(chart(history)),
    "number": "{:,}".format,
}
