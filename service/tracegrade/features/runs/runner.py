"""The two steps of a run: each case is answered and graded by code, then judges grade the redacted answers.

Results go to the caller in batches, so a run needs no database. The second step needs only the first's
results, so either can be resumed.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

from tracegrade.adapters.llm.chat import ask_model
from tracegrade.adapters.llm.failures import Outage
from tracegrade.adapters.llm.judge import price_of
from tracegrade.adapters.targets.external import open_target
from tracegrade.core.cases.conversation import Json
from tracegrade.core.cases.datasets import CaseRow
from tracegrade.core.cases.model import Case
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.config.judge import JudgeConfig
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.prices import Usage
from tracegrade.core.grading.verdict import JudgeCall, Verdict
from tracegrade.core.reading.records.fields import stated_cost
from tracegrade.core.runs.agent import ModelStep, run_agent
from tracegrade.core.runs.answers import Answer, Outputs, Target, recorded_answer
from tracegrade.core.runs.case_grading import CaseGrader, best_of
from tracegrade.core.runs.model import CaseResult, ErasureKeys
from tracegrade.core.runs.replay import replaying_agent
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


class LiveTarget(NamedTuple):
    """A target that the caller has opened."""

    target: Target
    concurrency: int


class Runner:
    def __init__(self, case_grader: CaseGrader, grading: Grading, heartbeat: Heartbeat | None = None) -> None:
        self._case_grader, self._grading, self._heartbeat = case_grader, grading, heartbeat

    async def answer(
        self,
        rows: Sequence[CaseRow],
        source: TargetConfig | LiveTarget | Outputs,
        save: Save[tuple[CaseResult, ErasureKeys]],
        directory: str | None = None,
        *,
        trials: int = 1,
        done: Collection[tuple[str, int]] = (),
    ) -> None:
        """`done` holds the case ids and trials that are already answered."""
        left = [(row, trial) for trial in range(1, trials + 1) for row in rows if (row.id, trial) not in done]
        if not left:
            return
        waiting, results = iter(left), _Unsaved(save, len(left))
        grade, waits = self._case_grader.grade_by_code, self._case_grader.waits_for_processes

        async def work(target: Callable[[Case, int], Awaitable[Answer]]) -> None:
            for row, trial in waiting:
                case = row.case()
                answer = await target(case, trial)
                if waits:
                    graded = await asyncio.to_thread(grade, row, case, answer, trial)
                else:
                    graded = grade(row, case, answer, trial)
                results.items.append(graded)
                if len(results.items) >= _BATCH:
                    await results.save()

        workers = _RECORDED_WORKERS if isinstance(source, dict) else source.concurrency
        async with self._open(source, directory) as target:
            await self._supervise("answered", [work(target) for _ in range(workers)], results)

    async def judge(
        self, rows: Sequence[CaseRow], pending: Sequence[CaseResult], save: Save[CaseResult] | None = None
    ) -> None:
        """Completes the results in place."""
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
                verdicts[position] = verdict
                result, positions = owners[position]
                if all(each in verdicts for each in positions):
                    for name, own in groupby(positions, lambda each: work[each][0].name):
                        result.marks[name] = best_of([verdicts[each] for each in own])
                    self._case_grader.conclude(result)
                    results.items.append(result)

            await self._grading.grade(work, redacted=True, resumable=True, on_verdict=record)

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
    async def _open(
        self, source: TargetConfig | LiveTarget | Outputs, directory: str | None
    ) -> AsyncIterator[Callable[[Case, int], Awaitable[Answer]]]:
        if isinstance(source, dict):
            yield partial(self._look_up, source)
        elif isinstance(source, LiveTarget):
            yield partial(self._ask, source.target)
        elif source.model:
            ask = partial(self._ask_model, source.model, source.timeout)
            price = price_of(self._grading.judge.config, source.model)
            agent = replaying_agent(partial(run_agent, ask, source.model, price, source.prompt))
            yield lambda case, _: agent(case)
        else:
            async with open_target(source, directory) as target:
                yield partial(self._ask, target)

    async def _look_up(self, outputs: Outputs, case: Case, trial: int) -> Answer:
        return priced(self._grading.judge.config, recorded_answer(outputs, case["id"], trial))

    async def _ask(self, target: Target, case: Case, trial: int) -> Answer:
        return priced(self._grading.judge.config, await target(case))

    async def _ask_model(
        self, model: str, timeout: float, messages: Sequence[Json], tools: Sequence[Json], again: bool = False
    ) -> ModelStep:
        """On the judge's provider, and charged to the judge's budget."""
        await self._grading.require_budget()
        judge, started = self._grading.judge, time.perf_counter()
        try:
            step = await ask_model(judge, model, timeout, messages, tools)
        except Outage as outage:
            # It is this case's error only if the model answers other requests.
            if outage.kind == "throttled" or not await judge.is_answering(model):
                raise
            if outage.kind != "timeout" and not again:  # the model may only just have recovered
                return await self._ask_model(model, timeout, messages, tools, again=True)
            step = ModelStep(problem=str(outage))
        step.latency_ms = min(timeout, time.perf_counter() - started) * 1000
        price, usage = price_of(judge.config, model), step.usage
        call = JudgeCall(
            verdict="unknown", input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
        )
        call.cost_usd = price.of(usage) if price else None
        await self._grading.charge([call])
        return step


def priced(config: JudgeConfig, answer: Answer) -> Answer:
    """With the cost that the target reports, or else that of the model and tokens that it reports."""
    if isinstance(cost := stated_cost(answer.record.get("cost_usd")), float):
        answer.cost_usd = cost
    elif isinstance(model := answer.record.get("model"), str):
        tokens = [answer.record.get("input_tokens"), answer.record.get("output_tokens")]
        counts = [count for count in tokens if type(count) is int and 0 <= count < 2**53]
        if len(counts) == len(tokens) and (price := price_of(config, model)):
            answer.cost_usd = price.of(Usage(counts[0], counts[1]))
    return answer


class _Unsaved(Generic[Item]):
    """The results of a step that wait to be saved."""

    def __init__(self, save: Save[Item] | None, expected: int) -> None:
        self.items: list[Item] = []
        self._save, self._expected = save, expected

    @property
    def left(self) -> int:
        """How many results are still to come."""
        return self._expected - len(self.items)

    async def save(self) -> None:
        batch, self.items = self.items, []
        self._expected -= len(batch)
        if batch and self._save:
            await self._save(batch)
