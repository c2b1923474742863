"""Follows the topics as operators change them: partitions added, topics deleted and made again."""

import asyncio
import contextlib
import logging
import time

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.offsets import commit_notes, end_offsets
from tracegrade.adapters.kafka.topics import KafkaTopic, Layout, describe
from tracegrade.adapters.store import sources
from tracegrade.adapters.store.checkpoints import forget_checkpoints
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.dead_letters import insert_dead_letters
from tracegrade.adapters.store.refill import go_back
from tracegrade.adapters.store.sources import KnownTopic
from tracegrade.core.pipeline.clock import source_name
from tracegrade.core.traces.model import Rejection
from tracegrade.features.intake import metrics
from tracegrade.features.loops import Interrupted
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

_ANSWER_SECONDS = 5
_FRESH_SECONDS = 3


class TopicWatch:
    """The topics as one set of consumers knows them. Once they differ, the set is made anew.

    No clock may pass `checked_at`: after that time there may be records in a partition that nobody reads yet.
    """

    def __init__(self, runtime: Runtime, broker: KafkaBroker) -> None:
        self._runtime = runtime
        self._broker = broker
        self._config = config = runtime.config.kafka
        self._names = [*config.source_topics, config.ingest_topic, config.rekey_topic]
        self.topics: dict[str, KafkaTopic] = {}
        self.spread: dict[str, int] = {}
        self.checked_at = 0.0
        self.outdated = asyncio.Event()
        self._latest = self.topics

    @property
    def missing(self) -> list[str]:
        return [name for name in self._names if name not in self.topics]

    def partitions(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(topic, number) for number in range(self.topics[topic].partitions)]

    async def offsets_still_hold(self) -> bool:
        """Not once a topic has been deleted: others may have gone back, which a commit of ours would undo.

        A process that stood still asks again first. Kafka takes a former member's commit if the group is empty.
        """
        if time.time() - self.checked_at > _FRESH_SECONDS:
            with contextlib.suppress(Interrupted):
                await self.check()
        latest = self._latest
        return all(name in latest and latest[name].id == topic.id for name, topic in self.topics.items())

    async def begin(self) -> None:
        """Squares what is stored with what Kafka has now."""
        self.checked_at = time.time()
        layout = await describe(self._broker, self._names)
        self.topics = self._latest = layout.topics
        first_offsets = await self._offsets_of_a_new_group()
        async with self._runtime.db.transaction() as tx:
            known = await sources.lock_topics(tx)
            await self._refill_if_remade(tx, known.get(self._config.rekey_topic))
            lost = [
                loss for name in self._names if (loss := await _follow(tx, known.get(name), name, layout))
            ]
            recorded = await insert_dead_letters(tx, lost)
            if await sources.start_group(tx, self._config.group):
                await sources.set_start_offsets(tx, first_offsets)
            self.spread = {name: topic.spread for name, topic in (await sources.lock_topics(tx)).items()}
        metrics.DEAD_LETTERS.inc(recorded)

    async def check(self) -> None:
        """Raises Interrupted if the topics have changed."""
        asked_at = time.time()
        self._latest = latest = (await describe(self._broker, self._names)).topics
        if latest != self.topics and not self.outdated.is_set():
            changed = [name for name in self._names if latest.get(name) != self.topics.get(name)]
            logger.warning("topics have changed", extra={"topics": changed})
            self.outdated.set()
        if self.outdated.is_set():
            raise Interrupted
        self.checked_at = max(self.checked_at, asked_at)

    async def _refill_if_remade(self, tx: Executor, rekey: KnownTopic | None) -> None:
        """What was lost with our rekey topic is still in the sources, so go back there."""
        if rekey is None or rekey.name not in self.topics or not _is_remade(rekey, self.topics[rekey.name]):
            return
        # Some finished traces are read again too, which is only safe while the ledger remembers them.
        within = self._runtime.config.retention.ledger / 2
        partitions = [p for topic in self.topics if topic != rekey.name for p in self.partitions(topic)]
        await go_back(tx, [source_name(*p) for p in partitions], within)

    async def _offsets_of_a_new_group(self) -> dict[str, int]:
        """`start: latest` skips what is there at the group's first start, and nothing that comes later."""
        config = self._config
        if config.start != "latest" or await sources.has_started(self._runtime.db, config.group):
            return {}
        present = [
            p for topic in config.source_topics if topic in self.topics for p in self.partitions(topic)
        ]
        if not present or await commit_notes(self._broker, config.group):
            return {}
        return {source_name(*p): offset for p, offset in (await end_offsets(self._broker, present)).items()}


async def date_empty_sources(runtime: Runtime, broker: KafkaBroker) -> None:
    """What comes to a partition that is empty now is live traffic, however old its timestamps are.

    Otherwise a slow producer's first spans would pass for a backlog, and their runs for long over.
    """
    now = time.time()
    with contextlib.suppress(KafkaError, TimeoutError):  # a process that only takes requests may lack access
        async with asyncio.timeout(_ANSWER_SECONDS):
            found = (await describe(broker, runtime.config.kafka.source_topics)).topics
            partitions = [TopicPartition(name, n) for name in found for n in range(found[name].partitions)]
            ends = await end_offsets(broker, partitions) if partitions else {}
        await sources.start_at(runtime.db, [source_name(*p) for p, end in ends.items() if not end], now)


async def _follow(tx: Executor, known: KnownTopic | None, name: str, layout: Layout) -> Rejection | None:
    """Stores how the topic is now. Returns what was lost, if it has been deleted since it was last seen."""
    now = layout.topics.get(name)
    if known is None:
        if now:
            await sources.save_topic(tx, KnownTopic(name, now.id, now.partitions, now.partitions))
        return None
    if now is None:
        if name not in layout.absent or known.deleted:
            return None
        known.deleted = True
        await sources.save_topic(tx, known)
        return await _write_off(tx, known)
    remade = _is_remade(known, now)
    loss = await _write_off(tx, known) if remade and not known.deleted else None
    if remade:
        await sources.forget_topic(tx, known, _source_names(name, 0, known.partitions))
    # From offset 0, so that anything which expires before it is read counts as lost.
    unread = _source_names(name, 0 if remade else known.partitions, now.partitions)
    await sources.set_start_offsets(tx, dict.fromkeys(unread, 0))
    await sources.start_at(tx, unread)
    partitions = now.partitions if remade else max(now.partitions, known.partitions)
    await sources.save_topic(tx, KnownTopic(name, now.id, partitions, partitions if remade else known.spread))
    return loss


def _is_remade(known: KnownTopic, now: KafkaTopic) -> bool:
    return now.id != known.id if now.id and known.id else known.deleted


async def _write_off(tx: Executor, topic: KnownTopic) -> Rejection:
    """Kafka keeps no count of what a deleted topic held, so the loss is given by where it begins."""
    names = _source_names(topic.name, 0, topic.partitions)
    finished = await sources.finished_offsets(tx, names)
    await forget_checkpoints(tx, names, lost=True)
    offsets = ", ".join(str(finished.get(name, 0)) for name in names)
    reason = f"the topic was deleted; what was not yet graded is lost, from these offsets of its partitions: {offsets}"
    logger.error(reason, extra={"topic": topic.name})
    return Rejection(f"{topic.name} (id {topic.id or round(time.time())})", reason)


def _source_names(topic: str, first: int, end: int) -> list[str]:
    return [source_name(topic, number) for number in range(first, end)]
