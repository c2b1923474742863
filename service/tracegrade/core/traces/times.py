"""Times as records and filters spell them."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_YEAR_1990, _YEAR_2200 = 631_152_000, 7_258_118_400
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?(e\+[0-9]+)?")
_HOW_TO_WRITE = "is not a time; write ISO 8601, such as 2027-01-02T10:00:00Z, or a Unix time"


def parse_time(value: object) -> datetime:
    """ISO 8601, RFC 2822, or a Unix time in s, ms, µs or ns. Without a zone it is UTC.

    Raises ValueError for anything else, among them 01/02/2027, whose month cannot be known.
    """
    try:
        time = value if isinstance(value, datetime) else _parse(str(value).strip())
        time = time.replace(tzinfo=UTC) if time.tzinfo is None else time.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(_HOW_TO_WRITE) from None
    if not 0 <= time.timestamp() < _YEAR_2200:
        raise ValueError("is not between 1970 and 2200")
    return time


def _parse(text: str) -> datetime:
    if _NUMBER.fullmatch(text):
        for units_per_second in (1, 1e3, 1e6, 1e9):
            if _YEAR_1990 <= (seconds := float(text) / units_per_second) < _YEAR_2200:
                return datetime.fromtimestamp(seconds, UTC)
    if text[:4].isdigit():
        return datetime.fromisoformat(text.upper().replace("/", "-").removesuffix("UTC").rstrip())
    return parsedate_to_datetime(text)
