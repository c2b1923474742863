"""Graders' versions, how they differ, and the verdicts that a candidate flips."""

from fastapi import APIRouter, Request, Response
from msgspec.structs import asdict

from tracegrade.features.rubrics.details import MOST_COMPARED, version_details
from tracegrade.features.rubrics.versions import list_versions
from tracegrade.web.console.pages import PAGE_AND_ONE, page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import Offset, RuntimeDep

router = APIRouter()


@router.get("/rubrics")
@needs(Right.READ)
async def rubrics(request: Request, runtime: RuntimeDep) -> Response:
    listed = await list_versions(runtime.db, runtime.graders)
    return page(request, "rubrics", versions=listed.versions, monitors=runtime.config.monitors)


@router.get("/rubrics/{reference}")
@needs(Right.READ)
async def rubric(
    request: Request,
    runtime: RuntimeDep,
    reference: str,
    against: str | None = None,
    window: str = "24h",
    offset: Offset = 0,
) -> Response:
    details = await version_details(
        runtime.db,
        runtime.config,
        runtime.graders,
        reference,
        against=against,
        window=window,
        limit=PAGE_AND_ONE,
        offset=offset,
    )
    monitors = runtime.config.monitors.values()
    return page(
        request,
        "rubric",
        **asdict(details),
        live={name for monitor in monitors for name in monitor.graders},
        shadows={name for monitor in monitors for name in monitor.shadow},
        max_compared=MOST_COMPARED,
        window=window,
        offset=offset,
    )
