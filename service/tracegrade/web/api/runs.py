"""Runs, comparisons, the gate and releases."""

import asyncio
from typing import Annotated, Literal

from fastapi import Body, Response

from tracegrade.adapters.store.releases import list_releases
from tracegrade.adapters.store.run_results import load_results
from tracegrade.adapters.store.runs import find_run, list_runs
from tracegrade.core.config.datasets import Limits, TargetConfig
from tracegrade.core.errors import BadInput
from tracegrade.features.datasets.files import posted_rows, read_cases, read_outputs
from tracegrade.features.datasets.library import cases_to_run
from tracegrade.features.runs import lifecycle as runs
from tracegrade.features.runs.background import start_run
from tracegrade.features.runs.compare import compare
from tracegrade.features.runs.gate import gate
from tracegrade.features.runs.releases import activate
from tracegrade.features.runs.reports import render
from tracegrade.features.runs.summary import report_of
from tracegrade.web.results import Json, ResultRouter
from tracegrade.web.shell import Actor, Limit, Offset, RuntimeDep

router = ResultRouter(tags=["runs"])


class GateRequest(Limits):
    run: str
    baseline: str | None = None


@router.post("/runs", status_code=202)
async def start(runtime: RuntimeDep, actor: Actor, request: runs.RunRequest) -> Json:
    """Start a run of uploaded outputs, a configured target or a model. It goes on in the background."""
    if sum(source is not None for source in (request.outputs, request.target, request.model)) != 1:
        raise BadInput("give exactly one of `outputs`, `target` and `model`")
    cases = (
        None
        if request.cases is None
        else await asyncio.to_thread(read_cases, posted_rows(request.cases, "cases"))
    )
    source: runs.Source
    if request.outputs is not None:
        source = await asyncio.to_thread(read_outputs, posted_rows(request.outputs, "outputs"))
    elif request.target is not None:
        source = runs.named_target(runtime, request.target)
    else:
        source = TargetConfig(model=request.model, prompt=request.prompt)

    db = runtime.db
    selection = await cases_to_run(
        runtime, request.dataset, cases, request.dataset_version, request.category, actor
    )
    run = await start_run(runtime, selection, request.version, request.graders, source, actor)
    return Json(await report_of(db, await find_run(db, run.id)), 202)


@router.get("/runs")
async def history(
    runtime: RuntimeDep,
    dataset: str | None = None,
    version: str | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    """Runs, newest first."""
    return Json(
        [
            await report_of(runtime.db, run)
            for run in await list_runs(runtime.db, dataset, version, limit, offset)
        ]
    )


@router.get("/runs/{run_id}")
async def show(runtime: RuntimeDep, run_id: str, so_far: bool = False) -> Json:
    """A run's progress, figures and manifest. `so_far` adds the figures of an unfinished run."""
    return Json(await report_of(runtime.db, await find_run(runtime.db, run_id), so_far=so_far))


@router.get("/runs/{run_id}/report")
async def rendered(runtime: RuntimeDep, run_id: str, format: Literal["junit", "markdown"]) -> Response:
    """A run as JUnit XML or Markdown."""
    text = await render(runtime.db, await find_run(runtime.db, run_id), format)
    return Response(text, media_type="application/xml" if format == "junit" else "text/markdown")


@router.get("/runs/{run_id}/cases")
async def results(
    runtime: RuntimeDep,
    run_id: str,
    outcome: Literal["pass", "fail", "unknown", "error", "pending"] | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Json:
    """A page of results."""
    run = await find_run(runtime.db, run_id)
    return Json(
        await load_results(runtime.db, run, answers=True, outcome=outcome, limit=limit, offset=offset)
    )


@router.get("/runs/{run_id}/cases/{case_id:path}")
async def result(runtime: RuntimeDep, run_id: str, case_id: str) -> Json:
    """One case, with its output, steps and verdicts."""
    return Json(await runs.open_case(runtime.db, await find_run(runtime.db, run_id), case_id))


@router.post("/runs/{run_id}/cancel")
async def cancel(runtime: RuntimeDep, actor: Actor, run_id: str) -> Json:
    """Stop a run, keeping what it has done."""
    await runs.cancel(runtime, await find_run(runtime.db, run_id), actor)
    return await show(runtime, run_id)


@router.post("/runs/{run_id}/resume")
async def resume(runtime: RuntimeDep, actor: Actor, run_id: str) -> Json:
    """Queue what is left of a run."""
    await runs.resume_in_background(runtime, await find_run(runtime.db, run_id), actor)
    return await show(runtime, run_id)


@router.get("/compare")
async def comparison(
    runtime: RuntimeDep, before: str, after: str, allow_changed_graders: bool = False
) -> Json:
    """Two runs, case by case."""
    db = runtime.db
    return Json(
        await compare(db, await find_run(db, before), await find_run(db, after), allow_changed_graders)
    )


@router.post("/gate")
async def decision(runtime: RuntimeDep, request: GateRequest) -> Json:
    """May this run's version go live?"""
    limits = Limits(min_pass_rate=request.min_pass_rate, max_broke=request.max_broke)
    return Json(await gate(runtime, request.run, request.baseline, limits))


@router.get("/releases")
async def releases(runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> Json:
    """The active version, then those before it."""
    return Json(await list_releases(runtime.db, limit, offset))


@router.post("/releases")
async def release(
    runtime: RuntimeDep,
    actor: Actor,
    version: Annotated[str, Body()],
    override: Annotated[str | None, Body(description="Why the gate is overridden.")] = None,
    by: Annotated[str | None, Body(description="Who is doing this; an override needs it.")] = None,
) -> Json:
    """Make a version active. The answer is 409 when the gate refuses."""
    activation = await activate(runtime, version, by or ("" if override else actor), override)
    return Json(activation, 200 if activation.release else 409)
