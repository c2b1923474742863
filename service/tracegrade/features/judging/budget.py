"""The daily budget and the call rate, which all replicas share through PostgreSQL."""

import time
from collections.abc import Iterable
from datetime import date

import msgspec

from tracegrade.adapters.llm.judge import Judge
from tracegrade.adapters.store.budget import (
    Spend,
    activity,
    add_spend,
    load_pacing,
    reserved,
    save_pacing,
    spent_on,
)
from tracegrade.adapters.store.database import timestamp, to_json
from tracegrade.adapters.store.jobs import REGRADE, backlogs
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import JudgeGrader
from tracegrade.core.grading.prices import Price, Rates, Usage
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.grading.verdict import JudgeCall
from tracegrade.core.pipeline.sampling import quantise
from tracegrade.features.judging.pacing import Allowance, Pace, advance
from tracegrade.features.runtime import Runtime

OFFLINE = "(offline)"  # the account of calls made outside the queue

# A model with no known price is charged this, so that the budget always binds.
_ASSUMED_PRICE = Price([Rates(input=1, output=5, cache_read=1, cache_write=1)])
_ASSUMED_OUTPUT_TOKENS = 300
_STEP = 2  # seconds between the controller's steps, at least

_decode_paces = msgspec.json.Decoder(dict[str, Pace]).decode


class BudgetStatus(msgspec.Struct):
    """Today's spending and the queue."""

    budget_usd: float
    spend_usd: float
    spend_by_account: dict[str, float]
    factors: dict[str, float]
    queue_jobs: int
    queue_age_seconds: float  # of the oldest live job; 0 when there is none


async def budget_factors(runtime: Runtime, now: float | None = None) -> dict[str, float]:
    """Each monitor's factor. Asking steps the controller when a step is due."""
    now = now or time.time()
    db, config = runtime.db, runtime.config
    stepped_at, state = await load_pacing(db)
    paces = _decode_paces(state)
    # A step dated well ahead came from a wrong clock, and must not stop the controller until then.
    if (elapsed := now - stepped_at) >= _STEP or elapsed < -60:
        spent, totals = await spent_on(db, day_of(now)), await activity(db)
        paces = advance(paces, config.monitors, config.judge.budget, spent, totals, now, abs(elapsed))
        await save_pacing(db, stepped_at, now, to_json(paces))
    return {name: quantise(paces[name].factor) if name in paces else 1.0 for name in config.monitors}


async def budget_status(runtime: Runtime) -> BudgetStatus:
    spent = await spent_on(runtime.db, day_of(time.time()))
    queues = await backlogs(runtime.db)
    return BudgetStatus(
        budget_usd=runtime.config.judge.budget.usd_per_day,
        spend_usd=sum(spent.values(), 0.0),
        spend_by_account=spent,
        factors=await budget_factors(runtime),
        queue_jobs=sum(queue.depth for queue in queues.values()),
        queue_age_seconds=max(
            (queue.age_seconds for account, queue in queues.items() if account != REGRADE), default=0.0
        ),
    )


async def record_spend(runtime: Runtime, calls: Iterable[JudgeCall]) -> None:
    """Charge calls made outside the queue to today's budget."""
    charges = [charge(call) for call in calls]
    if charges:
        spend = Spend(usd=sum(charges), calls=len(charges))
        await add_spend(runtime.db, {(day_of(time.time()), OFFLINE): spend})


async def require_budget(runtime: Runtime, usd: float = 0.0) -> None:
    """Refuse work other than live grading unless more than `usd` of today's shared budget is left."""
    if (left := await shared_budget_left(runtime)) <= usd:
        needed = f", and this needs about ${usd:.4g}" if usd else ""
        raise BadInput(
            f"${left:.4g} of today's judge budget is left{needed}; "
            "raise judge.budget.usd_per_day, or wait until midnight UTC"
        )


async def shared_budget_left(runtime: Runtime) -> float:
    budget = runtime.config.judge.budget
    dollars = Allowance(budget.usd_per_day, budget.reserve, await spent_on(runtime.db, day_of(time.time())))
    dollars.take(REGRADE, (await reserved(runtime.db)).get(REGRADE, 0))
    return dollars.left(OFFLINE)


def charge(call: JudgeCall) -> float:
    if call.cost_usd is not None:
        return call.cost_usd
    return _ASSUMED_PRICE.of(Usage(call.input_tokens, call.output_tokens))


def likely_cost(judge: Judge, grader: JudgeGrader, prompt: Prompt) -> float:
    cost = judge.likely_cost(grader, prompt)
    return _assumed_cost(prompt, _ASSUMED_OUTPUT_TOKENS) if cost is None else cost


def worst_cost(judge: Judge, grader: JudgeGrader, prompt: Prompt) -> float:
    cost = judge.worst_cost(grader, prompt)
    return _assumed_cost(prompt, grader.max_tokens) if cost is None else cost


def _assumed_cost(prompt: Prompt, output_tokens: int) -> float:
    return _ASSUMED_PRICE.of(Usage(len((prompt.system + prompt.user).encode()) // 4, output_tokens))


def day_of(seconds: float) -> date:
    return timestamp(seconds).date()
