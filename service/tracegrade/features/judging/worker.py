"""The queue worker. One loop does all its SQL, in batches, while the calls run beside it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from datetime import datetime
from typing import Self

from tracegrade.adapters.llm.failures import Outage
from tracegrade.adapters.llm.judge import Judge
from tracegrade.adapters.store.database import OUTAGES
from tracegrade.adapters.store.jobs import (
    BACKLOG,
    REGRADE,
    JobKey,
    JobSelection,
    claim_jobs,
    count_jobs,
    database_time,
    postpone_jobs,
)
from tracegrade.adapters.telemetry import traced
from tracegrade.features.judging.admission import Admission
from tracegrade.features.judging.budget import day_of
from tracegrade.features.judging.jobs import JobTask, prepare_tasks
from tracegrade.features.judging.results import store_results
from tracegrade.features.loops import Every, rest
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

LEASE = 30.0
_MOST_IN_A_CLAIM = 256
_MOST_BYTES_HELD = 64 * 2**20  # in prompts
_BUSY_PAUSE, _IDLE_PAUSE = 0.1, 1.0  # between steps; the first lets results gather into a batch
_DRAIN = 10.0  # seconds that calls in flight are given at a stop
_LONGEST_RETRY_DELAY = 30.0
_HISTORY_MAX_WAIT = 86400.0
_SPENT = "today's judge budget is spent; raise judge.budget.usd_per_day, then run `regrade`"


async def run_worker(runtime: Runtime, stop: asyncio.Event) -> None:
    """Work the queue until `stop`, through outages of the database and the judge."""
    async with Worker(runtime) as worker:
        probe = asyncio.create_task(_probe(runtime))
        try:
            while not stop.is_set():
                runtime.pulses.beat("judge")
                try:
                    pause = await worker.step()
                    runtime.pulses.progressed("judge")
                except OUTAGES as error:
                    runtime.pulses.blocked("judge", error)
                    logger.warning("the judge queue is out of reach", extra={"error": type(error).__name__})
                    pause = _IDLE_PAUSE
                await rest(stop, pause)
            await worker.drain()
        finally:
            runtime.pulses.forget("judge")
            probe.cancel()


async def finish_jobs(runtime: Runtime, since: datetime) -> None:
    """Return once the jobs queued between `since` and now, by the database's clock, have verdicts.

    Earlier jobs, such as those of an interrupted command, are done too as long as the judge answers.
    """
    await finish_selection(
        runtime, JobSelection(queued_until=await database_time(runtime.db), regrades=False), since
    )


async def finish_selection(runtime: Runtime, selection: JobSelection, since: datetime | None = None) -> None:
    async with _CommandWorker(runtime, selection, since) as worker:
        while True:
            pause = await worker.step()
            if worker.is_idle and not await count_jobs(runtime.db, selection):
                return
            await asyncio.sleep(min(pause, _BUSY_PAUSE))


class Worker:
    """A task is held from its claim until it is stored. Meanwhile it is following, waiting, calling or done."""

    def __init__(
        self, runtime: Runtime, selection: JobSelection | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self._runtime = runtime
        self._selection = selection or JobSelection()
        self._clock = clock
        self._admission = Admission(runtime.db, clock, LEASE)
        self._judges = AsyncExitStack()
        self._held: dict[JobKey, JobTask] = {}
        self._following: dict[str, list[JobTask]] = {}  # for the answer to an equal request, by its key
        self._waiting: list[JobTask] = []  # for the budget or the call rate
        self._calling: dict[asyncio.Task[None], JobTask] = {}
        self._done: list[JobTask] = []
        self._renewed_at = self._worked_at = self._answered_at = -math.inf
        self._outage_warning, self._budget_warning = Every(60), Every(60)

    async def __aenter__(self) -> Self:
        self._judge = await self._judges.enter_async_context(Judge(self._runtime.config.judge))
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Store what is finished, and give the rest back to the queue."""
        async with self._judges:
            for call in self._calling:
                call.cancel()
            await asyncio.gather(*self._calling, return_exceptions=True)
            self._done = list(self._held.values())
            try:
                await asyncio.wait_for(self._store(), _DRAIN)
            except OUTAGES:
                logger.warning("jobs are left to their leases", extra={"jobs": len(self._held)})

    @property
    def is_idle(self) -> bool:
        return not self._held

    async def step(self) -> float:
        """Store, claim and start what can be. Returns the pause to take. An outage loses nothing."""
        if (config := self._runtime.config.judge) != self._judge.config:
            self._judge = await self._judges.enter_async_context(Judge(config))
        await self._store()
        await self._renew()
        more = await self._claim()
        await self._start()
        if self._held:
            self._worked_at = time.monotonic()
        if more:
            return 0
        if paused_for := self._judge.paused_for:
            return min(paused_for, _IDLE_PAUSE)
        return _BUSY_PAUSE if time.monotonic() - self._worked_at < _IDLE_PAUSE else _IDLE_PAUSE

    async def drain(self, seconds: float = _DRAIN) -> None:
        """Wait for the calls in flight, unless the judge is in an outage."""
        if self._calling and not self._judge.paused_for:
            await asyncio.wait(self._calling, timeout=seconds)

    async def _store(self) -> None:
        if not (tasks := self._done[:]):
            return
        stored = set(tasks)
        with traced("store verdicts", jobs=len(tasks)):
            async with self._runtime.db.transaction() as tx:
                await self._admission.reserve(
                    tx, [task for task in self._held.values() if task not in stored]
                )
                await store_results(tx, tasks, day_of(self._clock()), self._runtime.config.event_sinks)
        del self._done[: len(tasks)]
        for task in tasks:
            del self._held[task.job.key]
            for follower in self._following.pop(task.key, ()):
                follower.reuse(task.usable_calls)
                (self._done if follower.verdict else self._waiting).append(follower)

    async def _renew(self) -> None:
        now = time.monotonic()
        if not self._held:
            self._renewed_at = now
        elif now - self._renewed_at > LEASE / 3:
            await postpone_jobs(self._runtime.db, list(self._held), LEASE)
            await self._admission.reserve(self._runtime.db, self._held.values())
            self._renewed_at = now

    async def _claim(self) -> bool:
        """Whether there may be more to claim at once."""
        # Holding little more than can start leaves the rest to other replicas, and to other monitors' turns.
        capacity = self._judge.capacity
        room = min(_MOST_IN_A_CLAIM, capacity + min(capacity, _MOST_IN_A_CLAIM) - len(self._held))
        if rate := self._judge.config.budget.calls_per_minute:
            room = min(room, math.ceil(rate / 60) + 1 - len(self._waiting))
        bytes_free = _MOST_BYTES_HELD - sum(task.size for task in self._held.values())
        if room <= 0 or bytes_free <= 0:
            return False
        older_than = self._max_wait() if self._judge.paused_for else 0
        jobs = await claim_jobs(self._runtime.db, self._selection, room, LEASE, older_than)
        new = (job for job in jobs if job.key not in self._held)
        for task in await prepare_tasks(self._runtime, new, bytes_free):
            self._held[task.job.key] = task
            if task.verdict:
                self._done.append(task)
            elif task.key and task.key in self._following:
                self._following[task.key].append(task)
            else:
                self._following[task.key] = []
                self._waiting.append(task)
        return len(jobs) == room and (room == _MOST_IN_A_CLAIM or not self._calling)

    async def _start(self) -> None:
        for task in self._waiting:
            task.reserved_usd = 0
            if self._is_overdue(task):
                task.fail(f"no judge could take it within {task.age:.0f} s")
        if waiting := [task for task in self._waiting if not task.verdict]:
            admitted, refused = await self._admission.admit(self._judge.config, waiting, self._held.values())
            for task in refused:
                if self._budget_warning.due():
                    logger.warning(_SPENT, extra={"account": task.account})
                task.fail(_SPENT)
                task.over_budget = True
            for task in admitted:
                self._calling[asyncio.create_task(self._call(task))] = task
        started = set(self._calling.values())
        self._done += (task for task in self._waiting if task.verdict)
        self._waiting = [task for task in self._waiting if not task.verdict and task not in started]

    async def _call(self, task: JobTask) -> None:
        started_at = time.monotonic()
        outage = await task.ask(self._judge, self._runtime.redactor)
        if task.paid:
            self._answered_at = time.monotonic()
        if outage:
            self._meet_outage(task, outage, answered_others=self._answered_at > started_at)
        del self._calling[asyncio.current_task()]  # type: ignore[arg-type]
        self._done.append(task)

    def _meet_outage(self, task: JobTask, outage: Outage, answered_others: bool) -> None:
        if self._outage_warning.due():
            logger.warning("the judge is not answering: %s", outage, extra={"kind": outage.kind})
        task.retry_in = min(max(1, task.age / 4), _LONGEST_RETRY_DELAY)
        if self._gives_up(task, answered_others):
            task.fail(str(outage))

    def _max_wait(self) -> float:
        return self._judge.config.budget.max_wait

    def _is_overdue(self, task: JobTask, within: float = 0.0) -> bool:
        is_history = task.job.account in (REGRADE, BACKLOG)
        return task.age + within > (_HISTORY_MAX_WAIT if is_history else self._max_wait())

    def _gives_up(self, task: JobTask, answered_others: bool) -> bool:
        return self._is_overdue(task, task.retry_in)


