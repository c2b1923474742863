"""How values read on a page. All but the chart return plain text, which the templates then escape."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from markupsafe import Markup

from tracegrade.core.formats import dollars, moment, percent, spread
from tracegrade.web.chart import chart

MAX_SHOWN = 20_000  # characters of one value

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
# A browser would drop control characters, and obey those that reverse the text.
_VISIBLE = {code: chr(0x2400 + code) for code in range(32) if chr(code) not in "\t\n\r"} | {
    code: f"[U+{code:X}]" for code in (0x202D, 0x202E)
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


FILTERS: dict[str, Callable[..., object]] = {
    **{f.__name__: f for f in (ago, dollars, duration, moment, percent, sentence, shown, spread)},
    "chart": lambda history: Markup(chart(history)),
    "number": "{:,}".format,
}
