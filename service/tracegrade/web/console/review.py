"""Labelling, and the calibration report that it feeds."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from msgspec import structs

from tracegrade.core.formats import counted
from tracegrade.core.window import parse_rate_window
from tracegrade.features.calibration.agreement import calibrate
from tracegrade.features.calibration.labels import add_label
from tracegrade.features.calibration.review import MAX_DRAW, draw_for_review, judge_queues, next_to_review
from tracegrade.web.console.filters import link
from tracegrade.web.console.pages import Text, go, page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Offset, RuntimeDep

router = APIRouter()


@router.get("/review")
@needs(Right.READ)
async def judges(request: Request, runtime: RuntimeDep) -> Response:
    return page(request, "judges", judges=await judge_queues(runtime))


@router.get("/review/{name}")
@needs(Right.READ)
async def review(
    request: Request,
    runtime: RuntimeDep,
    actor: ActorDep,
    name: str,
    skipped: Offset = 0,
    labelled: str | None = None,
) -> Response:
    step = structs.asdict(await next_to_review(runtime, name, actor, skipped, labelled))
    return page(request, "review", **step, grader=runtime.graders[name], skipped=skipped)


@router.post("/review/{name}/draw")
@needs(Right.LABEL)
async def draw(
    runtime: RuntimeDep,
    actor: ActorDep,
    name: str,
    count: Annotated[int, Form(ge=1, le=MAX_DRAW)],
    window: Text = "",
) -> Response:
    drawn = await draw_for_review(runtime, name, count, parse_rate_window(window or None), actor)
    notice = f"Drew {counted(drawn.random, 'sample')} at random, and {drawn.doubtful} the judge doubted."
    return go(link("/review", name), notice)


@router.post("/labels")
@needs(Right.LABEL)
async def label(
    runtime: RuntimeDep,
    actor: ActorDep,
    unit_id: Text,
    grader: Text,
    verdict: Text,
    back: Text,
    note: Text = "",
) -> Response:
    await add_label(runtime, unit_id, verdict, grader, actor, note)
    return go(back)


@router.get("/calibration/{name}")
@needs(Right.READ)
async def calibration(
    request: Request, runtime: RuntimeDep, name: str, window: str | None = None, offset: Offset = 0
) -> Response:
    report = await calibrate(runtime, name, parse_rate_window(window))
    return page(request, "calibration", report=report, window=window, offset=offset)
