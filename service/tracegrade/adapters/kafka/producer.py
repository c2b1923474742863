"""Writes records to tracegrade's own topics."""

import asyncio
from collections.abc import Iterable

from faststream.kafka import KafkaBroker


async def publish_all(broker: KafkaBroker, topic: str, records: Iterable[tuple[int | None, bytes]]) -> None:
    """Each record comes with its partition, or None for any. Returns once every in-sync replica has them."""
    sent = [
        await broker.publish(payload, topic, partition=partition, no_confirm=True)
        for partition, payload in records
    ]
    await asyncio.gather(*sent)
