"""Labelling, and the calibration report that it feeds."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from tracegrade.adapters.store.labels import list_labels
from tracegrade.adapters.store.review import count_awaiting
from tracegrade.adapters.store.verdicts import verdicts_of
from tracegrade.core.grading.grader import JudgeGrader
from tracegrade.features.calibration.agreement import calibrate, window_start
from tracegrade.features.calibration.labels import add_label, choose_grader
from tracegrade.features.calibration.review import MAX_DRAW, draw_for_review, judged_series, review_queue
from tracegrade.features.monitoring.rates import parse_window
from tracegrade.features.runs.summary import counted
from tracegrade.web.console.filters import link
from tracegrade.web.console.pages import Text, go, page
from tracegrade.web.shell import Actor, Offset, RuntimeDep

router = APIRouter()


@router.get("/review")
async def judges(request: Request, runtime: RuntimeDep) -> Response:
    found = [
        (
            grader,
            judged_series(runtime, grader, None),
            await count_awaiting(runtime.db, grader.name, grader.version),
        )
        for grader in runtime.graders.values()
        if isinstance(grader, JudgeGrader)
    ]
    return page(request, "judges", judges=found)


@router.get("/review/{name}")
async def review(
    request: Request, runtime: RuntimeDep, name: str, skipped: Offset = 0, labelled: str | None = None
) -> Response:
    """The next sample. The judge's verdict would sway a label, so it is shown only afterwards."""
    db, grader = runtime.db, choose_grader(runtime, name)
    labels = await list_labels(db, name, labelled, 1, 0) if labelled else []
    verdicts = await verdicts_of(db, [label.unit_id for label in labels])
    return page(
        request,
        "review",
        grader=grader,
        item=next(iter(await review_queue(runtime, name, 1, skipped)), None),
        waiting=await count_awaiting(db, name, grader.version),
        skipped=skipped,
        label=next(iter(labels), None),
        verdict=next((v for v in verdicts if v.grader_version == grader.version), None),
    )


@router.post("/review/{name}/draw")
async def draw(
    runtime: RuntimeDep,
    actor: Actor,
    name: str,
    count: Annotated[int, Form(ge=1, le=MAX_DRAW)],
    window: Text = "",
) -> Response:
    drawn = await draw_for_review(runtime, name, count, window_start(parse_window(window or None)), actor)
    notice = f"Drew {counted(drawn.random, 'sample')} at random, and {drawn.doubtful} the judge doubted."
    return go(link("/review", name), notice)


@router.post("/labels")
async def label(
    runtime: RuntimeDep, actor: Actor, unit_id: Text, grader: Text, verdict: Text, back: Text, note: Text = ""
) -> Response:
    await add_label(runtime, unit_id, verdict, grader, actor, note, actor)
    return go(back)


@router.get("/calibration/{name}")
async def calibration(
    request: Request, runtime: RuntimeDep, name: str, window: str | None = None, offset: Offset = 0
) -> Response:
    report = await calibrate(runtime, name, window_start(parse_window(window)))
    return page(request, "calibration", report=report, window=window, offset=offset)
