"""The connection to Kafka, and the topics that tracegrade owns."""

import logging
import re
from collections.abc import Iterator
from functools import partial

import aiokafka.client
from aiokafka.admin import NewTopic
from aiokafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    for_code,
)
from aiokafka.protocol.metadata import MetadataRequest
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.credentials import broker_security, token_provider
from tracegrade.core.config.kafka import KafkaConfig
from tracegrade.core.errors import BadInput
from tracegrade.core.settings import Settings

MAX_RECORD_BYTES = 16 * 2**20
_CAPPED_RECORD_BYTES = (8 * 2**20, 2 * 2**20)
_FEWEST_PARTITIONS = 4
_SETTING_REFUSED = (PolicyViolationError, InvalidConfigurationError, InvalidRequestError)

# aiokafka has no `allow.auto.create.topics`, so merely asking about a misspelt source topic would create it.
# This private name is the only way to stop that, and it holds for every aiokafka client in the process.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)

log = logging.getLogger(__name__)


def bootstrap_servers(settings: Settings) -> list[str]:
    servers = (settings.kafka_bootstrap_servers or "").replace(",", " ").split()
    if not servers or not all(
        re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?", server) for server in servers
    ):
        raise BadInput("set TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS to host:port[,host:port], with no scheme")
    return servers


def kafka_broker(config: KafkaConfig, settings: Settings) -> KafkaBroker:
    """Not yet connected. Raises BadInput if a certificate or secret cannot be read."""
    return KafkaBroker(
        bootstrap_servers(settings),
        client_id="tracegrade",
        security=broker_security(config.security, settings),
        sasl_oauth_token_provider=token_provider(config.security, settings),
        allow_auto_create_topics=False,
        metadata_max_age_ms=30_000,
        acks="all",
        # Assembly drops repeats anyway, and aiokafka's idempotent producer never recovers from a failed batch.
        enable_idempotence=False,
        max_request_size=MAX_RECORD_BYTES,
        logger=None,  # FastStream would log a line for every batch
    )


async def partition_counts(broker: KafkaBroker) -> dict[str, int]:
    """Every topic that these credentials can see."""
    topics = await broker.config.admin_client.describe_topics()  # naming topics here would create them
    return {topic["topic"]: len(topic["partitions"]) for topic in topics}


async def ensure_own_topics(broker: KafkaBroker, config: KafkaConfig, *, dry_run: bool = False) -> list[str]:
    """Creates those of our topics that are absent, and returns their names. The broker must be connected."""
    existing = await partition_counts(broker)
    absent = [name for name in config.own_topics if name not in existing]
    if not absent:
        return []
    admin = broker.config.admin_client
    partitions = config.partitions or max(
        _FEWEST_PARTITIONS, *(existing.get(name, 0) for name in [*config.source_topics, config.rekey_topic])
    )
    replication = config.replication or min(3, len((await admin.describe_cluster())["brokers"]))
    for name in absent:
        await _create(broker, NewTopic(name, partitions, replication), config, dry_run=dry_run)
    return absent


async def _create(broker: KafkaBroker, topic: NewTopic, config: KafkaConfig, *, dry_run: bool) -> None:
    wanted = topic_settings(topic.name, config)
    for topic.topic_configs in _concessions(wanted):
        response = await broker.config.admin_client.create_topics([topic], validate_only=dry_run)
        [(_, code, message)] = response.topic_errors
        if for_code(code) is TopicAlreadyExistsError:  # another replica has won
            return
        if not code:
            if not dry_run:
                details = {"topic": topic.name, "partitions": topic.num_partitions}
                log.info("created a Kafka topic", extra=details | {"settings": topic.topic_configs})
            return
        if for_code(code) not in _SETTING_REFUSED:
            break
    raise BadInput(
        f"cannot create the Kafka topic {topic.name}: {message or for_code(code).__name__} "
        f"Allow it, or create the topic yourself with {wanted}"
    )


def _concessions(wanted: dict[str, str]) -> Iterator[dict[str, str]]:
    """Managed services cap or forbid some settings. Retention is never given up: the topics hold raw spans."""
    if not wanted:
        yield wanted
        return
    optional = ["segment.ms", "message.timestamp.type", "cleanup.policy"]
    for size in (MAX_RECORD_BYTES, *_CAPPED_RECORD_BYTES, None):
        for count in range(len(optional) + 1):
            settings = wanted | {"max.message.bytes": str(size)}
            dropped = optional[:count] + ([] if size else ["max.message.bytes"])
            yield {key: value for key, value in settings.items() if key not in dropped}


def topic_settings(topic: str, config: KafkaConfig) -> dict[str, str]:
    if topic == config.verdicts_topic:
        return {}  # it holds no raw spans, and its readers are the user's: the broker's defaults apply
    return {
        "cleanup.policy": "delete",
        "message.timestamp.type": "LogAppendTime",
        "max.message.bytes": str(MAX_RECORD_BYTES),
        "retention.ms": str(round(config.rekey_retention * 1000)),
        # Only closed segments expire, and by default one stays open for a week.
        "segment.ms": str(round(max(config.rekey_retention / 6, 600) * 1000)),
    }
