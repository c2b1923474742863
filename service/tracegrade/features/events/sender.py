"""Takes verdict events from the outbox to their sinks, at least once."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Protocol

from prometheus_client import Counter, Gauge

from tracegrade.adapters.store.leases import Lease
from tracegrade.adapters.store.outbox import delete_events, has_events, oldest_events, trim_events
from tracegrade.core.config.events import SinkName
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.pipeline.events import VerdictEvent
from tracegrade.features.loops import Every
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

_SEND_SECONDS = 15
_LEASE_SECONDS = 20

EVENTS = Counter("tracegrade_verdict_events", "Verdict events that left the outbox.", ["sink", "outcome"])
PENDING = Gauge("tracegrade_verdict_events_pending", "Verdict events that wait for a sink.", ["sink"])


class Sink(Protocol):
    async def send(self, events: Sequence[VerdictEvent]) -> int:
        """Returns how many were refused for good. Raises Unavailable if all must be sent again."""

    async def close(self) -> None: ...


class OutboxSender:
    """Serves one sink. While that is not configured, it does nothing at all."""

    def __init__(self, runtime: Runtime, name: SinkName) -> None:
        self.name = name
        self._runtime = runtime
        self._sink: Sink | None = None
        self._lease = Lease(f"outbox {name}", _LEASE_SECONDS)
        self._trimming = Every(5)

    async def deliver(self, stop: asyncio.Event) -> None:
        """Returns when nothing waits, or when another process is delivering it."""
        if not self._wanted(stop):
            PENDING.remove(self.name)
            return
        try:
            if await has_events(self._runtime.db, self.name):
                try:
                    while self._wanted(stop) and await self._deliver_batch():
                        self._runtime.pulses.progressed(f"{self.name} events")
                        await self._trim()
                finally:
                    await self._lease.release(self._runtime.db)
        finally:
            await self._trim()

    async def close(self) -> None:
        if self._sink:
            await self._sink.close()

    def _wanted(self, stop: asyncio.Event) -> bool:
        return self.name in self._runtime.config.event_sinks and not stop.is_set()

    async def _deliver_batch(self) -> bool:
        db = self._runtime.db
        ids, events = await oldest_events(db, self.name) if await self._lease.hold(db) else ([], [])
        if not events:
            return False
        self._sink = self._sink or _open_sink(self._runtime, self.name)
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                refused = await self._sink.send(events)
        except TimeoutError:
            raise Unavailable(f"the {self.name} sink took no verdicts in {_SEND_SECONDS} s") from None
        await delete_events(db, self.name, ids)
        EVENTS.labels(self.name, "delivered").inc(len(events) - refused)
        self._count_lost("refused", refused)
        return True

    async def _trim(self) -> None:
        if self._trimming.due():
            limit = self._runtime.config.events.max_pending
            waiting, dropped = await trim_events(self._runtime.db, self.name, limit)
            PENDING.labels(self.name).set(waiting)
            self._count_lost("dropped", dropped)

    def _count_lost(self, outcome: str, count: int) -> None:
        EVENTS.labels(self.name, outcome).inc(count)
        if count:
            logger.error(f"{count} verdict events were {outcome}", extra={"sink": self.name})


async def deliver_waiting(runtime: Runtime) -> None:
    """One attempt for each sink, for a command that is about to end."""

    async def attempt(sender: OutboxSender) -> None:
        try:
            await sender.deliver(asyncio.Event())
        except (BadInput, Unavailable) as error:
            logger.warning(f"verdict events wait in the outbox for `serve` or the next `ingest`: {error}")
        finally:
            await sender.close()

    await asyncio.gather(*(attempt(OutboxSender(runtime, name)) for name in runtime.config.event_sinks))


def _open_sink(runtime: Runtime, name: SinkName) -> Sink:
    if name == "kafka":
        from tracegrade.adapters.kafka.sink import KafkaSink

        return KafkaSink(runtime.config.kafka, runtime.settings)
    from tracegrade.adapters.sinks.otlp import OtlpSink

    return OtlpSink(lambda: str(runtime.config.events.otlp_endpoint))
