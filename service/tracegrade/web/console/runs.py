"""Runs, comparisons, the gate and releases."""

import asyncio
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Form, Query, Request, Response, UploadFile

from tracegrade.adapters.store.datasets import select
from tracegrade.adapters.store.releases import list_releases
from tracegrade.adapters.store.run_results import load_results
from tracegrade.adapters.store.runs import find_run, list_runs
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.errors import BadInput
from tracegrade.core.traces.model import Trace
from tracegrade.features.datasets.cases import case_trace
from tracegrade.features.datasets.files import file_rows, read_outputs
from tracegrade.features.runs import lifecycle as runs
from tracegrade.features.runs.background import start_run
from tracegrade.features.runs.compare import compare
from tracegrade.features.runs.releases import activate, gate_version
from tracegrade.features.runs.summary import report_of
from tracegrade.web.console.datasets import CaseId
from tracegrade.web.console.filters import link
from tracegrade.web.console.pages import PAGE_AND_ONE, PAGE_SIZE, Text, go, page
from tracegrade.web.shell import Actor, Offset, RuntimeDep

router = APIRouter()

_RELEASES_SHOWN = 10


@router.get("/runs")
async def history(
    request: Request, runtime: RuntimeDep, dataset: str | None = None, offset: Offset = 0
) -> Response:
    return page(
        request,
        "runs",
        runs=await list_runs(runtime.db, dataset, None, PAGE_AND_ONE, offset),
        releases=await list_releases(runtime.db, _RELEASES_SHOWN),
        dataset=dataset,
        offset=offset,
    )


@router.post("/runs")
async def start(
    runtime: RuntimeDep,
    actor: Actor,
    dataset: Text,
    version: Text,
    graders: Annotated[list[str], Form(default_factory=list)],
    target: Text = "",
    model: Text = "",
    prompt: Text = "",
    outputs: UploadFile | None = None,
) -> Response:
    uploaded = outputs and outputs.filename
    if sum(map(bool, (target, model, uploaded))) != 1:
        raise BadInput("choose exactly one of a target, a model and a file of outputs")
    source: runs.Source
    if outputs and uploaded:
        source = await asyncio.to_thread(read_outputs, file_rows(outputs.file, uploaded))
    elif target:
        source = runs.named_target(runtime, target)
    else:
        source = TargetConfig(model=model, prompt=prompt or None)
    run = await start_run(runtime, await select(runtime.db, dataset), version, graders, source, actor)
    return go(link("/runs", run.id))


@router.get("/runs/{run_id}")
async def show(
    request: Request,
    runtime: RuntimeDep,
    run_id: str,
    outcome: Literal["pass", "fail", "unknown", "error"] | None = None,
    offset: Offset = 0,
) -> Response:
    db = runtime.db
    run = await find_run(db, run_id)
    results = await load_results(db, run, answers=True, outcome=outcome, limit=PAGE_AND_ONE, offset=offset)
    return page(
        request, "run", report=await report_of(db, run), results=results, outcome=outcome, offset=offset
    )


@router.get("/runs/{run_id}/case")
async def result(request: Request, runtime: RuntimeDep, run_id: str, case_id: CaseId) -> Response:
    run = await find_run(runtime.db, run_id)
    opened = await runs.open_case(runtime.db, run, case_id)
    steps = msgspec.convert({**(opened.result.answer or {}), "trace_id": case_id}, Trace)
    return page(request, "result", run=run, opened=opened, asked=case_trace(opened.case), steps=steps)


@router.post("/runs/{run_id}/cancel")
async def cancel(runtime: RuntimeDep, actor: Actor, run_id: str) -> Response:
    await runs.cancel(runtime, await find_run(runtime.db, run_id), actor)
    return go(link("/runs", run_id), "Cancelled. The results so far are kept.")


@router.post("/runs/{run_id}/resume")
async def resume(runtime: RuntimeDep, actor: Actor, run_id: str) -> Response:
    await runs.resume_in_background(runtime, await find_run(runtime.db, run_id), actor)
    return go(link("/runs", run_id))


@router.get("/compare")
async def comparison(
    request: Request,
    runtime: RuntimeDep,
    before: str,
    after: str,
    kind: Annotated[Literal["broke", "fixed", "lost"], Query(alias="show")] = "broke",
    offset: Offset = 0,
) -> Response:
    db = runtime.db
    a, b = await find_run(db, before), await find_run(db, after)
    found = await compare(db, a, b, allow_changed_graders=True)  # the page warns of them
    ids = getattr(found, kind)[offset:]
    sides = [await runs.open_cases(db, run, ids[:PAGE_SIZE]) for run in (a, b)]
    return page(
        request, "compare", a=a, b=b, comparison=found, kind=kind, ids=ids, sides=sides, offset=offset
    )


@router.get("/gate")
async def gate(request: Request, runtime: RuntimeDep, version: str) -> Response:
    return page(
        request,
        "gate",
        decision=await gate_version(runtime, version, record=False),  # looking must change nothing
        releases=await list_releases(runtime.db, _RELEASES_SHOWN),
        owners=runtime.config.gate.owners,
    )


@router.post("/releases")
async def release(
    request: Request, runtime: RuntimeDep, version: Text, reason: Text = "", by: Text = ""
) -> Response:
    caller = request.state.caller
    actor = caller.person or (by.strip() if reason else caller.role)
    activation = await activate(runtime, version, actor, reason or None)
    outcome = "is now the active version" if activation.release else "was refused by the gate"
    return go(link("/gate", version=version), f"{version} {outcome}.")
