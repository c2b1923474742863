"""At least once, to each sink by itself, within a bound."""

import asyncio
import json
import threading

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from prometheus_client import REGISTRY

from tests.serve.common import APOLOGIES, answer, counts, kafka_section
from tests.support.kafka import create_topic, produce, read_topic, unique
from tests.support.process import free_port
from tests.support.service import Service
from tests.support.spans import agent_spans, request, trace_id
from tests.support.waiting import eventually, eventually_async
from tracegrade.adapters.store.outbox import BATCH_EVENTS, append_events
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.pipeline.events import VerdictEvent
from tracegrade.features.events.sender import OutboxSender

RUNNING = asyncio.Event()


def events(numbers):
    return [VerdictEvent(f"{n:032x}", None, 1.8e9, "m", "g", "v", "p", None, "pass", 1, 1) for n in numbers]


def numbers(received):
    return [int(event["trace"], 16) for event in received]


def total(outcome):
    labels = {"sink": "otlp", "outcome": outcome}
    return REGISTRY.get_sample_value("tracegrade_verdict_events_total", labels) or 0


async def waiting(db):
    return await db.fetchval("SELECT coalesce(sum(verdicts), 0) FROM outbox")


@pytest.fixture
async def sender(make_runtime, receiver):
    runtime = await make_runtime(f"events: {{otlp_endpoint: {receiver.url}, max_pending: 25}}")
    yield (made := OutboxSender(runtime, "otlp"))
    await made.close()


@pytest.mark.parametrize("status", [307, 401, 404, 429, 500, 503])
async def test_what_was_not_taken_is_sent_again_with_the_same_ids(db, sender, receiver, status):
    await append_events(db, ["otlp"], events(range(3)))
    receiver.answer(status, {"Location": f"{receiver.url}/elsewhere"})
    with pytest.raises(Unavailable, match=f"answered {status}"):
        await sender.deliver(RUNNING)
    receiver.answer(200)
    await sender.deliver(RUNNING)
    first, second = receiver.requests
    assert first.records == second.records and numbers(receiver.events) == [0, 1, 2]
    assert await waiting(db) == 0


async def test_retry_after_is_kept(db, sender, receiver):
    await append_events(db, ["otlp"], events([1]))
    receiver.answer(429, {"Retry-After": "60"})
    for _ in range(2):
        with pytest.raises(Unavailable):
            await sender.deliver(RUNNING)
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(
    ("headers", "answer"),
    [
        ({"Content-Type": "text/html"}, b"<h1>Bad host"),
        ({}, b"Client sent an HTTP request to an HTTPS server.\n"),
    ],
)
async def test_a_proxys_400_loses_nothing(db, sender, receiver, headers, answer):
    receiver.answer(400, headers, answer)
    await append_events(db, ["otlp"], events(range(3)))
    with pytest.raises(Unavailable, match="answered 400"):
        await sender.deliver(RUNNING)
    assert await waiting(db) == 3


@pytest.mark.parametrize(("status", "rejected", "refused"), [(400, 0, 3), (413, 0, 3), (200, 2, 2)])
async def test_what_is_refused_for_good_is_counted(db, sender, receiver, status, rejected, refused):
    response = ExportLogsServiceResponse(partial_success={"rejected_log_records": rejected})
    receiver.answer(status, body=response.SerializeToString())
    before = total("refused"), total("delivered")
    await append_events(db, ["otlp"], events(range(3)))
    await sender.deliver(RUNNING)
    assert (total("refused") - before[0], total("delivered") - before[1]) == (refused, 3 - refused)
    assert await waiting(db) == 0


async def test_a_request_that_is_too_large_is_halved(db, sender, receiver):
    receiver.script = lambda records: (413 if len(records) > 3 else 200, {}, b"")
    await append_events(db, ["otlp"], events(range(11)))
    await sender.deliver(RUNNING)
    assert numbers(receiver.events) == list(range(11))


async def test_a_backlog_goes_in_order_in_requests_of_bounded_size(db, make_runtime, receiver):
    for batch in (range(10), range(10, 20), range(20, 2 * BATCH_EVENTS + 25)):
        await append_events(db, ["otlp"], events(batch))
    runtime = await make_runtime(f"events: {{otlp_endpoint: {receiver.url}}}")
    senders = [OutboxSender(runtime, "otlp") for _ in range(2)]
    await asyncio.gather(*(each.deliver(RUNNING) for each in senders))
    await asyncio.gather(*(each.close() for each in senders))
    assert [len(sent.records) for sent in receiver.requests] == [20, BATCH_EVENTS, BATCH_EVENTS, 5]
    assert numbers(receiver.events) == list(range(2 * BATCH_EVENTS + 25))


