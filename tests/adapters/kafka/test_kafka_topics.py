import asyncio
import os

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from pydantic import ValidationError

from tests.support.kafka import create_topic, produce, read_topic, unique
from tests.support.waiting import eventually_async
from tracegrade.adapters.environment import read_settings
from tracegrade.adapters.kafka.connection import ensure_own_topics, kafka_broker, partition_counts
from tracegrade.core.config.kafka import KafkaConfig
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.serve.connections import check_connections


@pytest.fixture
async def broker(kafka):
    async with kafka_broker(KafkaConfig(), read_settings(kafka_bootstrap_servers=kafka)) as connected:
        yield connected


async def own_partitions(broker, config):
    async def known():
        counts = await partition_counts(broker)
        return set(config.own_topics) <= set(counts) and [counts[name] for name in config.own_topics]

    return await eventually_async(known)


async def test_own_topics_match_the_source_and_take_large_records(kafka, broker):
    source = await create_topic(kafka, partitions=6)
    config = KafkaConfig(group=unique("g"), topics=[source], rekey_retention="2h")
    await asyncio.gather(ensure_own_topics(broker, config), ensure_own_topics(broker, config))
    assert await own_partitions(broker, config) == [6, 6]
    assert await ensure_own_topics(broker, config) == []

    resource = ConfigResource(ConfigResourceType.TOPIC, f"{config.group}.rekey")
    [answer] = await broker.config.admin_client.describe_configs([resource])
    assert ("retention.ms", "7200000") in [entry[:2] for entry in answer.resources[0][-1]]
    await broker.publish(os.urandom(15 * 2**20), config.ingest_topic, timestamp_ms=1)
    [record] = await read_topic(kafka, config.ingest_topic)
    assert len(record.value) == 15 * 2**20
    assert record.timestamp > 1, "the broker's clock stamps it"


async def test_a_missing_source_topic_is_never_created(kafka, broker):
    config = KafkaConfig(group=unique("g"), topics=[unique("misspelt")])
    await ensure_own_topics(broker, config)
    subscriber = broker.subscriber(*config.topics, group_id=config.group, auto_offset_reset="earliest")
    with pytest.raises(TimeoutError):  # it keeps asking the broker about the topic
        await asyncio.wait_for(subscriber.start(), 1)
    assert await own_partitions(broker, config) == [4, 4]
    assert config.topics[0] not in await partition_counts(broker)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
async def test_every_codec_is_read(kafka, broker, codec):
    topic = await create_topic(kafka, partitions=1, configs={"compression.type": codec})
    await produce(kafka, topic, [b"span " * 1000])  # so the broker's own Java codec compresses it
    subscriber = broker.subscriber(topic, auto_offset_reset="earliest")
    await subscriber.start()
    assert (await subscriber.get_one(timeout=30)).body == b"span " * 1000


async def test_check_names_each_fix_and_creates_nothing(kafka, broker, database_url):
    group, source, absent = unique("g"), await create_topic(kafka), unique("absent")
    await create_topic(kafka, f"{group}.rekey", configs={"cleanup.policy": "compact"})
    config = Config(kafka={"group": group, "topics": [source, absent]})
    checks = await check_connections(
        config, read_settings(kafka_bootstrap_servers=kafka, database_url=database_url)
    )
    assert {check.name: check.ok for check in checks} == {
        "postgresql": True,
        "kafka": True,
        f"topic {source}": True,
        f"topic {absent}": False,
        f"topic {group}.rekey": False,
        f"topic {group}.ingest": True,
    }
    assert checks[4].detail == "set cleanup.policy=delete: its records have no keys"
    assert not {absent, f"{group}.ingest"} & set(await partition_counts(broker))


async def test_a_refused_creation_says_why(broker):
    with pytest.raises(BadInput, match=r"cannot create the Kafka topic .*replication factor"):
        await ensure_own_topics(broker, KafkaConfig(group=unique("g"), replication=3))


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"keyed": True, "topics": ["a", "b"]}, "exactly one"),
        ({"keyed": True, "logs_topics": ["logs"]}, "exactly one"),
        ({"topics": ["a"], "verdicts_topic": "a"}, "named twice"),
        ({"topics": ["g.rekey"], "group": "g"}, "named twice"),
        ({"topics": ["has space"]}, "pattern"),
        ({"security": {"password": "hunter2"}}, "Extra inputs"),
        ({"security": {"username": "u"}}, "does not go with"),
        ({"security": {"sasl": "PLAIN"}}, "needs `username`"),
        ({"security": {"sasl": "OAUTHBEARER"}}, "either `token_url` or `token_file`"),
        ({"security": {"sasl": "AWS_MSK_IAM"}}, "needs `region`"),
        ({"security": {"tls": False, "ca_file": "ca.pem"}}, "unused"),
    ],
)
def test_contradictions_are_refused(section, complaint):
    with pytest.raises(ValidationError, match=complaint):
        KafkaConfig.model_validate(section)
