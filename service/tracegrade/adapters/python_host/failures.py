"""Tells a model API's passing trouble from a bug, whichever client raised it. It runs in the child."""

import re

_TEMPORARY_STATUSES = (408, 409, 425, 429)  # and any 5xx
_TEMPORARY_NAME = re.compile(
    r"Timeout|Connect(?:ion)?Error|RateLimit|Throttl|Overloaded|ServiceUnavailable|RemoteProtocolError"
)
_MOST_CAUSES = 20


def is_temporary(raised: BaseException) -> bool:
    """Libraries wrap their client's error in their own, so its causes count too."""
    chain = [raised]
    for error in chain:
        if (status := _status(error)) is not None:
            return status in _TEMPORARY_STATUSES or status >= 500
        if any(_TEMPORARY_NAME.search(kind.__name__) for kind in type(error).__mro__):
            return True
        causes = (error.__cause__ or error.__context__, *getattr(error, "exceptions", ()))
        if len(chain) < _MOST_CAUSES:
            chain += (cause for cause in causes if isinstance(cause, BaseException))
    return False


def _status(error: BaseException) -> int | None:
    holders = (error, getattr(error, "response", None))
    values = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status", "code"))
    return next((value for value in values if isinstance(value, int) and 400 <= value < 600), None)
