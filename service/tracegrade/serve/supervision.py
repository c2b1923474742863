"""Keeps loops running through outages and faults."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from tracegrade.features.loops import rest

logger = logging.getLogger(__name__)

_MAX_BACKOFF = 5.0


async def repeat(name: str, work: Callable[[], Awaitable[object]], pause: float, stop: asyncio.Event) -> None:
    """Run `work` until `stop`, pausing between runs. A failure is logged and soon tried again."""
    backoff = 0.0
    while not stop.is_set():
        try:
            await work()
            backoff = 0.0
        except Exception as error:
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            logger.error("failed; trying again", exc_info=cause, extra={"loop": name})
            backoff = min(max(2 * backoff, 0.5), _MAX_BACKOFF)
        await rest(stop, backoff or pause)
