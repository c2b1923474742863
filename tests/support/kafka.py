"""One Apache Kafka node in KRaft mode, and ways to fill and read its topics."""

import uuid
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from tests.support.process import TOOLS, MissingTool, Server, free_port, run, tool
from tests.support.waiting import eventually_async


class Kafka(Server):
    """`address` is the plain listener. Like a stock broker, it creates any topic that a client asks about.

    `listeners` adds others as {name: protocol}, found in `addresses`; `settings` go into server.properties.
    """

    def __init__(self, listeners=None, settings=None, format_options=(), heap="400m"):
        super().__init__()
        self.protocols = {"PLAIN": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in self.protocols} | {
            "PLAIN": self.address
        }
        self.settings, self.format_options, self.heap = settings or {}, format_options, heap

    def prepare(self):
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAIN",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(map(":".join, self.protocols.items())),
            "log.dirs": self.folder / "data",
            "log.retention.ms": -1,  # tests backfill history with old timestamps
            "log.index.size.max.bytes": 2**18,
            "log.cleaner.dedupe.buffer.size": 2**22,
            "message.max.bytes": 2**24,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 500,
        } | self.settings
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        cluster = ["--cluster-id", "dHJhY2VncmFkZS10ZXN0cw", "--config", properties]
        run(*self._java(), "kafka.tools.StorageTool", "format", *cluster, *self.format_options)

    def command(self):
        return [*self._java(), "kafka.Kafka", self.folder / "server.properties"]

    def start(self, wait=True):
        self._starts = self._times_started() + 1
        super().start(wait)

    def is_ready(self):
        return self._times_started() == self._starts

    def _times_started(self):
        return self.log.count("Kafka Server started") if (self.folder / "log").exists() else 0

    def _java(self):
        if not any(TOOLS.glob("kafka/kafka_*.jar")):
            raise MissingTool("Kafka is not installed: run `make tools`")
        return [
            *(tool("java"), f"-Xmx{self.heap}", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            *("-cp", TOOLS / "kafka/*"),
        ]


def unique(prefix):
    """A topic or group name that no other test on the broker has."""
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


@asynccontextmanager
async def kafka_admin(bootstrap):
    admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap)
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


async def create_topic(bootstrap, name=None, partitions=4, configs=None):
    """Returns the topic's name."""
    name = name or unique("spans")
    async with kafka_admin(bootstrap) as admin:
        await admin.create_topics([NewTopic(name, partitions, 1, topic_configs=configs)])

        async def listed():
            return name in await admin.list_topics()

        await eventually_async(listed)
    return name


async def delete_topic(bootstrap, name, wait=True):
    async with kafka_admin(bootstrap) as admin:
        await admin.delete_topics([name])

        async def gone():
            return not wait or name not in await admin.list_topics()

        await eventually_async(gone)


async def produce(bootstrap, topic, records, **producer_options):
    """Each record is a value, or the keyword arguments of `send` (value, key, partition, timestamp_ms)."""
    options = {"acks": "all", "max_request_size": 2**24} | producer_options
    async with AIOKafkaProducer(bootstrap_servers=bootstrap, **options) as producer:
        sent = [
            await producer.send(topic, **(record if isinstance(record, dict) else {"value": record}))
            for record in records
        ]
        for acknowledgement in sent:
            await acknowledgement


async def read_topic(bootstrap, topic):
    """Every record that the topic holds now."""
    async with kafka_admin(bootstrap) as admin:
        [description] = await admin.describe_topics([topic])
    partitions = [TopicPartition(topic, each["partition"]) for each in description["partitions"]]
    records = []
    async with AIOKafkaConsumer(bootstrap_servers=bootstrap, auto_offset_reset="earliest") as consumer:
        consumer.assign(partitions)
        for partition, end in (await consumer.end_offsets(partitions)).items():
            while await consumer.position(partition) < end:
                records += (await consumer.getmany(partition, timeout_ms=200)).get(partition, [])
    return records
