"""Grader and policy versions, shadow reports, regrading and the budget."""

from tracegrade.features.judging.budget import BudgetStatus, budget_status
from tracegrade.features.rubrics.regrade import Estimate, RegradeRequest, plan_regrade, start_regrade
from tracegrade.features.rubrics.shadow import ShadowReports, shadow_reports
from tracegrade.features.rubrics.versions import (
    Difference,
    GraderVersions,
    Policies,
    diff_versions,
    list_policies,
    list_versions,
)
from tracegrade.web.results import Json, ResultRouter, described
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Limit, Offset, RuntimeDep

router = ResultRouter(tags=["judging"])


@router.get("/rubrics")
@needs(Right.READ)
async def rubrics(
    runtime: RuntimeDep, grader: str | None = None, limit: Limit = 100, offset: Offset = 0
) -> GraderVersions:
    """Stored grader versions, newest first within each grader."""
    return await list_versions(runtime.db, runtime.graders, grader, limit, offset)


@router.get("/rubrics/diff")
@needs(Right.READ)
async def rubric_diff(runtime: RuntimeDep, old: str, new: str | None = None) -> Difference:
    """How two grader versions differ."""
    return await diff_versions(runtime.db, runtime.graders, old, new)


@router.get("/rubrics/shadow")
@needs(Right.READ)
async def rubric_shadow(
    runtime: RuntimeDep,
    candidate: str | None = None,
    against: str | None = None,
    window: str | None = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> ShadowReports:
    """The verdicts that a shadow or regraded version flips. Paging applies to each report's flips."""
    return await shadow_reports(
        runtime.db, runtime.config, runtime.graders, candidate, against, window, limit, offset
    )


@router.get("/policies")
@needs(Right.READ)
async def policies(
    runtime: RuntimeDep, monitor: str | None = None, limit: Limit = 100, offset: Offset = 0
) -> Policies:
    """Stored sampling policies with their exclusions, newest first within each monitor."""
    return await list_policies(runtime.db, runtime.config, monitor, limit, offset)


@router.post(
    "/regrades",
    status_code=202,
    responses={200: described(Estimate, "A dry run."), 202: described(Estimate, "Queued.")},
)
@needs(Right.CHANGE)
async def regrade(
    runtime: RuntimeDep, actor: ActorDep, request: RegradeRequest, dry_run: bool = False
) -> Json:
    """Queue a regrade and return its estimate. With `dry_run`, only estimate."""
    plan = await plan_regrade(runtime, request)
    if not dry_run:
        await start_regrade(runtime, plan, actor)
    return Json(plan.estimate, status_code=200 if dry_run else 202)


@router.get("/budget")
@needs(Right.READ)
async def budget(runtime: RuntimeDep) -> BudgetStatus:
    """Today's judge spending, each monitor's budget factor, and the queue."""
    return await budget_status(runtime)
