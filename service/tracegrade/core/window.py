"""The stretch of time that a report or an action covers."""

import time
from datetime import UTC, datetime
from typing import Self

from msgspec import Struct

from tracegrade.core.errors import BadInput
from tracegrade.core.schema import parse_duration

EPOCH = datetime.fromtimestamp(0, UTC)


class Window(Struct, frozen=True):
    """The `seconds` before `end`. The end is fixed, so that every query of one report covers the same time."""

    seconds: float
    end: datetime

    @classmethod
    def last(cls, seconds: float) -> Self:
        now = time.time()
        return cls(min(seconds, int(now)), datetime.fromtimestamp(now, UTC))

    @property
    def start(self) -> datetime:
        return datetime.fromtimestamp(self.end.timestamp() - self.seconds, UTC)


def start_of(window: Window | None) -> datetime:
    """Without a window, everything that is kept counts."""
    return window.start if window else EPOCH


def parse_window(text: str | None) -> Window | None:
    """Such as `1h` or `7d`, up to now."""
    try:
        return None if text is None else Window.last(parse_duration(text))
    except ValueError as error:
        raise BadInput(f"window: {error}") from None


def parse_rate_window(text: str | None) -> Window | None:
    window = parse_window(text)
    if window and window.seconds < 60:
        raise BadInput("window: rates are kept by the minute, so give 1m or more")
    return window
