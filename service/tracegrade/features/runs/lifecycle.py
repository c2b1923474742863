"""Starting, resuming and cancelling runs, here or in a server's background."""

import secrets

from tracegrade.adapters.store import runs as store
from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.database import Database, Executor
from tracegrade.adapters.store.datasets import count_by_category, holds_any, load_cases, select_cases
from tracegrade.adapters.store.run_results import count_results
from tracegrade.adapters.targets.external import check_target
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.answers import Outputs
from tracegrade.core.runs.model import RunState
from tracegrade.core.runs.plan import RunPlan, checked_version, freeze_settings, no_cases, no_match
from tracegrade.core.runs.summary import RunReport
from tracegrade.core.versions import content_version
from tracegrade.features.datasets.library import keep_file_of_cases
from tracegrade.features.runs.execution import execute
from tracegrade.features.runs.history import show_run
from tracegrade.features.runs.runner import Progress
from tracegrade.features.runtime import Runtime


async def start_run(
    runtime: Runtime,
    plan: RunPlan,
    actor: Actor,
    *,
    background: bool = False,
    progress: Progress | None = None,
    once: bool = False,
) -> RunReport:
    """With `background`, the target and the judges are left to a server's queue, and this returns early.

    With `once`, a request that is repeated within seconds, as by a double click, gives the first one's run.
    """
    db = runtime.db
    run = await create_run(runtime, db, plan, actor)
    if once and (first := await store.discard_if_repeated(db, run)):
        return await show_run(db, first)
    await record_change(db, actor, "run.start", run.id, dataset=run.dataset, version=run.version)
    if background and run.settings.target:
        await store.queue_run(db, run)
    else:  # raw outputs may not be stored, so even in the background the code graders read them now
        outputs = plan.source if isinstance(plan.source, dict) else None
        await execute(runtime, run, outputs, progress, judge_later=background)
    return await show_run(db, run.id, so_far=not background)


async def create_run(
    runtime: Runtime, db: Executor, plan: RunPlan, actor: Actor, schedule: str | None = None
) -> RunState:
    """Fix the run's cases and settings. Nothing is answered yet."""
    label = checked_version(plan.version)
    name, version = plan.dataset, plan.dataset_version
    if plan.cases is not None:
        kept = await keep_file_of_cases(runtime.db, runtime.redactor, name, plan.cases, actor)
        name, version = kept.name, version or kept.version
    selection = await select_cases(db, name, version, plan.category)
    count = sum((await count_by_category(db, selection)).values())
    if not count:
        raise no_cases(name, selection.category)
    if isinstance(plan.source, dict) and not await holds_any(db, selection, plan.source):
        raise no_match(name, plan.source)
    rows = (
        [] if plan.graders and isinstance(plan.source, dict) else await load_cases(db, selection, "enabled")
    )
    settings = freeze_settings(plan, [row.case() for row in rows], runtime.graders, runtime.config.targets)
    if settings.target and plan.directory:  # it will be called from this machine
        check_target(settings.target, plan.directory)
    run_id = f"run-{secrets.token_hex(5)}"
    return await store.insert_run(db, run_id, selection, label, count, settings, actor.name, schedule)


async def resume_run(
    runtime: Runtime,
    reference: str,
    actor: Actor,
    outputs: Outputs | None = None,
    *,
    background: bool = False,
    progress: Progress | None = None,
) -> RunReport:
    """Do what is left of a run, with the settings that it started with."""
    db = runtime.db
    run = await _unfinished_run(db, reference)
    target = run.settings.target
    if outputs is not None and content_version(outputs) != run.settings.outputs_version:
        raise BadInput(f"these are not the outputs that {run.id} started with")
    if outputs is None and target is None and (await count_results(db, run))[0] < run.cases:
        raise BadInput(
            f"raw outputs are never stored, so give them again: `runs resume {run.id} --outputs FILE`"
        )
    if background and target and not target.model and target not in runtime.config.targets.values():
        raise BadInput(f"the server runs only the targets in its configuration; use `runs resume {run.id}`")
    await record_change(db, actor, "run.resume", run.id)
    if background:
        await store.queue_run(db, run)
    else:
        await execute(runtime, run, outputs, progress)
    return await show_run(db, run.id, so_far=not background)


async def cancel_run(db: Database, reference: str, actor: Actor) -> RunReport:
    """What it has done is kept."""
    run = await _unfinished_run(db, reference)
    await store.cancel_run(db, run)
    await record_change(db, actor, "run.cancel", run.id)
    return await show_run(db, run.id)


async def _unfinished_run(db: Database, reference: str) -> RunState:
    run = await store.find_run(db, reference)
    if run.status == "completed":
        raise BadInput(f"{run.id} has completed")
    return run
