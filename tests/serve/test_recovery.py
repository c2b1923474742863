"""Faults, restores and floods, on real servers."""

import asyncio
import contextlib
import json
import os
import time

import psutil
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from tests.serve.common import APOLOGIES, answer, closings, counts, kafka_section
from tests.support.faults.installation import Installation
from tests.support.faults.operations import OperatedInstallation
from tests.support.faults.run import run_with_faults
from tests.support.kafka import create_topic, kafka_admin, produce
from tests.support.marks import slow
from tests.support.postgres import Postgres, psql
from tests.support.process import run
from tests.support.service import Service
from tests.support.spans import agent_spans, request, span, trace_id
from tests.support.waiting import eventually
from tracegrade.adapters.store.local.binaries import postgres_binaries


def traffic(numbers):
    return [{"value": request(agent_spans(n, answer(n))), "key": trace_id(n).encode()} for n in numbers]


@pytest.mark.timeout(600)
async def test_nothing_is_lost_or_counted_twice_through_every_kind_of_fault():
    report = await run_with_faults(traces=3000, faults=len(Installation.FAULTS), quiet=5, pause=1)
    assert set(report.faults) == set(Installation.FAULTS)
    assert report.problems == []


@slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(os.geteuid() != 0, reason="only root may mount the disk that is filled")
async def test_nor_through_what_operators_do():
    report = await run_with_faults(traces=10_000, faults=len(OperatedInstallation.FAULTS), operations=True)
    assert report.problems == []


@pytest.mark.parametrize("keyed", [False, True], ids=["unkeyed", "keyed"])
async def test_a_restored_database_catches_up_from_kafka(kafka, database_url, tmp_path, keyed):
    topic, backup = await create_topic(kafka), tmp_path / "backup"
    with Service(
        kafka_section(topic, keyed=keyed) + "assembly: {quiet: 1s}" + APOLOGIES, database_url, kafka
    ) as service:
        await produce(kafka, topic, traffic(range(100)))
        eventually(lambda: counts(service) == {"no-apology": (80, 20, 0, 0)})
        await produce(kafka, topic, traffic(range(100, 200)))
        run(postgres_binaries() / "pg_dump", "--file", backup, database_url)  # with traces open
        await produce(kafka, topic, traffic(range(200, 300)))
        eventually(lambda: counts(service) == {"no-apology": (240, 60, 0, 0)})

        service.stop()
        psql(database_url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        run(postgres_binaries() / "psql", "--no-psqlrc", "--file", backup, database_url)
        assert closings(database_url)["complete"] <= 200
        service.start()
        eventually(lambda: counts(service) == {"no-apology": (240, 60, 0, 0)})


async def test_a_rootless_flood_is_parked_and_real_traces_are_still_graded(kafka, database_url):
    topic = await create_topic(kafka)
    config = kafka_section(topic) + "assembly: {quiet: 500ms, buffer: 16MiB}" + APOLOGIES
    junk = {"openinference.span.kind": "LLM", "input.value": "x" * 10_000, "output.value": "never finished"}
    with Service(config, database_url, kafka) as service:
        for wave in range(10):
            flood = [request([span((wave, n), 2, 1, junk)]) for n in range(250)]
            await produce(kafka, topic, flood + traffic(range(10 * wave, 10 * wave + 10)))
            await asyncio.sleep(0.6)
        eventually(lambda: counts(service)["no-apology"][:2] == (80, 20))
        assert service.metric("tracegrade_buffer_bytes") <= 16 * 2**20
        assert closings(database_url) == {"complete": 100}  # the 25 MB of the flood are parked


async def test_records_that_expired_unread_are_reported(kafka, database_url):
    topic = await create_topic(kafka, partitions=1)
    with Service(
        kafka_section(topic) + "assembly: {quiet: 500ms}" + APOLOGIES, database_url, kafka
    ) as service:
        await produce(kafka, topic, traffic(range(5)))
        eventually(lambda: counts(service) == {"no-apology": (4, 1, 0, 0)})
        service.stop()
        await produce(kafka, topic, traffic(range(5, 15)))
        async with kafka_admin(kafka) as admin:
            await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(10)})
        service.start()
        eventually(lambda: counts(service) == {"no-apology": (8, 2, 0, 0)})
        [letter] = json.loads(service.get("/api/dead-letters")[1])
        assert "deleted 5 records" in letter["reason"]


async def test_a_compressed_backlog_larger_than_the_buffer_is_graded_whole(kafka, database_url):
    topic, start = await create_topic(kafka), time.time() - 3600
    records = [
        {
            "value": request(agent_spans(n, answer(n) + " again" * 20_000)),
            "timestamp_ms": int((start + n) * 1000),
        }
        for n in range(1500)
    ]
    await produce(kafka, topic, records, compression_type="zstd")
    with Service(
        kafka_section(topic) + "assembly: {buffer: 96MiB}" + APOLOGIES, database_url, kafka
    ) as service:
        eventually(lambda: sum(counts(service)["no-apology"]) == 1500)
        assert closings(database_url) == {"complete": 1500}


def test_a_silent_database_is_noticed_like_a_dead_one():
    with Postgres() as postgres, Service(APOLOGIES, postgres.url) as service:
        server = psutil.Process(postgres.process.pid)
        server.suspend()
        frozen = [server, *server.children()]
        try:
            for process in frozen:
                process.suspend()
            assert service.post("/v1/records", b'{"output": "x"}')[0] == 503
            eventually(lambda: service.get("/readyz")[0] == 503)
        finally:
            for process in frozen:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()
        eventually(lambda: service.post("/v1/records", b'{"output": "x"}')[0] == 200)
        eventually(lambda: counts(service) == {"no-apology": (1, 0, 0, 0)})