class _CommandWorker(Worker):
    """For a command that waits for its jobs. They never expire while the judge works, and fail in an outage."""

    def __init__(self, runtime: Runtime, selection: JobSelection, since: datetime | None) -> None:
        super().__init__(runtime, selection)
        self._since = since

    def _max_wait(self) -> float:
        return 0  # in an outage only jobs older than this are claimed, and all must be, to fail them

    def _is_overdue(self, task: JobTask, within: float = 0.0) -> bool:
        return False

    def _gives_up(self, task: JobTask, answered_others: bool) -> bool:
        if answered_others:  # the judge works, so this call was only unlucky
            task.retry_in = 1
            return False
        # Jobs that were queued before this command are left for a later one.
        self._selection.queued_from = self._since
        return self._since is None or task.job.queued_at >= self._since


async def _probe(runtime: Runtime) -> None:
    """Say at start-up, rather than at the first trace, that a judge cannot be used."""
    monitors = runtime.config.monitors.values()
    graders = [runtime.graders[name] for monitor in monitors for name in (*monitor.graders, *monitor.shadow)]
    async with Judge(runtime.config.judge) as judge:
        for model in {grader.model for grader in graders if grader.model}:
            try:
                await judge.probe(model)
            except Outage as outage:
                logger.error("the judge failed its start-up probe: %s", outage, extra={"model": model})
