"""A group's committed offsets, read and written without joining it."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from typing import Any

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError, for_code
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from faststream.kafka import KafkaBroker

_TRIES = 100
_NO_OFFSET = -1  # tools that watch lag pass over it


async def commit_notes(broker: KafkaBroker, group: str) -> dict[TopicPartition, str]:
    """The text stored with each of the group's commits."""
    answer = await _ask_coordinator(broker, group, OffsetFetchRequest(group, None), lambda a: [a.error_code])
    return {
        TopicPartition(topic, partition): note or ""
        for topic, partitions in answer.topics
        for partition, _, note, _ in partitions
    }


async def commit_note(broker: KafkaBroker, group: str, topic: str, note: str) -> None:
    """Stores text in a group that has no members. It lasts for `offsets.retention.minutes`, or as the topic does."""

    def errors(answer: Any) -> list[int]:
        return [code for _, partitions in answer.topics for _, code in partitions]

    request = OffsetCommitRequest(group, -1, "", -1, [(topic, [(0, _NO_OFFSET, note)])])
    await _ask_coordinator(broker, group, request, errors)


async def end_offsets(
    broker: KafkaBroker, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, int]:
    async with broker.config.builder(isolation_level="read_committed") as consumer:
        return dict(await consumer.end_offsets(list(partitions)))


async def _ask_coordinator(
    broker: KafkaBroker, group: str, request: Any, errors: Callable[[Any], Iterable[int]]
) -> Any:
    """A new cluster elects its first coordinator only when asked, so the first answers may be errors."""
    admin = broker.config.admin_client
    tries = 0
    while True:
        try:
            answer = await admin._send_request(request, await admin.find_coordinator(group))
            if code := next(filter(None, errors(answer)), None):
                raise for_code(code)(group)
            return answer
        except KafkaError as error:
            tries += 1
            if not error.retriable or tries == _TRIES:
                raise
        await asyncio.sleep(0.1)
