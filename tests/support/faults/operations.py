"""What operators do to an installation, on a broker with stock limits and a database with a small disk."""

import asyncio
import contextlib
import json
import os
import shutil
import time

import asyncpg
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewPartitions

from tests.support.faults.installation import MAIN_TOPIC, Installation
from tests.support.kafka import Kafka, create_topic, delete_topic, kafka_admin
from tests.support.postgres import Postgres, psql
from tests.support.process import run
from tracegrade.core.pipeline.clock import source_name

REKEY_TOPIC = "tracegrade.rekey"
STOCK_RECORD_BYTES = 1_048_588
DELETIONS = "SELECT count(*) FROM dead_letters WHERE reason LIKE 'the topic was deleted%'"
_PATIENCE_SECONDS = 600


class PostgresOnSmallDisk(Postgres):
    """Its data and write-ahead log are on a tmpfs, which only root may mount."""

    def __init__(self):
        super().__init__(max_wal_size="128MB")

    def prepare(self):
        self.disk = self.folder / "data"
        self.disk.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=768m,mode=700", "tmpfs", self.disk)
        shutil.chown(self.disk, "nobody")
        super().prepare()

    def fill(self):
        with (self.disk / "ballast").open("wb", buffering=0) as file, contextlib.suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, max(shutil.disk_usage(self.disk).free - 2**24, 1))
            file.seek(0, os.SEEK_END)
            while True:
                file.write(bytes(2**20))

    def make_room(self):
        (self.disk / "ballast").unlink()

    def __exit__(self, *failure):
        self.kill()
        if os.path.ismount(self.disk):
            run("umount", "--lazy", self.disk)
        super().__exit__(*failure)


