"""Labelling, and the calibration report that it feeds."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from msgspec import structs

from tracegrade.core.formats import counted
from tracegrade.core.window import parse_rate_window
from tracegrade.features.calibration.agreement import calibrate
from tracegrade.features.calibration.labels import add_label, remove_label
from tracegrade.features.calibration.review import MAX_DRAW, draw_for_review, judge_queues, next_to_review
from tracegrade.web.console.filters import link
from tracegrade.web.console.pages import Text, go, page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Offset, ReviewerDep, RuntimeDep

router = APIRouter()


@router.get("/review")
@needs(Right.READ)
async def judges(request: Request, runtime: RuntimeDep, reviewer: ReviewerDep) -> Response:
    return page(request, "judges", judges=await judge_queues(runtime, reviewer))


@router.get("/review/{name}")
@needs(Right.READ)
async def review(
    request: Request,
    runtime: RuntimeDep,
    reviewer: ReviewerDep,
    name: str,
    skipped: Offset = 0,
    labelled: str | None = None,
) -> Response:
    step = await next_to_review(runtime, name, reviewer, skipped, labelled)
    return page(
        request, "review", **structs.asdict(step), grader=runtime.graders[step.queue.grader], skipped=skipped
    )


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
    if not (drawn.random or drawn.doubtful):
        notice = "Nothing is left to draw: the judge's present version has no more verdicts in that time."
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
    settle: Annotated[bool, Form()] = False,
) -> Response:
    await add_label(runtime, unit_id, verdict, grader, actor, note, settle=settle)
    return go(back, f"Settled as {verdict}." if settle else "")


@router.post("/labels/remove")
@needs(Right.LABEL)
async def remove(runtime: RuntimeDep, actor: ActorDep, unit_id: Text, grader: Text, back: Text) -> Response:
    await remove_label(runtime, unit_id, grader, actor)
    return go(back, "Your label is removed.")


@router.get("/calibration/{name}")
@needs(Right.READ)
async def calibration(
    request: Request, runtime: RuntimeDep, name: str, window: str | None = None, offset: Offset = 0
) -> Response:
    report = await calibrate(runtime, name, parse_rate_window(window))
    return page(request, "calibration", report=report, window=window, offset=offset)
