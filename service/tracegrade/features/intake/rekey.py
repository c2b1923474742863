"""Brings each trace's spans into one partition, and tells that partition what time it is."""

import asyncio
import math
import secrets
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection

from aiokafka import ConsumerRecord, TopicPartition
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.producer import publish_all, publish_to_each
from tracegrade.adapters.store.checkpoints import forget_checkpoints
from tracegrade.adapters.store.refill import move_refill_points, set_first_refill_point
from tracegrade.adapters.store.sources import RekeyClock, SourceProgress, share_progress, source_progress
from tracegrade.adapters.telemetry import traced
from tracegrade.core.pipeline.clock import LogClock, source_name
from tracegrade.core.pipeline.fragment_batch import Packer, Sender
from tracegrade.core.pipeline.open_trace import UNNAMED_LOSS
from tracegrade.core.pipeline.topic_batches import heartbeat, partition_of, topic_mark
from tracegrade.core.traces.model import Decoded
from tracegrade.features.intake.group import PATIENCE_SECONDS, GroupMember
from tracegrade.features.intake.partition import KAFKA_TIMEOUT, OwnedPartition
from tracegrade.features.intake.topics import TopicWatch
from tracegrade.features.loops import Blocked, Every, in_slices
from tracegrade.features.runtime import Runtime

_SHARE_OF_BUFFER_AHEAD = 1 / 4
_REFILL_POINT_SECONDS = 5
_MARK_SECONDS, _MARKS = 5, 11  # together just under a minute of running


