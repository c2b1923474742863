from typing import Annotated, Literal

from fastapi import Query
from pydantic import AliasChoices, Field

from tracegrade.core.schema import Section
from tracegrade.core.window import parse_rate_window
from tracegrade.features.calibration.agreement import Calibration, calibrate
from tracegrade.features.calibration.judge_drift import JudgeCheck, check_now
from tracegrade.features.calibration.labels import add_label, remove_label
from tracegrade.features.calibration.review import MAX_DRAW, Draw, ReviewItem, draw_for_review, review_queue
from tracegrade.features.reports.listings import Label, list_labels
from tracegrade.web.results import ResultRouter
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Limit, Offset, ReviewerDep, RuntimeDep

router = ResultRouter(tags=["calibration"])


class NewLabel(Section):
    unit_id: str = Field(validation_alias=AliasChoices("unit_id", "trace_id"))
    label: Literal["pass", "fail"]
    grader: str | None = None
    by: str | None = None
    note: str = ""
    settle: bool = False


class NewDraw(Section):
    count: int = Field(100, ge=1, le=MAX_DRAW)
    monitor: str | None = None
    window: str | None = None


@router.get("/labels")
@needs(Right.READ)
async def get_labels(
    runtime: RuntimeDep,
    grader: str | None = None,
    unit_id: str | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[Label]:
    """People's labels, newest first."""
    return await list_labels(runtime.db, grader, unit_id, limit, offset)


@router.post("/labels")
@needs(Right.LABEL)
async def post_label(body: NewLabel, runtime: RuntimeDep, actor: ActorDep) -> Label:
    """Say what a grader should have concluded about a kept sample."""
    actor = actor.or_typed(body.by)
    return await add_label(
        runtime, body.unit_id, body.label, body.grader, actor, body.note, settle=body.settle
    )


@router.delete("/labels", status_code=204)
@needs(Right.LABEL)
async def delete_label(
    runtime: RuntimeDep, actor: ActorDep, unit_id: str, grader: str | None = None, by: str | None = None
) -> None:
    """Take back your own label."""
    await remove_label(runtime, unit_id, grader, actor.or_typed(by))


@router.get("/review/{grader}")
@needs(Right.READ)
async def get_queue(
    grader: str, runtime: RuntimeDep, reviewer: ReviewerDep, limit: Limit = 100, offset: Offset = 0
) -> list[ReviewItem]:
    """The samples that await a label."""
    return await review_queue(runtime, grader, limit, offset, reviewer)


@router.post("/review/{grader}")
@needs(Right.LABEL)
async def post_draw(grader: str, body: NewDraw, runtime: RuntimeDep, actor: ActorDep) -> Draw:
    """Draw more samples for review."""
    window = parse_rate_window(body.window)
    return await draw_for_review(runtime, grader, body.count, window, actor, body.monitor)


@router.get("/calibration/{grader}")
@needs(Right.READ)
async def get_calibration(
    grader: str,
    runtime: RuntimeDep,
    against: Annotated[str | None, Query(description="Another grader. By default, the labels.")] = None,
    monitor: str | None = None,
    window: str | None = None,
) -> Calibration:
    """Agreement, kappa, disagreements, the corrected pass rate and the latest check for judge drift."""
    return await calibrate(runtime, grader, parse_rate_window(window), against, monitor)


@router.post("/calibration/{grader}/check")
@needs(Right.CHANGE)
async def post_check(grader: str, runtime: RuntimeDep) -> JudgeCheck:
    """Regrade the judge's fixed labelled set now."""
    return await check_now(runtime, grader)
