"""Publishes verdicts to `kafka.verdicts_topic`: one JSON object each, keyed by trace id."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from aiokafka.errors import KafkaError

from tracegrade.adapters.kafka.connection import ensure_own_topics, kafka_broker
from tracegrade.core.config.kafka import KafkaConfig
from tracegrade.core.errors import Unavailable
from tracegrade.core.pipeline.events import VerdictEvent
from tracegrade.core.settings import Settings

_CLOSE_SECONDS = 3


class KafkaSink:
    """It has a producer of its own, so that a stuck topic takes no buffer from the pipeline's."""

    def __init__(self, config: KafkaConfig, settings: Settings) -> None:
        self._config = config
        self._broker = kafka_broker(config, settings)
        self._connected = False

    async def close(self) -> None:
        with suppress(TimeoutError):  # what is unsent is still in the outbox
            await asyncio.wait_for(self._broker.stop(), _CLOSE_SECONDS)

    async def send(self, events: Sequence[VerdictEvent]) -> int:
        topic, publish = self._config.verdicts_topic or "", self._broker.publish
        try:
            if not self._connected:
                await self._connect()
            sent = [
                await publish(_as_json(event), topic, key=event.trace_id.encode(), no_confirm=True)
                for event in events
            ]
            await asyncio.gather(*sent)
        except KafkaError as error:
            raise Unavailable(f"Kafka did not take verdicts for {topic}: {type(error).__name__}") from error
        return 0

    async def _connect(self) -> None:
        try:
            await self._broker.connect()
            await ensure_own_topics(self._broker, self._config)
        except BaseException:
            await self.close()
            raise
        self._connected = True


def _as_json(event: VerdictEvent) -> bytes:
    fields = msgspec.structs.asdict(event)
    del fields["missing_since"]
    return msgspec.json.encode({"id": event.id, **fields, "time": datetime.fromtimestamp(event.time, UTC)})
