"""How far the times of a backlog can be off when its producer's clock is wrong, asked of a real broker."""

import time

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.support.kafka import create_topic, produce
from tracegrade.core.config.model import Config
from tracegrade.core.pipeline.clock import LogClock
from tracegrade.features.intake.partition import OwnedPartition

HOUR = 3600


@pytest.mark.parametrize(
    ("silence", "doubt"), [(0, HOUR / 2), (1.5 * HOUR, 2 * HOUR), (2.2 * HOUR, 4 * HOUR)]
)
async def test_the_doubt_covers_the_silence_that_the_backlog_began_with(kafka, silence, doubt):
    now, topic = time.time(), await create_topic(kafka, partitions=1)
    stopped, partition = now - 2.5 * HOUR, TopicPartition(topic, 0)
    stamps = [round((sent - 3 * HOUR) * 1000) for sent in (stopped + silence, now - 1)]
    await produce(kafka, topic, [{"value": b"", "timestamp_ms": stamp} for stamp in stamps])
    async with AIOKafkaConsumer(bootstrap_servers=kafka, auto_offset_reset="earliest") as consumer:
        consumer.assign([partition])
        owned = OwnedPartition(partition, 0, consumer, None, {}, is_source=False)
        owned.clock = LogClock(stopped)
        await owned.receive(Config(), [await consumer.getone()])
    assert owned.times == [stopped]
    assert owned.doubt == doubt
