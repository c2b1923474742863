"""Letting calls start: each has its worst-case cost reserved first, and its turn under the call rate."""

import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection

from tracegrade.adapters.llm.judge import Judge
from tracegrade.adapters.store.budget import lock_budget, reserved, set_next_call, set_reservations, spent_on
from tracegrade.adapters.store.database import Database, Executor
from tracegrade.features.judging.budget import day_of, worst_cost
from tracegrade.features.judging.pacing import Allowance
from tracegrade.features.judging.tasks import Task
from tracegrade.features.loops import Every

logger = logging.getLogger(__name__)

_SPENT = "today's judge budget is spent; raise judge.budget.usd_per_day, then run `regrade`"
_BURST = 1.0  # seconds of unused call rate that may be caught up


class Admission:
    """One worker's side of the shared limits."""

    def __init__(self, db: Database, clock: Callable[[], float], lease: float) -> None:
        self._db = db
        self._clock = clock
        self._lease = lease
        self._holder = secrets.token_hex(8)
        self._warning = Every(60)

    async def admit(self, judge: Judge, waiting: list[Task], held: Collection[Task]) -> list[Task]:
        """Those that may start now. One whose budget is spent is failed; the others can ask again."""
        budget = judge.config.budget
        admitted = []
        async with self._db.transaction() as tx:
            next_call_at = await lock_budget(tx)
            now = self._clock()
            next_call_at = max(next_call_at, now - _BURST)
            # In this order: a reservation that turns into spending meanwhile is counted twice, not missed.
            in_flight = await reserved(tx)
            spent = await spent_on(tx, day_of(now))
            unspent = Allowance(budget.usd_per_day, budget.reserve, spent)
            free = Allowance(budget.usd_per_day, budget.reserve, spent)
            for account, usd in in_flight.items():
                free.take(account, usd)
            for task in waiting:
                assert task.question
                account, calls = task.job.account, task.question.calls_needed
                usd = calls * worst_cost(judge, task.question.grader, task.question.prompt)
                if usd and unspent.left(account) <= 0:
                    self._refuse(task)
                    continue
                # The last of a budget is spent one job at a time, since most of a worst case comes back.
                affordable = usd <= free.left(account) or (
                    account not in in_flight and free.left(account) > 0
                )
                if not affordable or (budget.calls_per_minute and next_call_at > now):
                    continue
                if budget.calls_per_minute:
                    next_call_at += calls * 60 / budget.calls_per_minute
                free.take(account, usd)
                in_flight[account] = task.reserved_usd = usd
                admitted.append(task)
            if admitted:
                await self.reserve(tx, held)
                if budget.calls_per_minute:
                    await set_next_call(tx, next_call_at)
        return admitted

    async def reserve(self, db: Executor, held: Collection[Task]) -> None:
        """Make this worker's reservations those of the tasks that it holds, for another lease."""
        amounts: defaultdict[str, float] = defaultdict(float)
        for task in held:
            if task.reserved_usd:
                amounts[task.job.account] += task.reserved_usd
        await set_reservations(db, self._holder, amounts, self._lease)

    def _refuse(self, task: Task) -> None:
        if self._warning.due():
            logger.warning(_SPENT, extra={"account": task.job.account})
        task.fail(_SPENT)
