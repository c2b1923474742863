"""Kafka as the transport: where HTTP requests go, and which consumers run."""

import asyncio
import logging
from collections.abc import Sequence

from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.connection import ensure_own_topics, kafka_broker, partition_counts
from tracegrade.adapters.kafka.producer import publish_all
from tracegrade.core.errors import Unavailable
from tracegrade.features.intake import metrics
from tracegrade.features.intake.assembling import PartitionAssembler
from tracegrade.features.intake.group import GroupMember
from tracegrade.features.intake.rekey import Rekeyer
from tracegrade.features.loops import rest
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)


class KafkaTransport:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._config = runtime.config.kafka
        self.broker: KafkaBroker = kafka_broker(self._config, runtime.settings)
        self.ready = False

    async def connect(self) -> None:
        try:
            await self.broker.start()
            await ensure_own_topics(self.broker, self._config)
        except BaseException:
            await self.broker.stop()
            raise
        self.ready = True

    async def close(self) -> None:
        if self.ready:
            await self.broker.stop()

    async def accept(self, payloads: Sequence[bytes]) -> None:
        """Returns once every in-sync replica has the payloads."""
        if not self.ready:
            raise Unavailable("not connected to Kafka yet")
        try:
            await publish_all(self.broker, self._config.ingest_topic, ((None, each) for each in payloads))
        except KafkaError as error:
            raise Unavailable(f"Kafka did not take the request: {type(error).__name__}") from error

    async def consume(self, stop: asyncio.Event) -> None:
        """Runs until `stop`, or until a missing source topic appears and the consumers must be made anew."""
        config = self._config
        present = await self._present_topics()
        missing = sorted(set(config.source_topics) - set(present))
        metrics.MISSING_TOPICS.set(len(missing))
        if missing:
            logger.error(
                "waiting for source topics that do not exist; check kafka.topics", extra={"topics": missing}
            )
        leave = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            for member in self._members(present):
                tasks.create_task(member.run(leave))
            while missing and not stop.is_set() and await self._present_topics() == present:
                await rest(stop, 2)
            if not missing:
                await stop.wait()
            leave.set()

    def _members(self, sources: list[str]) -> list[GroupMember]:
        runtime, broker, config = self._runtime, self.broker, self._config
        members: list[GroupMember] = [
            PartitionAssembler(runtime, broker, f"{config.group}.assemble", [config.rekey_topic])
        ]
        if not config.keyed:
            return [*members, Rekeyer(runtime, broker, config.group, [*sources, config.ingest_topic])]
        if sources:
            members.append(PartitionAssembler(runtime, broker, config.group, sources))
        return [*members, Rekeyer(runtime, broker, f"{config.group}.http", [config.ingest_topic])]

    async def _present_topics(self) -> list[str]:
        existing = await partition_counts(self.broker)
        return [topic for topic in self._config.source_topics if topic in existing]
