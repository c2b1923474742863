"""Datasets and their cases."""

import asyncio
from io import BytesIO
from typing import Annotated, Any

from fastapi import Body, Query, Request, Response

from tracegrade.adapters.store.datasets import CaseState, list_datasets, list_versions, select
from tracegrade.features.datasets import library
from tracegrade.features.datasets.files import Format, file_rows, read_cases, write_file
from tracegrade.features.datasets.shares import describe_dataset, mirror, production_shares
from tracegrade.web.results import Json, ResultRouter
from tracegrade.web.shell import Actor, Limit, Offset, RuntimeDep

router = ResultRouter(tags=["datasets"])

_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "json": "application/json", "csv": "text/csv"}

Changes = Annotated[dict[str, Any], Body(alias="set", default_factory=dict, description="Fields to set.")]


@router.get("/datasets")
async def datasets(runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> Json:
    """List the datasets."""
    return Json(await list_datasets(runtime.db, None, limit, offset))


@router.get("/datasets/{name}")
async def dataset(runtime: RuntimeDep, name: str) -> Json:
    """A dataset, with each category's share beside its share of production."""
    return Json(await describe_dataset(runtime, name))


@router.delete("/datasets/{name}", status_code=204)
async def delete(runtime: RuntimeDep, actor: Actor, name: str) -> None:
    """Delete a dataset, with every version and run."""
    await library.delete_dataset(runtime, name, actor)


@router.get("/datasets/{name}/versions")
async def versions(runtime: RuntimeDep, name: str, limit: Limit = 100, offset: Offset = 0) -> Json:
    """A dataset's versions, newest first."""
    await select(runtime.db, name)
    return Json(await list_versions(runtime.db, name, limit, offset))


@router.get("/datasets/{name}/cases")
async def cases(
    runtime: RuntimeDep,
    name: str,
    version: int | None = None,
    category: str | None = None,
    state: CaseState | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Json:
    """A page of cases."""
    return Json(await library.export_cases(runtime, name, version, category, state, limit, offset))


@router.get("/datasets/{name}/export")
async def export(
    runtime: RuntimeDep,
    name: str,
    format: Format = "jsonl",
    version: int | None = None,
    category: str | None = None,
    state: CaseState | None = None,
    mirrored: Annotated[bool, Query(alias="mirror")] = False,
) -> Response:
    """The cases as a file."""
    found = await library.export_cases(runtime, name, version, category, state)
    if mirrored:
        found = mirror(found, await production_shares(runtime, name))
    return Response(await asyncio.to_thread(write_file, found, format), media_type=_MEDIA_TYPES[format])


@router.post("/datasets/{name}/import")
async def import_(
    runtime: RuntimeDep, actor: Actor, request: Request, name: str, replace: bool = False
) -> Json:
    """Add or revise the cases in the body, which is JSON Lines, a JSON array or CSV."""
    given = await asyncio.to_thread(read_cases, file_rows(BytesIO(await request.body()), "body"))
    return Json(await library.import_cases(runtime, name, given, actor, replace))


@router.post("/datasets/{name}/cases")
async def save(
    runtime: RuntimeDep, actor: Actor, name: str, trace_id: Annotated[str, Body()], changes: Changes
) -> Json:
    """Save a kept trace as a case."""
    return Json(await library.save_unit(runtime, name, trace_id, changes, actor))


@router.patch("/datasets/{name}/cases")
async def edit(
    runtime: RuntimeDep,
    actor: Actor,
    name: str,
    ids: Annotated[list[str], Body()],
    changes: Changes,
    unset: Annotated[list[str], Body(default_factory=list)],
) -> Json:
    """Edit cases. Setting `enabled` accepts or rejects those that wait for review."""
    return Json(await library.edit_cases(runtime, name, ids, changes, actor, unset))
