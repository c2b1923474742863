"""Datasets: browsing, approving, disabling and editing cases."""

from typing import Annotated, Literal
from urllib.parse import unquote

from fastapi import APIRouter, Form, Query, Request, Response

from tracegrade.core.cases.model import Case, CaseState, Fields, case_trace
from tracegrade.core.errors import BadInput
from tracegrade.core.formats import counted
from tracegrade.features.datasets import library
from tracegrade.features.datasets.shares import describe_dataset
from tracegrade.web.console.case_form import CaseForm
from tracegrade.web.console.filters import link
from tracegrade.web.console.pages import PAGE_AND_ONE, Text, go, page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Offset, RuntimeDep, Search

router = APIRouter()

Ids = Annotated[list[str], Form(default_factory=list)]
CaseId = Annotated[str, Query(alias="id")]


@router.get("/datasets")
@needs(Right.READ)
async def datasets(
    request: Request, runtime: RuntimeDep, search: Search = None, offset: Offset = 0
) -> Response:
    found = await library.list_datasets(runtime.db, PAGE_AND_ONE, offset, search)
    return page(request, "datasets", datasets=found, offset=offset)


@router.get("/datasets/{name:path}")
@needs(Right.READ)
async def dataset(
    request: Request,
    runtime: RuntimeDep,
    name: str,
    state: CaseState | None = None,
    version: int | None = None,
    category: str = "",
    search: Search = None,
    offset: Offset = 0,
) -> Response:
    description = await describe_dataset(runtime.db, runtime.config, name)
    return page(
        request,
        "dataset",
        cases=await library.export_cases(
            runtime.db,
            runtime.config,
            name,
            version,
            category or None,
            state,
            limit=PAGE_AND_ONE,
            offset=offset,
            search=search,
        ),
        description=description,
        version=version if version != description.dataset.version else None,
        config=runtime.config,
        state=state,
        offset=offset,
    )


@router.post("/cases/save")
@needs(Right.CHANGE)
async def save(runtime: RuntimeDep, actor: ActorDep, dataset: Text, ids: Ids, back: Text) -> Response:
    if not ids:
        raise BadInput("tick at least one trace")
    added = await library.save_units(runtime, dataset.strip(), ids, actor)
    rest = f" {left} were there already, or are no longer kept." if (left := len(set(ids)) - added) else ""
    return go(back, f"Added {counted(added, 'case')} to {dataset}.{rest}")


@router.post("/cases/state")
@needs(Right.CHANGE)
async def set_state(
    runtime: RuntimeDep,
    actor: ActorDep,
    dataset: Text,
    ids: Ids,
    state: Annotated[Literal["enabled", "disabled"], Form()],
    back: Text,
) -> Response:
    if not ids:
        raise BadInput("tick at least one case")
    ids = [unquote(each) for each in ids]  # a browser would rewrite the line breaks in a bare id
    cases = await library.edit_cases(runtime, dataset, ids, {"enabled": state == "enabled"}, actor)
    return go(back, f"{state.capitalize()} {counted(len(cases), 'case')}.")


@router.get("/cases")
@needs(Right.READ)
async def case(
    request: Request, runtime: RuntimeDep, dataset: str, case_id: CaseId, version: int | None = None
) -> Response:
    found = await library.find_case(runtime.db, dataset, case_id, version)
    return page(
        request,
        "case",
        dataset=dataset,
        version=version,
        case=found,
        trace=case_trace(found),
        form=CaseForm.of(found),
    )


@router.post("/cases")
@needs(Right.CHANGE)
async def edit(
    runtime: RuntimeDep, actor: ActorDep, dataset: str, case_id: CaseId, form: Annotated[CaseForm, Form()]
) -> Response:
    changes: Fields = {}
    unset: list[str] = []

    def decide(present: Case) -> tuple[Fields, list[str]]:
        nonlocal changes, unset
        changes, unset = form.changes_to(present)
        return changes, unset

    await library.revise_cases(runtime, dataset, [case_id], decide, actor)
    notice = "Saved as a new version of the dataset." if changes or unset else "Nothing was changed."
    if form.state:
        edited = " Your edits are saved." if changes.keys() - {"enabled"} or unset else ""
        notice = f"{form.state.capitalize()} 1 case.{edited}"
    return go(link("/cases", dataset=dataset, id=case_id), notice)
