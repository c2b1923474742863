"""Long runs and wrong clocks on a real broker, with the default assembly settings."""

import asyncio
import json
import time

import pytest

from tests.serve.common import APOLOGIES, closings, counts, kafka_section
from tests.support.kafka import create_topic, produce
from tests.support.ledger import rows_at
from tests.support.marks import slow
from tests.support.service import Service
from tests.support.spans import agent_spans, model_call, request, span
from tests.support.waiting import eventually


def audit(service):
    return json.loads(service.get("/api/status")[1])["audit"]


async def test_agents_that_pause_or_work_for_hours_get_their_final_verdict(kafka, database_url):
    start = time.time() - 3 * 3600
    log = [
        (0, [model_call("pauses", 2, "Let me run the tests.")]),
        (1200, [model_call("pauses", 3, "I am sorry, I could not fix it."), span("pauses", 1)]),
        *((60 * n, [model_call("works", n + 2, "Working.")]) for n in range(120)),
        (7200, [model_call("works", 200, "I am sorry, I could not fix it."), span("works", 1)]),
        (10, agent_spans("root never reports", parent=99)),
        (10_000, [model_call("still running", 2, "Testing.", asks_for_tool=True)]),
    ]
    topic = await create_topic(kafka, partitions=1)
    records = [
        {"value": request(spans), "timestamp_ms": round((start + at) * 1000)}
        for at, spans in sorted(log, key=lambda entry: entry[0])
    ]
    await produce(kafka, topic, records)
    with Service(kafka_section(topic) + APOLOGIES, database_url, kafka) as service:
        eventually(lambda: counts(service) == {"no-apology": (1, 2, 0, 0)})
        assert closings(database_url) == {"complete": 2, "rootless": 1}
        eventually(lambda: sum(each["open"] for each in audit(service)) == 1)
        assert {each["gap"] for each in audit(service)} == {0}
        assert service.metric("tracegrade_audit_gap") == 0


@slow
async def test_a_restart_in_mid_run_keeps_the_clock_of_a_producer_that_is_hours_behind(kafka, database_url):
    topic = await create_topic(kafka, partitions=1)

    async def send(*spans):
        stamp = round((time.time() - 3 * 3600) * 1000)
        await produce(kafka, topic, [{"value": request(spans), "key": b"k", "timestamp_ms": stamp}])

    config = kafka_section(topic, keyed=True) + "assembly: {quiet: 3s}" + APOLOGIES
    with Service(config, database_url, kafka) as service:
        await send(model_call("run", 2, "Looking."), *agent_spans("before"))
        eventually(lambda: counts(service) == {"no-apology": (1, 0, 0, 0)})
        service.stop()
        await send(*agent_spans("meanwhile"))
        service.start()
        eventually(lambda: counts(service) == {"no-apology": (2, 0, 0, 0)})
        await send(model_call("run", 3, "I am sorry, I could not fix it."), span("run", 1))
        eventually(lambda: counts(service) == {"no-apology": (2, 1, 0, 0)})
    assert min(dated for dated, _ in rows_at(database_url, True)) > time.time() - 3600


@slow
@pytest.mark.parametrize("keyed", [False, True], ids=["unkeyed", "keyed"])
async def test_a_first_backlog_from_a_producer_that_is_hours_behind_closes_no_run(kafka, database_url, keyed):
    topic = await create_topic(kafka, partitions=1)

    async def send(*spans):
        stamp = round((time.time() - 3 * 3600) * 1000)
        await produce(kafka, topic, [{"value": request(spans), "key": b"k", "timestamp_ms": stamp}])

    await send(model_call("busy", 2, "Looking."), model_call("paused", 2, "Looking."), *agent_spans("whole"))
    with Service(kafka_section(topic, keyed=keyed) + APOLOGIES, database_url, kafka) as service:
        eventually(lambda: counts(service) == {"no-apology": (1, 0, 0, 0)})
        await send(model_call("busy", 3, "I am sorry."), span("busy", 1))
        await asyncio.sleep(40)  # past the wait for a sign of life
        await send(model_call("paused", 3, "I am sorry."), span("paused", 1))
        eventually(lambda: counts(service) == {"no-apology": (1, 2, 0, 0)})
