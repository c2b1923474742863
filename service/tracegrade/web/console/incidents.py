"""Where an alert's link lands."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from msgspec import structs

from tracegrade.core.formats import counted
from tracegrade.core.meaning.names import NEW_TOPIC
from tracegrade.features.datasets.library import dataset_choices
from tracegrade.features.meaning.notices import describe_notices
from tracegrade.features.monitoring.watch import accept_baseline
from tracegrade.features.reports.incident import incident_report
from tracegrade.features.reports.listings import find_incidents, require_incident
from tracegrade.features.reports.overview import require_names
from tracegrade.web.console.filters import link
from tracegrade.web.console.pages import PAGE_AND_ONE, go, page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Offset, RuntimeDep

router = APIRouter()


@router.get("/incidents")
@needs(Right.READ)
async def incidents(
    request: Request,
    runtime: RuntimeDep,
    monitor: str | None = None,
    grader: str | None = None,
    offset: Offset = 0,
) -> Response:
    found = await find_incidents(runtime.db, monitor, grader, limit=PAGE_AND_ONE, offset=offset)
    if not found:
        await require_names(runtime, monitor, grader)
    firing = [incident for incident in found if not incident.resolved_at]
    if monitor and grader and len(firing) == 1:
        return go(link("/incidents", firing[0].id))
    return page(request, "incidents", incidents=found, monitor=monitor, grader=grader, offset=offset)


@router.get("/incidents/{incident_id}")
@needs(Right.READ)
async def incident(request: Request, runtime: RuntimeDep, incident_id: str) -> Response:
    if (found := await require_incident(runtime.db, incident_id)).kind == NEW_TOPIC:
        [topic] = await describe_notices(runtime.db, [found])
        return page(request, "new_topic", topic=topic)
    report = await incident_report(runtime, incident_id)
    datasets = await dataset_choices(runtime.db, runtime.config, report.incident.monitor)
    return page(request, "incident", **structs.asdict(report), datasets=datasets)


@router.post("/incidents/{incident_id}/baseline")
@needs(Right.CHANGE)
async def accept(
    runtime: RuntimeDep, actor: ActorDep, incident_id: str, reason: Annotated[str, Form(max_length=10_000)]
) -> Response:
    found = await require_incident(runtime.db, incident_id)
    if found.resolved_at:  # the page was stale, and the present rate is not the one that it showed
        return go(link("/incidents", found.id), "This incident had already ended. Nothing was changed.")
    accepted = await accept_baseline(runtime, found.monitor, found.grader, actor, reason, found.kind)
    notice = f"{counted(len(accepted.resolved), 'incident')} ended."
    if accepted.baseline is not None:
        notice = f"The present rate is the new baseline. {notice}"
    return go(link("/incidents", found.id), notice)
