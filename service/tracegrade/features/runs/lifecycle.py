"""Starting, resuming, cancelling and opening runs. `runner` does their work."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from pydantic import Field

from tracegrade.adapters.store import runs as store
from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.datasets import Case, CaseSelection, count_by_category, load_cases
from tracegrade.adapters.store.run_results import Result, count_results, load_results
from tracegrade.adapters.store.runs import FrozenGrader, Run, RunSettings
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.schema import Section
from tracegrade.core.traces.compiled import suggest
from tracegrade.core.versions import content_version
from tracegrade.features.datasets.files import Record
from tracegrade.features.runtime import Runtime

MAX_VERSION_LENGTH = 200

Source = TargetConfig | dict[str, Record]  # what answers the cases


class RunRequest(Section):
    """A run that a server is asked for. It can name a configured target, but never a command or a URL."""

    dataset: str = Field(
        max_length=300, description="A dataset's name; with `cases`, the name of their file."
    )
    version: str = Field(description="Of the application.")
    cases: list[dict[str, Any]] | None = None
    dataset_version: int | None = None
    category: str | None = None
    graders: list[str] = []
    outputs: list[dict[str, Any]] | None = None
    target: str | None = None
    model: str | None = None
    prompt: str | None = None


class OpenedCase(msgspec.Struct):
    case: Case
    result: Result


async def create_run(
    runtime: Runtime,
    db: Executor,
    selection: CaseSelection,
    version: str,
    graders: Sequence[str],
    source: Source,
    actor: str,
    directory: str | None = None,
) -> Run:
    """Freeze a run's settings. With no `graders`, each case is graded by those that it names."""
    check_version(version)
    cases = sum((await count_by_category(db, selection)).values())
    if not cases:
        within = f" in the category {selection.category!r}" if selection.category else ""
        raise BadInput(f"dataset {selection.dataset!r} has no enabled case{within}")
    names = list(graders) or sorted(
        {
            name
            for row in await load_cases(db, selection, "enabled")
            for name in row.case().get("graders") or ()
        }
    )
    if not names:
        raise BadInput("no case names its `graders`, so choose some with --grader")
    for name in names:
        if name not in runtime.graders:
            hint = suggest(name, list(runtime.graders)) if runtime.graders else "define it under `graders`"
            raise BadInput(f"the configuration has no grader {name!r}; {hint}")
    settings = RunSettings(
        graders={
            name: FrozenGrader(runtime.graders[name].version, runtime.graders[name].spec) for name in names
        },
        for_all_cases=bool(graders),
        directory=directory,
    )
    if isinstance(source, TargetConfig):
        settings.target = source.model_dump(exclude_none=True)
    else:
        settings.outputs_version = content_version(source)
    return await store.insert_run(
        db, f"run-{secrets.token_hex(5)}", selection, version, cases, settings, actor
    )


def check_version(version: str) -> None:
    if not 0 < len(version.strip()) <= MAX_VERSION_LENGTH:
        raise BadInput(f"a version is 1 to {MAX_VERSION_LENGTH} characters long")


def named_target(runtime: Runtime, name: str) -> TargetConfig:
    if name not in runtime.config.targets:
        raise BadInput(f"the configuration has no target {name!r}; define it under `targets`")
    return runtime.config.targets[name]


async def check_resumable(db: Executor, run: Run, outputs: Mapping[str, Record] | None = None) -> None:
    if run.status == "completed":
        raise BadInput(f"{run.id} has completed")
    if outputs is not None and content_version(outputs) != run.settings.outputs_version:
        raise BadInput(f"these are not the outputs that {run.id} started with")
    if outputs is None and run.settings.target is None and (await count_results(db, run))[0] < run.cases:
        raise BadInput(
            f"raw outputs are never stored, so give them again: `runs resume {run.id} --outputs FILE`"
        )


async def resume_in_background(runtime: Runtime, run: Run, actor: str) -> None:
    await check_resumable(runtime.db, run)
    target = run.settings.target and TargetConfig(**run.settings.target)
    if target and not target.model and target not in runtime.config.targets.values():
        raise BadInput(f"the server runs only the targets in its configuration; use `runs resume {run.id}`")
    await store.queue_run(runtime.db, run)
    await record_change(runtime.db, actor, "run.resume", run.id)


async def cancel(runtime: Runtime, run: Run, actor: str) -> None:
    if run.status == "completed":
        raise BadInput(f"{run.id} has completed")
    await store.cancel_run(runtime.db, run)
    await record_change(runtime.db, actor, "run.cancel", run.id)


async def open_case(db: Executor, run: Run, case_id: str) -> OpenedCase:
    """The case as the run saw it, with its output, steps and verdicts."""
    for opened in (await open_cases(db, run, [case_id])).values():
        return opened
    raise NotFound(f"{run.id} has no result for the case {case_id!r}")


async def open_cases(db: Executor, run: Run, case_ids: Sequence[str]) -> dict[str, OpenedCase]:
    results = {r.case_id: r for r in await load_results(db, run, answers=True, case_ids=case_ids)}
    rows = await load_cases(db, run.selection, ids=results)
    return {row.id: OpenedCase(row.case(), results[row.id]) for row in rows}
