"""A batch that fails its checksum costs only its own records."""

import json

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from tests.serve.common import APOLOGIES, dead_letters, graded, kafka_section, whole
from tests.support.kafka import Kafka, create_topic, produce, unique
from tests.support.marks import slow
from tests.support.postgres import psql
from tests.support.service import Service
from tests.support.spans import agent_spans, model_call, request, span, trace_id
from tests.support.waiting import eventually
from tracegrade.adapters.kafka.corruption import corruption
from tracegrade.core.config.model import Config
from tracegrade.core.pipeline.topic_batches import partition_of
from tracegrade.core.traces.model import Encoding
from tracegrade.features.intake.source_records import SourceReader


def batch(first, count, corrupt=False):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**20)
    for number in range(count):
        builder.append(number, 1000, None, b"value", [])
    data = first.to_bytes(8) + bytes(builder.build())[8:]
    return data.replace(b"value", b"vague", 1) if corrupt else data


def read(partition, offset, *batches):
    records = MemoryRecords(b"".join(batches))
    found = fetcher.PartitionRecords(partition, records, [], offset, None, None, True, fetcher.READ_COMMITTED)
    return list(found)


def fetch(*where):
    """Each record's offset, and whether it is lost."""
    return [(record.offset, bool(corruption(record))) for record in read(*where)]


def test_it_is_fetched_again_and_only_then_given_up():
    partition = TopicPartition(unique("spans"), 0)
    rest = batch(1, 2, corrupt=True), batch(3, 1)
    assert fetch(partition, 0, batch(0, 1), *rest) == [(0, False)]
    assert fetch(partition, 1, *rest) == [(1, True), (2, True)]
    assert fetch(partition, 3, batch(3, 1)) == [(3, False)]


@pytest.mark.parametrize("codec", [0, 1], ids=["plain", "gzip"])
def test_whichever_byte_is_wrong_no_content_gets_through(codec):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**20)
    builder.append(0, 1000, None, request(agent_spans("t")[:2]), [])
    data, config, marked = bytes(builder.build()), Config(), 0
    for place in range(17, len(data)):  # from the checksum on
        partition = TopicPartition(unique("spans"), 0)
        damaged = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        assert read(partition, 0, damaged) == []
        [record] = read(partition, 0, damaged)
        decoded = SourceReader().decode(config, record)
        assert decoded.rejections == [corruption(record)]
        assert all(each.encoding is Encoding.REJECTED and not each.data for each in decoded.fragments)
        assert decoded.fragments  # if it names no trace, all that are open are marked
        marked += any(each.trace_id == trace_id("t") for each in decoded.fragments)
    assert codec or marked > 0.8 * len(data)


def test_one_that_the_network_damaged_loses_nothing():
    partition = TopicPartition(unique("spans"), 0)
    assert fetch(partition, 0, batch(0, 2, corrupt=True)) == []
    assert fetch(partition, 0, batch(0, 2)) == [(0, False), (1, False)]


@slow
@pytest.mark.parametrize("after", [5, 0], ids=["in the middle", "at the end"])
async def test_on_a_brokers_disk_it_becomes_dead_letters(database_url, after):
    with Kafka() as broker:
        topic = await create_topic(broker.address, partitions=1)
        damaged = [request([model_call(n, 5, "will be damaged")]) for n in range(3)]
        rest = [request(agent_spans(n)) for n in range(3)]
        for records in [*whole("before", 2), *rest], damaged, whole("after", after):
            await produce(broker.address, topic, records, linger_ms=200)
        [segment] = (broker.folder / "data" / f"{topic}-0").glob("*.log")
        with segment.open("r+b") as file:
            file.seek(file.read().index(b"will be damaged"))
            file.write(b"was")
        config = kafka_section(topic) + "assembly: {quiet: 1s}" + APOLOGIES
        with Service(config, database_url, broker.address) as service:
            graded(service, 2 + after, 0, unknown=3)
            await produce(broker.address, topic, whole("later", 5))
            graded(service, 7 + after, 0, unknown=3)
            letters = dead_letters(service)
            assert sorted(each["position"] for each in letters) == [f"{topic}:0@{n}" for n in (5, 6, 7)]
            assert "corrupt in Kafka" in letters[0]["reason"]
            assert service.metric("tracegrade_audit_gap") == 0


@slow
@pytest.mark.parametrize("where", ["keyed", "source", "rekey topic"])
async def test_if_it_hides_its_trace_ids_the_open_traces_are_not_graded_on_the_rest(database_url, where):
    with Kafka() as broker:
        topic, group = await create_topic(broker.address, partitions=1), unique("g")
        section = kafka_section(topic, group=group, keyed=where == "keyed")
        config = section + "assembly: {quiet: 1s}" + APOLOGIES
        with Service(config, database_url, broker.address) as service:
            await produce(broker.address, topic, [request([model_call(n, 2, "Working.")]) for n in range(8)])
            eventually(lambda: psql(database_url, "SELECT count(*) FROM parked") == "8")
        # The final answers were in a batch of which nothing can be read.
        damaged = f"{group}.rekey" if where == "rekey topic" else topic
        await produce(broker.address, damaged, [{"value": b"\x0a\xffwill be damaged", "partition": 0}])
        [segment] = (broker.folder / "data" / f"{damaged}-0").glob("*.log")
        with segment.open("r+b") as file:
            file.seek(file.read().index(b"will be damaged"))
            file.write(b"was")
        await produce(broker.address, topic, [request([span(n, 1)]) for n in range(8)])
        with Service(config, database_url, broker.address) as service:
            spread = len(list((broker.folder / "data").glob(f"{damaged}-*")))
            cut = sum(partition_of(trace_id(n), spread) == 0 for n in range(8))
            graded(service, 8 - cut, 0, unknown=cut)
            audit = json.loads(service.get("/api/status")[1])["audit"]
            assert cut and {balance["gap"] for balance in audit} == {0}
