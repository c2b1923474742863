"""The main job and its hard cases, on a real broker."""

import json
import random
import time
from contextlib import ExitStack

import pytest

from tests.serve.common import APOLOGIES, answer, closings, counts, kafka_section
from tests.support.kafka import create_topic, kafka_admin, produce, unique
from tests.support.ledger import rows_at
from tests.support.model_server import Reply
from tests.support.postgres import psql
from tests.support.prometheus import Prometheus
from tests.support.recorded import recorded_cases
from tests.support.service import Service
from tests.support.spans import agent_spans, request, trace_id
from tests.support.waiting import eventually, eventually_async


@pytest.mark.parametrize("crash", [False, True], ids=["quiet", "kill-9"])
async def test_real_traces_become_verdicts_metrics_and_a_dataset(
    kafka, database_url, model_server, cli, crash
):
    requests = [each for case in recorded_cases() for each in case.requests]
    expected = [case.expected for case in recorded_cases()]
    random.Random(1).shuffle(requests)
    total = len(expected)
    rainy = sum("rain" in trace["output"] for trace in expected)
    short = {trace["output"] for trace in expected if len(trace["output"]) < 60}
    judged_bad = sum(trace["output"] in short for trace in expected)
    assert 0 < rainy < total and 0 < judged_bad < total
    model_server.script = lambda call: Reply(verdict="fail" if len(call.answer.strip()) < 60 else "pass")

    topic = await create_topic(kafka, partitions=4)
    config = f"""{kafka_section(topic)}
assembly: {{quiet: 3s, idle: 4s}}
judge: {{base_url: "{model_server.url}"}}
graders:
  says-rain: {{type: contains, text: rain}}
  helpful: {{type: judge, rubric: The answer helps.}}
monitors:
  support: {{graders: [says-rain, helpful], harvest: {{dataset: regressions}}}}
"""
    with ExitStack() as stack:
        first, second = (
            stack.enter_context(Service(config, database_url, kafka, env={"ANTHROPIC_API_KEY": "dummy"}))
            for _ in range(2)
        )
        prometheus = stack.enter_context(Prometheus([first.address, second.address]))
        eventually(
            lambda: all(
                s.metric("tracegrade_consumer_lag_records", topic=topic) == 0 for s in (first, second)
            )
        )
        await produce(
            kafka, topic, [{"value": value, "partition": n % 4} for n, value in enumerate(requests)]
        )
        if crash:
            # It dies as the leader, with traces open and with some already stored by either process.
            eventually(lambda: first.metric("tracegrade_buffer_bytes"))
            eventually(lambda: closings(database_url), every=0.01)
            first.kill()

        wanted = {
            "says-rain": (rainy, total - rainy, 0, 0),
            "helpful": (total - judged_bad, judged_bad, 0, 0),
        }
        eventually(lambda: counts(second) == wanted, timeout=90, every=1)
        rate = 'tracegrade_pass_rate{grader="helpful"}'
        eventually(lambda: [v for _, v in prometheus.query(rate)] == [pytest.approx(1 - judged_bad / total)])
        # An earlier scrape can have the same rate by chance.
        eventually(lambda: [v for _, v in prometheus.query("sum(tracegrade_verdicts_total)")] == [2 * total])
        eventually(lambda: psql(database_url, "SELECT count(*) FROM verdicts WHERE NOT harvested") == "0")
        assert counts(second) == wanted
        assert all(json.loads(line)["level"] for line in second.log.splitlines())

    cases = [
        json.loads(line)
        for line in cli("dataset", "export", "regressions", config=config).stdout.splitlines()
    ]
    failing = [t for t in expected if "rain" not in t["output"] or t["output"] in short]
    assert {case["input"] for case in cases} == {trace["input"] for trace in failing}


async def test_a_keyed_topic_needs_no_hop_and_poison_spoils_no_neighbour(kafka, database_url):
    topic = await create_topic(kafka)
    records = [
        {"value": request([span]), "key": trace_id(n).encode()}
        for n in range(50)
        for span in agent_spans(n, answer(n))
    ]
    records[70:70] = [
        {"value": b"\x0a\xff\xff garbage", "key": b"k", "headers": [("binary", b"\xff"), ("null", None)]},
        {"value": None, "key": b"tombstone"},
        {"value": b'{"input": "a plain record", "output": "with no key"}'},
    ]
    await produce(kafka, topic, records)
    with Service(
        kafka_section(topic, keyed=True) + "assembly: {quiet: 1s}" + APOLOGIES, database_url, kafka
    ) as service:
        assert service.post("/v1/traces", request(agent_spans("http")), "application/x-protobuf")[0] == 200
        eventually(lambda: counts(service) == {"no-apology": (42, 10, 0, 0)})
        [letter] = json.loads(service.get("/api/dead-letters")[1])
        assert letter["position"].startswith(topic)
        assert service.metric("tracegrade_unkeyed_records_total") == 1
        assert service.stop() == 0


async def test_a_skewed_backlog_with_an_idle_partition_and_a_record_from_next_year(kafka, database_url):
    """Partition 0 holds the roots and little else, so unchecked it would run an hour ahead of partition 1."""
    topic = await create_topic(kafka, partitions=3, configs={"message.timestamp.after.max.ms": str(2**62)})
    start, padding = time.time() - 7200, " " * 20_000
    records = []
    for n in range(720):
        *children, root = agent_spans(n, answer(n) + padding)
        when = (start + 5 * n) * 1000
        records.append({"value": request(children), "partition": 1, "timestamp_ms": int(when)})
        skew = 365 * 86400 * 1000 if n == 100 else 2000
        records.append({"value": request([root]), "partition": 0, "timestamp_ms": int(when + skew)})
    await produce(kafka, topic, records)
    with Service(
        kafka_section(topic) + "assembly: {buffer: 24MiB}" + APOLOGIES, database_url, kafka
    ) as service:
        eventually(lambda: counts(service) == {"no-apology": (576, 144, 0, 0)})
        assert closings(database_url) == {"complete": 720}
        assert service.metric("tracegrade_late_spans_total") == 0
        times = [time for time, _ in rows_at(database_url)]
        assert max(times) - min(times) == pytest.approx(719 * 5, abs=1)


async def test_a_missing_source_topic_is_waited_for_and_never_created(kafka, database_url):
    topic = unique("absent")
    with Service(kafka_section(topic) + "assembly: {quiet: 1s}" + APOLOGIES, database_url, kafka) as service:
        assert service.post("/v1/records", b'{"output": "over HTTP"}')[0] == 200
        eventually(lambda: counts(service) == {"no-apology": (1, 0, 0, 0)})
        assert service.metric("tracegrade_missing_topics") == 1
        async with kafka_admin(kafka) as admin:
            assert topic not in await admin.list_topics()
        await create_topic(kafka, topic)
        await produce(kafka, topic, [request(agent_spans("t", "sorry"))])
        await eventually_async(lambda: counts(service) == {"no-apology": (1, 1, 0, 0)})