async def test_a_batch_that_commits_late_is_not_skipped(db, sender, receiver):
    async with db.transaction() as slow:
        await append_events(slow, ["otlp"], events([1]))
        await append_events(db, ["otlp"], events([2]))
        await sender.deliver(RUNNING)
    await sender.deliver(RUNNING)
    assert numbers(receiver.events) == [2, 1]


async def test_past_the_bound_the_oldest_are_dropped_and_counted(db, sender, receiver):
    for start in range(0, 50, 10):
        await append_events(db, ["otlp", "kafka"], events(range(start, start + 10)))
    before = total("dropped")
    receiver.answer(503)
    with pytest.raises(Unavailable):
        await sender.deliver(RUNNING)
    assert total("dropped") - before == 30
    assert REGISTRY.get_sample_value("tracegrade_verdict_events_pending", {"sink": "otlp"}) == 20
    receiver.answer(200)
    await sender.deliver(RUNNING)
    assert numbers(receiver.events) == list(range(30, 50))
    assert await waiting(db) == 50  # the other sink's


async def test_headers_come_from_the_environment_and_stay_out_of_errors(db, sender, receiver, monkeypatch):
    await append_events(db, ["otlp"], events([1]))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "Authorization: Bearer dummy")
    with pytest.raises(BadInput, match="name=value") as raised:
        await sender.deliver(RUNNING)
    assert "dummy" not in str(raised.value)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "Authorization=Basic%20ZHVtbXk=, x-team=a b")
    await sender.deliver(RUNNING)
    [sent] = receiver.requests
    assert (sent.headers["authorization"], sent.headers["x-team"]) == ("Basic ZHVtbXk=", "a b")


def test_ingest_outlives_a_kafka_outage_and_the_next_one_catches_up(cli, kafka, receiver, tmp_path):
    topic = unique("verdicts")
    config = (
        f"{kafka_section('in', verdicts_topic=topic)}events: {{otlp_endpoint: {receiver.url}}}{APOLOGIES}"
    )
    (tmp_path / "a.pb").write_bytes(request(agent_spans("a", "sorry")))
    nobody = {"TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS": f"127.0.0.1:{free_port()}"}
    assert "wait in the outbox" in cli("ingest", "a.pb", config=config, env=nobody).stderr
    assert "outbox" not in cli("ingest", "a.pb", env={"TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS": kafka}).stderr

    [event], [record] = receiver.events, asyncio.run(read_topic(kafka, topic))
    published = json.loads(record.value)
    assert record.key.decode() == trace_id("a") and published.pop("time").endswith("Z")
    assert published == {
        "id": event["log.record.uid"],
        "trace_id": trace_id("a"),
        "span_id": event["span"],
        "monitor": "support",
        "grader": "no-apology",
        "grader_version": event["tracegrade.grader_version"],
        "policy_version": event["tracegrade.policy_version"],
        "judge_model": None,
        "verdict": "fail",
        "score": 0.0,
        "weight": 1.0,
        "value": None,
        "label": None,
        "rated": True,
    }


async def test_a_hung_sink_holds_nothing_else_and_a_kill_loses_nothing(kafka, db, database_url, receiver):
    source, topic, killed = await create_topic(kafka), unique("verdicts"), threading.Event()
    config = f"""{kafka_section(source, verdicts_topic=topic)}{APOLOGIES}
assembly: {{quiet: 500ms}}
events: {{otlp_endpoint: {receiver.url}}}
"""
    receiver.script = lambda records: (killed.wait(60) and 503, {}, b"")

    async def published(count):
        return len(await read_topic(kafka, topic)) == count

    with Service(config, database_url, kafka) as service:
        for end in (20, 40):
            await produce(kafka, source, [request(agent_spans(n, answer(n))) for n in range(end - 20, end)])
            await eventually_async(lambda end=end: published(end))
        eventually(lambda: counts(service) == {"no-apology": (32, 8, 0, 0)})
        assert receiver.requests and not receiver.events
        service.kill()
        killed.set()
        receiver.answer(200)
        await db.execute("UPDATE leases SET expires_at = now()")
        service.start()
        eventually(lambda: service.metric("tracegrade_verdict_events_total", sink="otlp") == 40)

        # As a Collector that forwards all its logs would.
        assert service.post("/v1/logs", receiver.requests[-1].body, "application/x-protobuf")[0] == 200
        await produce(kafka, source, [request(agent_spans("last"))])
        eventually(lambda: counts(service) == {"no-apology": (33, 8, 0, 0)})
        eventually(lambda: len(receiver.events) == 41)
        assert service.metric("tracegrade_spans_total") == 3
        assert service.metric("tracegrade_dead_letters_total") == 0
        await eventually_async(lambda: published(41))
    ids = {json.loads(record.value)["id"] for record in await read_topic(kafka, topic)}
    assert ids == {event["log.record.uid"] for event in receiver.events}
