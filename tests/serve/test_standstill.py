"""Whatever stops a loop, /readyz and a metric name it, and the loop resumes by itself."""

import asyncio
import json

from tests.serve.common import APOLOGIES, graded, kafka_section, whole
from tests.support.kafka import Kafka, create_topic, produce
from tests.support.marks import slow
from tests.support.postgres import psql
from tests.support.score_stores import JsonReceiver
from tests.support.service import Service
from tests.support.waiting import eventually, eventually_async
from tracegrade.features.loops import Pulses
from tracegrade.serve.supervision import repeat

QUICK = "assembly: {quiet: 1s}" + APOLOGIES


async def test_a_repeated_chore_that_fails_or_hangs_stands_still():
    now, stop, mended = [0.0], asyncio.Event(), asyncio.Event()
    pulses = Pulses(lambda: now[0])

    async def failing():
        if not mended.is_set():
            raise ConnectionRefusedError

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(repeat(pulses, "failing", failing, 0.01, stop))
        tasks.create_task(repeat(pulses, "hanging", mended.wait, 0.01, stop, within=30))
        await asyncio.sleep(0)
        now[0] = 31
        found = {each.loop: each.cause for each in pulses.standstills()}
        mended.set()
        await eventually_async(lambda: not pulses.standstills())
        stop.set()
    assert found == {"failing": "database", "hanging": "hung"}


@slow
def test_a_failing_search_for_topics_is_named_and_turns_no_trace_away(database_url, tmp_path):
    config = """
graders: {polite: {type: contains, text: sorry, negate: true}}
monitors: {support: {graders: [polite], topics: true}}
"""
    records = [{"user_id": f"u{n}", "input": f"Where is parcel {n}?", "output": "Near."} for n in range(500)]
    with Service(config, database_url, env={"TRACEGRADE_VECTORS": str(tmp_path)}) as service:
        service.post("/v1/records", json.dumps(records).encode())
        eventually(lambda: service.metric("tracegrade_standstill_seconds", loop="topics"), 120)
        status, text = service.get("/readyz")
        assert status == 200 and "topics stands still: TRACEGRADE_VECTORS" in text


@slow
def test_a_sink_that_is_down_is_named_and_turns_no_trace_away(database_url):
    with JsonReceiver() as store:
        store.script = lambda body: (503, {})
        config = f"""
events: {{phoenix: {{url: "{store.url}"}}}}
graders: {{polite: {{type: contains, text: sorry, negate: true}}}}
monitors: {{support: {{graders: [polite]}}}}
"""
        with Service(config, database_url) as service:
            service.post("/v1/records", b'{"input": "Where is my parcel?", "output": "Near."}')
            eventually(lambda: service.metric("tracegrade_standstill_seconds", loop="phoenix events"), 120)
            status, text = service.get("/readyz")
            assert status == 200 and "events.phoenix.url answered 503" in text


@slow
async def test_a_database_that_answers_but_refuses_the_work_is_named(kafka, database_url):
    topic = await create_topic(kafka, partitions=1)
    with Service(kafka_section(topic) + QUICK, database_url, kafka) as service:
        psql(database_url, "ALTER TABLE samples ADD CONSTRAINT refused CHECK (false)")
        await produce(kafka, topic, whole("held", 5))
        eventually(lambda: service.metric("tracegrade_standstill_seconds", cause="database"))
        status, text = service.get("/readyz")
        assert status == 503 and ".assemble stands still: PostgreSQL failed with CheckViolation" in text
        assert (service.get("/healthz")[0], service.metric("tracegrade_database_up")) == (200, 1)
        psql(database_url, "ALTER TABLE samples DROP CONSTRAINT refused")
        graded(service, 5, 0)
        eventually(lambda: service.get("/readyz")[0] == 200)


@slow
async def test_a_broker_that_goes_away_is_named(database_url):
    with Kafka() as kafka:
        topic = await create_topic(kafka.address, partitions=1)
        with Service(kafka_section(topic) + QUICK, database_url, kafka.address) as service:
            await produce(kafka.address, topic, whole("before", 5))
            graded(service, 5, 0)
            kafka.kill()
            eventually(lambda: service.metric("tracegrade_standstill_seconds", cause="kafka"))
            assert (service.get("/readyz")[0], service.get("/healthz")[0]) == (503, 200)
            kafka.start()
            await produce(kafka.address, topic, whole("after", 5))
            graded(service, 10, 0)
            eventually(lambda: service.get("/readyz")[0] == 200)
            assert service.get("/api/dead-letters")[1] == "[]"
