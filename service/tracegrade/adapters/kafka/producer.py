"""Writes records to tracegrade's own topics."""

import asyncio
from collections.abc import Iterable, Sequence

from aiokafka.errors import MessageSizeTooLargeError, RecordListTooLargeError
from faststream.kafka import KafkaBroker

from tracegrade.core.pipeline.topic_batches import shrink
from tracegrade.core.traces.model import Rejection

Record = tuple[int | None, bytes]  # the partition, or None for any, and a fragment batch


async def publish_all(broker: KafkaBroker, topic: str, records: Iterable[Record]) -> list[Rejection]:
    """Returns once every in-sync replica has the batches.

    One that the topic finds too large is sent again in smaller form. A span that fits in no form is replaced
    by its rejection, which is also returned.
    """
    waiting = list(records)
    lost: list[Rejection] = []
    while waiting:
        refused = await _publish(broker, topic, waiting)
        waiting = []
        for (partition, payload), error in refused:
            smaller, rejections = shrink(payload, topic)
            if not smaller:
                raise error
            waiting += [(partition, each) for each in smaller]
            lost += rejections
    return lost


async def publish_to_each(broker: KafkaBroker, topic: str, payloads: Sequence[bytes]) -> list[int]:
    """One small record for each partition, in order. Returns their offsets."""
    sent = [
        await broker.publish(payload, topic, partition=partition, no_confirm=True)
        for partition, payload in enumerate(payloads)
    ]
    return [answer.offset for answer in await asyncio.gather(*sent)]


async def refresh_partitions(broker: KafkaBroker) -> None:
    """The producer refuses a partition that it has not heard of yet."""
    await broker.config.producer._producer.producer.client.force_metadata_update()  # type: ignore[attr-defined]


async def _publish(broker: KafkaBroker, topic: str, records: list[Record]) -> list[tuple[Record, Exception]]:
    """Returns those that were too large."""
    sent = [
        await broker.publish(payload, topic, partition=partition, no_confirm=True)
        for partition, payload in records
    ]
    refused: list[tuple[Record, Exception]] = []
    for record, answer in zip(records, await asyncio.gather(*sent, return_exceptions=True), strict=True):
        if isinstance(answer, MessageSizeTooLargeError | RecordListTooLargeError):
            refused.append((record, answer))
        elif isinstance(answer, BaseException):
            raise answer
    return refused
