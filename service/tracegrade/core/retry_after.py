"""HTTP's Retry-After header."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

_LONGEST = 3600.0  # one absurd header must not stop work for weeks


def retry_after_seconds(header: str | None) -> float:
    """The header holds seconds or a date. Anything else asks for no pause."""
    seconds = 0.0
    try:
        seconds = float(header or 0)
    except ValueError:
        with suppress(ValueError, OverflowError):
            seconds = parsedate_to_datetime(header or "").timestamp() - time.time()
    return min(max(0.0, seconds), _LONGEST)
