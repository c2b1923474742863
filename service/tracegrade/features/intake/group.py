"""One member of a Kafka consumer group: polling, ownership, and starting over after any failure."""

import asyncio
import contextlib
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.consumer import POLL_MS, group_consumer, keep_membership
from tracegrade.adapters.store.sources import clear_start_offset, start_offset
from tracegrade.core.pipeline.clock import latest_times, source_name
from tracegrade.features.intake import metrics
from tracegrade.features.intake.partition import KAFKA_TIMEOUT, OwnedPartition
from tracegrade.features.intake.topics import TopicWatch
from tracegrade.features.loops import Blocked, Every, Interrupted, rest
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 60  # with a rebalance, a partition's leader or another consumer
_TURN_BYTES = 10 * 2**20
_RECORD_OVERHEAD = 1000
# The first turns after a failure succeed anyway, before the replay reaches what failed.
_RECOVERY_SECONDS = 5

Fetched = Mapping[TopicPartition, Sequence[ConsumerRecord]]


class GroupMember(ConsumerRebalanceListener, ABC):  # type: ignore[misc]
    consumer: AIOKafkaConsumer

    def __init__(
        self, runtime: Runtime, broker: KafkaBroker, watch: TopicWatch, group: str, topics: Collection[str]
    ) -> None:
        self.runtime = runtime
        self.broker = broker
        self.watch = watch
        self.topics = topics
        self.owned: dict[TopicPartition, OwnedPartition] = {}
        self._group = group
        self._turning = asyncio.Lock()
        self._stop = asyncio.Event()
        self._revoking = False
        self._rebalancing_since: float | None = time.monotonic()
        self._unclaimed: set[TopicPartition] = set()
        self._answered_at: dict[TopicPartition, float] = {}  # outlives a rebalance, which an outage brings
        self._joined_at = math.inf
        self._failed_at = -math.inf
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

    @property
    def is_settled(self) -> bool:
        """It has been in its group for longer than a consumer whose polls fail would be."""
        return time.monotonic() - self._joined_at > _RECOVERY_SECONDS

    def obstacle(self) -> Blocked | None:
        """What holds this kind of member back, though its turns succeed."""
        return None

    def time_of(self, owned: OwnedPartition) -> float:
        return min(owned.clock.time, self.watch.checked_at)

    def dated(self, owned: OwnedPartition) -> Iterator[tuple[ConsumerRecord, float, float]]:
        """Each record with its time and, if that is only a guess, the latest that it may be."""
        stamps = [(record.timestamp or 0) / 1000 for record in owned.records]
        slack = self.runtime.config.assembly.quiet / 2
        latest = latest_times(stamps, owned.times, time.time(), slack, owned.doubt)
        return zip(owned.records, owned.times, latest, strict=True)

    async def run(self, stop: asyncio.Event) -> None:
        self._stop = stop
        timeout = self.runtime.config.kafka.session_timeout
        self.runtime.pulses.beat(self._group)
        try:
            async with group_consumer(self.broker, self._group, self.topics, self, timeout) as self.consumer:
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
            await self._commit_offsets()
            self._start_over()
        except Exception as error:
            logger.exception("pausing, then resuming from what is stored", extra={"group": self._group})
            metrics.FAILURES.inc()
            self.runtime.pulses.blocked(self._group, error)
            self._failed_at = time.monotonic()
            self._start_over()
            await rest(stop, 1)

    def _report_progress(self) -> None:
        if obstacle := self._obstacle_in_kafka() or self.obstacle():
            self.runtime.pulses.blocked(self._group, obstacle)
        elif time.monotonic() - self._failed_at > _RECOVERY_SECONDS:
            self.runtime.pulses.progressed(self._group)

    def _obstacle_in_kafka(self) -> Blocked | None:
        overdue = time.monotonic() - PATIENCE_SECONDS
        if self._rebalancing_since is not None and self._rebalancing_since < overdue:
            return Blocked("kafka", "its group does not finish rebalancing")
        for owned in self.owned.values():
            if owned.heard_at < overdue:
                return Blocked("kafka", f"no broker answers for {owned.name}")
            if owned.reader and owned.reader.is_stuck:
                advice = "correct `mapping`; `tracegrade inspect` tries it on a file of them"
                return Blocked(
                    "mapping", f"no record from {owned.name}@{owned.offset} on can be read: {advice}"
                )
        return None

    async def stay_or_leave(self) -> None:
        """For a long turn to call. A rebalance must not wait for it, and Kafka must not take it for dead."""
        if self._revoking or self._stop.is_set():
            raise Interrupted
        self.runtime.pulses.beat(self._group)
        await keep_membership(self.consumer)

    async def starting_offset(self, partition: TopicPartition, read_to: int | None = None) -> int:
        """The first that is known of: a start that is due, the group's commit, `read_to`, the beginning."""
        name = source_name(*partition)
        due = await start_offset(self.runtime.db, name)
        known = (due, await self.consumer.committed(partition), read_to)
        offset = next((each for each in known if each is not None), None)
        if offset is None:
            offset = int((await self.consumer.beginning_offsets([partition]))[partition])
        if due is not None:
            await self.consumer.commit({partition: due})
            await clear_start_offset(self.runtime.db, name)
        return offset

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._revoking, self._rebalancing_since = True, time.monotonic()
        async with self._turning:
            self._revoking = False
            await self._commit_offsets()
            self._drop()
            self._unclaimed = set()

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._unclaimed, self._rebalancing_since = set(assigned), None
        self._joined_at = min(self._joined_at, time.monotonic())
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
                await owned.receive(self.runtime.config, fetched.get(owned.partition, ()))
            if self._unclaimed or any(self._is_past_the_check(owned) for owned in self.owned.values()):
                await self.watch.check()
            # What was fetched for an unclaimed partition is read again after the seek.
            if self._unclaimed:
                for partition in sorted(self._unclaimed):
                    await self._take_over(partition)
                await self.watch.check()  # or the claims may be those of a topic's successor
            if self.owned:
                await self.process()
            if self._housekeeping.due():
                await self._commit_offsets()
                self._report_lag()
                self._report_progress()

    def _is_past_the_check(self, owned: OwnedPartition) -> bool:
        return bool(owned.times) and owned.times[-1] > self.watch.checked_at

    async def _take_over(self, partition: TopicPartition) -> None:
        async with asyncio.timeout(KAFKA_TIMEOUT):
            offset = await self.claim(partition)
        is_source = partition.topic in self.runtime.config.kafka.source_topics
        self.owned[partition] = OwnedPartition(
            partition, offset, self.consumer, self.watch, self._answered_at, is_source=is_source
        )
        self.consumer.seek(partition, offset)
        self.consumer.resume(partition)
        self._unclaimed.discard(partition)

    async def _commit_offsets(self) -> None:
        offsets = {partition: self.safe_offset(owned) for partition, owned in self.owned.items()}
        if not offsets:
            return
        try:
            async with asyncio.timeout(5):
                if await self.watch.offsets_still_hold():
                    await self.consumer.commit(offsets)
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
