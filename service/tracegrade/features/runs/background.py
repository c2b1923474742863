"""Runs that the server executes: starting one, and the chore for scheduled and queued ones."""

import logging
from collections.abc import Sequence

from cronsim import CronSim

from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.datasets import CaseSelection, select
from tracegrade.adapters.store.releases import active_version
from tracegrade.adapters.store.runs import Run, lock_schedule, mark_fired, queue_run
from tracegrade.core.config.datasets import ScheduleConfig, TargetConfig
from tracegrade.core.errors import BadInput
from tracegrade.features.runs.gate import assess
from tracegrade.features.runs.lifecycle import Source, create_run, named_target
from tracegrade.features.runs.runner import execute, execute_queued
from tracegrade.features.runtime import Runtime

_log = logging.getLogger(__name__)


async def start_run(
    runtime: Runtime,
    selection: CaseSelection,
    version: str,
    graders: Sequence[str],
    source: Source,
    actor: str,
) -> Run:
    """Leaves all that is slow to `run_due`."""
    run = await create_run(runtime, runtime.db, selection, version, graders, source, actor)
    await record_change(runtime.db, actor, "run.start", run.id, dataset=run.dataset, version=version)
    if isinstance(source, TargetConfig):
        await queue_run(runtime.db, run)
    else:  # raw outputs may not be stored, so the code graders read them now
        await execute(runtime, run, source, judge_later=True)
    return run


async def run_due(runtime: Runtime) -> None:
    """Returns when no run waits. Times that were missed while the service was down make one run, not many."""
    for name, schedule in runtime.config.schedules.items():
        async with runtime.db.transaction() as tx:
            fired_at, now = await lock_schedule(tx, name)
            due = next(CronSim(schedule.cron, fired_at), None)
            if due and due <= now:
                await mark_fired(tx, name)
                await _queue(runtime, tx, name, schedule)
    while run := await execute_queued(runtime):
        _log.info(
            "a background run ended", extra={"run_id": run.id, "status": run.status, "problem": run.problem}
        )
        if run.status == "completed":
            await assess(runtime, run)


async def _queue(runtime: Runtime, tx: Executor, name: str, schedule: ScheduleConfig) -> None:
    try:
        selection = await select(tx, schedule.dataset, category=schedule.category)
        version = schedule.version or await active_version(tx) or name
        target = named_target(runtime, schedule.target)
        await queue_run(
            tx,
            await create_run(runtime, tx, selection, version, schedule.graders, target, f"schedule {name}"),
        )
    except BadInput as error:
        _log.error("a scheduled run could not start", extra={"schedule": name, "problem": str(error)})
