"""`check --connect`: tries the database and Kafka as the service would, and says what to fix.

It creates no table and no topic.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import ExitStack

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import collect_hosts
from aiokafka.errors import KafkaError
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.connection import (
    bootstrap_servers,
    ensure_own_topics,
    kafka_broker,
    partition_counts,
    topic_settings,
)
from tracegrade.adapters.kafka.credentials import broker_security, token_provider
from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.diagnosis import Diagnosis, diagnose
from tracegrade.adapters.store.local.binaries import OLDEST_MAJOR
from tracegrade.adapters.store.local.cluster import private_cluster
from tracegrade.core.config.kafka import KafkaConfig
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.settings import Settings
from tracegrade.core.traces.compiled import suggest
from tracegrade.core.traces.limits import MAX_FRAGMENT_BYTES
from tracegrade.features.rubrics.checkup import Check

_PATIENCE_SECONDS = 15


async def check_connections(config: Config, settings: Settings) -> list[Check]:
    database, kafka = await asyncio.gather(_check_database(settings), _check_kafka(config.kafka, settings))
    return [database, *kafka]


async def _check_database(settings: Settings) -> Check:
    with ExitStack() as stack:
        try:
            if settings.database_url:
                url, place = settings.database_url.get_secret_value(), "at TRACEGRADE_DATABASE_URL"
            elif settings.private_database:
                url, place = stack.enter_context(private_cluster(settings.home)), f"in {settings.home}"
            else:
                raise BadInput("set TRACEGRADE_DATABASE_URL: the private database is turned off")
        except (BadInput, Unavailable) as error:
            return Check("postgresql", False, str(error))
        try:
            db = await Database.connect(url)
        except (BadInput, Unavailable) as error:
            advice = "check the URL's host, port, user, password, database, sslmode and sslrootcert"
            return Check("postgresql", False, f"{error}; {advice}")
        stack.callback(db.close)
        found = await diagnose(db)
    fault = _database_fault(found)
    return Check("postgresql", fault is None, fault or f"PostgreSQL {found.major} {place}")


def _database_fault(found: Diagnosis) -> str | None:
    if found.major < OLDEST_MAJOR:
        return f"this is PostgreSQL {found.major}; use {OLDEST_MAJOR} or later"
    if found.encoding != "UTF8":
        return f"the database's encoding is {found.encoding}; create it with ENCODING 'UTF8'"
    if found.read_only:
        return "the database is read-only; point the URL at the primary"
    if not found.may_create:
        return (
            f"{found.role} may not create tables; make it the database's owner, or grant CREATE on the schema"
        )
    return None


async def _check_kafka(config: KafkaConfig, settings: Settings) -> list[Check]:
    if not settings.kafka_bootstrap_servers:
        return [
            Check("kafka", True, "not used: TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS is unset, so the inbox is")
        ]
    checks = []
    try:
        broker = kafka_broker(config, settings)
        await _reach_a_broker(config, settings)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await broker.connect()
                async for check in _inspect_cluster(broker, config):
                    checks.append(check)
        finally:
            await broker.stop()
    except (BadInput, Unavailable) as error:
        checks.append(Check("kafka", False, str(error)))
    except (KafkaError, TimeoutError) as error:
        checks.append(Check("kafka", False, f"{str(error) or 'no answer'}; {_advice(config)}"))
    return checks


def _advice(config: KafkaConfig) -> str:
    security = config.security
    speaking = f"{security.sasl or 'no SASL'} {'over' if security.uses_tls else 'without'} TLS"
    return (
        f"the port is open, so check that its listener expects {speaking} (kafka.security), that it accepts "
        "these credentials or this client certificate, and that the advertised addresses are reachable"
    )


async def _reach_a_broker(config: KafkaConfig, settings: Settings) -> None:
    """aiokafka reports all of these faults alike, as `Unable to bootstrap`."""
    context = broker_security(config.security, settings).ssl_context

    async def fault(host: str, port: int) -> str | None:
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(host, port, ssl=context), 5)
        except ssl.SSLCertVerificationError as error:
            return f"{host}:{port} is not trusted ({error.verify_message}); check kafka.security.ca_file"
        except (ssl.SSLError, ConnectionResetError, ConnectionAbortedError):
            return f"{host}:{port} refused the TLS handshake; check kafka.security.tls and cert_file"
        except (OSError, OverflowError) as error:
            reason = str(error) or "no answer"
            return f"cannot reach {host}:{port} ({reason}); check TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS"
        writer.transport.abort()
        return None

    hosts = collect_hosts(bootstrap_servers(settings), randomize=False)
    faults = await asyncio.gather(*(fault(host, port) for host, port, _ in hosts))
    if all(faults):
        raise Unavailable(faults[0])
    if tokens := token_provider(config.security, settings):
        try:
            await tokens.token()
        except KafkaError as error:
            raise Unavailable(f"{error.args[0]}; check kafka.security") from error


async def _inspect_cluster(broker: KafkaBroker, config: KafkaConfig) -> AsyncIterator[Check]:
    admin = broker.config.admin_client
    partitions = await partition_counts(broker)
    yield Check("kafka", True, f"connected; brokers: {len((await admin.describe_cluster())['brokers'])}")
    for topic in config.source_topics:
        if topic in partitions:
            yield Check(f"topic {topic}", True, f"partitions: {partitions[topic]}")
        else:
            known = [name for name in partitions if name not in config.own_topics and name[:2] != "__"]
            hint = f" ({suggest(topic, known)})" if 0 < len(known) <= 20 else ""
            fix = "create it, allow Describe and Read on it, or correct kafka.topics"
            yield Check(f"topic {topic}", False, f"not found{hint}; {fix}")
    for topic in config.own_topics:
        if topic in partitions:
            yield await _inspect_own_topic(broker, config, topic)
    try:
        for topic in await ensure_own_topics(broker, config, dry_run=True):
            yield Check(f"topic {topic}", True, "will be created at start-up")
    except BadInput as error:
        yield Check("own topics", False, str(error))
    try:
        await admin.list_consumer_group_offsets(config.group)
    except KafkaError as error:
        if not error.retriable:  # a new cluster elects its first coordinator only when asked
            yield Check(f"group {config.group}", False, f"{error}; allow Read on groups with this prefix")


async def _inspect_own_topic(broker: KafkaBroker, config: KafkaConfig, topic: str) -> Check:
    wanted = topic_settings(topic, config)
    [answer] = await broker.config.admin_client.describe_configs(
        [ConfigResource(ConfigResourceType.TOPIC, topic)]
    )
    [(refused, *_, entries)] = answer.resources
    if refused:
        return Check(f"topic {topic}", True, "exists; its settings cannot be read without DescribeConfigs")
    actual = {name: value for name, value, *_ in entries}
    if not wanted:
        return Check(f"topic {topic}", True, "exists")
    if "compact" in actual.get("cleanup.policy", ""):
        return Check(f"topic {topic}", False, "set cleanup.policy=delete: its records have no keys")
    limit = int(actual.get("max.message.bytes") or wanted["max.message.bytes"])
    if limit < MAX_FRAGMENT_BYTES:
        advice = f"if you can, set max.message.bytes={wanted['max.message.bytes']}"
        return Check(
            f"topic {topic}", True, f"exists; a span over {limit} bytes compressed is lost; {advice}"
        )
    return Check(f"topic {topic}", True, "exists")
