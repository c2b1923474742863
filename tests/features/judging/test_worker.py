import asyncio
import random
from collections import Counter
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

from tests.support.judging import answers, counted, enqueue, outcomes, unfolded
from tests.support.model_server import Reply
from tests.support.process import free_port
from tests.support.waiting import eventually_async
from tracegrade.adapters.store.database import OUTAGES
from tracegrade.adapters.store.jobs import (
    JobSelection,
    backlogs,
    claim_jobs,
    count_jobs,
    database_time,
    unfinished_since,
)
from tracegrade.adapters.store.verdicts import verdicts_of
from tracegrade.features.judging.worker import Worker, finish_jobs, run_worker

LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


@asynccontextmanager
async def serving(runtime):
    stop = asyncio.Event()
    worker = asyncio.create_task(run_worker(runtime, stop))
    yield
    stop.set()
    await worker


async def until_empty(db):
    async def is_empty():
        return not await count_jobs(db, JobSelection())

    await eventually_async(is_empty)


async def test_two_workers_judge_each_job_once(judged, model_server):
    runtime = await judged()
    await enqueue(runtime, answers(300, wrong_every=10), weight=4.0, at=6000.0)
    assert await unfinished_since(runtime.db) == {runtime.graders["good"].version: 6000.0}
    async with serving(runtime), serving(runtime):
        await until_empty(runtime.db)
    assert await outcomes(runtime.db) == await counted(runtime.db) == {"pass": 270, "fail": 30}
    assert (await unfolded(runtime.db, lambda key: key.minute == 100)).fail_weight == 120
    assert len(model_server.requests) == 300


async def test_a_job_whose_lease_ran_out_is_called_twice_and_stored_once(judged, model_server):
    runtime = await judged()
    await enqueue(runtime, answers(5))
    async with Worker(runtime) as frozen:
        await frozen.step()
        await frozen.drain()
        await runtime.db.execute("UPDATE jobs SET available_at = now()")
        await finish_jobs(runtime, LONG_AGO)
    assert await counted(runtime.db) == {"pass": 5}
    assert len(model_server.requests) == await runtime.db.fetchval("SELECT sum(calls) FROM spend") == 10


async def test_a_flood_does_not_keep_another_monitor_waiting(judged):
    runtime = await judged()
    await enqueue(runtime, answers(200), monitor="flood")
    await enqueue(runtime, answers(8, "q"), monitor="quiet")
    claims = [await claim_jobs(runtime.db, JobSelection(), 10, 30) for _ in range(2)]
    assert [Counter(job.account for job in jobs) for jobs in claims] == [
        {"flood": 5, "quiet": 5},
        {"flood": 7, "quiet": 3},
    ]
    assert (await backlogs(runtime.db))["flood"].depth == 200


async def test_finished_calls_outlive_a_database_outage(judged, model_server):
    runtime = await judged()
    await enqueue(runtime, answers(20))
    async with Worker(runtime) as worker:
        await worker.step()
        await worker.drain()
        async with runtime.db.transaction() as tx:
            await tx.execute("LOCK spend")  # holds the worker's transaction at its last statement
            step = asyncio.create_task(worker.step())
            await eventually_async(
                lambda: runtime.db.fetchval(
                    """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event_type = 'Lock'"""
                )
            )
        with pytest.raises(OUTAGES):
            await step
        assert await counted(runtime.db) == {}
        await worker.step()
    assert await counted(runtime.db) == {"pass": 20}
    assert len(model_server.requests) == 20


async def test_no_bad_reply_in_a_storm_becomes_a_pass_or_a_fail(judged, model_server):
    passing = Reply(verdict="pass")
    final = [
        Reply(text="PASS!"),
        Reply(raw=b"<html>"),
        Reply(verdict="pass", stop_reason="refusal"),
        Reply(verdict="pass", stop_reason="max_tokens"),
        Reply(verdict="pass", score=7),
    ]
    passing_trouble = [Reply(status=429, retry_after=0.01), Reply(status=529), Reply(hang=True)]
    generator, tried, expected = random.Random(3), set(), {}

    def storm(request):
        if request.answer not in tried and generator.random() < 0.4:
            tried.add(request.answer)
            return generator.choice(passing_trouble)
        reply = generator.choice(final) if generator.random() < 0.3 else passing
        expected[request.answer] = "pass" if reply is passing else "error"
        return reply

    model_server.script = storm
    runtime = await judged(judge={"timeout": "1500ms"})
    outputs = answers(80)
    await enqueue(runtime, outputs)
    async with serving(runtime):
        await until_empty(runtime.db)
    verdicts = await verdicts_of(runtime.db, outputs)
    assert {outputs[verdict.unit_id]: verdict.verdict for verdict in verdicts} == expected
    assert len(expected) == 80 and len(tried) > 20
    assert await counted(runtime.db) == Counter(expected.values())


async def test_jobs_wait_out_an_outage_until_their_deadline(judged, model_server):
    model_server.script = lambda request: Reply(status=401)
    runtime = await judged()
    await enqueue(runtime, answers(3))
    async with Worker(runtime) as worker:
        await worker.step()
        await worker.drain()
        await worker.step()
        assert worker.is_idle and await outcomes(runtime.db) == {}
        model_server.script = lambda request: Reply()
        await runtime.db.execute("UPDATE jobs SET queued_at = now() - interval '16m' WHERE unit_id = 't0'")
    async with serving(runtime):
        await until_empty(runtime.db)
    assert await outcomes(runtime.db) == {"pass": 2, "error": 1}


