"""What carries accepted requests to the consumer: Kafka if it is configured, else the inbox."""

import asyncio
from collections.abc import Sequence
from typing import Protocol

from tracegrade.core.traces.model import Rejection
from tracegrade.features.runtime import Runtime


class Transport(Protocol):
    ready: bool

    async def connect(self) -> None: ...
    async def close(self) -> None: ...
    async def accept(self, payloads: Sequence[bytes]) -> Sequence[Rejection] | None:
        """Returns once they are durable, with any part of them that could not be carried."""

    async def consume(self, stop: asyncio.Event) -> None: ...


def choose_transport(runtime: Runtime, *, kafka: bool) -> Transport:
    if kafka:
        from tracegrade.features.intake.kafka import KafkaTransport

        return KafkaTransport(runtime)
    from tracegrade.features.intake.inbox import InboxTransport

    return InboxTransport(runtime)
