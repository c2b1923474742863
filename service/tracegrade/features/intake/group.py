"""One member of a Kafka consumer group: polling, ownership, and starting over after any failure."""

import asyncio
import contextlib
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.consumer import POLL_MS, group_consumer, keep_membership
from tracegrade.core.pipeline.clock import LogClock, source_name
from tracegrade.core.traces.model import Rejection
from tracegrade.features.intake import metrics
from tracegrade.features.loops import Every, Interrupted, rest
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

KAFKA_TIMEOUT = 60
_TURN_BYTES = 10 * 2**20
_RECORD_OVERHEAD = 1000
_LOG_APPEND_TIME = 1
# With no answer from the broker for this long, producers were cut off too and need time to retry.
_OUTAGE_SECONDS = 5

Fetched = Mapping[TopicPartition, Sequence[ConsumerRecord]]


class OwnedPartition:
    """A partition that this member has claimed."""

    def __init__(self, partition: TopicPartition, offset: int) -> None:
        self.partition = partition
        self.name = source_name(*partition)
        self.fetched_to = offset
        self.clock = LogClock()
        self.records: Sequence[ConsumerRecord] = ()  # of the latest poll
        self.times: list[float] = []  # when each of them arrived, by `clock`
        self.undated: Sequence[
            ConsumerRecord
        ] = ()  # their timestamps jump, and later records must confirm it
        self.rejections: list[Rejection] = []
        self.frozen_until = 0.0  # after an outage, the clock waits for producers to retry
        self.interrupted = False  # the broker has just come back

    @property
    def offset(self) -> int:
        """The first that has not been handed to `process`."""
        return self.undated[0].offset if self.undated else self.fetched_to

    def position(self, record: ConsumerRecord) -> str:
        return f"{self.name}@{record.offset}"