async def test_a_command_gives_up_on_its_own_jobs_when_the_judge_is_unreachable(judged):
    runtime = await judged(judge={"base_url": f"http://127.0.0.1:{free_port()}"})
    await enqueue(runtime, answers(2, "earlier"))
    since = await database_time(runtime.db)
    await enqueue(runtime, answers(300))
    await finish_jobs(runtime, since)
    assert await counted(runtime.db) == {"error": 300}
    assert "cannot reach" in (await verdicts_of(runtime.db, ["t0"]))[0].explanation
    assert await count_jobs(runtime.db, JobSelection()) == 2


async def test_a_command_finishes_what_an_interrupted_one_left(judged):
    runtime = await judged()
    await enqueue(runtime, answers(3))
    await runtime.db.execute("UPDATE jobs SET queued_at = now() - interval '1 day'")
    await finish_jobs(runtime, await database_time(runtime.db))
    assert await outcomes(runtime.db) == {"pass": 3}


async def test_a_stop_keeps_what_finishes_and_releases_the_rest(judged, model_server):
    model_server.script = lambda request: Reply(hang="WRONG" in request.answer)
    runtime = await judged()
    await enqueue(runtime, answers(6, wrong_every=3))
    async with Worker(runtime) as worker:
        await worker.step()
        await eventually_async(
            lambda: asyncio.sleep(0, (model_server.count, model_server.in_flight) == (6, 2))
        )
        await worker.drain(0.5)
    assert await outcomes(runtime.db) == {"pass": 4}
    assert {job.unit_id for job in await claim_jobs(runtime.db, JobSelection(), 10, 30)} == {"t0", "t3"}


async def test_equal_inputs_are_asked_once_but_repeat_samples_are_not(judged, model_server):
    runtime = await judged(good={"samples": 3})
    for prefix in "ab":
        await enqueue(runtime, {f"{prefix}{n}": "The same." for n in range(10)})
        await finish_jobs(runtime, LONG_AGO)
    verdicts = await verdicts_of(runtime.db, [f"{prefix}{n}" for prefix in "ab" for n in range(10)])
    assert len(model_server.requests) == 3
    assert [len(verdict.calls) for verdict in verdicts] == [3] * 20
    assert sum(bool(call.cost_usd) for verdict in verdicts for call in verdict.calls) == 3


async def test_an_error_is_not_reused(judged, model_server):
    model_server.script = lambda request: Reply(text="?" if request.number == 0 else None)
    runtime = await judged()
    await enqueue(runtime, {"a": "The same.", "b": "The same."})
    await finish_jobs(runtime, LONG_AGO)
    assert await outcomes(runtime.db) == {"pass": 1, "error": 1}


async def test_explanations_are_redacted_and_go_with_their_sample(judged, model_server):
    model_server.script = lambda request: Reply(explanation="It names ada@example.com\x00.")
    runtime = await judged()
    await enqueue(runtime, answers(3))
    await runtime.db.execute("DELETE FROM samples WHERE unit_id = 't0'")
    async with Worker(runtime) as worker:
        await worker.step()
        await worker.drain()
        await runtime.db.execute("DELETE FROM samples WHERE unit_id = 't1'")
    assert await counted(runtime.db) == {"pass": 1, "unknown": 2}
    kept = await runtime.db.fetch(
        "SELECT unit_id, calls FROM verdicts UNION ALL SELECT unit_id, calls FROM verdict_cache"
    )
    assert [(unit, "It names" in calls, "ada@" in calls) for unit, calls in kept] == [("t2", True, False)] * 2
    await runtime.db.execute("DELETE FROM samples")
    assert await runtime.db.fetchval("SELECT count(*) FROM verdict_cache") == 0


async def test_jobs_are_graded_by_their_stored_version(judged, model_server):
    old = await judged(
        good={"rubric": "The old rubric."}, graders={"sorry": {"type": "contains", "text": "Sorry"}}
    )
    await enqueue(old, {"judge": "Hello."})
    await enqueue(old, {"code": "Hello."}, grader="sorry")
    await enqueue(old, {"empty": ""})
    await finish_jobs(await judged(), LONG_AGO)
    verdicts = await verdicts_of(old.db, ["judge", "code", "empty"])
    assert {v.unit_id: v.verdict for v in verdicts} == {"judge": "pass", "code": "fail", "empty": "unknown"}
    assert ["The old rubric." in request.prompt for request in model_server.requests] == [True]


async def test_a_version_that_cannot_be_rebuilt_gives_an_error(judged):
    newer = await judged(graders={"own": {"type": "contains", "text": "Answer"}})
    await enqueue(newer, answers(1), grader="own")
    await newer.db.execute("""UPDATE grader_versions SET spec = '{"type": "novel"}' WHERE grader = 'own'""")
    await finish_jobs(await judged(), LONG_AGO)
    [verdict] = await verdicts_of(newer.db, ["t0"])
    assert verdict.verdict == "error"
    assert "cannot be rebuilt" in verdict.explanation
