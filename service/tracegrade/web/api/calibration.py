from typing import Annotated, Literal

from fastapi import Query
from pydantic import AliasChoices, Field

from tracegrade.adapters.store.labels import list_labels
from tracegrade.core.schema import Section
from tracegrade.features.calibration.agreement import calibrate, window_start
from tracegrade.features.calibration.judge_drift import check_now
from tracegrade.features.calibration.labels import add_label
from tracegrade.features.calibration.review import MAX_DRAW, draw_for_review, review_queue
from tracegrade.features.monitoring.rates import parse_window
from tracegrade.web.results import Json, ResultRouter
from tracegrade.web.shell import Actor, Limit, Offset, RuntimeDep

router = ResultRouter(tags=["calibration"])


class NewLabel(Section):
    unit_id: str = Field(validation_alias=AliasChoices("unit_id", "trace_id"))
    label: Literal["pass", "fail"]
    grader: str | None = None
    by: str | None = None
    note: str = ""


class NewDraw(Section):
    count: int = Field(100, ge=1, le=MAX_DRAW)
    monitor: str | None = None
    window: str | None = None


@router.get("/labels")
async def get_labels(
    runtime: RuntimeDep,
    grader: str | None = None,
    unit_id: str | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Json:
    """People's labels, newest first."""
    return Json(await list_labels(runtime.db, grader, unit_id, limit, offset))


@router.post("/labels")
async def post_label(body: NewLabel, runtime: RuntimeDep, actor: Actor) -> Json:
    """Say what a grader should have concluded about a kept sample."""
    return Json(
        await add_label(runtime, body.unit_id, body.label, body.grader, body.by or actor, body.note, actor)
    )


@router.get("/review/{grader}")
async def get_queue(grader: str, runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> Json:
    """The samples that await a label."""
    return Json(await review_queue(runtime, grader, limit, offset))


@router.post("/review/{grader}")
async def post_draw(grader: str, body: NewDraw, runtime: RuntimeDep, actor: Actor) -> Json:
    """Draw more samples for review."""
    since = window_start(parse_window(body.window))
    return Json(await draw_for_review(runtime, grader, body.count, since, actor, body.monitor))


@router.get("/calibration/{grader}")
async def get_calibration(
    grader: str,
    runtime: RuntimeDep,
    against: Annotated[str | None, Query(description="Another grader. By default, the labels.")] = None,
    monitor: str | None = None,
    window: str | None = None,
) -> Json:
    """Agreement, kappa, disagreements, the corrected pass rate and the latest check for judge drift."""
    return Json(await calibrate(runtime, grader, window_start(parse_window(window)), against, monitor))


@router.post("/calibration/{grader}/check")
async def post_check(grader: str, runtime: RuntimeDep) -> Json:
    """Regrade the judge's fixed labelled set now."""
    return Json(await check_now(runtime, grader))
