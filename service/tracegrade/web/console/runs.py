"""Runs, comparisons, the gate and releases."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Form, Query, Request, Response, UploadFile

from tracegrade.core.cases.files import file_rows, read_outputs
from tracegrade.core.cases.model import case_trace
from tracegrade.core.grading.verdict import Outcome
from tracegrade.core.runs.model import RunStatus
from tracegrade.core.runs.plan import RunPlan, one_source
from tracegrade.core.traces.model import Trace
from tracegrade.features.datasets.library import dataset_choices
from tracegrade.features.runs.gate import gate_version
from tracegrade.features.runs.history import (
    compare_runs,
    list_results,
    list_runs,
    open_case,
    open_cases,
    show_run,
)
from tracegrade.features.runs.lifecycle import cancel_run, resume_run, start_run
from tracegrade.features.runs.releases import activate, list_releases
from tracegrade.features.runs.search import CaseChange, compared_cases
from tracegrade.web.console.datasets import CaseId
from tracegrade.web.console.filters import link
from tracegrade.web.console.pages import PAGE_AND_ONE, PAGE_SIZE, Text, go, page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Offset, RuntimeDep, Search

router = APIRouter()

_RELEASES_SHOWN = 10


@router.get("/runs")
@needs(Right.READ)
async def history(
    request: Request,
    runtime: RuntimeDep,
    dataset: str = "",
    status: RunStatus | None = None,
    search: Search = None,
    offset: Offset = 0,
) -> Response:
    return page(
        request,
        "runs",
        runs=await list_runs(
            runtime.db, dataset or None, None, PAGE_AND_ONE, offset, search=search, status=status
        ),
        datasets=await dataset_choices(runtime.db, runtime.config),
        status=status,
        releases=await list_releases(runtime.db, _RELEASES_SHOWN),
        dataset=dataset,
        offset=offset,
    )


@router.post("/runs")
@needs(Right.RUN)
async def start(
    runtime: RuntimeDep,
    actor: ActorDep,
    dataset: Text,
    version: Text,
    graders: Annotated[list[str], Form(default_factory=list)],
    target: Text = "",
    model: Text = "",
    prompt: Text = "",
    outputs: UploadFile | None = None,
) -> Response:
    recorded = None
    if outputs and outputs.filename:
        recorded = await asyncio.to_thread(read_outputs, file_rows(outputs.file, outputs.filename))
    plan = RunPlan(dataset, version, one_source(recorded, target, model, prompt or None), graders)
    return go(link("/runs", (await start_run(runtime, plan, actor, background=True, once=True)).run_id))


@router.get("/runs/{run_id}")
@needs(Right.READ)
async def show(
    request: Request,
    runtime: RuntimeDep,
    run_id: str,
    outcome: Outcome | None = None,
    category: str = "",
    search: Search = None,
    offset: Offset = 0,
) -> Response:
    report = await show_run(runtime.db, run_id)
    results = await list_results(
        runtime.db, report.run_id, outcome, PAGE_AND_ONE, offset, search=search, category=category or None
    )
    return page(request, "run", report=report, results=results, outcome=outcome, offset=offset)


@router.get("/runs/{run_id}/case")
@needs(Right.READ)
async def result(request: Request, runtime: RuntimeDep, run_id: str, case_id: CaseId) -> Response:
    run = await show_run(runtime.db, run_id)
    opened = await open_case(runtime.db, run.run_id, case_id)
    steps = msgspec.convert({**(opened.result.answer or {}), "trace_id": case_id}, Trace)
    return page(request, "result", run=run, opened=opened, asked=case_trace(opened.case), steps=steps)


@router.post("/runs/{run_id}/cancel")
@needs(Right.RUN)
async def cancel(runtime: RuntimeDep, actor: ActorDep, run_id: str) -> Response:
    await cancel_run(runtime.db, run_id, actor)
    return go(link("/runs", run_id), "Cancelled. The results so far are kept.")


@router.post("/runs/{run_id}/resume")
@needs(Right.RUN)
async def resume(runtime: RuntimeDep, actor: ActorDep, run_id: str) -> Response:
    await resume_run(runtime, run_id, actor, background=True)
    return go(link("/runs", run_id))


@router.get("/compare")
@needs(Right.READ)
async def comparison(
    request: Request,
    runtime: RuntimeDep,
    before: str,
    after: str,
    kind: Annotated[CaseChange | None, Query(alias="show")] = None,
    category: str = "",
    search: Search = None,
    offset: Offset = 0,
) -> Response:
    db = runtime.db
    a, b = await show_run(db, before), await show_run(db, after)
    found = await compare_runs(db, a.run_id, b.run_id, allow_changed_graders=True)  # the page warns of them
    cases = await compared_cases(db, a.run_id, b.run_id, found, search, category or None)
    kind = kind or ("all" if search else "broke")
    ids = cases[kind][offset:]
    sides = [await open_cases(db, run.run_id, ids[:PAGE_SIZE]) for run in (a, b)]
    return page(
        request,
        "compare",
        a=a,
        b=b,
        comparison=found,
        cases=cases,
        kind=kind,
        ids=ids,
        sides=sides,
        offset=offset,
    )


@router.get("/gate")
@needs(Right.READ)
async def gate(request: Request, runtime: RuntimeDep, version: str) -> Response:
    decision, _ = await gate_version(runtime, version)
    return page(
        request,
        "gate",
        decision=decision,
        releases=await list_releases(runtime.db, _RELEASES_SHOWN),
        owners=runtime.config.gate.owners,
    )


@router.post("/releases")
@needs(Right.CHANGE)
async def release(
    runtime: RuntimeDep, actor: ActorDep, version: Text, reason: Text = "", by: Text = ""
) -> Response:
    activation = await activate(runtime, version, actor.or_typed(by), reason or None)
    outcome = "is now the active version" if activation.release else "was refused by the gate"
    return go(link("/gate", version=version), f"{version} {outcome}.")
