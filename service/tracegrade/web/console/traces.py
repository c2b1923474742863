"""The list of traces, what can be done with a selection of them, and one trace's page."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Form, Query, Request, Response
from msgspec import structs
from pydantic import Field

from tracegrade.core.errors import BadInput
from tracegrade.core.explore.wording import seen_and_kept
from tracegrade.core.formats import counted
from tracegrade.features.datasets.library import dataset_choices
from tracegrade.features.explore.export import ExportFormat
from tracegrade.features.explore.matches import Matches
from tracegrade.features.explore.query import VerdictQuery
from tracegrade.features.explore.selection import label_selection, save_selection
from tracegrade.features.explore.verdicts import list_verdicts, select
from tracegrade.features.reports.traces import open_trace
from tracegrade.features.runtime import Runtime
from tracegrade.web.console.filters import link
from tracegrade.web.console.pages import PAGE_SIZE, go, page
from tracegrade.web.downloads import verdicts_file
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, RuntimeDep

router = APIRouter()


class Listing(VerdictQuery):
    id: str | None = None  # opens that trace instead
    cursor: str | None = None
    thorough: bool = False


class Selection(VerdictQuery):
    """The page's filters, and either the ticked rows or every match."""

    everything: bool = False
    ids: list[str] = Field([], max_length=PAGE_SIZE)  # monitor/grader/unit, the last of them percent-encoded
    dataset: str = ""
    label_as: str = ""
    format: ExportFormat = "jsonl"

    async def verdicts(self, runtime: Runtime) -> Matches:
        if self.everything:
            return await select(runtime, self)
        rows = [parts for each in self.ids if len(parts := each.split("/", 2)) == 3]
        if not rows:
            raise BadInput("tick at least one trace, or choose every match")
        return await select(
            runtime, self, [(unquote(unit), monitor, grader) for monitor, grader, unit in rows]
        )


@router.get("/traces")
@needs(Right.READ)
async def traces(request: Request, runtime: RuntimeDep, asked: Annotated[Listing, Query()]) -> Response:
    if asked.id is not None:
        return await trace(request, runtime, asked.id)
    found = await list_verdicts(runtime, asked, PAGE_SIZE, asked.cursor, thorough=asked.thorough)
    return page(
        request,
        "traces",
        found=found,
        asked=asked,
        filters=asked.filters(),
        counts=seen_and_kept(found.seen_between, found.kept, found.kept_is_exact),
        config=runtime.config,
        datasets=await dataset_choices(runtime.db, runtime.config, asked.monitor),
    )


@router.get("/selection/export")
@needs(Right.READ)
async def export(runtime: RuntimeDep, chosen: Annotated[Selection, Query()]) -> Response:
    return verdicts_file(runtime, await chosen.verdicts(runtime), chosen.format)


@router.post("/selection/label")
@needs(Right.LABEL)
async def label(runtime: RuntimeDep, actor: ActorDep, chosen: Annotated[Selection, Form()]) -> Response:
    done = await label_selection(runtime, await chosen.verdicts(runtime), chosen.label_as, actor)
    rest = (
        f" {done.rejected} are no longer kept, or of a grader that takes no label." if done.rejected else ""
    )
    notice = f"Labelled {counted(done.labelled, 'verdict')} as {chosen.label_as}.{rest}"
    return go(link("/traces", **chosen.filters()), notice)


@router.post("/selection/save")
@needs(Right.CHANGE)
async def save(runtime: RuntimeDep, actor: ActorDep, chosen: Annotated[Selection, Form()]) -> Response:
    dataset = chosen.dataset.strip()
    saved = await save_selection(runtime, await chosen.verdicts(runtime), dataset, actor)
    return go(link("/traces", **chosen.filters()), f"Added {counted(saved.added, 'new case')} to {dataset}.")


@router.get("/traces/{given:path}")
@needs(Right.READ)
async def trace(request: Request, runtime: RuntimeDep, given: str) -> Response:
    detail = await open_trace(runtime, given)
    found, content = detail.explanation, detail.content
    time = (content and content.time) or found.time
    return page(
        request,
        "trace",
        **structs.asdict(detail),
        trace_url=time and runtime.config.console.link_to(found.trace_id, time, content),
        graders=runtime.graders,
        datasets=await dataset_choices(runtime.db, runtime.config),
    )
