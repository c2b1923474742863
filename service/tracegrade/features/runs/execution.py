"""Executes a stored run: holds it, saves its results as they come, and records how it ended."""

import asyncio
import secrets
from functools import partial

from tracegrade.adapters.store import run_results as results
from tracegrade.adapters.store import runs
from tracegrade.adapters.store.database import OUTAGES
from tracegrade.adapters.store.datasets import load_cases
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.runs.answers import Outputs
from tracegrade.core.runs.case_grading import CaseGrader
from tracegrade.core.runs.model import CaseResult, ErasureKeys, RunState, RunStatus
from tracegrade.core.runs.summary import summarise
from tracegrade.features.judging.grading import Grading
from tracegrade.features.rubrics.versions import rebuild_grader
from tracegrade.features.runs.runner import Progress, Runner
from tracegrade.features.runtime import Runtime


class _LostHold(Exception):
    """The run was cancelled, or another process took it over."""


async def execute(
    runtime: Runtime,
    run: RunState,
    outputs: Outputs | None = None,
    progress: Progress | None = None,
    *,
    judge_later: bool = False,
) -> RunState:
    """Do what is left of a run, and return it as it then stands. `judge_later` queues the judges' step."""
    holder = secrets.token_hex(8)
    await runs.take_run(runtime.db, run, holder)
    return await _execute_held(runtime, run, holder, "interrupted", outputs, progress, judge_later)


async def execute_queued(runtime: Runtime) -> RunState | None:
    """Take one background run, if any waits. At shutdown it goes back to the queue."""
    holder = secrets.token_hex(8)
    run = await runs.take_queued_run(runtime.db, holder)
    return run and await _execute_held(runtime, run, holder, "queued")


async def _execute_held(
    runtime: Runtime,
    run: RunState,
    holder: str,
    if_stopped: RunStatus,
    outputs: Outputs | None = None,
    progress: Progress | None = None,
    judge_later: bool = False,
) -> RunState:
    db, settings = runtime.db, run.settings
    total = run.cases * settings.trials
    release = partial(runs.release_run, db, run, holder)

    async def heartbeat(step: str, left: int) -> None:
        if progress:
            progress(step, total - left, total)
        if not await runs.renew_hold(db, run, holder):
            raise _LostHold

    saved: list[CaseResult] = []

    async def save(batch: list[tuple[CaseResult, ErasureKeys]]) -> None:
        await results.insert_results(db, run, batch)
        for result, _ in batch:
            result.answer = None  # the summary needs none, and they may be large
            saved.append(result)

    try:
        graders = {
            name: rebuild_grader(runtime.graders, name, frozen.spec)
            for name, frozen in settings.graders.items()
        }
        grader = CaseGrader(graders, settings.for_all_cases, runtime.redactor)
        async with Grading(runtime.config.judge, runtime.redactor, db) as grading:
            runner = Runner(grader, grading, heartbeat)
            rows = await load_cases(db, run.selection, "enabled")
            await runner.answer(
                rows,
                settings.target or outputs or {},
                save,
                settings.directory,
                trials=settings.trials,
                done=await results.answered_trials(db, run),
            )
            pending = await results.load_results(db, run, answers=True, outcome="pending")
            if pending and not judge_later:
                await runner.judge(rows, pending, partial(results.save_judged, db, run))
        if pending and judge_later:
            await release("queued")
        else:
            # Reading them back is needed only if another attempt, a judge or an erasure had a part.
            whole = (
                not pending
                and len(saved) == total
                and await results.count_results(db, run) == (run.cases,) * 2
            )
            await release(
                "completed", summary=summarise(saved if whole else await results.load_results(db, run))
            )
    except _LostHold:
        pass
    except (BadInput, Unavailable) as error:
        await release("interrupted", str(error))
    except asyncio.CancelledError:
        await release(if_stopped)
        raise
    except Exception as error:
        # After a database outage the run is taken up again. After a bug it must not be, or it would loop.
        if not isinstance(error, OUTAGES):
            await release("interrupted", f"it stopped on {type(error).__name__}")
        raise
    return await runs.find_run(db, run.id)
