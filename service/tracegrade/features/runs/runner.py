"""The two steps of a run: each case is answered and graded by code, then judges grade the redacted answers.

Results go to the caller in batches, so a run needs no database. The second step needs only the first's
results, so either can be resumed.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Generic, TypeVar

from tracegrade.adapters.llm.judge import price_of
from tracegrade.adapters.targets import open_target
from tracegrade.core.cases.datasets import CaseRow
from tracegrade.core.cases.model import Case
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.errors import Unavailable
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.verdict import JudgeCall, Verdict
from tracegrade.core.runs.answers import Answer, AnswerRecord, Outputs, Target, model_request, recorded_answer
from tracegrade.core.runs.case_grading import CaseGrader, overall_outcome
from tracegrade.core.runs.model import CaseResult, ErasureKeys
from tracegrade.core.traces.model import Trace
from tracegrade.features.judging.grading import Grading

Item = TypeVar("Item")
Save = Callable[[list[Item]], Awaitable[None]]
Progress = Callable[[str, int, int], None]  # the step, how many cases it has done, and of how many
# Called about twice a second with the step and how many cases it has left. It raises to stop the run.
Heartbeat = Callable[[str, int], Awaitable[None]]

_BATCH = 1000
_SAVE_EVERY = 0.5  # seconds
_RECORDED_WORKERS = 2  # one grades while the other's batch is saved
_JUDGED_TOGETHER = 250
_MAX_CASES_LOST_TO_OUTAGE = 32  # with more than this left, an outage stops the run instead


class Runner:
    def __init__(self, case_grader: CaseGrader, grading: Grading, heartbeat: Heartbeat | None = None) -> None:
        self._case_grader, self._grading, self._heartbeat = case_grader, grading, heartbeat

    async def answer(
        self,
        rows: Sequence[CaseRow],
        source: TargetConfig | Outputs,
        save: Save[tuple[CaseResult, ErasureKeys]],
        directory: str | None = None,
    ) -> None:
        waiting, results = iter(rows), _Unsaved(save, len(rows))

        async def work(target: Target) -> None:
            for row in waiting:
                case = row.case()
                answer = await target(case)
                results.items.append(self._case_grader.grade_by_code(row, case, answer))
                if len(results.items) >= _BATCH:
                    await results.save()

        workers = source.concurrency if isinstance(source, TargetConfig) else _RECORDED_WORKERS
        async with self._open(source, directory) as target:
            await self._supervise("answered", [work(target) for _ in range(workers)], results)

    async def judge(
        self, rows: Sequence[CaseRow], pending: Sequence[CaseResult], save: Save[CaseResult]
    ) -> None:
        by_id, results = {row.id: row for row in rows}, _Unsaved(save, len(pending))

        async def judge_together(batch: Sequence[CaseResult]) -> None:
            work: list[tuple[Grader, Trace]] = []
            # For each position in `work`: the result that it is for, and all the positions of that result.
            owners: list[tuple[CaseResult, range]] = []
            for result in batch:
                own = self._case_grader.work_for_judges(by_id[result.case_id].case(), result)
                owners += [(result, range(len(work), len(work) + len(own)))] * len(own)
                work += own
            verdicts: dict[int, Verdict] = {}

            def record(position: int, verdict: Verdict) -> None:
                failure = next((call.explanation for call in verdict.calls if call.verdict == "error"), None)
                if failure and self._grading.judge.paused_for and results.left > _MAX_CASES_LOST_TO_OUTAGE:
                    raise Unavailable(failure)
                verdicts[position] = verdict
                result, positions = owners[position]
                if all(each in verdicts for each in positions):
                    result.marks |= {work[each][0].name: verdicts[each] for each in positions}
                    result.outcome = overall_outcome(result.marks.values())
                    results.items.append(result)

            await self._grading.grade(work, redacted=True, on_verdict=record)

        async def judge_all() -> None:
            for start in range(0, len(pending), _JUDGED_TOGETHER):
                await judge_together(pending[start : start + _JUDGED_TOGETHER])

        await self._supervise("judged", [judge_all()], results)

    async def _supervise(
        self, step: str, workers: Sequence[Coroutine[None, None, None]], results: "_Unsaved[Item]"
    ) -> None:
        """Saves results as they come, and also those in hand when the step fails or is cancelled."""
        tasks = set(map(asyncio.create_task, workers))
        try:
            while tasks:
                ended, tasks = await asyncio.wait(
                    tasks, timeout=_SAVE_EVERY, return_when=asyncio.FIRST_EXCEPTION
                )
                await asyncio.gather(*ended)
                await results.save()
                if self._heartbeat:
                    await self._heartbeat(step, results.left)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await results.save()

    @asynccontextmanager
    async def _open(self, source: TargetConfig | Outputs, directory: str | None) -> AsyncIterator[Target]:
        if not isinstance(source, TargetConfig):
            yield partial(_look_up, source)
        elif source.model:
            yield partial(self._ask_model, source, source.model)
        else:
            async with open_target(source, directory) as target:
                yield target

    async def _ask_model(self, target: TargetConfig, model: str, case: Case) -> Answer:
        """On the judge's provider, and charged to the judge's budget."""
        if (request := model_request(case, target.prompt)) is None:
            return Answer({}, "the case has no request to send")
        await self._grading.require_budget()
        judge, started = self._grading.judge, time.perf_counter()
        reply = await judge.complete(model, request.turns, request.system, target.timeout)
        latency_ms = (time.perf_counter() - started) * 1000
        price, usage = price_of(judge.config, model), reply.usage
        call = JudgeCall(
            verdict="unknown", input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
        )
        call.cost_usd = price.of(usage) if price else None
        await self._grading.charge([call])
        record = AnswerRecord(
            output=reply.text, model=model, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
        )
        return Answer(record, reply.problem, call.cost_usd, latency_ms)


class _Unsaved(Generic[Item]):
    """The results of a step that wait to be saved."""

    def __init__(self, save: Save[Item], expected: int) -> None:
        self.items: list[Item] = []
        self._save, self._expected = save, expected

    @property
    def left(self) -> int:
        """How many results are still to come."""
        return self._expected - len(self.items)

    async def save(self) -> None:
        batch, self.items = self.items, []
        self._expected -= len(batch)
        if batch:
            await self._save(batch)


async def _look_up(outputs: Outputs, case: Case) -> Answer:
    return recorded_answer(outputs, case)
