"""A batch that fails its checksum costs only its own records."""

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from tests.serve.common import APOLOGIES, dead_letters, graded, kafka_section, whole
from tests.support.kafka import Kafka, create_topic, produce, unique
from tests.support.marks import slow
from tests.support.service import Service
from tests.support.spans import agent_spans, request
from tracegrade.adapters.kafka.corruption import corruption


def batch(first, count, corrupt=False):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**20)
    for number in range(count):
        builder.append(number, 1000, None, b"value", [])
    data = first.to_bytes(8) + bytes(builder.build())[8:]
    return data.replace(b"value", b"vague", 1) if corrupt else data


def fetch(partition, offset, *batches):
    """Each record's offset, and whether it is lost."""
    records = MemoryRecords(b"".join(batches))
    found = fetcher.PartitionRecords(partition, records, [], offset, None, None, True, fetcher.READ_COMMITTED)
    return [(record.offset, bool(corruption(record))) for record in found]


def test_it_is_fetched_again_and_only_then_given_up():
    partition = TopicPartition(unique("spans"), 0)
    rest = batch(1, 2, corrupt=True), batch(3, 1)
    assert fetch(partition, 0, batch(0, 1), *rest) == [(0, False)]
    assert fetch(partition, 1, *rest) == [(1, True), (2, True)]
    assert fetch(partition, 3, batch(3, 1)) == [(3, False)]


def test_one_that_the_network_damaged_loses_nothing():
    partition = TopicPartition(unique("spans"), 0)
    assert fetch(partition, 0, batch(0, 2, corrupt=True)) == []
    assert fetch(partition, 0, batch(0, 2)) == [(0, False), (1, False)]


@slow
@pytest.mark.parametrize("after", [5, 0], ids=["in the middle", "at the end"])
async def test_on_a_brokers_disk_it_becomes_dead_letters(database_url, after):
    with Kafka() as broker:
        topic = await create_topic(broker.address, partitions=1)
        damaged = [request(agent_spans(n, "will be damaged")) for n in range(3)]
        for records in whole("before", 5), damaged, whole("after", after):
            await produce(broker.address, topic, records, linger_ms=200)
        [segment] = (broker.folder / "data" / f"{topic}-0").glob("*.log")
        with segment.open("r+b") as file:
            file.seek(file.read().index(b"will be damaged"))
            file.write(b"was")
        config = kafka_section(topic) + "assembly: {quiet: 1s}" + APOLOGIES
        with Service(config, database_url, broker.address) as service:
            graded(service, 5 + after, 0)
            await produce(broker.address, topic, whole("later", 5))
            graded(service, 10 + after, 0)
            letters = dead_letters(service)
            assert sorted(each["position"] for each in letters) == [f"{topic}:0@{n}" for n in (5, 6, 7)]
            assert "corrupt in Kafka" in letters[0]["reason"]
            assert service.metric("tracegrade_audit_gap") == 0
