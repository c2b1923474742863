"""Slow Python graders, beside the consumers."""

import json
import os
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.serve.common import closings, kafka_section
from tests.support.kafka import create_topic, produce
from tests.support.service import Service
from tests.support.spans import agent_spans, request
from tests.support.waiting import eventually

SLOW = pytest.mark.skipif(not os.environ.get("TRACEGRADE_TEST_SLOW"), reason="set TRACEGRADE_TEST_SLOW=1")


def slow_grader(folder, wait):
    """A configuration, and the environment that finds its function. Two monitors share the grader."""
    (folder / "calls").touch()
    (folder / "slow.py").write_text(
        "import os, time\n"
        "def check(answer):\n"
        f"    with open({str(folder / 'calls')!r}, 'a') as calls: calls.write(answer + '\\n')\n"
        f"    {wait}\n"
        "    return True\n"
    )
    config = """
assembly: {quiet: 1s}
graders: {slow: {type: python, function: "slow:check", of: output, timeout: 5m}}
monitors: {one: {graders: [slow]}, two: {graders: [slow]}}
"""
    return config, {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


def calls(folder):
    return Counter((folder / "calls").read_text().split())


@pytest.mark.parametrize(
    ("seconds", "total"),
    [(0.03, 800), pytest.param(0.03, 3000, marks=SLOW), pytest.param(2, 240, marks=SLOW)],
)
async def test_a_consumer_that_joins_in_mid_batch_costs_few_calls(
    kafka, database_url, tmp_path, seconds, total
):
    config, env = slow_grader(tmp_path, f"time.sleep({seconds})")
    topic = await create_topic(kafka, partitions=4)
    config += kafka_section(topic)
    batches = [[s for n in range(at, at + 20) for s in agent_spans(n, f"a{n}")] for at in range(0, total, 20)]
    await produce(
        kafka, topic, [{"value": request(spans), "partition": n % 4} for n, spans in enumerate(batches)]
    )
    with ExitStack() as stack:
        for _ in range(2):
            service = stack.enter_context(Service(config, database_url, kafka, ["--role", "consumer"], env))
            eventually(lambda: calls(tmp_path))
            assert service.get("/healthz")[0] == 200
        eventually(lambda: closings(database_url).total() == total, timeout=200, every=0.5)
    made = calls(tmp_path)
    print(f"{made.total()} calls for {total} traces")
    assert len(made) == total
    assert made.total() <= total + (128 if seconds < 1 else 32)  # those under way at the rebalance


def test_a_grader_that_hangs_holds_up_neither_probes_nor_requests(database_url, tmp_path):
    gate = tmp_path / "gate"
    config, env = slow_grader(tmp_path, f"while not os.path.exists({str(gate)!r}): time.sleep(0.05)")
    with Service(config, database_url, env=env) as service:

        def send(answer):
            return service.post("/v1/records", json.dumps({"input": "q", "output": answer}).encode())[0]

        assert send("first") == 200
        eventually(lambda: calls(tmp_path))
        assert [service.get("/healthz")[0], service.get("/readyz")[0], send("second")] == [200] * 3
        gate.touch()
        eventually(lambda: closings(database_url).total() == 2)
    assert calls(tmp_path) == {"first": 1, "second": 1}
