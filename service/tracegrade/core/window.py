"""The stretch of time that a report or an action covers."""

import operator
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

from msgspec import Struct

from tracegrade.core.errors import BadInput
from tracegrade.core.schema import parse_duration
from tracegrade.core.traces.times import parse_time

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


def parse_moment(
    name: str, text: str | None, before: Callable[[float, float], float] = operator.sub
) -> datetime | None:
    """A date or time, or a duration ago. `before` takes the present and that duration, and gives the moment."""
    if text is None:
        return None
    with suppress(ValueError):
        return parse_time(text)
    try:
        now = time.time()
        return datetime.fromtimestamp(max(before(now, min(parse_duration(text), now)), 0), UTC)
    except ValueError:
        raise BadInput(
            f"`{name}`: write a duration such as 24h, or a date such as 2027-01-02 or 2027-01-02T10:00+01:00"
        ) from None
