"""Assembles, grades and stores the partitions of a topic that holds each trace in one partition."""

import math
import time
from collections.abc import Collection

from aiokafka import TopicPartition
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.corruption import corruption
from tracegrade.adapters.store.checkpoints import claim
from tracegrade.adapters.store.sources import clear_start_offset, source_progress
from tracegrade.core.pipeline.assembly import Arrival
from tracegrade.core.pipeline.clock import LogClock, Watermarks, source_name
from tracegrade.core.pipeline.topic_batches import topic_mark
from tracegrade.features.intake import metrics
from tracegrade.features.intake.group import GroupMember
from tracegrade.features.intake.partition import OwnedPartition
from tracegrade.features.intake.progress import StreamProgress
from tracegrade.features.intake.recorder import Recorder
from tracegrade.features.intake.streams import Reading, Streams
from tracegrade.features.intake.topics import TopicWatch
from tracegrade.features.loops import in_slices
from tracegrade.features.runtime import Runtime

_CLOCK_SKEW = 3600  # no replica's clock is further ahead of ours


class PartitionAssembler(GroupMember):
    """PostgreSQL holds the true position. Offsets are committed to Kafka only for tools that watch lag."""

    def __init__(
        self, runtime: Runtime, broker: KafkaBroker, watch: TopicWatch, group: str, topics: Collection[str]
    ) -> None:
        super().__init__(runtime, broker, watch, group, topics)
        self._rekeyed = runtime.config.kafka.rekey_topic in topics
        # Earlier heartbeats did not wait for a keyed topic that is re-keyed from now on. By their time, its
        # parked traces would close before the rest of their spans had come.
        self._streams = Streams(runtime, Recorder(runtime, self.stay_or_leave), adopts_from=time.time())
        self._progress: dict[TopicPartition, StreamProgress] = {}
        self._watermarks: dict[TopicPartition, Watermarks] = {}

    def forget(self) -> None:
        metrics.unwatch(progress.assembler for progress in self._progress.values())
        self._progress = {}

    async def claim(self, partition: TopicPartition) -> int:
        # Kafka first: a process that is cut off from it must not fence the rightful owner.
        earliest = int((await self.consumer.beginning_offsets([partition]))[partition])
        checkpoint = await claim(self.runtime.db, source_name(*partition))
        end = (await self.consumer.end_offsets([partition]))[partition]
        if checkpoint.resume is None and not self._rekeyed:
            checkpoint.resume = await self.starting_offset(partition)
        else:
            await clear_start_offset(self.runtime.db, checkpoint.stream)  # it must not take effect later
        if checkpoint.resume is None or checkpoint.resume > end:  # or the log was cut short
            checkpoint.resume, checkpoint.high_water = earliest, None
        spread = self.watch.spread[partition.topic] if self._rekeyed else 0
        spread_over = [source_name(partition.topic, number) for number in range(spread)]
        progress = StreamProgress(checkpoint, self.runtime.config.assembly, spread_over)
        await progress.restore(self.runtime.db)
        if self._rekeyed:
            progress.assembler.begin_replay()
        else:
            progress.resume_clock = (await source_progress(self.runtime.db, checkpoint.stream)).time
        self._progress[partition] = progress
        self._watermarks[partition] = Watermarks()
        metrics.watch(self._progress[partition].assembler)
        return checkpoint.resume

    def safe_offset(self, owned: OwnedPartition) -> int:
        return self._progress[owned.partition].checkpoint.resume or 0

    async def process(self) -> None:
        readings = []
        for partition, owned in self.owned.items():
            progress = self._progress[partition]
            if owned.interrupted:
                progress.assembler.expect_stragglers(time.time())
            if self._rekeyed:
                watermarks = self._watermarks[partition]
                mark = topic_mark(self.watch.topics[partition.topic].id)
                arrivals = await _rekeyed(owned, progress, watermarks, mark)
                clock = watermarks.time
                if watermarks.take_new_source():
                    progress.assembler.rewind()
                    progress.assembler.expect_backlog(time.time())
            else:
                if owned.clock.time == -math.inf:  # just claimed
                    owned.clock = LogClock(progress.resume_clock)
                    progress.assembler.expect_backlog(time.time())
                arrivals = await self._keyed(owned, progress)
                clock = self.time_of(owned)
            replay_ended = owned.offset >= progress.read_before
            if replay_ended:
                progress.assembler.end_replay()
            readings.append(Reading(progress, arrivals, owned.rejections, clock, owned.offset, replay_ended))
        await self._streams.advance(readings)

    async def _keyed(self, owned: OwnedPartition, progress: StreamProgress) -> list[Arrival]:
        assert owned.reader
        arrivals = []
        async for record, arrived, until in in_slices(self.dated(owned)):
            decoded = owned.reader.decode(self.runtime.config, record)
            if record.key is None:
                metrics.UNKEYED_RECORDS.inc()
            owned.rejections += decoded.rejections
            replayed = record.offset < progress.read_before
            arrivals.append(Arrival(arrived, record.offset, decoded.fragments, 0, replayed, until))
        return arrivals


async def _rekeyed(
    owned: OwnedPartition, progress: StreamProgress, watermarks: Watermarks, mark: int
) -> list[Arrival]:
    arrivals: list[Arrival] = []
    latest = time.time() + _CLOCK_SKEW
    if owned.rejections:
        progress.deliveries.excuse()
    async for record in in_slices(owned.records):
        batch = owned.batch_in(record, latest)
        if mark and batch.topic not in (0, mark):
            continue  # it follows on from spans that were deleted with the topic. All are re-keyed again.
        replayed = record.offset < progress.read_before
        if corruption(record):
            progress.deliveries.excuse()
            for bundle in batch.bundles:
                if not bundle.time:  # lost too: it is past the clock, and near the last that came
                    bundle.time, bundle.until = watermarks.time, arrivals[-1].time if arrivals else 0.0
        arrivals += batch.arrivals(record.offset, record.serialized_value_size, replayed)
        missing = progress.deliveries.missing_before(batch)
        if not replayed:
            progress.moved.read += missing  # read from a source, and now nowhere: a gap
        owned.rejections += batch.rejections
        reached = watermarks.time
        watermarks.observe(batch.watermarks, batch.partitions)
        if -math.inf < reached < watermarks.time - progress.assembler.rules.idle:
            # What was due before a jump closes then, as it would if the jump had come in a later turn.
            arrivals.append(Arrival(reached, record.offset, []))
    return arrivals