class Rekeyer(GroupMember):
    """At least once: offsets move only after `acks=all`, and assembly drops the repeats.

    Re-keyers pool their progress in PostgreSQL, each after its records are acknowledged. So a heartbeat with the
    slowest source's time, sent by any of them, follows every record from before that time.
    """

    def __init__(
        self, runtime: Runtime, broker: KafkaBroker, watch: TopicWatch, group: str, topics: Collection[str]
    ) -> None:
        super().__init__(runtime, broker, watch, group, topics)
        config = runtime.config.kafka
        self._destination = config.rekey_topic
        self._sources = [source_name(*p) for topic in topics for p in watch.partitions(topic)]
        # While all is idle, only the owner of this partition sends heartbeats.
        self._timekeeping = TopicPartition(config.ingest_topic, 0)
        self._sharing = Every(0.5)
        self._marking = Every(_REFILL_POINT_SECONDS)
        self._ran_at = deque([time.monotonic()], _MARKS)
        self.forget()

    def forget(self) -> None:
        self._forwarded: dict[TopicPartition, int] = {}
        self._stored: dict[TopicPartition, SourceProgress] = {}
        self._introduced: set[TopicPartition] = set()
        # The time and bytes of what was forwarded past the slowest source.
        self._ahead: dict[TopicPartition, deque[tuple[float, int]]] = {}
        self._announced: tuple[int, float] | None = None
        self._clock: RekeyClock | None = None
        self._clock_moved_at = time.monotonic()
        self._sender = Sender(secrets.randbits(31) + 1, topic_mark(self.watch.topics[self._destination].id))
        self._sent: Counter[int] = Counter()  # by destination, for the audit
        self._rekeyed_to: dict[str, int] | None = (
            None  # of our latest heartbeats; None if records followed them
        )
        self._next_refill_points: tuple[dict[str, SourceProgress], dict[str, int]] | None = None

    async def claim(self, partition: TopicPartition) -> int:
        name = source_name(*partition)
        progress = await source_progress(self.runtime.db, name)
        # A checkpoint from a time of `keyed: true` must not be resumed from, should that time return.
        await forget_checkpoints(self.runtime.db, [name])
        self._forwarded[partition] = await self.starting_offset(partition, progress.read_to)
        first_point = SourceProgress(progress.time, self._forwarded[partition])
        await set_first_refill_point(self.runtime.db, name, first_point)
        self._rekeyed_to = None
        self._stored[partition] = progress
        self._ahead[partition] = deque()
        return self._forwarded[partition]

    def safe_offset(self, owned: OwnedPartition) -> int:
        return self._forwarded[owned.partition]

    def obstacle(self) -> Blocked | None:
        patience = PATIENCE_SECONDS + self.runtime.config.assembly.quiet
        if (
            self._clock
            and self._timekeeping in self.owned
            and time.monotonic() - self._clock_moved_at > patience
        ):
            return Blocked("clock", f"no consumer makes progress on {self._clock.slowest}")
        return None

    async def process(self) -> None:
        while self._stored:  # claimed in this turn, so nothing is read yet
            partition, stored = self._stored.popitem()
            if stored.time > -math.inf:
                owned = self.owned[partition]
                owned.clock, owned.dated_before = LogClock(stored.time), stored.read_to or 0
        busy = [owned for owned in self.owned.values() if owned.records or owned.rejections]
        if busy:
            await self._introduce(busy)
            with traced("re-key batch", records=sum(len(owned.records) for owned in busy)):
                await self._forward(busy)
        self._forwarded = {partition: owned.offset for partition, owned in self.owned.items()}
        if self._sharing.due() or busy or self.consumer.paused():
            # This also stops re-keying while PostgreSQL is down, so the backlog stays in the source topic.
            clock = await self._share({owned: self._time_to_share(owned) for owned in self.owned.values()})
            if busy or self._timekeeping in self.owned:
                await self._announce(clock)
            if self._marking.due():
                await self._move_refill_points(clock)
            self._keep_in_step(clock.time)

    def _time_to_share(self, owned: OwnedPartition) -> float:
        """A jump from a history's end to now waits a turn, so that every assembler learns where that end is."""
        reached = self.time_of(owned)
        jumps = owned.times and owned.times[-1] < reached - self.runtime.config.assembly.idle
        return owned.times[-1] if jumps else reached

    async def _introduce(self, busy: list[OwnedPartition]) -> None:
        """If a source turns out to have history, assemblers must turn their clocks back before they get it."""
        first = {
            owned: owned.times[0] for owned in busy if owned.times and owned.partition not in self._introduced
        }
        if first:
            await self._announce(await self._share(first))
            self._introduced.update(owned.partition for owned in first)

    async def _forward(self, busy: list[OwnedPartition]) -> None:
        # Partitions added since then stay unused: hashing over them would split the traces that are open.
        spread = self.watch.spread[self._destination]
        packers: defaultdict[int, Packer] = defaultdict(lambda: Packer(self._sender))
        sent, self._rekeyed_to = self._sent, None
        for owned in busy:
            if owned.rejections:
                sent[0] += len(owned.rejections)
                packers[0].reject(owned.rejections)
            size = 0
            async for record, arrived, until in in_slices(self.dated(owned)):
                decoded = self._decode(owned, record)
                if decoded.rejections:
                    sent[record.offset % spread] += len(decoded.rejections)
                    packers[record.offset % spread].reject(decoded.rejections)
                    if UNNAMED_LOSS in decoded.fragments:  # the loop below takes it to the first partition
                        for number in range(1, spread):
                            sent[number] += 1
                            packers[number].add(arrived, UNNAMED_LOSS, until)
                trace_id = None
                for fragment in decoded.fragments:
                    if fragment.trace_id != trace_id:
                        trace_id = fragment.trace_id
                        number = partition_of(trace_id, spread)
                        packer = packers[number]
                    sent[number] += 1
                    size += packer.add(arrived, fragment, until)
            if owned.records:
                self._ahead[owned.partition].append((owned.times[-1], size))
        batches = ((number, each) for number, packer in packers.items() for each in packer.seal())
        async with asyncio.timeout(KAFKA_TIMEOUT):
            await publish_all(self.broker, self._destination, batches)

    def _decode(self, owned: OwnedPartition, record: ConsumerRecord) -> Decoded:
        if owned.reader:
            return owned.reader.decode(self.runtime.config, record)
        batch = owned.batch_in(record)
        return Decoded(batch.fragments(), batch.rejections)

    async def _share(self, times: dict[OwnedPartition, float]) -> RekeyClock:
        own = {
            owned.name: SourceProgress(reached, self._forwarded[owned.partition])
            for owned, reached in times.items()
            if reached > -math.inf
        }
        destination = self._destination, self.watch.topics[self._destination].id
        # Others' silence counts only while we run: an outage that stopped us has stopped them too.
        look_back = time.monotonic() - self._ran_at[0]
        clock = await share_progress(
            self.runtime.db, own, self._sources, self.watch.missing, destination, look_back
        )
        if time.monotonic() - self._ran_at[-1] >= _MARK_SECONDS:
            self._ran_at.append(time.monotonic())
        if clock != self._clock:
            self._clock, self._clock_moved_at = clock, time.monotonic()
        return clock

    async def _announce(self, clock: RekeyClock) -> None:
        if (clock.era, clock.time) != self._announced:
            await self._send_heartbeats(clock)

    async def _send_heartbeats(self, clock: RekeyClock) -> dict[str, int]:
        """Returns their offsets. All that was ever forwarded from our partitions lies before them."""
        partitions = self.watch.partitions(self._destination)
        payloads = [
            heartbeat(clock.era, clock.time, self._sender, self._sent[p.partition]) for p in partitions
        ]
        async with asyncio.timeout(KAFKA_TIMEOUT):
            offsets = await publish_to_each(self.broker, self._destination, payloads)
        self._announced = clock.era, clock.time
        self._rekeyed_to = {source_name(*p): offset for p, offset in zip(partitions, offsets, strict=True)}
        return self._rekeyed_to

    async def _move_refill_points(self, clock: RekeyClock) -> None:
        """They are offsets and not times, since a producer's timestamps may be hours off."""
        if self._next_refill_points:
            await self.watch.check()  # the offsets mean nothing in a topic that was made anew
            if not await move_refill_points(self.runtime.db, *self._next_refill_points):
                return
        points = {
            owned.name: SourceProgress(
                self.time_of(owned), max(self._forwarded[partition], owned.dated_before)
            )
            for partition, owned in self.owned.items()
        }
        self._next_refill_points = points, self._rekeyed_to or await self._send_heartbeats(clock)

    def _keep_in_step(self, clock: float) -> None:
        """Pause sources that run far ahead of the slowest, whose spans assembly would have to hold meanwhile."""
        sizes = {}
        for partition, ahead in self._ahead.items():
            while ahead and ahead[0][0] <= clock:
                ahead.popleft()
            sizes[partition] = sum(size for _, size in ahead)
        share = self.runtime.config.assembly.buffer * _SHARE_OF_BUFFER_AHEAD / len(self._sources)
        # One partition may use the room that this member's others leave.
        full = sum(sizes.values()) > share * len(sizes)
        for partition, size in sizes.items():
            (self.consumer.pause if full and size > share else self.consumer.resume)(partition)
