import asyncio
import json
import time
from contextlib import AsyncExitStack

import pytest

from tests.support.judging import answers, enqueue, outcomes, unfolded
from tests.support.model_server import Reply
from tracegrade.adapters.store.jobs import JobSelection, count_jobs, database_time
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.verdict import JudgeCall
from tracegrade.core.pipeline.sampling import Sampler, draw
from tracegrade.core.traces.model import Trace
from tracegrade.features.judging.budget import budget_factors, budget_left, budget_status
from tracegrade.features.judging.grading import Grading
from tracegrade.features.judging.pacing import DAY
from tracegrade.features.judging.worker import Worker, finish_jobs
from tracegrade.features.rubrics.regrade import RegradeRequest, plan_regrade, start_regrade

CALL = 0.001


def costing(model_server, **budget):
    """Judge settings under which each call costs CALL, and its worst case about twice that."""
    model_server.script = lambda request: Reply(input_tokens=1000, output_tokens=0)
    return {"prices": {"claude-haiku-5-5": {"input": 1, "output": 0}}, "budget": budget}


async def empty_queue(db, workers):
    while await count_jobs(db, JobSelection()):
        await asyncio.gather(*(worker.step() for worker in workers))
        await asyncio.gather(*(worker.drain() for worker in workers))


async def test_three_replicas_keep_a_tenfold_spike_within_the_budget_all_day(judged, model_server):
    budget, step = 1500 * CALL, 600
    runtime = await judged(
        judge=costing(model_server, usd_per_day=budget), support={"sampling": {"rate": 0.5}}
    )
    sampler, trace = Sampler(runtime.config.monitors["support"].sampling), Trace(trace_id="t")
    midnight = now = time.time() // DAY * DAY
    async with AsyncExitStack() as stack:
        workers = [await stack.enter_async_context(Worker(runtime, clock=lambda: now)) for _ in range(3)]
        for number in range(DAY // step):
            now = midnight + number * step
            factor = (await budget_factors(runtime, now))["support"]
            probability = sampler.probability(trace, (), "", factor)
            traffic = answers(160 if now - midnight >= 10 * 3600 else 16, f"{number}-", wrong_every=4)
            sampled = {unit: answer for unit, answer in traffic.items() if draw(unit) < probability}
            await enqueue(runtime, sampled, weight=1 / probability, at=now)
            await empty_queue(runtime.db, workers)

    spent = len(model_server.requests) * CALL
    last_hour = await runtime.db.fetchval(
        "SELECT count(*) FROM verdicts WHERE time >= to_timestamp($1)", midnight + DAY - 3600
    )
    tally = await unfolded(runtime.db)
    failure_rate = tally.fail_weight / tally.decided_weight
    print(f"spent {spent / budget:.1%}, {last_hour} in the last hour, weighted failures {failure_rate:.1%}")
    assert spent == pytest.approx(budget, rel=0.02)
    assert await runtime.db.fetchval("SELECT sum(usd) FROM spend") == pytest.approx(spent)
    assert (await outcomes(runtime.db)).keys() == {"pass", "fail"}
    assert last_hour >= 20
    assert failure_rate == pytest.approx(0.25, abs=0.04)


async def test_replicas_stop_at_the_budget_and_leave_a_reserve_alone(judged, model_server):
    judge = costing(model_server, usd_per_day=100.5 * CALL, reserve={"vip": 0.2})
    runtime = await judged(judge=judge, monitors={"vip": {"graders": ["good"]}})
    await enqueue(runtime, answers(300))
    async with Worker(runtime) as first, Worker(runtime) as second, Worker(runtime) as third:
        await empty_queue(runtime.db, [first, second, third])
        assert await outcomes(runtime.db) == {"pass": 81, "error": 219}
        await enqueue(runtime, answers(20, "v"), monitor="vip")
        await empty_queue(runtime.db, [first, second, third])
    assert await outcomes(runtime.db) == {"pass": 101, "error": 219}
    assert "budget is spent" in await runtime.db.fetchval(
        "SELECT explanation FROM verdicts WHERE verdict = 'error'"
    )
    assert await runtime.db.fetchval("SELECT count(*) FROM reservations") == 0


async def test_replicas_share_the_call_rate(judged, model_server):
    runtime = await judged(judge={"budget": {"calls_per_minute": 300}})
    await enqueue(runtime, answers(100))
    now = time.time()
    async with Worker(runtime, clock=lambda: now) as first, Worker(runtime, clock=lambda: now) as second:
        for _ in range(8):
            now += 0.5
            for worker in (first, second):
                await worker.step()
                await worker.drain()
    assert len(model_server.requests) == 23  # one, a second's burst, and five a second for 3.5 s


async def test_a_model_with_no_price_is_charged_an_assumed_one(judged, model_server):
    model_server.script = lambda request: Reply(input_tokens=1000, output_tokens=100)
    runtime = await judged(judge={"model": "our-own-judge"})
    since = await database_time(runtime.db)
    await enqueue(runtime, answers(2))
    await finish_jobs(runtime, since)
    status = await budget_status(runtime)
    assert status.spend_usd == pytest.approx(2 * 0.0015)
    assert (status.factors, status.queue_jobs) == ({"support": 1.0}, 0)


async def test_offline_spending_counts_against_the_shared_part(judged):
    runtime = await judged(judge={"budget": {"usd_per_day": 10, "reserve": {"support": 0.5}}})
    async with Grading(runtime.config.judge, runtime.redactor, runtime.db) as grading:
        await grading.charge([JudgeCall(verdict="pass", cost_usd=4)])
    assert await budget_left(runtime.db, runtime.config.judge.budget) == 1
    plan = await plan_regrade(runtime, RegradeRequest(grader="good"))
    plan.estimate.estimated_cost_usd = 0.9
    await start_regrade(runtime, plan, Actor("ada"))
    plan.estimate.estimated_cost_usd = 2
    with pytest.raises(BadInput, match=r"\$1.00 of today's judge budget is left, and this needs about \$2"):
        await start_regrade(runtime, plan, Actor("ada"))


async def test_a_call_with_no_usage_is_charged_its_estimate(judged, model_server):
    model_server.script = lambda request: Reply(input_tokens=0, output_tokens=0)
    runtime = await judged()
    since = await database_time(runtime.db)
    await enqueue(runtime, answers(2))
    await finish_jobs(runtime, since)
    assert (await budget_status(runtime)).spend_usd == pytest.approx(2 * 0.00022, rel=0.1)


def test_an_ingest_that_spends_the_budget_says_so_in_its_exit_code(cli, model_server, tmp_path):
    config = {
        "judge": {"base_url": model_server.url} | costing(model_server, usd_per_day=3.5 * CALL),
        "graders": {"good": {"type": "judge", "rubric": "It helps."}},
        "monitors": {"support": {"graders": ["good"]}},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    rows = ({"trace_id": unit, "input": "Hi", "output": answer} for unit, answer in answers(10).items())
    (tmp_path / "traces.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = cli("ingest", str(tmp_path / "traces.jsonl"), "--config", str(tmp_path / "config.yaml"), code=3)
    assert "6 verdicts are errors" in result.stderr
