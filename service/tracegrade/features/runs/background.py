"""What a server does unasked: it starts scheduled runs, and executes queued ones."""

import logging

from cronsim import CronSim

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.evidence import record_evidence
from tracegrade.adapters.store.releases import active_version
from tracegrade.adapters.store.runs import lock_schedule, mark_fired, queue_run
from tracegrade.core.actor import Actor
from tracegrade.core.config.datasets import ScheduleConfig
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.plan import RunPlan
from tracegrade.features.runs.execution import execute_queued
from tracegrade.features.runs.gate import assess
from tracegrade.features.runs.lifecycle import create_run
from tracegrade.features.runtime import Runtime

_log = logging.getLogger(__name__)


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
            await record_evidence(runtime.db, await assess(runtime, run))


async def _queue(runtime: Runtime, tx: Executor, name: str, schedule: ScheduleConfig) -> None:
    try:
        version = schedule.version or await active_version(tx) or name
        plan = RunPlan(
            schedule.dataset,
            version,
            schedule.target,
            schedule.graders,
            category=schedule.category,
            trials=schedule.trials,
        )
        await queue_run(tx, await create_run(runtime, tx, plan, Actor(f"schedule {name}"), name))
    except BadInput as error:
        _log.error("a scheduled run could not start", extra={"schedule": name, "problem": str(error)})
