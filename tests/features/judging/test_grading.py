import asyncio

import pytest

from tests.support.graders import grader, trace
from tests.support.judging import answers, enqueue
from tests.support.model_server import MARKER, Reply
from tracegrade.adapters.store.budget import reserved, spent_on
from tracegrade.adapters.store.jobs import database_time
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.config.judge import JudgeConfig
from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.features.judging.budget import OFFLINE, BudgetSpent
from tracegrade.features.judging.grading import Grading
from tracegrade.features.judging.worker import finish_jobs

JUDGE = grader("{type: judge, rubric: Be right.}")
CENT_A_CALL = {"prices": {JUDGE.model: {"input": 10, "output": 0}}}


@pytest.fixture
def grading(model_server):
    model_server.script = lambda request: Reply(input_tokens=1000, explanation="Says bob@builder.org.")

    def make(db=None, **settings):
        config = JudgeConfig(**{"base_url": model_server.url} | CENT_A_CALL | settings)
        return Grading(config, Redactor(RedactionRules(), b"key"), db)

    return make


def distinct(count, start=0):
    return [(JUDGE, trace(input="q", output=f"answer {start + number}")) for number in range(count)]


async def test_code_sees_the_raw_trace_and_a_judge_the_redacted_one(grading, model_server):
    private, bad = trace(input="q", output="ada@lovelace.org"), trace(input="q", output=MARKER)
    work = [
        (JUDGE, bad),
        (grader("{type: contains, text: lovelace}"), private),
        (JUDGE, private),
        (JUDGE, trace()),
    ]
    async with grading() as session:
        verdicts = await session.grade(work)
    assert [each.verdict for each in verdicts] == ["fail", "pass", "pass", "unknown"]
    assert not any("lovelace" in request.prompt for request in model_server.requests)
    assert verdicts[0].explanation.startswith("Says ") and "builder" not in verdicts[0].explanation


async def test_equal_requests_are_paid_for_once_unless_fresh(grading, model_server):
    async with grading() as session:
        await session.grade(distinct(2) * 5)
        await session.grade(distinct(2))
        assert (len(model_server.requests), session.spent_usd) == (2, pytest.approx(0.02))
        await session.grade(distinct(2) * 5, fresh=True)
        assert len(model_server.requests) == 12


async def test_the_queues_answers_are_reused(judged, model_server):
    runtime = await judged()
    since, outputs = await database_time(runtime.db), answers(3)
    await enqueue(runtime, outputs)
    await finish_jobs(runtime, since)
    stored = await load_samples(runtime.db, list(outputs))
    async with Grading(runtime.config.judge, runtime.redactor, runtime.db) as session:
        verdicts = await session.grade([(runtime.graders["good"], each) for each in stored.values()])
    assert [each.verdict in ("pass", "fail") for each in verdicts] == [True] * 3
    assert len(model_server.requests) == 3


async def test_with_no_database_it_stops_at_one_days_budget_and_hands_over_what_was_paid_for(
    grading, model_server
):
    finished = {}
    async with grading(budget={"usd_per_day": 0.095}) as session:
        with pytest.raises(BudgetSpent, match="a whole day's budget"):
            await session.grade(distinct(50), on_verdict=finished.__setitem__)
    assert len(finished) == len(model_server.requests) == 10


async def test_callers_share_the_unreserved_budget_through_the_database(judged, grading, model_server):
    db, budget = (await judged()).db, {"usd_per_day": 0.19, "reserve": {"support": 0.5}}
    async with grading(db, budget=budget) as one, grading(db, budget=budget) as other:
        ends = await asyncio.gather(
            one.grade(distinct(20)),
            one.grade(distinct(20, 20)),
            other.grade(distinct(20, 40)),
            return_exceptions=True,
        )
    assert [type(end) for end in ends] == [BudgetSpent] * 3
    assert len(model_server.requests) == 10
    assert await spent_on(db, (await database_time(db)).date()) == {OFFLINE: pytest.approx(0.1)}
    assert await reserved(db) == {}


async def test_an_outage_is_an_error_and_is_not_remembered(grading, model_server):
    model_server.script = lambda request: Reply(status=401 if request.number == 0 else 200)
    async with grading() as session:
        [down], [up] = await session.grade(distinct(1)), await session.grade(distinct(1))
    assert (down.verdict, up.verdict) == ("error", "pass")
    assert "HTTP 401" in down.explanation
