"""Graders' versions, how they differ, and the verdicts that a candidate flips."""

from fastapi import APIRouter, Request, Response

from tracegrade.features.rubrics.shadow import shadow_reports
from tracegrade.features.rubrics.versions import diff_versions, list_versions, resolve_version
from tracegrade.web.console.pages import PAGE_AND_ONE, page
from tracegrade.web.shell import Offset, RuntimeDep

router = APIRouter()

_MAX_COMPARED = 10_000


@router.get("/rubrics")
async def rubrics(request: Request, runtime: RuntimeDep) -> Response:
    return page(request, "rubrics", versions=await list_versions(runtime), monitors=runtime.config.monitors)


@router.get("/rubrics/{reference}")
async def rubric(
    request: Request,
    runtime: RuntimeDep,
    reference: str,
    against: str | None = None,
    window: str = "24h",
    offset: Offset = 0,
) -> Response:
    """By default a version is compared with the live grader that it shadows, or else the version before."""
    version, everything = await resolve_version(runtime, reference), await list_versions(runtime)
    name, own = f"{version.name}@{version.version}", [v for v in everything if v.name == version.name]
    likely = [
        *(m.shadow[version.name] for m in runtime.config.monitors.values() if version.name in m.shadow),
        *(f"{v.name}@{v.version}" for v in own if v.created_at < version.created_at),
    ]
    against = against or next(iter(likely), None)
    return page(
        request,
        "rubric",
        version=version,
        versions=own,
        everything=everything,
        difference=against and await diff_versions(runtime, against, name),
        reports=await shadow_reports(runtime, name, None, window, PAGE_AND_ONE, offset, _MAX_COMPARED),
        max_compared=_MAX_COMPARED,
        window=window,
        offset=offset,
    )
