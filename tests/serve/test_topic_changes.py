"""Operators add partitions, and add, delete and recreate topics. What Kafka still holds is graded once."""

import json
import time

import pytest
from aiokafka.admin import NewPartitions

from tests.serve.common import APOLOGIES, closings, dead_letters, graded, kafka_section, reading, whole
from tests.support.kafka import create_topic, delete_topic, kafka_admin, produce, unique
from tests.support.ledger import rows_at
from tests.support.marks import slow
from tests.support.postgres import psql
from tests.support.service import Service
from tests.support.spans import agent_spans, request, trace_id
from tests.support.waiting import eventually

QUICK = "assembly: {quiet: 1s}" + APOLOGIES


async def add_partitions(kafka, topic, total):
    async with kafka_admin(kafka) as admin:
        await admin.create_partitions({topic: NewPartitions(total)})


def halves(count):
    """The model calls of failing traces, and their roots, which alone would be graded wrongly."""
    traces = [agent_spans(f"split{n}", "sorry", openinference_span_kind="AGENT") for n in range(count)]
    return [request(spans[:2]) for spans in traces], [request(spans[2:]) for spans in traces]


def into(partition, values):
    return [{"value": value, "key": b"k", "partition": partition} for value in values]


def gaps(database_url):
    return psql(
        database_url, "SELECT sum(abs(read - in_memory - finished - repeats - dead_letters)) FROM balances"
    )


@pytest.mark.parametrize("keyed", [False, pytest.param(True, marks=slow)], ids=["unkeyed", "keyed"])
async def test_a_new_partition_is_read_from_its_start_and_splits_no_trace(kafka, database_url, keyed):
    topic = await create_topic(kafka, partitions=1)
    await produce(kafka, topic, into(0, whole("skipped", 7)))
    with Service(kafka_section(topic, start="latest", keyed=keyed) + QUICK, database_url, kafka) as service:
        eventually(lambda: reading(service, topic))
        children, roots = halves(20)
        await produce(kafka, topic, into(0, children))
        await add_partitions(kafka, topic, 2)
        await produce(kafka, topic, into(1, roots + whole("new", 30)))
        graded(service, 30, 20)
        assert closings(database_url) == {"complete": 50}
        assert (dead_letters(service), gaps(database_url)) == ([], "0")


async def test_a_keyed_topic_changes_while_the_service_is_stopped(kafka, database_url):
    topic = await create_topic(kafka, partitions=1)
    with Service(kafka_section(topic, start="latest", keyed=True) + QUICK, database_url, kafka) as service:
        eventually(lambda: reading(service, topic))
        await produce(kafka, topic, into(0, [b"\n\xff", *whole("old", 20), request(agent_spans("open")[:2])]))
        graded(service, 20, 0)
        eventually(
            lambda: psql(database_url, f"SELECT resume FROM checkpoints WHERE stream = '{topic}:0'") == "21"
        )
        assert service.stop() == 0
        await delete_topic(kafka, topic)
        await create_topic(kafka, topic, partitions=2)
        await produce(kafka, topic, into(0, [b"\n\xff", *whole("new", 30)]) + into(1, whole("other", 5)))
        service.start()
        graded(service, 55, 0)
        letters = dead_letters(service)
        assert len(letters) == 3, "the bad record at offset 0 of each topic, and the deletion"
        assert sum("deleted" in each["reason"] and each["reason"].endswith(": 21") for each in letters) == 1
        assert gaps(database_url) == "0"


@slow
@pytest.mark.parametrize("keyed", [False, True], ids=["unkeyed", "keyed"])
@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
async def test_a_topic_is_made_again_at_once_and_outgrows_the_old(kafka, database_url, keyed, running):
    topic = await create_topic(kafka, partitions=2)
    with Service(kafka_section(topic, start="latest", keyed=keyed) + QUICK, database_url, kafka) as service:
        eventually(lambda: reading(service, topic))
        await produce(kafka, topic, into(0, whole("old", 20)))
        graded(service, 20, 0)
        if not running:
            service.stop()
        await delete_topic(kafka, topic)
        await create_topic(kafka, topic, partitions=1)
        await produce(kafka, topic, into(0, whole("new", 30)))
        if not running:
            service.start()
        graded(service, 50, 0)
        assert ["deleted" in each["reason"] for each in dead_letters(service)] == [True]


