from typing import Annotated

from fastapi import Query
from pydantic import Field

from tracegrade.core.schema import Section
from tracegrade.core.window import parse_rate_window
from tracegrade.features.lanes.states import Lane, evaluate_lanes
from tracegrade.features.meaning.failures import incident_failures
from tracegrade.features.meaning.units import Failure
from tracegrade.features.monitoring.history import History, load_history
from tracegrade.features.monitoring.watch import AcceptedBaseline, accept_baseline
from tracegrade.features.reports.listings import Incident, find_incidents, require_incident
from tracegrade.features.reports.status import Status, status
from tracegrade.web.results import ResultRouter
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, Limit, Offset, RuntimeDep

router = ResultRouter(tags=["monitoring"])

WindowText = Annotated[str | None, Query(description="Such as 1h or 7d. By default, the monitor's own.")]


class Acceptance(Section):
    reason: str = Field("", max_length=10_000)
    by: str | None = Field(None, max_length=200)
    kind: str | None = Field(None, max_length=200, description="End only this kind of alert.")


@router.get("/status")
@needs(Right.READ)
async def get_status(runtime: RuntimeDep, window: WindowText = None) -> Status:
    """Rates, alerts and lanes."""
    return await status(runtime, parse_rate_window(window))


@router.get("/lanes")
@needs(Right.READ)
async def list_lanes(runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> list[Lane]:
    """Each lane's state in each of its scopes."""
    return (await evaluate_lanes(runtime))[offset : offset + limit]


@router.get("/series/{monitor}/{grader}")
@needs(Right.READ)
async def get_history(
    monitor: str, grader: str, runtime: RuntimeDep, window: WindowText = None, segment: str | None = None
) -> History:
    """A series' pass rate over time, with its incidents."""
    covered = parse_rate_window(window)
    return await load_history(runtime, monitor, grader, covered.seconds if covered else None, segment)


@router.post("/series/{monitor}/{grader}/baseline")
@needs(Right.CHANGE)
async def post_baseline(
    monitor: str, grader: str, body: Acceptance, runtime: RuntimeDep, actor: ActorDep
) -> AcceptedBaseline:
    """Take the series' present rate as normal."""
    return await accept_baseline(runtime, monitor, grader, actor.or_typed(body.by), body.reason, body.kind)


@router.get("/incidents")
@needs(Right.READ)
async def list_incidents(
    runtime: RuntimeDep,
    monitor: str | None = None,
    grader: str | None = None,
    open_only: Annotated[bool, Query(alias="open")] = False,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[Incident]:
    """Incidents with their failing traces: the open ones, then the newest."""
    return await find_incidents(runtime.db, monitor, grader, open_only=open_only, limit=limit, offset=offset)


@router.get("/incidents/{incident_id}")
@needs(Right.READ)
async def get_incident(incident_id: str, runtime: RuntimeDep) -> Incident:
    """One incident."""
    return await require_incident(runtime.db, incident_id)


@router.get("/incidents/{incident_id}/failures")
@needs(Right.READ)
async def get_failures(
    incident_id: str, runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0
) -> list[list[Failure]]:
    """About 200 of an incident's failing traces, as a list for each group."""
    groups = await incident_failures(runtime, await require_incident(runtime.db, incident_id))
    return groups[offset : offset + limit]
