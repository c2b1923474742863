"""How many calls a model endpoint gets at once, and whose turn it is."""

import asyncio
import math
from collections import Counter, deque
from time import monotonic

_FIRST_LIMIT = 64
_LOWEST_LIMIT = 4
_BACK_OFF = 0.7
_CALM_AFTER = 10.0  # seconds without push-back, after which the limit climbs fast again


class Limiter:
    """A concurrency limit that grows while it is the bottleneck and shrinks when the endpoint pushes back.

    A free slot goes to the waiting share with the fewest calls in flight.
    """

    def __init__(self, ceiling: int) -> None:
        self.ceiling = ceiling
        self._limit: float = _FIRST_LIMIT
        self._in_flight: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._backed_off_at = -math.inf

    @property
    def limit(self) -> int:
        return min(int(self._limit), self.ceiling)

    async def acquire(self, share: str) -> None:
        if not self._waiting and self._in_flight.total() < self.limit:
            self._in_flight[share] += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(share, deque()).append(turn)
        self._hand_out()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # the slot came just before the cancellation
                self.release(share)
            raise

    def release(self, share: str) -> None:
        self._in_flight[share] -= 1
        if not self._in_flight[share]:
            del self._in_flight[share]
        self._hand_out()

    def speed_up(self) -> None:
        """After a success: fourfold in each round trip when calm, else by a tenth and one."""
        if self._waiting:
            calm = monotonic() - self._backed_off_at > _CALM_AFTER
            self._limit = min(self._limit + (3 if calm else 0.1 + 1 / self._limit), self.ceiling)

    def slow_down(self, sent_at: float) -> None:
        """After push-back. Calls sent before the last cut say nothing about the new limit."""
        if sent_at > self._backed_off_at:
            self._backed_off_at = monotonic()
            self._limit = max(_LOWEST_LIMIT, _BACK_OFF * min(self.limit, self._in_flight.total()))

    def _hand_out(self) -> None:
        while self._waiting and self._in_flight.total() < self.limit:
            share = min(self._waiting, key=self._in_flight.__getitem__)
            queue = self._waiting.pop(share)
            turn = queue.popleft()
            if queue:
                self._waiting[share] = queue  # now last, so that ties take turns
            if not turn.cancelled():
                self._in_flight[share] += 1
                turn.set_result(None)
