"""Takes verdict events from the outbox to their sinks, at least once."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

from prometheus_client import Counter, Gauge

from tracegrade.adapters.store.leases import Lease
from tracegrade.adapters.store.outbox import (
    delete_events,
    has_events,
    oldest_events,
    postpone_events,
    postponed_count,
    trim_events,
)
from tracegrade.core.config.events import SinkName
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.pipeline.events import VerdictEvent
from tracegrade.core.pipeline.scores import Delivery
from tracegrade.features.loops import Every
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

_SEND_SECONDS = 15
_LEASE_SECONDS = 20
# For a trace that its store does not have yet. Each wait is as long as all those before it.
_FIRST_WAIT, _LONGEST_WAIT, _PATIENCE = 5, 300, 3600

EVENTS = Counter("tracegrade_verdict_events", "Verdict events that left the outbox.", ["sink", "outcome"])
PENDING = Gauge("tracegrade_verdict_events_pending", "Verdict events that wait for a sink.", ["sink"])


class Sink(Protocol):
    async def send(self, events: Sequence[VerdictEvent]) -> int | Delivery:
        """Returns how many were refused for good, or what became of each.

        Raises Unavailable if all must be sent again.
        """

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
                sent = await self._sink.send(events)
        except TimeoutError:
            raise Unavailable(f"the {self.name} sink took no verdicts in {_SEND_SECONDS} s") from None
        await self._record(ids, Delivery(len(events) - sent, sent) if isinstance(sent, int) else sent)
        return True

    async def _record(self, ids: list[int], delivery: Delivery) -> None:
        now, unmatched = time.time(), 0
        later: defaultdict[int, list[VerdictEvent]] = defaultdict(list)  # by the seconds that they wait
        if delivery.unsent:
            later[0] = delivery.unsent
        for event in delivery.missing:
            event.missing_since = event.missing_since or now
            waited = now - event.missing_since
            if waited < _PATIENCE:
                later[min(max(round(waited), _FIRST_WAIT), _LONGEST_WAIT)].append(event)
            else:
                unmatched += 1
        async with self._runtime.db.transaction() as tx:
            await delete_events(tx, self.name, ids)
            for seconds, events in later.items():
                await postpone_events(tx, self.name, events, seconds)
        EVENTS.labels(self.name, "delivered").inc(delivery.delivered)
        self._count_lost("refused", delivery.refused)
        if delivery.missing:
            self._count_lost("unmatched", unmatched)

    async def _trim(self) -> None:
        if self._trimming.due():
            limit = self._runtime.config.events.max_pending
            waiting, dropped = await trim_events(self._runtime.db, self.name, limit)
            if waiting:  # those that wait for their trace do not wait for the sink
                waiting = max(waiting - await postponed_count(self._runtime.db, self.name), 0)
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
            if count := await postponed_count(runtime.db, sender.name):
                raise Unavailable(f"{sender.name} does not have the traces of {count} of them yet")
        except (BadInput, Unavailable) as error:
            logger.warning(f"verdict events wait in the outbox for `serve` or the next `ingest`: {error}")
        finally:
            await sender.close()

    await asyncio.gather(*(attempt(OutboxSender(runtime, name)) for name in runtime.config.event_sinks))


def _open_sink(runtime: Runtime, name: SinkName) -> Sink:
    if name == "kafka":
        from tracegrade.adapters.kafka.sink import KafkaSink

        return KafkaSink(runtime.config.kafka, runtime.settings)
    if name in ("langfuse", "phoenix"):
        from tracegrade.features.events.scores import ScoreSink

        return ScoreSink(runtime, name)
    from tracegrade.adapters.sinks.otlp import OtlpSink

    return OtlpSink(lambda: str(runtime.config.events.otlp_endpoint))
