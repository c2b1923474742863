"""Drives the pipeline for any source and stores what comes out, one transaction a batch."""

import collections
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from tracegrade.adapters.store.canaries import shared_canaries
from tracegrade.adapters.store.checkpoints import Checkpoint, save_checkpoints
from tracegrade.adapters.store.commit import record_gaps, register_policies
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.dead_letters import insert_dead_letters
from tracegrade.adapters.store.ledger import graded_traces
from tracegrade.adapters.store.versions import register_versions
from tracegrade.adapters.telemetry import traced
from tracegrade.core.pipeline.assembly import Assembly
from tracegrade.core.pipeline.outcome import TraceOutcome
from tracegrade.core.pipeline.step import Pipeline
from tracegrade.core.traces.model import Rejection
from tracegrade.features.intake import metrics
from tracegrade.features.intake.beside import Meanwhile, begun_on_loop, graded_beside_loop
from tracegrade.features.intake.commit import Written, write_outcomes
from tracegrade.features.intake.late import Late, record_late
from tracegrade.features.judging.budget import allowances, budget_factors
from tracegrade.features.loops import Every
from tracegrade.features.runtime import Runtime


class Recorder:
    def __init__(
        self,
        runtime: Runtime,
        meanwhile: Meanwhile | None = None,
        *,
        paces_backlog: bool = True,
        **pipeline_options: Any,
    ) -> None:
        """`meanwhile` is called twice a second while grading goes on, and ends it by raising `Interrupted`."""
        self._meanwhile = meanwhile
        self._paces_backlog = paces_backlog
        self._runtime = runtime
        self._options = pipeline_options
        self._pipeline: Pipeline | None = None
        self._budget_check = Every(2)
        self._gap_report = Every(10)

    async def pipeline(self) -> Pipeline:
        """The pipeline for the current configuration and budget. Its versions are stored before it is used."""
        runtime = self._runtime
        if self._pipeline is None or self._pipeline.config is not runtime.config:
            graders = runtime.graders
            pipeline = Pipeline(
                runtime.config, graders, runtime.redactor, admitted=runtime.labels, **self._options
            )
            await runtime.labels.load(runtime.db)
            await register_versions(runtime.db, graders)
            await register_policies(runtime.db, [monitor.policy for monitor in pipeline.monitors])
            metrics.BUFFER_LIMIT.set(pipeline.config.assembly.buffer)
            self._pipeline, self._budget_check = pipeline, Every(2)
        if any(monitor.policy.judges for monitor in self._pipeline.monitors) and self._budget_check.due():
            self._pipeline.set_budget_factors(await budget_factors(runtime))
            self._pipeline.share_judge_calls(await shared_canaries(runtime.db))
            if self._paces_backlog:
                self._pipeline.allow(*await allowances(runtime), time.time())
        if self._gap_report.due():
            await self.report_gaps()
        return self._pipeline

    async def report_gaps(self) -> None:
        if self._pipeline and self._pipeline.gaps:
            await record_gaps(self._runtime.db, self._pipeline.gaps)
            self._pipeline.gaps.clear()

    async def evaluate(self, pipeline: Pipeline, closed: Sequence[Assembly]) -> Iterable[list[TraceOutcome]]:
        """Batches for `record`, which grades them as it takes them. Falsy if nothing closed."""
        if not closed:
            return ()
        await self._runtime.labels.load(self._runtime.db)
        if not pipeline.makes_calls:
            return await begun_on_loop(pipeline, closed)
        # What is read again after a rebalance must not cost its calls again.
        return pipeline.evaluate(
            closed, await graded_traces(self._runtime.db, [each.trace_id for each in closed])
        )

    async def record(
        self,
        batches: Iterable[list[TraceOutcome]],
        rejections: Sequence[Rejection],
        before: Sequence[Checkpoint] = (),
        after: Sequence[Checkpoint] = (),
        with_last_batch: Callable[[Executor], Awaitable[None]] | None = None,
        *,
        with_each_batch: Callable[[Executor, Written], Awaitable[None]] | None = None,
        more_follow: bool = False,
    ) -> tuple[int, int]:
        """Store every batch. Only the last moves the checkpoints from `before` to `after`.

        `with_last_batch` runs in that batch's transaction. With `more_follow`, none of these is the last.
        Returns how many traces were new, and how many the ledger already had.
        """
        # Earlier batches already record how far we have read, so that the ledger keeps what a replay will need.
        before = [replace(old, high_water=moved.high_water) for old, moved in zip(before, after, strict=True)]
        new = repeated = 0
        async for batch, last_of_these in graded_beside_loop(batches, self._meanwhile):
            last = last_of_these and not more_follow
            await self._runtime.labels.save(self._runtime.db)
            with traced("commit batch", traces=len(batch)):
                async with self._runtime.db.transaction() as tx:
                    await save_checkpoints(tx, after if last else before)
                    written = await write_outcomes(tx, batch, self._runtime.config.event_sinks)
                    late = await record_late(tx, written.repeated, self._runtime.config.assembly.max_age)
                    dead_letters = await insert_dead_letters(tx, rejections) if last else 0
                    if last and with_last_batch:
                        await with_last_batch(tx)
                    if with_each_batch:
                        await with_each_batch(tx, written)
            _count(written, late, dead_letters)
            new += len(written.new)
            repeated += len(written.repeated)
        return new, repeated


def _count(written: Written, late: Late, dead_letters: int) -> None:
    traces = [outcome.assembly for outcome in written.new]
    for closing, count in collections.Counter(trace.closed for trace in traces).items():
        metrics.TRACES.labels(closing).inc(count)
    repeats = [outcome.assembly for outcome in written.repeated if not outcome.assembly.replayed]
    metrics.TRACES.labels("duplicate").inc(sum(trace.trace_id not in late.spans for trace in repeats))
    metrics.SPANS.inc(sum(len(trace.fragments) for trace in traces + repeats))
    metrics.LATE_SPANS.inc(sum(late.spans.values()))
    metrics.PARTIAL_VERDICTS.inc(late.partial_verdicts)
    metrics.DEAD_LETTERS.inc(dead_letters)
