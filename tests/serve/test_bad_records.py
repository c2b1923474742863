"""Records that can never be carried or read cost only themselves, and a wrong `mapping` costs nothing."""

import json
import math
import os
import time

import msgspec
import pytest

from tests.serve.common import APOLOGIES, dead_letters, graded, kafka_section, whole
from tests.support.kafka import create_topic, produce, read_topic, unique
from tests.support.marks import slow
from tests.support.service import Service
from tests.support.spans import agent_spans, request, span
from tests.support.waiting import eventually
from tracegrade.core.pipeline.fragment_batch import Bundle, FragmentBatch
from tracegrade.core.traces.model import Encoding, Fragment

QUICK = "assembly: {quiet: 1s}" + APOLOGIES
STOCK = {"max.message.bytes": "1048588"}


def with_screenshot(name, content):
    tool = {"openinference.span.kind": "TOOL", "tool.name": "screenshot", "output.value": content}
    return request([span(name, 9, 1, tool), *agent_spans(name)])


async def test_stock_topics_and_foreign_batches_cost_only_what_cannot_be_carried(kafka, database_url):
    topic, group = await create_topic(kafka, partitions=1), unique("g")
    for own in ("rekey", "ingest"):
        await create_topic(kafka, f"{group}.{own}", partitions=1, configs=STOCK)
    stray = Fragment("stray", b"s", b"", Encoding.SPAN_PROTOBUF, b"", b"")
    foreign = [
        FragmentBatch([Bundle(math.nan, b"", [stray])]),
        FragmentBatch([Bundle(1e300, b"", [stray])]),
        FragmentBatch(watermarks={"era-0:0": math.inf}, partitions={"era-0": 1}),
        FragmentBatch(partitions={"ghost": 2**60}),
    ]
    await produce(kafka, f"{group}.rekey", [msgspec.msgpack.encode(batch) for batch in foreign])
    noise = os.urandom(1_500_000).hex()
    large = [with_screenshot("noise", noise), with_screenshot("blank", "A" * 1_500_000)]
    await produce(kafka, topic, large + whole("good", 20))
    with Service(kafka_section(topic, group=group) + QUICK, database_url, kafka) as service:
        status, text = service.post(
            "/v1/records", json.dumps([{"output": noise}, {"output": "fine"}]).encode()
        )
        receipt = json.loads(text)
        assert (status, receipt["accepted"], receipt["rejected"]) == (200, 1, 1)
        assert "max.message.bytes" in receipt["errors"][0]["reason"]
        graded(service, 22, 0, unknown=1)
        reasons = [each["reason"] for each in dead_letters(service)]
        assert sum("max.message.bytes" in reason for reason in reasons) == 2
        assert sum("not written by tracegrade" in reason for reason in reasons) == len(foreign)
        assert service.metric("tracegrade_consumer_failures_total") == 0


@slow
@pytest.mark.parametrize("keyed", [False, True], ids=["unkeyed", "keyed"])
async def test_a_wrong_mapping_builds_a_backlog_that_the_right_one_reads(kafka, database_url, keyed):
    topic = await create_topic(kafka, partitions=1)
    records = [
        json.dumps({"id": f"r{n}", "reply": "sorry" if n < 10 else "yes"}).encode() for n in range(100)
    ]
    await produce(kafka, topic, records)
    config = kafka_section(topic, keyed=keyed) + QUICK
    with Service(config + "mapping: {output: $.answer}", database_url, kafka) as service:
        eventually(lambda: service.metric("tracegrade_standstill_seconds", cause="mapping"))
        status, text = service.get("/readyz")
        assert status == 503 and f"{topic}:0@0" in text
        assert service.get("/healthz")[0] == 200
        assert service.metric("tracegrade_consumer_lag_records", topic=topic) == 100
        assert service.post("/v1/traces", whole("http", 1)[0], "application/x-protobuf")[0] == 200
        graded(service, 1, 0)
        service.kill()
        service.start()
        eventually(lambda: service.metric("tracegrade_consumer_lag_records", topic=topic) == 100)
        service.config_path.write_text(config + "mapping: {output: $.reply}")
        graded(service, 91, 10)
        assert dead_letters(service) == []
        eventually(lambda: service.get("/readyz")[0] == 200)

        await produce(kafka, topic, [b'{"level": "info"}'] * 30)
        eventually(lambda: service.metric("tracegrade_consumer_lag_records", topic=topic) == 30)
        await produce(kafka, topic, [b'{"reply": "after a burst of junk"}'])
        graded(service, 92, 10)
        assert len(dead_letters(service)) == 30


@slow
async def test_many_partitions_are_cheap_when_idle_and_share_the_buffer(kafka, database_url):
    topic, group = await create_topic(kafka, partitions=64), unique("g")
    tool = {"openinference.span.kind": "TOOL", "tool.name": "screenshot", "output.value": "A" * 3_400_000}
    await produce(
        kafka, topic, [request([*(span("big", 10 + n, 1, tool) for n in range(3)), *agent_spans("big")])]
    )
    with Service(kafka_section(topic, group=group) + QUICK, database_url, kafka) as service:
        graded(service, 1, 0)
        since = time.time()
        time.sleep(10)
    idle = [each for each in await read_topic(kafka, f"{group}.rekey") if each.timestamp / 1000 > since]
    print(f"{len(idle) / 640:.2f} heartbeats a second and partition, of {len(idle[0].value)} bytes")
    assert 0 < len(idle) <= 64 * 2 * 11
    assert max(len(each.value) for each in idle) < 50
