"""One Kafka partition as it is read: its position, its time, and what went missing from it."""

import asyncio
import logging
import math
import time
from bisect import bisect_left
from collections.abc import Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from msgspec.structs import replace

from tracegrade.adapters.kafka.corruption import corruption
from tracegrade.core.config.model import Config
from tracegrade.core.pipeline.clock import LogClock, source_name
from tracegrade.core.pipeline.fragment_batch import Bundle, FragmentBatch
from tracegrade.core.pipeline.open_trace import UNNAMED_LOSS
from tracegrade.core.pipeline.topic_batches import as_lost, read_batch
from tracegrade.core.traces.model import Rejection
from tracegrade.features.intake.source_records import SourceReader
from tracegrade.features.intake.topics import TopicWatch

logger = logging.getLogger(__name__)

KAFKA_TIMEOUT = 60
_LOG_APPEND_TIME = 1
# With no answer from the broker for this long, producers were cut off too and need time to retry.
_OUTAGE_SECONDS = 5


class OwnedPartition:
    """A partition that a group member has claimed."""

    def __init__(
        self,
        partition: TopicPartition,
        offset: int,
        consumer: AIOKafkaConsumer,
        watch: TopicWatch,
        answered_at: dict[TopicPartition, float],
        *,
        is_source: bool,
    ) -> None:
        self._consumer, self._watch, self._answered_at = consumer, watch, answered_at
        self.partition = partition
        self.reader = SourceReader() if is_source else None
        self.name = source_name(*partition)
        self.fetched_to = offset
        self.clock = LogClock()
        self.dated_before = 0  # the clock has already passed the records before this offset
        self.records: Sequence[ConsumerRecord] = ()  # of the latest poll
        self.times: list[float] = []  # when each of them arrived, by `clock`
        self.doubt = math.inf  # how much too early those times can be
        self._doubted_lag = 0.0
        # Their timestamps jump, and later records must confirm it.
        self.undated: Sequence[ConsumerRecord] = ()
        self.rejections: list[Rejection] = []
        self.frozen_until = 0.0  # after an outage, the clock waits for producers to retry
        self.interrupted = False  # the broker has just come back
        self.heard_at = time.monotonic()

    @property
    def offset(self) -> int:
        """The first that has not been handed to `process`."""
        if self.undated:
            return int(self.undated[0].offset)
        held_at = self.reader.held_at if self.reader else None
        return self.fetched_to if held_at is None else held_at

    def position(self, record: ConsumerRecord) -> str:
        return f"{self.name}@{record.offset}"

    async def receive(self, config: Config, fetched: Sequence[ConsumerRecord]) -> None:
        """Takes what a poll gave, and sets `records`, `times` and `rejections` for this turn."""
        partition, now = self.partition, time.time()
        self.records, self.times, self.rejections, self.interrupted = (), [], [], False
        async with asyncio.timeout(KAFKA_TIMEOUT):
            position = await self._consumer.position(partition)
            resumed_at = fetched[0].offset if fetched else position
            if resumed_at != self.fetched_to:  # transaction markers leave gaps too
                await self._notice_loss(resumed_at)
        self.fetched_to = position
        if fetched or partition in self._consumer.paused():
            self.heard_at = time.monotonic()
        if lost := sum(1 for record in fetched if corruption(record)):
            logger.error("a batch is corrupt in Kafka", extra={"partition": self.name, "records": lost})
        more = position < (self._consumer.highwater(partition) or 0)
        if self.reader:
            fetched, again_from = self.reader.admit(config, fetched, more=more)
            if again_from is not None:
                self._consumer.seek(partition, again_from)
                self.fetched_to = again_from
                self.undated = [record for record in self.undated if record.offset < again_from]
                return
        if (records := [*self.undated, *fetched]) and (fetched or not more):
            self.times = self._date(records, now, more=more)
            self.records, self.undated = records[: len(self.times)], records[len(self.times) :]
            if self.clock.lag != self._doubted_lag:
                self._doubted_lag = self.clock.lag
                self.doubt = await self._doubt_of_lag(config.assembly.longest_pause)
        self._follow_wall_clock(now, config.assembly.quiet)

    def _date(self, records: Sequence[ConsumerRecord], now: float, *, more: bool) -> list[float]:
        """The clock would take records that are read again for a slow producer's, and date the rest too late."""
        again = bisect_left(records, self.dated_before, key=lambda record: record.offset)
        times = [self.clock.time] * again
        if stamps := [(record.timestamp or 0) / 1000 for record in records[again:]]:
            trusted = records[0].timestamp_type == _LOG_APPEND_TIME
            times += self.clock.stamp(stamps, now, trusted=trusted, more=more)
        return times

    async def _doubt_of_lag(self, least: float) -> float:
        """Without a limit, all traces of a wrong clock's long backlog would stay open until its end.

        The partition's latest records give one: they cannot have arrived later than now.
        """
        doubt, now, lag = least, time.time(), self.clock.lag
        if not lag:
            return math.inf
        while now - doubt > self.clock.time:
            since = now - doubt - lag
            async with asyncio.timeout(KAFKA_TIMEOUT):
                found = await self._consumer.offsets_for_times({self.partition: round(since * 1000)})
            if first := found[self.partition]:
                is_same_clock = first.timestamp / 1000 <= time.time() - lag
                return doubt if is_same_clock else math.inf
            doubt *= 2
        return doubt

    def batch_in(self, record: ConsumerRecord, latest: float = 2**33) -> FragmentBatch:
        """For tracegrade's own topics."""
        batch = read_batch(record.value or b"", self.position(record), latest)
        if not (lost := corruption(record)):
            return batch
        bundles = [replace(bundle, fragments=as_lost(bundle.fragments)) for bundle in batch.bundles]
        if batch.rejections:
            bundles.append(Bundle(0.0, b"", [UNNAMED_LOSS]))
        return FragmentBatch(bundles, [lost])

    def _follow_wall_clock(self, now: float, quiet: float) -> None:
        """A partition that has been read to its end has no record to tell the time by."""
        partition = self.partition
        answered = (self._consumer.last_poll_timestamp(partition) or 0) / 1000
        previous = self._answered_at.get(partition, answered)
        if answered:
            self._answered_at[partition] = answered
        if answered <= previous:
            return
        self.heard_at = time.monotonic()
        if answered - previous > _OUTAGE_SECONDS:
            self.frozen_until = now + quiet
            self.interrupted = True
        # The latest answer was made after the previous one arrived, however long this process then stood still.
        at_end = not self.undated and self.fetched_to >= self._consumer.highwater(partition)
        if at_end and now >= self.frozen_until:
            self.clock.catch_up(previous)

    async def _notice_loss(self, resumed_at: int) -> None:
        if resumed_at < self.fetched_to:
            await self._watch.check()  # most likely the topic was made anew
            reason = (
                "the log was cut short or replaced; it is read again, and what it no longer holds is lost"
            )
        else:
            earliest = (await self._consumer.beginning_offsets([self.partition]))[self.partition]
            if earliest <= self.fetched_to:
                return
            reason = (
                f"Kafka deleted {earliest - self.fetched_to} records before they were read; keep them longer"
            )
        logger.error(reason, extra={"partition": self.name})
        self.rejections.append(Rejection(f"{self.name}@{self.fetched_to}", reason))