class GroupMember(ConsumerRebalanceListener, ABC):  # type: ignore[misc]
    consumer: AIOKafkaConsumer

    def __init__(self, runtime: Runtime, broker: KafkaBroker, group: str, topics: Collection[str]) -> None:
        self.runtime = runtime
        self.broker = broker
        self.topics = topics
        self.owned: dict[TopicPartition, OwnedPartition] = {}
        self._group = group
        self._turning = asyncio.Lock()
        self._stop = asyncio.Event()
        self._revoking = False
        self._unclaimed: set[TopicPartition] = set()
        self._answered_at: dict[TopicPartition, float] = {}  # outlives a rebalance, which an outage brings
        self._housekeeping = Every(1)
        self._turn_records = 8

    @abstractmethod
    async def claim(self, partition: TopicPartition) -> int:
        """Take the partition over, and say where to read from."""

    @abstractmethod
    async def process(self) -> None:
        """Deal with each owned partition's `records`. Called on idle turns too."""

    @abstractmethod
    def safe_offset(self, owned: OwnedPartition) -> int:
        """Everything before it is finished."""

    @abstractmethod
    def forget(self) -> None:
        """Drop whatever was built from the owned partitions."""

    async def run(self, stop: asyncio.Event) -> None:
        self._stop = stop
        timeout = self.runtime.config.kafka.session_timeout
        async with group_consumer(self.broker, self._group, self.topics, self, timeout) as self.consumer:
            try:
                while not stop.is_set():
                    await self._poll_and_process(stop)
                await self.on_partitions_revoked(())
            finally:
                self.runtime.pulses.forget(self._group)
                self._drop()

    async def _poll_and_process(self, stop: asyncio.Event) -> None:
        self.runtime.pulses.beat(self._group)
        fetched = await self._poll()  # if this fails, the caller makes a new consumer
        try:
            await self._turn(fetched)
        except Interrupted:
            self._start_over()
        except Exception:
            logger.exception("pausing, then resuming from what is stored", extra={"group": self._group})
            metrics.FAILURES.inc()
            self._start_over()
            await rest(stop, 1)

    async def stay_or_leave(self) -> None:
        """For a long turn to call. A rebalance must not wait for it, and Kafka must not take it for dead."""
        if self._revoking or self._stop.is_set():
            raise Interrupted
        self.runtime.pulses.beat(self._group)
        await keep_membership(self.consumer)

    async def starting_offset(self, partition: TopicPartition) -> int:
        """The group's committed offset, or for a new group what `kafka.start` asks for."""
        config = self.runtime.config.kafka
        offset: int | None = await self.consumer.committed(partition)
        if offset is None:
            skip = config.start == "latest" and partition.topic in config.source_topics
            find = self.consumer.end_offsets if skip else self.consumer.beginning_offsets
            offset = int((await find([partition]))[partition])
            await self.consumer.commit({partition: offset})
        return offset

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._revoking = True
        async with self._turning:
            self._revoking = False
            await self._commit_offsets()
            self._drop()
            self._unclaimed = set()

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._unclaimed = set(assigned)
        logger.info(
            "assigned", extra={"group": self._group, "partitions": sorted(source_name(*p) for p in assigned)}
        )

    async def _poll(self) -> Fetched:
        fetched: Fetched = {}
        with contextlib.suppress(TimeoutError):  # a rebalance that cannot finish blocks the poll
            async with asyncio.timeout(2):
                fetched = await self.consumer.getmany(timeout_ms=POLL_MS, max_records=self._turn_records)
        if sizes := [record.serialized_value_size for records in fetched.values() for record in records]:
            # A fetch is limited in compressed bytes, so it can unpack to far more than one turn should hold.
            self._turn_records = max(_TURN_BYTES // (sum(sizes) // len(sizes) + _RECORD_OVERHEAD), 1)
        return fetched

    async def _turn(self, fetched: Fetched) -> None:
        async with self._turning:
            for owned in self.owned.values():
                await self._receive(owned, fetched.get(owned.partition, ()))
            # What was fetched for an unclaimed partition is read again after the seek.
            for partition in sorted(self._unclaimed):
                async with asyncio.timeout(KAFKA_TIMEOUT):
                    self.owned[partition] = OwnedPartition(partition, await self.claim(partition))
                self.consumer.seek(partition, self.owned[partition].offset)
                self.consumer.resume(partition)
                self._unclaimed.discard(partition)
            if self.owned:
                await self.process()
                if self._housekeeping.due():
                    await self._commit_offsets()
                    self._report_lag()

    async def _receive(self, owned: OwnedPartition, fetched: Sequence[ConsumerRecord]) -> None:
        partition, now = owned.partition, time.time()
        owned.records, owned.times, owned.rejections, owned.interrupted = (), [], [], False
        async with asyncio.timeout(KAFKA_TIMEOUT):
            position = await self.consumer.position(partition)
            resumed_at = fetched[0].offset if fetched else position
            if resumed_at > owned.fetched_to:  # transaction markers leave gaps too
                await self._notice_expiry(owned)
        owned.fetched_to = position
        more = position < (self.consumer.highwater(partition) or 0)
        if (records := [*owned.undated, *fetched]) and (fetched or not more):
            stamps = [(record.timestamp or 0) / 1000 for record in records]
            trusted = records[0].timestamp_type == _LOG_APPEND_TIME
            owned.times = owned.clock.stamp(stamps, now, trusted=trusted, more=more)
            owned.records, owned.undated = records[: len(owned.times)], records[len(owned.times) :]
        self._follow_wall_clock(owned, now)

    def _follow_wall_clock(self, owned: OwnedPartition, now: float) -> None:
        """A partition that has been read to its end has no record to tell the time by."""
        partition = owned.partition
        answered = (self.consumer.last_poll_timestamp(partition) or 0) / 1000
        previous = self._answered_at.get(partition, answered)
        if answered:
            self._answered_at[partition] = answered
        if answered <= previous:
            return
        if answered - previous > _OUTAGE_SECONDS:
            owned.frozen_until = now + self.runtime.config.assembly.quiet
            owned.interrupted = True
        # The latest answer was made after the previous one arrived, however long this process then stood still.
        if owned.offset >= self.consumer.highwater(partition) and now >= owned.frozen_until:
            owned.clock.catch_up(previous)

    async def _notice_expiry(self, owned: OwnedPartition) -> None:
        earliest = (await self.consumer.beginning_offsets([owned.partition]))[owned.partition]
        if earliest > owned.fetched_to:
            reason = (
                f"Kafka deleted {earliest - owned.fetched_to} records before they were read; keep them longer"
            )
            logger.error(reason, extra={"partition": owned.name})
            owned.rejections.append(Rejection(f"{owned.name}@{owned.fetched_to}", reason))

    async def _commit_offsets(self) -> None:
        if not self.owned:
            return
        try:
            async with asyncio.timeout(5):
                await self.consumer.commit({p: self.safe_offset(owned) for p, owned in self.owned.items()})
        except (KafkaError, TimeoutError) as error:  # the next owner only reads a little again
            logger.warning(
                "offsets not committed", extra={"group": self._group, "error": type(error).__name__}
            )

    def _report_lag(self) -> None:
        for partition, owned in self.owned.items():
            if (end := self.consumer.highwater(partition)) is not None:
                metrics.LAG.labels(*partition).set(max(end - owned.offset, 0))

    def _drop(self) -> None:
        for partition in self.owned:
            metrics.LAG.remove(*partition)
        self.owned = {}
        self.forget()

    def _start_over(self) -> None:
        """Keep polling, so as to stay in the group, but read nothing until the claims succeed again."""
        self._unclaimed |= set(self.owned)
        self._drop()
        self.consumer.pause(*self.consumer.assignment())
