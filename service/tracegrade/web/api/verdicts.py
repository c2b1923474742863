"""Finding kept verdicts, and exporting, labelling or saving them."""

from typing import Annotated, Literal

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import ConfigDict, Field

from tracegrade.features.calibration.labels import LabelImport
from tracegrade.features.explore.export import MEDIA_TYPES, ExportFormat
from tracegrade.features.explore.query import VerdictQuery
from tracegrade.features.explore.selection import SavedSelection, label_selection, save_selection
from tracegrade.features.explore.verdicts import VerdictPage, list_verdicts, select
from tracegrade.web.downloads import verdicts_file
from tracegrade.web.results import ResultRouter
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, RuntimeDep

router = ResultRouter(tags=["traces"])

_FILE = {
    "description": "The file.",
    "content": {media: {"schema": {"type": "string", "format": "binary"}} for media in MEDIA_TYPES.values()},
}


class _StrictQuery(VerdictQuery):
    # A misspelt filter would otherwise match everything.
    model_config = ConfigDict(extra="forbid")


class PageQuery(_StrictQuery):
    limit: int = Field(100, ge=1, le=1000, description="Items in one page.")
    cursor: str | None = Field(None, description="The `next` of the page before.")
    thorough: bool = Field(False, description="Count every match, however long it takes.")


class ExportQuery(_StrictQuery):
    format: ExportFormat = "jsonl"


class SelectionLabel(_StrictQuery):
    """The filters, and what every match is labelled."""

    label_as: Literal["pass", "fail"]
    note: str = ""
    by: str | None = None


class SelectionCases(_StrictQuery):
    """The filters, and the dataset that every match joins."""

    dataset: str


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


@router.post("/verdicts/labels")
@needs(Right.LABEL)
async def label_verdicts(runtime: RuntimeDep, actor: ActorDep, body: SelectionLabel) -> LabelImport:
    """Label every match, each for the grader of its verdict."""
    matches = await select(runtime, body)
    return await label_selection(runtime, matches, body.label_as, actor.or_typed(body.by), body.note)


@router.post("/verdicts/cases")
@needs(Right.CHANGE)
async def save_verdicts(runtime: RuntimeDep, actor: ActorDep, body: SelectionCases) -> SavedSelection:
    """Add the unit of every match to a dataset."""
    return await save_selection(runtime, await select(runtime, body), body.dataset, actor)
