"""Brings each trace's spans into one partition, and tells that partition what time it is."""

import asyncio
import math
import zlib
from collections import deque
from collections.abc import Collection

from aiokafka import ConsumerRecord, TopicPartition
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.connection import partition_counts
from tracegrade.adapters.kafka.producer import publish_all
from tracegrade.adapters.store.checkpoints import forget_checkpoints, share_watermarks
from tracegrade.adapters.telemetry import traced
from tracegrade.core.config.model import Config
from tracegrade.core.pipeline.clock import Watermarks, source_name
from tracegrade.core.pipeline.fragment_batch import Packer, placed, unpack
from tracegrade.core.reading.otlp.requests import Signal
from tracegrade.core.reading.payload import decode_payload
from tracegrade.core.traces.model import Decoded
from tracegrade.features.intake.group import KAFKA_TIMEOUT, GroupMember, OwnedPartition
from tracegrade.features.loops import Every
from tracegrade.features.runtime import Runtime

_SHARE_OF_BUFFER_AHEAD = 1 / 4


class Rekeyer(GroupMember):
    """At least once: offsets move only after `acks=all`, and assembly drops the repeats."""

    def __init__(self, runtime: Runtime, broker: KafkaBroker, group: str, topics: Collection[str]) -> None:
        super().__init__(runtime, broker, group, topics)
        self._heartbeat = Every(0.2)
        self._comparison = Every(0.5)
        self._recount = Every(60)
        self._destinations = 0
        self.forget()

    def forget(self) -> None:
        self._forwarded: dict[TopicPartition, int] = {}
        # The time and bytes of what was forwarded past the slowest source.
        self._ahead: dict[TopicPartition, deque[tuple[float, int]]] = {}

    async def claim(self, partition: TopicPartition) -> int:
        # A checkpoint from a time of `keyed: true` must not be resumed from, should that time return.
        await forget_checkpoints(self.runtime.db, [source_name(*partition)])
        self._forwarded[partition] = await self.starting_offset(partition)
        self._ahead[partition] = deque()
        return self._forwarded[partition]

    def safe_offset(self, owned: OwnedPartition) -> int:
        return self._forwarded[owned.partition]

    async def process(self) -> None:
        records = sum(len(owned.records) for owned in self.owned.values())
        watermarks = {o.name: o.clock.time for o in self.owned.values() if o.clock.time > -math.inf}
        partitions = {topic: len(self.consumer.partitions_for_topic(topic) or [0]) for topic in self.topics}
        if self._heartbeat.due() or records:
            with traced("re-key batch", records=records):
                await self._forward(watermarks, partitions)
        if self._comparison.due() or self.consumer.paused() or any(map(self._too_far_ahead, self._ahead)):
            await self._keep_in_step(watermarks, partitions)

    async def _forward(self, watermarks: dict[str, float], partitions: dict[str, int]) -> None:
        topic = self.runtime.config.kafka.rekey_topic
        if self._recount.due() or not self._destinations:
            self._destinations = (await partition_counts(self.broker))[topic]
        packers = [Packer() for _ in range(self._destinations)]
        for owned in self.owned.values():
            packers[0].reject(owned.rejections)
            size = 0
            for record, time in zip(owned.records, owned.times, strict=True):
                decoded = self._decode(owned, record)
                packers[record.offset % len(packers)].reject(decoded.rejections)
                trace_id, packer = None, packers[0]
                for fragment in decoded.fragments:
                    if fragment.trace_id != trace_id:
                        trace_id = fragment.trace_id
                        packer = packers[zlib.crc32(trace_id.encode()) % len(packers)]
                    size += packer.add(time, fragment)
            if owned.records:
                self._ahead[owned.partition].append((owned.times[-1], size))
        sealed = [packer.seal(watermarks, partitions) for packer in packers]
        async with asyncio.timeout(KAFKA_TIMEOUT):
            # Each partition's last batch carries the watermarks, and must not arrive if an earlier one fails.
            for phase in (slice(-1), slice(-1, None)):
                records = (
                    (number, each) for number, payloads in enumerate(sealed) for each in payloads[phase]
                )
                await publish_all(self.broker, topic, records)
        self._forwarded = {partition: owned.offset for partition, owned in self.owned.items()}

    def _decode(self, owned: OwnedPartition, record: ConsumerRecord) -> Decoded:
        config = self.runtime.config
        if record.topic == config.kafka.ingest_topic:
            batch = unpack(record.value or b"", owned.position(record))
            return Decoded(
                [fragment for bundle in batch.bundles for fragment in bundle.fragments], batch.rejections
            )
        return decode_source(config, owned, record)

    async def _keep_in_step(self, watermarks: dict[str, float], partitions: dict[str, int]) -> None:
        """Pause sources that run far ahead of the slowest, whose spans assembly would have to hold meanwhile.

        This also stops re-keying while PostgreSQL is down, so the backlog stays in the source topic.
        """
        slowest = Watermarks()
        slowest.observe(await share_watermarks(self.runtime.db, watermarks), partitions)
        clock = slowest.time
        for partition, ahead in self._ahead.items():
            while ahead and ahead[0][0] <= clock:
                ahead.popleft()
            (self.consumer.pause if self._too_far_ahead(partition) else self.consumer.resume)(partition)

    def _too_far_ahead(self, partition: TopicPartition) -> bool:
        peers = len(self.consumer.partitions_for_topic(partition.topic) or [0])
        allowed = self.runtime.config.assembly.buffer * _SHARE_OF_BUFFER_AHEAD / peers
        return sum(size for _, size in self._ahead[partition]) > allowed


def decode_source(config: Config, owned: OwnedPartition, record: ConsumerRecord) -> Decoded:
    """A record of one of the user's topics."""
    signal: Signal = "logs" if record.topic in config.kafka.logs_topics else "traces"
    decoded = decode_payload(record.value or b"", config.mapping, signal)
    if decoded.rejections:
        decoded.rejections = placed(decoded.rejections, owned.position(record))
    return decoded
