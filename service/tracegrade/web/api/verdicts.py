"""Finding and exporting kept verdicts."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from tracegrade.features.explore.export import MEDIA_TYPES, ExportFormat
from tracegrade.features.explore.query import VerdictQuery
from tracegrade.features.explore.verdicts import VerdictPage, list_verdicts, select
from tracegrade.web.downloads import verdicts_file
from tracegrade.web.results import ResultRouter
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import RuntimeDep

router = ResultRouter(tags=["traces"])

_FILE = {
    "description": "The file.",
    "content": {media: {"schema": {"type": "string", "format": "binary"}} for media in MEDIA_TYPES.values()},
}


class PageQuery(VerdictQuery):
    limit: int = Field(100, ge=1, le=1000, description="Items in one page.")
    cursor: str | None = Field(None, description="The `next` of the page before.")
    thorough: bool = Field(False, description="Count every match, however long it takes.")


class ExportQuery(VerdictQuery):
    format: ExportFormat = "jsonl"


@router.get("/verdicts")
@needs(Right.READ)
async def find_verdicts(runtime: RuntimeDep, query: Annotated[PageQuery, Query()]) -> VerdictPage:
    """Kept verdicts, newest first, with how many matching units were seen and kept."""
    return await list_verdicts(runtime, query, query.limit, query.cursor, thorough=query.thorough)


@router.get("/verdicts/export", responses={200: _FILE})
@needs(Right.READ)
async def export_verdicts(runtime: RuntimeDep, query: Annotated[ExportQuery, Query()]) -> StreamingResponse:
    """Every match, with its whole input and output, and its weight in the traffic."""
    return verdicts_file(runtime, await select(runtime, query), query.format)
