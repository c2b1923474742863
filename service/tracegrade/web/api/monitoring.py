from typing import Annotated

from fastapi import Query
from pydantic import Field

from tracegrade.adapters.store.incidents import find_incidents, require_incident
from tracegrade.core.schema import Section
from tracegrade.features.datasets.failures import incident_failures
from tracegrade.features.lanes.states import evaluate_lanes
from tracegrade.features.monitoring.history import load_history
from tracegrade.features.monitoring.rates import parse_window
from tracegrade.features.monitoring.watch import accept_baseline
from tracegrade.features.reports.status import status
from tracegrade.web.results import Json, ResultRouter
from tracegrade.web.shell import Actor, Limit, Offset, RuntimeDep

router = ResultRouter(tags=["monitoring"])

Window = Annotated[str | None, Query(description="Such as 1h or 7d. By default, the monitor's own.")]


class Acceptance(Section):
    reason: str = Field("", max_length=10_000)
    by: str | None = Field(None, max_length=200)


@router.get("/status")
async def get_status(runtime: RuntimeDep, window: Window = None) -> Json:
    """Rates, alerts and lanes."""
    return Json(await status(runtime, parse_window(window)))


@router.get("/lanes")
async def list_lanes(runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> Json:
    """Each lane's state in each of its scopes."""
    return Json((await evaluate_lanes(runtime))[offset : offset + limit])


@router.get("/series/{monitor}/{grader}")
async def get_history(
    monitor: str, grader: str, runtime: RuntimeDep, window: Window = None, segment: str | None = None
) -> Json:
    """A series' pass rate over time, with its incidents."""
    return Json(await load_history(runtime, monitor, grader, parse_window(window), segment))


@router.post("/series/{monitor}/{grader}/baseline")
async def post_baseline(
    monitor: str, grader: str, body: Acceptance, runtime: RuntimeDep, actor: Actor
) -> Json:
    """Take the series' present rate as normal."""
    return Json({"resolved": await accept_baseline(runtime, monitor, grader, body.by or actor, body.reason)})


@router.get("/incidents")
async def list_incidents(
    runtime: RuntimeDep,
    monitor: str | None = None,
    grader: str | None = None,
    open_only: Annotated[bool, Query(alias="open")] = False,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Json:
    """Incidents with their failing traces: the open ones, then the newest."""
    return Json(
        await find_incidents(runtime.db, monitor, grader, open_only=open_only, limit=limit, offset=offset)
    )


@router.get("/incidents/{incident_id}")
async def get_incident(incident_id: str, runtime: RuntimeDep) -> Json:
    """One incident."""
    return Json(await require_incident(runtime.db, incident_id))


@router.get("/incidents/{incident_id}/failures")
async def get_failures(incident_id: str, runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> Json:
    """An incident's latest failing traces, in groups of similar requests."""
    groups = await incident_failures(runtime, await require_incident(runtime.db, incident_id))
    return Json(groups[offset : offset + limit])
