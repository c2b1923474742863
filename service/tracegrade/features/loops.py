"""What long-running loops share: pacing, and evidence that they are turning."""

import asyncio
import contextlib
import time

_STALLED_AFTER = 300


class Pulses:
    """A loop beats on every turn, failed ones too: an outage elsewhere is no reason to restart this process."""

    def __init__(self) -> None:
        self._last: dict[str, float] = {}

    def beat(self, loop: str) -> None:
        self._last[loop] = time.monotonic()

    def forget(self, loop: str) -> None:
        self._last.pop(loop, None)

    def stalled(self) -> list[str]:
        return [loop for loop, last in self._last.items() if time.monotonic() - last > _STALLED_AFTER]


class Every:
    """Says when some seconds have passed since it last said so. It is due at first."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next = 0.0

    def due(self) -> bool:
        now = time.monotonic()
        if now < self._next:
            return False
        self._next = now + self._seconds
        return True


async def rest(stop: asyncio.Event, seconds: float) -> None:
    """Sleep, but no longer than until `stop` is set."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await stop.wait()
