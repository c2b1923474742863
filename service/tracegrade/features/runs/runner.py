"""Executes a run: every case is answered and graded by code, then the judges grade the stored answers.

Only redacted answers are stored, and the second step needs nothing else, so either step can be resumed.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from tracegrade.adapters.store import run_results as results
from tracegrade.adapters.store import runs
from tracegrade.adapters.store.database import OUTAGES
from tracegrade.adapters.store.datasets import CaseRow, load_cases
from tracegrade.adapters.store.run_results import Owner, Result
from tracegrade.adapters.store.runs import Run
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.specs import grader_from_spec
from tracegrade.core.grading.verdict import JudgeCall
from tracegrade.features.datasets.files import Record
from tracegrade.features.judging.budget import record_spend, require_budget
from tracegrade.features.runs.case_grading import CaseGrader
from tracegrade.features.runs.summary import summarise
from tracegrade.features.runs.targets import Target, ask_model, open_target, recorded
from tracegrade.features.runtime import Runtime

if TYPE_CHECKING:
    from tracegrade.adapters.llm.judge import Judge

Item = TypeVar("Item")
Done = TypeVar("Done")
Progress = Callable[[str, int, int], None]  # the step, how many cases it has done, and of how many

_BATCH = 1000
_SAVE_EVERY = 0.5  # seconds
_RECORDED_WORKERS = 2  # one grades while the other's batch is stored
_JUDGED_AT_ONCE = 32


class _LostHold(Exception):
    """The run was cancelled, or another process took it over."""


async def execute(
    runtime: Runtime,
    run: Run,
    outputs: dict[str, Record] | None = None,
    progress: Progress | None = None,
    *,
    judge_later: bool = False,
) -> Run:
    """Do what is left of a run, and return it as it then stands. `judge_later` queues the judges' step."""
    holder = secrets.token_hex(8)
    await runs.take_run(runtime.db, run, holder)
    return await _Runner(runtime, run, holder, progress).execute(outputs, judge_later, "interrupted")


async def execute_queued(runtime: Runtime) -> Run | None:
    """Take one background run, if any waits. At shutdown it goes back to the queue."""
    holder = secrets.token_hex(8)
    run = await runs.take_queued_run(runtime.db, holder)
    return run and await _Runner(runtime, run, holder, None).execute(None, False, "queued")


class _Runner:
    def __init__(self, runtime: Runtime, run: Run, holder: str, progress: Progress | None) -> None:
        self._runtime, self._db, self._run, self._holder = runtime, runtime.db, run, holder
        self._progress = progress
        self._stack = AsyncExitStack()
        self._unpaid: list[JudgeCall] = []

    async def execute(
        self, outputs: dict[str, Record] | None, judge_later: bool, if_stopped: runs.Status
    ) -> Run:
        db, run = self._db, self._run
        release = partial(runs.release_run, db, run, self._holder)
        try:
            async with self._stack:
                marker = CaseGrader(
                    self._frozen_graders(), run.settings.for_all_cases, self._runtime.redactor
                )
                rows = await load_cases(db, run.selection, "enabled")
                await self._answer(marker, rows, outputs)
                pending = await results.load_results(db, run, answers=True, outcome="pending")
                if pending and not judge_later:
                    await self._judge(marker, rows, pending)
            if pending and judge_later:
                await release("queued")
            else:
                await release("completed", summary=summarise(await results.load_results(db, run)))
        except _LostHold:
            pass
        except (BadInput, Unavailable) as error:
            await release("interrupted", str(error))
        except asyncio.CancelledError:
            await release(if_stopped)
            raise
        except Exception as error:
            if not isinstance(error, OUTAGES):  # or a background run would be taken up again for ever
                await release("interrupted", f"it stopped on {type(error).__name__}")
            raise
        return await runs.find_run(db, run.id)

    def _frozen_graders(self) -> dict[str, Grader]:
        """A configured grader serves while it is unchanged: a Python one knows where its imports are."""
        graders = {}
        for name, frozen in self._run.settings.graders.items():
            grader = self._runtime.graders.get(name)
            graders[name] = (
                grader if grader and grader.version == frozen.version else grader_from_spec(name, frozen.spec)
            )
        return graders

    async def _answer(
        self, marker: CaseGrader, rows: Sequence[CaseRow], outputs: dict[str, Record] | None
    ) -> None:
        answered = await results.answered_ids(self._db, self._run)
        rows = [row for row in rows if row.id not in answered]
        if not rows:
            return
        target, workers = await self._open_target(outputs)

        async def answer(row: CaseRow) -> tuple[Result, Owner]:
            case = row.case()
            answer = await target(case)
            if answer.call:
                self._unpaid.append(answer.call)
            return marker.mark(row, case, answer)

        await self._work(
            "answered", rows, workers, answer, partial(results.insert_results, self._db, self._run)
        )

    async def _judge(self, marker: CaseGrader, rows: Sequence[CaseRow], pending: Sequence[Result]) -> None:
        judge, cases = await self._open_judge(), {row.id: row for row in rows}

        async def grade(result: Result) -> Result:
            await marker.judge(judge, cases.pop(result.case_id).case(), result)
            calls = [call for mark in result.marks.values() for call in mark.calls]
            self._unpaid += calls
            failure = next((call.explanation for call in calls if call.verdict == "error"), None)
            if failure and judge.paused_for and pending[-1].case_id in cases:
                raise Unavailable(failure)  # each waiting case would sit out the same outage
            return result

        await self._work(
            "judged", pending, _JUDGED_AT_ONCE, grade, partial(results.update_marks, self._db, self._run)
        )

    async def _open_target(self, outputs: dict[str, Record] | None) -> tuple[Target, int]:
        settings = self._run.settings
        if settings.target is None:
            return recorded(outputs or {}), _RECORDED_WORKERS
        config = TargetConfig(**settings.target)
        if config.model:
            return partial(ask_model, await self._open_judge(), config), config.concurrency
        return await self._stack.enter_async_context(
            open_target(config, settings.directory)
        ), config.concurrency

    async def _open_judge(self) -> "Judge":
        from tracegrade.adapters.llm.judge import Judge  # its SDK is slow to import, and many runs need none

        await require_budget(self._runtime)
        return await self._stack.enter_async_context(Judge(self._runtime.config.judge))

    async def _work(
        self,
        step: str,
        items: Sequence[Item],
        workers: int,
        do: Callable[[Item], Awaitable[Done]],
        save: Callable[[list[Done]], Awaitable[None]],
    ) -> None:
        waiting = iter(items)
        unsaved: list[Done] = []
        saved = self._run.cases - len(items)

        async def flush() -> None:
            nonlocal saved, unsaved
            batch, unsaved = unsaved, []
            calls, self._unpaid = self._unpaid, []
            if batch:
                await save(batch)
                saved += len(batch)
            await record_spend(self._runtime, calls)

        async def work() -> None:
            for item in waiting:
                done = await do(item)
                unsaved.append(done)
                if len(unsaved) >= _BATCH:
                    await flush()

        tasks = {asyncio.create_task(work()) for _ in range(workers)}
        try:
            while tasks:
                ended, tasks = await asyncio.wait(
                    tasks, timeout=_SAVE_EVERY, return_when=asyncio.FIRST_EXCEPTION
                )
                await asyncio.gather(*ended)
                spending = bool(self._unpaid)
                await flush()
                if self._progress:
                    self._progress(step, saved, self._run.cases)
                if not await runs.renew_hold(self._db, self._run, self._holder):
                    raise _LostHold
                if spending and tasks:
                    await require_budget(self._runtime)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await flush()
