"""Keeps loops running through outages and faults, and says when they stand still."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from tracegrade.features.loops import Pulses, rest

logger = logging.getLogger(__name__)

RUN_SECONDS = 600
_MAX_BACKOFF = 5.0


async def repeat(
    pulses: Pulses,
    name: str,
    work: Callable[[], Awaitable[object]],
    pause: float,
    stop: asyncio.Event,
    within: float = RUN_SECONDS,
) -> None:
    """Run `work` until `stop`, pausing between runs. A failure is logged and soon tried again.

    The loop stands still while `work` keeps failing, or once a run has taken `within` seconds. So work that
    runs for longer tells `pulses` of its progress, under `name`.
    """
    backoff = 0.0
    try:
        while not stop.is_set():
            pulses.expect(name, within)
            try:
                await work()
                pulses.forget(name)
                backoff = 0.0
            except Exception as error:
                cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                logger.error("failed; trying again", exc_info=cause, extra={"loop": name})
                pulses.blocked(name, cause)
                backoff = min(max(2 * backoff, 0.5), _MAX_BACKOFF)
            await rest(stop, backoff or pause)
    finally:
        pulses.forget(name)