async def test_a_deleted_topic_stops_nothing_else_and_is_read_when_it_returns(kafka, database_url):
    kept, deleted = await create_topic(kafka, partitions=1), await create_topic(kafka, partitions=1)
    with Service(kafka_section(kept, topics=[kept, deleted]) + QUICK, database_url, kafka) as service:
        await produce(kafka, deleted, whole("old", 10))
        graded(service, 10, 0)
        await delete_topic(kafka, deleted)
        await produce(kafka, kept, whole("kept", 10))
        assert service.post("/v1/traces", whole("http", 1)[0], "application/x-protobuf")[0] == 200
        graded(service, 21, 0)
        assert service.metric("tracegrade_missing_topics") == 1
        await create_topic(kafka, deleted, partitions=1)
        await produce(kafka, deleted, whole("new", 15))
        graded(service, 36, 0)
        assert service.metric("tracegrade_missing_topics") == 0
        assert [each["position"].split()[0] for each in dead_letters(service)] == [deleted]


@slow
async def test_an_added_topics_history_is_graded_whole_and_in_its_own_minutes(kafka, database_url):
    live, added = await create_topic(kafka, partitions=1), await create_topic(kafka, partitions=2)
    start, count = time.time() - 3 * 3600, 1500
    history = [
        {
            "value": request(agent_spans(f"history{n}", question="w " * 6000)),
            "timestamp_ms": int((start + 7 * n) * 1000),
            "partition": n % 2,
        }
        for n in range(count)
    ]
    await produce(kafka, added, history)
    group = unique("g")

    def config(*topics):
        return (
            kafka_section(live, topics=topics, group=group)
            + "assembly: {quiet: 2s, buffer: 8MiB}"
            + APOLOGIES
        )

    children, roots = halves(20)
    with Service(config(live), database_url, kafka) as service:
        await produce(kafka, live, children + whole("first", 1))
        graded(service, 1, 0)
        service.stop()
        service.config_path.write_text(config(live, added))
        await produce(kafka, live, roots)
        service.start()
        graded(service, count + 1, 20)
    assert closings(database_url) == {"complete": count + 21}
    assert len({closed_at // 60 for closed_at, _ in rows_at(database_url)}) >= count * 7 // 60


@slow
@pytest.mark.parametrize("change", ["grown", "deleted"])
async def test_open_traces_survive_a_change_to_the_rekey_topic(kafka, database_url, change):
    topic, group = await create_topic(kafka, partitions=1), unique("g")
    children, roots = halves(20)
    with Service(kafka_section(topic, group=group) + QUICK, database_url, kafka) as service:
        await produce(kafka, topic, children + whole("before", 5))
        graded(service, 5, 0)
        if change == "grown":
            await add_partitions(kafka, f"{group}.rekey", 7)
        else:
            await delete_topic(kafka, f"{group}.rekey", wait=False)
        eventually(lambda: "topics have changed" in service.log)
        await produce(kafka, topic, roots + whole("after", 5))
        graded(service, 10, 20)
        assert closings(database_url) == {"complete": 30}


@slow
async def test_a_stall_that_outlasts_the_ledger_counts_nothing_twice(kafka, database_url):
    topic = await create_topic(kafka, partitions=1)
    config = kafka_section(topic, partitions=1) + QUICK
    with Service(config, database_url, kafka) as service:
        await produce(kafka, topic, [request(agent_spans("open")[:2]), *whole("done", 50)])
        graded(service, 50, 0)
        service.kill()
    assert psql(database_url, "SELECT bool_or(resume < high_water) FROM checkpoints") == "t"
    config = "retention: {ledger: 2s}\n" + config
    for _ in range(2):  # the first start closes the ledger's period, and the second would drop it
        with Service(config, database_url, kafka, ["--role", "monitor"]) as monitor:
            eventually(lambda: monitor.metric("tracegrade_monitor_leader"))
            time.sleep(4)
            assert monitor.stop() == 0
    with Service(config, database_url, kafka) as service:
        await produce(kafka, topic, [request(agent_spans("open")[2:])])
        graded(service, 51, 0)
        assert json.loads(service.get(f"/api/traces/{trace_id('open')}")[1])
