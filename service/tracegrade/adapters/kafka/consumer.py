"""A consumer in a group, which its caller polls.

FastStream builds and connects it. FastStream does not poll it, because it never calls a handler on an idle
topic, and traces must close then too.
"""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from faststream import AckPolicy
from faststream.kafka import KafkaBroker

POLL_MS = 120
_NO_PARTITION = TopicPartition("", 0)


@asynccontextmanager
async def group_consumer(
    broker: KafkaBroker,
    group: str,
    topics: Collection[str],
    listener: ConsumerRebalanceListener,
    session_timeout: float,
) -> AsyncIterator[AIOKafkaConsumer]:
    """It commits no offset by itself, and leaves the group on exit."""
    session_ms = round(session_timeout * 1000)
    subscriber = broker.subscriber(
        *topics,
        group_id=group,
        listener=listener,
        ack_policy=AckPolicy.MANUAL,
        auto_offset_reset="earliest",  # only ever used when our offset has expired
        isolation_level="read_committed",
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=min(1000, session_ms // 3),
        rebalance_timeout_ms=30_000,
        # Waiting for a fuller fetch makes batches, which cost far less for each trace.
        fetch_min_bytes=3 * 2**20,
        fetch_max_wait_ms=POLL_MS,
        fetch_max_bytes=8 * 2**20,
        max_partition_fetch_bytes=3 * 2**20,
        persistent=False,
    )
    try:
        await subscriber.start()
        yield subscriber.consumer
    finally:
        await subscriber.stop()


async def keep_membership(consumer: AIOKafkaConsumer) -> None:
    """A consumer that has not polled for five minutes leaves its group. This poll takes no record."""
    with suppress(TimeoutError):  # a rebalance blocks the poll
        async with asyncio.timeout(0.1):
            await consumer.getmany(_NO_PARTITION)
