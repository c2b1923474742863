"""Datasets and their cases."""

import asyncio
from io import BytesIO
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Body, Query, Request, Response

from tracegrade.core.cases.datasets import DatasetSummary, DatasetVersion
from tracegrade.core.cases.files import Format, file_rows, left_out, read_cases, write_file
from tracegrade.core.cases.model import Case, CaseState
from tracegrade.features.datasets import library
from tracegrade.features.datasets.shares import DatasetOverview, describe_dataset
from tracegrade.web.results import ResultRouter, described
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Limit, Offset, RuntimeDep, Search

router = ResultRouter(tags=["datasets"])

_LONGEST_NOTE = 600
_MEDIA_TYPES = {
    "jsonl": "application/x-ndjson",
    "json": "application/json",
    "csv": "text/csv",
    "promptfoo": "application/x-ndjson",
    "inspect": "application/x-ndjson",
    "pydantic-evals": "application/json",
}
_FILES = {media: {"schema": {"type": "string"}} for media in _MEDIA_TYPES.values()} | described(list[Case])[
    "content"
]

Mapped = Annotated[list[str], Query(alias="map", default_factory=list, description="Each is KEY=COLUMN.")]
Changes = Annotated[dict[str, Any], Body(alias="set", default_factory=dict, description="Fields to set.")]


@router.get("/datasets")
@needs(Right.READ)
async def datasets(
    runtime: RuntimeDep, search: Search = None, limit: Limit = 100, offset: Offset = 0
) -> list[DatasetSummary]:
    """List the datasets."""
    return await library.list_datasets(runtime.db, limit, offset, search)


@router.get("/datasets/{name}")
@needs(Right.READ)
async def dataset(runtime: RuntimeDep, name: str) -> DatasetOverview:
    """A dataset, with each category's share beside its share of production."""
    return await describe_dataset(runtime.db, runtime.config, name)


@router.delete("/datasets/{name}", status_code=204)
@needs(Right.CHANGE)
async def delete(runtime: RuntimeDep, actor: ActorDep, name: str) -> None:
    """Delete a dataset, with every version and run."""
    await library.delete_dataset(runtime.db, name, actor)


@router.get("/datasets/{name}/versions")
@needs(Right.READ)
async def versions(
    runtime: RuntimeDep, name: str, limit: Limit = 100, offset: Offset = 0
) -> list[DatasetVersion]:
    """A dataset's versions, newest first."""
    return await library.list_versions(runtime.db, name, limit, offset)


@router.get("/datasets/{name}/cases")
@needs(Right.READ)
async def cases(
    runtime: RuntimeDep,
    name: str,
    version: int | None = None,
    category: str | None = None,
    state: CaseState | None = None,
    search: Search = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[Case]:
    """A page of cases."""
    return await library.export_cases(
        runtime.db, runtime.config, name, version, category, state, limit=limit, offset=offset, search=search
    )


@router.get("/datasets/{name}/export", responses={200: {"content": _FILES}})
@needs(Right.READ)
async def export(
    runtime: RuntimeDep,
    name: str,
    format: Format = "jsonl",
    version: int | None = None,
    category: str | None = None,
    state: CaseState | None = None,
    mirrored: Annotated[bool, Query(alias="mirror")] = False,
) -> Response:
    """The cases as a file. A `Tracegrade-Left-Out` header tells of each thing that its format lacks."""
    found = await library.export_cases(
        runtime.db, runtime.config, name, version, category, state, mirrored=mirrored
    )
    content = await asyncio.to_thread(write_file, found, format, name, state)
    response = Response(content, media_type=_MEDIA_TYPES[format])
    for line in await asyncio.to_thread(left_out, found, format, state):
        # Keys are users' text, and a proxy refuses headers of more than a few kilobytes.
        response.headers.append("Tracegrade-Left-Out", quote(line, safe=" ,;:`'=")[:_LONGEST_NOTE].rstrip())
    return response


@router.post("/datasets/{name}/import")
@needs(Right.CHANGE)
async def import_(
    runtime: RuntimeDep, actor: ActorDep, request: Request, name: str, mapped: Mapped, replace: bool = False
) -> DatasetSummary:
    """Add or revise the cases in the body, which is JSON Lines, a JSON array or CSV."""
    given = await asyncio.to_thread(read_cases, file_rows(BytesIO(await request.body()), "body", mapped))
    return await library.import_cases(runtime.db, runtime.redactor, name, given, actor, replace)


@router.post("/datasets/{name}/cases")
@needs(Right.CHANGE)
async def save(
    runtime: RuntimeDep, actor: ActorDep, name: str, trace_id: Annotated[str, Body()], changes: Changes
) -> Case:
    """Save a kept trace as a case."""
    return await library.save_unit(runtime, name, trace_id, changes, actor)


@router.patch("/datasets/{name}/cases")
@needs(Right.CHANGE)
async def edit(
    runtime: RuntimeDep,
    actor: ActorDep,
    name: str,
    ids: Annotated[list[str], Body()],
    changes: Changes,
    unset: Annotated[list[str], Body(default_factory=list)],
) -> list[Case]:
    """Edit cases. Setting `enabled` accepts or rejects those that wait for review."""
    return await library.edit_cases(runtime, name, ids, changes, actor, unset)
