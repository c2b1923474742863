"""A trace's page, and the search box that leads to it."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import structs

from tracegrade.features.datasets.library import dataset_choices
from tracegrade.features.reports.traces import open_trace
from tracegrade.web.console.pages import page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import RuntimeDep

router = APIRouter()


@router.get("/traces")
@needs(Right.READ)
async def search(request: Request, runtime: RuntimeDep, given: Annotated[str, Query(alias="id")]) -> Response:
    return await trace(request, runtime, given)


@router.get("/traces/{given:path}")
@needs(Right.READ)
async def trace(request: Request, runtime: RuntimeDep, given: str) -> Response:
    detail = structs.asdict(await open_trace(runtime, given))
    return page(
        request,
        "trace",
        **detail,
        graders=runtime.graders,
        datasets=await dataset_choices(runtime.db, runtime.config),
    )