class OperatedInstallation(Installation):
    """Nothing is deleted while it is the only copy of a trace, so no verdict may go missing."""

    FAULTS = (
        *Installation.FAULTS,
        "add_topic",
        "add_partition",
        "add_rekey_partition",
        "fail_over",
        "recreate_topic",
        "fill_disk",
        "run_another_configuration",
        "recreate_rekey_topic",
        "delete_topic",
    )
    WEIGHTS = (*Installation.WEIGHTS, 0.5, 2, 0.5, 2, 1, 1, 1.5, 0.5, 0.5)

    def __init__(self, stack, chance, quiet, sabotage):
        kafka = Kafka(settings={"message.max.bytes": STOCK_RECORD_BYTES})
        super().__init__(stack, chance, quiet, sabotage, kafka, PostgresOnSmallDisk())
        self._rekey_partitions = 4
        self._only_copy_before = {}  # offsets of the rekey topic, whose source has been deleted

    async def create_topics(self):
        """By hand, so ours too have the broker's limit."""
        await super().create_topics()
        await create_topic(self.kafka.address, REKEY_TOPIC, self._rekey_partitions)

    async def add_topic(self):
        """Traffic goes to it at once, and the consumers learn of it one after another."""
        topic = f"{MAIN_TOPIC}-{len(self.configured_topics)}"
        await self._create(topic)
        self.configured_topics.append(topic)
        for service in self.services[:3]:
            await self._restart(service, self.config())
            await asyncio.sleep(1)

    async def add_partition(self):
        topic = self.chance.choice(sorted(self.partitions))
        async with self.sending:
            self.partitions[topic] += 1
            await self._grow(topic, self.partitions[topic])

    async def add_rekey_partition(self):
        self._rekey_partitions = len(await self._ends(REKEY_TOPIC)) + 1
        await self._grow(REKEY_TOPIC, self._rekey_partitions)

    async def delete_topic(self):
        if len(self.partitions) == 1:
            await self.add_topic()
        topic = self.chance.choice(sorted(self.partitions.keys() - {MAIN_TOPIC}))
        async with self.sending:
            del self.partitions[topic]
        await self._until(f"({DELETIONS}) = {self.deletions}")
        unread = (
            "SELECT source, read_to FROM watermarks WHERE source NOT IN (SELECT source FROM start_offsets)"
        )
        await self._until_past(unread, await self._ends(topic))
        self._only_copy_before = await self._ends(REKEY_TOPIC)
        await delete_topic(self.kafka.address, topic)
        self.deletions += 1
        return topic

    async def recreate_topic(self):
        await self._create(await self.delete_topic())

    async def recreate_rekey_topic(self):
        await self._until(f"({DELETIONS}) = {self.deletions}")
        await self._until_past("SELECT stream, resume FROM checkpoints", self._only_copy_before)
        self._only_copy_before = {}
        await delete_topic(self.kafka.address, REKEY_TOPIC, wait=False)
        self.deletions += 1
        await create_topic(self.kafka.address, REKEY_TOPIC, self._rekey_partitions)

    async def fail_over(self):
        """For a while every connection lands on a server that only reads."""
        elsewhere = self.postgres.url.removesuffix("postgres") + "template1"
        for statement in (
            "ALTER DATABASE postgres SET default_transaction_read_only = on",
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'postgres'",
            f"SELECT pg_sleep({self.chance.uniform(2, 8)})",
            "ALTER DATABASE postgres RESET default_transaction_read_only",
        ):
            await asyncio.to_thread(psql, elsewhere, statement)

    async def fill_disk(self):
        def refusals():
            return self.postgres.log.count("No space left on device")

        before = refusals()
        await asyncio.to_thread(self.postgres.fill)  # a sender that stalls in mid-trace makes late spans
        deadline = time.monotonic() + 10
        while refusals() == before and time.monotonic() < deadline:
            await asyncio.sleep(0.5)
        await asyncio.sleep(self.chance.uniform(1, 4))
        await asyncio.to_thread(self.postgres.make_room)
        self.refused_writes += refusals() - before
        await asyncio.sleep(1)  # a server that has panicked is still on its way down
        await self._until("true")

    async def run_another_configuration(self):
        """One replica keeps it, until the next change reaches them all."""
        extra = {"graders": ["no-apology"], "sampling": {"rate": self.chance.random()}}
        config = json.loads(self.config(other=extra))
        config["assembly"] |= {"quiet": self.quiet + 2, "buffer": "64MiB"}
        config["retention"] = {"samples": "1s"}
        await self._restart(self.chance.choice(self.services[:3]), json.dumps(config))

    async def _restart(self, service, config):
        await asyncio.to_thread(service.stop)
        service.config_path.write_text(config)
        service.start()

    async def _create(self, topic):
        partitions = self.chance.randint(1, 3)
        await create_topic(self.kafka.address, topic, partitions)
        self.partitions[topic] = partitions

    async def _grow(self, topic, partitions):
        async with kafka_admin(self.kafka.address) as admin:
            await admin.create_partitions({topic: NewPartitions(partitions)})
        while len(await self._ends(topic)) < partitions:
            await asyncio.sleep(0.2)

    async def _ends(self, topic):
        async with kafka_admin(self.kafka.address) as admin:
            [description] = await admin.describe_topics([topic])
        partitions = [TopicPartition(topic, each["partition"]) for each in description["partitions"]]
        async with AIOKafkaConsumer(bootstrap_servers=self.kafka.address) as consumer:
            return {source_name(*p): end for p, end in (await consumer.end_offsets(partitions)).items()}

    async def _until_past(self, query, ends):
        """`query` gives each partition's name and how far it has come."""
        for name, end in ends.items():
            if end:
                await self._until(
                    f"EXISTS (SELECT FROM ({query}) t (name, at) WHERE name = '{name}' AND at >= {end})"
                )

    async def _until(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if self.postgres.process.poll() is not None:  # it could not recover on a full disk
                await asyncio.to_thread(self.postgres.start)
            with contextlib.suppress(OSError, asyncpg.PostgresError):
                db = await asyncpg.connect(self.postgres.url)
                try:
                    if await db.fetchval(f"SELECT {condition}"):
                        return
                finally:
                    await db.close()
            await self.revive()
            await asyncio.sleep(0.5)
        raise TimeoutError(f"it never came about that {condition}")
