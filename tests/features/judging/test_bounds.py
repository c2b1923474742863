"""A backlog leaves live traffic its budget, and large content does not fill the memory or the database."""

import base64
import json
import random
import re
import time

import msgspec
import pytest

from tests.features.judging.test_budget import CALL, costing, empty_queue
from tests.support.judging import enqueue, outcomes, unfolded
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.pipeline.sample_size import MAX_SAMPLE_BYTES, within_limit
from tracegrade.core.redaction.binary import without_binary
from tracegrade.core.traces.model import ToolCall, Trace
from tracegrade.features.intake.recorder import Recorder
from tracegrade.features.intake.replay import assemble_files
from tracegrade.features.judging import jobs, worker
from tracegrade.features.judging.budget import budget_status
from tracegrade.features.judging.worker import Worker

WEEK = 7 * 86400
IMAGE = base64.b64encode(random.Random(1).randbytes(30_000)).decode()


async def consume(runtime, folder, rows):
    """Each row with the time at which the log took it."""
    path = folder / "traces.jsonl"
    path.write_text("\n".join(json.dumps(row) for _, row in rows))
    times = {row["trace_id"]: at for at, row in rows}
    closed = list(assemble_files([path], runtime.config, print))
    for assembly in closed:
        assembly.time = times[assembly.trace_id]
    recorder = Recorder(runtime)
    await recorder.record((await recorder.pipeline()).evaluate(closed), [])
    async with Worker(runtime) as judge:
        await empty_queue(runtime.db, [judge])


def traffic(prefix, times):
    return [
        (at, {"trace_id": f"{prefix}{n}", "input": "Hi", "output": f"{prefix}{n}"})
        for n, at in enumerate(times)
    ]


async def test_a_weeks_backlog_is_sampled_thinly_and_live_traffic_in_full(judged, model_server, tmp_path):
    runtime, now = await judged(judge=costing(model_server, usd_per_day=400 * CALL)), time.time()
    await consume(runtime, tmp_path, traffic("old", (now - WEEK + n * 200 for n in range(3000))))
    spent = (await budget_status(runtime)).spend_by_account
    assert spent == {"(backlog)": pytest.approx(100 * CALL, rel=0.25)}
    assert (
        await runtime.db.fetchval("SELECT count(*) FROM verdicts WHERE time > now() - interval '3 days'") > 10
    )
    assert (await unfolded(runtime.db)).decided_weight == pytest.approx(3000, rel=0.4)
    old = model_server.count
    await consume(runtime, tmp_path, traffic("new", [now] * 200))
    assert model_server.count - old == 200
    assert (await outcomes(runtime.db)).keys() == {"pass"}


@pytest.mark.parametrize("burst", [500, 3000])
async def test_a_burst_that_the_budget_cannot_pay_for_is_thinned(judged, model_server, tmp_path, burst):
    runtime = await judged(judge=costing(model_server, usd_per_day=300 * CALL))
    await consume(runtime, tmp_path, traffic("first", [time.time()]))
    await consume(runtime, tmp_path, traffic("new", [time.time()] * burst))
    assert (await outcomes(runtime.db)).keys() == {"pass"}
    assert 240 < model_server.count < 300
    assert (await unfolded(runtime.db)).decided_weight == pytest.approx(burst, rel=0.4)


async def test_a_short_backlog_is_judged_in_full(judged, model_server, tmp_path):
    await consume(await judged(), tmp_path, traffic("old", [time.time() - WEEK] * 50))
    assert model_server.count == 50


async def test_a_screenshot_is_kept_as_a_note(judged, tmp_path):
    runtime = await judged()
    call = {"name": "screenshot", "result": {"type": "image", "data": IMAGE}}
    row = {"trace_id": "t", "input": "Look", "output": "A cat.", "tool_calls": [call]}
    await consume(runtime, tmp_path, [(time.time(), row)])
    [kept] = (await load_samples(runtime.db, ["t"]))["t"].tool_calls
    assert kept.result == {"type": "image", "data": "[binary content, 30000 bytes, not kept]"}


@pytest.mark.parametrize(
    "binary",
    [
        IMAGE,
        f"data:image/png;base64,{IMAGE}",
        base64.encodebytes(base64.b64decode(IMAGE)[:-1]).decode().strip(),
    ],
    ids=["bare", "url", "wrapped"],
)
def test_binary_content_in_json_text_leaves_json(binary):
    for text in (json.dumps(f"See:\n{binary} ok"), json.dumps(f"See:\n{binary} ok").replace("/", "\\/")):
        noted = json.loads(without_binary(text))
        assert noted.startswith("See:\n[") and noted.endswith("not kept] ok") and len(noted) < 70


@pytest.mark.parametrize("written", [bytes.hex, lambda data: "0x" + data.hex().upper(), repr])
def test_a_file_in_hex_or_as_python_prints_it_becomes_a_note(written):
    text = f"Read {written(b'%PDF' + random.Random(5).randbytes(30_000))} from disk"
    for noted in without_binary(text), json.loads(without_binary(json.dumps(text))):
        note = re.fullmatch(r"Read .{0,20}\[binary content, (\d+) bytes, not kept\].{0,20} from disk", noted)
        assert int(note[1]) == pytest.approx(30_000, rel=0.02)


@pytest.mark.parametrize(
    "text",
    [
        "ACGT" * 5000,
        "-" * 2000,
        ("ab12" * 16 + "\n") * 400,
        "0x" + "a9059cbb" * 200,
        repr("Где мой заказ? ".encode() * 100),
        r"Why does b'\x00\x01' not equal '\x00\x01'? " + "I have tried it all. " * 100,
    ],
    ids=range(6),
)
def test_other_long_runs_are_text(text):
    assert without_binary(text) == text


def test_a_large_sample_loses_its_largest_field_and_says_so():
    trace = Trace(trace_id="t", output="Done.", tool_calls=[ToolCall("read", result="a " * MAX_SAMPLE_BYTES)])
    kept = msgspec.json.decode(within_limit(msgspec.json.encode(trace)), type=Trace)
    assert kept == Trace(trace_id="t", output="Done.", gaps={"tool_calls": "too large to keep"})


async def test_a_worker_holds_no_more_than_its_bytes(judged, model_server, monkeypatch):
    monkeypatch.setattr(worker, "_MOST_BYTES_HELD", 50_000)
    monkeypatch.setattr(jobs, "_BYTES_LOADED_AT_ONCE", 10_000)
    runtime = await judged()
    await enqueue(runtime, {f"t{n}": f"{n} " + "word " * 2000 for n in range(20)})
    async with Worker(runtime) as judge:
        await judge.step()
        await judge.drain()
        assert model_server.count == 5 + 1  # and the check that so long a prompt is read whole
        await empty_queue(runtime.db, [judge])
    assert await outcomes(runtime.db) == {"pass": 20}
