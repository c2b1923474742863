"""Runs, comparisons, the gate and releases."""

import asyncio
from typing import Annotated

from fastapi import Body, Response

from tracegrade.core.config.datasets import Limits
from tracegrade.core.runs.comparison import Comparison
from tracegrade.core.runs.model import CaseResult, Release, ResultFilter, RunStatus
from tracegrade.core.runs.plan import RunRequest
from tracegrade.core.runs.reports import ReportFormat
from tracegrade.core.runs.summary import RunReport
from tracegrade.features.runs.gate import GateDecision, gate_run
from tracegrade.features.runs.history import (
    OpenedCase,
    compare_runs,
    list_results,
    list_runs,
    open_case,
    render_run,
    show_run,
)
from tracegrade.features.runs.lifecycle import cancel_run, resume_run, start_run
from tracegrade.features.runs.preference import compare_by_judge
from tracegrade.features.runs.releases import Activation, activate, list_releases
from tracegrade.web.results import Json, ResultRouter, described, refusal
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Limit, Offset, RuntimeDep, Search

router = ResultRouter(tags=["runs"])

_MEDIA_TYPES = {"junit": "application/xml", "markdown": "text/markdown"}
_FILES = {media: {"schema": {"type": "string"}} for media in _MEDIA_TYPES.values()}


class GateRequest(Limits):
    run: str
    baseline: str | None = None


@router.post("/runs", status_code=202)
@needs(Right.RUN)
async def start(runtime: RuntimeDep, actor: ActorDep, request: RunRequest) -> RunReport:
    """Start a run of uploaded outputs, a configured target or a model. It goes on in the background."""
    return await start_run(runtime, await asyncio.to_thread(request.plan), actor, background=True)


@router.get("/runs")
@needs(Right.READ)
async def history(
    runtime: RuntimeDep,
    dataset: str | None = None,
    version: str | None = None,
    status: RunStatus | None = None,
    search: Search = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> list[RunReport]:
    """Runs, newest first."""
    return await list_runs(runtime.db, dataset, version, limit, offset, search=search, status=status)


@router.get("/runs/{run_id}")
@needs(Right.READ)
async def show(runtime: RuntimeDep, run_id: str, so_far: bool = False) -> RunReport:
    """A run's progress, figures and manifest. `so_far` adds the figures of an unfinished run."""
    return await show_run(runtime.db, run_id, so_far=so_far)


@router.get("/runs/{run_id}/report", responses={200: {"content": _FILES}})
@needs(Right.READ)
async def rendered(runtime: RuntimeDep, run_id: str, format: ReportFormat) -> Response:
    """A run as JUnit XML or Markdown."""
    return Response(await render_run(runtime.db, run_id, format), media_type=_MEDIA_TYPES[format])


@router.get("/runs/{run_id}/cases")
@needs(Right.READ)
async def results(
    runtime: RuntimeDep,
    run_id: str,
    outcome: ResultFilter | None = None,
    category: str | None = None,
    search: Search = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[CaseResult]:
    """A page of results."""
    return await list_results(runtime.db, run_id, outcome, limit, offset, search=search, category=category)


@router.get("/runs/{run_id}/cases/{case_id:path}")
@needs(Right.READ)
async def result(runtime: RuntimeDep, run_id: str, case_id: str, trial: int | None = None) -> OpenedCase:
    """One case, with its output, steps and verdicts."""
    return await open_case(runtime.db, run_id, case_id, trial)


@router.post("/runs/{run_id}/cancel")
@needs(Right.RUN)
async def cancel(runtime: RuntimeDep, actor: ActorDep, run_id: str) -> RunReport:
    """Stop a run, keeping what it has done."""
    return await cancel_run(runtime.db, run_id, actor)


@router.post("/runs/{run_id}/resume")
@needs(Right.RUN)
async def resume(runtime: RuntimeDep, actor: ActorDep, run_id: str) -> RunReport:
    """Queue what is left of a run."""
    return await resume_run(runtime, run_id, actor, background=True)


@router.get("/compare")
@needs(Right.READ)
async def comparison(
    runtime: RuntimeDep, before: str, after: str, allow_changed_graders: bool = False
) -> Comparison:
    """Two runs, case by case."""
    return await compare_runs(runtime.db, before, after, allow_changed_graders)


@router.post("/compare")
@needs(Right.RUN)
async def judged_comparison(
    runtime: RuntimeDep,
    before: Annotated[str, Body()],
    after: Annotated[str, Body()],
    judge: Annotated[str, Body(description="A judge among the graders.")],
    allow_changed_graders: Annotated[bool, Body()] = False,
) -> Comparison:
    """Two runs, and which answer to each case a judge prefers. It draws on the judge's budget."""
    return await compare_by_judge(runtime, before, after, judge, allow_changed_graders)


@router.post("/gate")
@needs(Right.RUN)
async def decision(runtime: RuntimeDep, request: GateRequest) -> GateDecision:
    """May this run's version go live?"""
    limits = Limits(min_pass_rate=request.min_pass_rate, max_broke=request.max_broke)
    return await gate_run(runtime, request.run, request.baseline, limits)


@router.get("/releases")
@needs(Right.READ)
async def releases(runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> list[Release]:
    """The active version, then those before it."""
    return await list_releases(runtime.db, limit, offset)


@router.post("/releases", responses={200: described(Activation), 409: refusal(Activation)})
@needs(Right.CHANGE)
async def release(
    runtime: RuntimeDep,
    actor: ActorDep,
    version: Annotated[str, Body()],
    override: Annotated[str | None, Body(description="Why the gate is overridden.")] = None,
    by: Annotated[
        str | None, Body(description="Who is doing this, unless a proxy or a login has named them.")
    ] = None,
) -> Json:
    """Make a version active. An override needs a name."""
    activation = await activate(runtime, version, actor.or_typed(by), override)
    return Json(activation, 200 if activation.release else 409)
