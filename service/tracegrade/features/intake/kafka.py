"""Kafka as the transport: where HTTP requests go, and which consumers run."""

import asyncio
import logging
from collections.abc import Sequence

from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.connection import kafka_broker
from tracegrade.adapters.kafka.producer import publish_all, refresh_partitions
from tracegrade.adapters.store.database import OUTAGES
from tracegrade.core.errors import Unavailable
from tracegrade.core.traces.model import Rejection
from tracegrade.features.installation.copies import SIGNING_SECONDS, Signer
from tracegrade.features.installation.ownership import take_ownership
from tracegrade.features.intake import metrics
from tracegrade.features.intake.assembling import PartitionAssembler
from tracegrade.features.intake.group import GroupMember
from tracegrade.features.intake.rekey import Rekeyer
from tracegrade.features.intake.topics import TopicWatch, date_empty_sources
from tracegrade.features.loops import Blocked, Every, Interrupted, rest
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 1
_OWNERSHIP_SECONDS = 60
_LEAVE_SECONDS = 10


class KafkaTransport:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._config = runtime.config.kafka
        self.broker: KafkaBroker = kafka_broker(self._config, runtime.settings)
        self._signer = Signer(runtime, self.broker)
        self.ready = False

    async def connect(self) -> None:
        try:
            await self.broker.start()
            await take_ownership(self._runtime, self.broker)
            await self._signer.refuse_copy()
            await date_empty_sources(self._runtime, self.broker)
        except BaseException:
            await self.broker.stop()
            raise
        self.ready = True

    async def close(self) -> None:
        if self.ready:
            await self.broker.stop()

    async def accept(self, payloads: Sequence[bytes]) -> Sequence[Rejection]:
        """Returns once every in-sync replica has the payloads, with what was too large for the topic."""
        if not self.ready:
            raise Unavailable("not connected to Kafka yet")
        try:
            return await publish_all(
                self.broker, self._config.ingest_topic, ((None, each) for each in payloads)
            )
        except KafkaError as error:
            raise Unavailable(f"Kafka did not take the request: {type(error).__name__}") from error

    async def consume(self, stop: asyncio.Event) -> None:
        """Runs until `stop`, or until the topics change and the consumers must be made anew."""
        watch = await self._look_at_topics()
        members = self._members(watch)
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(member.run(watch.outdated)) for member in members]
            await self._keep_watch(watch, members, stop)
            watch.outdated.set()
            # A consumer can wait for a deleted topic for ever.
            for task in (await asyncio.wait(running, timeout=_LEAVE_SECONDS))[1]:
                task.cancel()

    async def _look_at_topics(self) -> TopicWatch:
        # This makes our own topics again, if they were deleted.
        await take_ownership(self._runtime, self.broker)
        await self._signer.sign()
        watch = TopicWatch(self._runtime, self.broker)
        await watch.begin()
        if own := set(watch.missing) - set(self._config.source_topics):
            raise Blocked("kafka", f"the topic {min(own)} cannot be seen; allow Describe on it")
        await refresh_partitions(self.broker)
        metrics.MISSING_TOPICS.set(len(watch.missing))
        if watch.missing:
            logger.error(
                "waiting for source topics that do not exist; check kafka.topics",
                extra={"topics": watch.missing},
            )
        return watch

    async def _keep_watch(self, watch: TopicWatch, members: list[GroupMember], stop: asyncio.Event) -> None:
        """An outage of Kafka or PostgreSQL is reported, but it leaves the consumers in their groups."""
        pulses = self._runtime.pulses
        renewal, signing = Every(_OWNERSHIP_SECONDS), Every(SIGNING_SECONDS)
        renewal.due()
        while not stop.is_set():
            pulses.beat("consumer")
            try:
                await watch.check()
                if signing.due():
                    await self._signer.sign()
                if renewal.due():
                    await take_ownership(self._runtime, self.broker)
            except Interrupted:
                return
            except (KafkaError, *OUTAGES) as error:
                pulses.blocked("consumer", error)
            else:
                if all(member.is_settled for member in members):
                    pulses.progressed("consumer")
            await rest(stop, _CHECK_SECONDS)

    def _members(self, watch: TopicWatch) -> list[GroupMember]:
        config, shared = self._config, (self._runtime, self.broker, watch)
        sources = [topic for topic in config.source_topics if topic in watch.topics]
        members: list[GroupMember] = [
            PartitionAssembler(*shared, f"{config.group}.assemble", [config.rekey_topic])
        ]
        if not config.keyed or _keys_have_moved(watch, sources):
            return [*members, Rekeyer(*shared, config.group, [*sources, config.ingest_topic])]
        if sources:
            members.append(PartitionAssembler(*shared, config.group, sources))
        return [*members, Rekeyer(*shared, f"{config.group}.http", [config.ingest_topic])]


def _keys_have_moved(watch: TopicWatch, sources: list[str]) -> bool:
    """With more partitions a key hashes to another, so the traces then open continue elsewhere."""
    grown = [topic for topic in sources if watch.topics[topic].partitions > watch.spread[topic]]
    if grown:
        logger.warning(
            "the keyed topic has gained partitions, so it is re-keyed until `tracegrade adopt`",
            extra={"topics": grown},
        )
    return bool(grown)
