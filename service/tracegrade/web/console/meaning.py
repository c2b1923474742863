"""A monitor's failures and topics, a new topic's notice, and look-alike cases."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Form, Request, Response

from tracegrade.core.formats import counted
from tracegrade.core.window import parse_moment
from tracegrade.features.datasets.library import dataset_choices, save_units
from tracegrade.features.meaning.alike import alike_cases
from tracegrade.features.meaning.failures import PAGE_UNITS, failure_groups
from tracegrade.features.meaning.notices import acknowledge_topics
from tracegrade.features.meaning.topics import topics as learn_topics
from tracegrade.features.reports.listings import require_incident
from tracegrade.web.console.filters import link
from tracegrade.web.console.pages import Text, go, page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, RuntimeDep

router = APIRouter()


@router.get("/monitors/{name}/failures")
@needs(Right.READ)
async def failures(
    request: Request, runtime: RuntimeDep, name: str, grader: str | None = None, window: str | None = None
) -> Response:
    report = await failure_groups(runtime, name, grader, parse_moment("window", window), limit=PAGE_UNITS)
    settings = runtime.config.monitors.get(name)
    return page(
        request,
        "failures",
        name=name,
        grader=grader,
        graders={None: "Any grader"} | {each: each for each in (settings.graders if settings else [])},
        window=window,
        failures=report,
        datasets=await dataset_choices(runtime.db, runtime.config, name),
    )


@router.post("/cases/examples")
@needs(Right.CHANGE)
async def add_examples(
    runtime: RuntimeDep, actor: ActorDep, dataset: Text, group: Annotated[str, Form()], back: Text
) -> Response:
    """`group` is the value of the button that was pressed: its examples' ids, quoted and joined by spaces."""
    added = await save_units(runtime, dataset.strip(), [unquote(each) for each in group.split()], actor)
    return go(back, f"Added {counted(added, 'case')} to {dataset}.")


@router.get("/monitors/{name}/topics")
@needs(Right.READ)
async def topics(request: Request, runtime: RuntimeDep, name: str, window: str | None = None) -> Response:
    report = await learn_topics(runtime, name, parse_moment("window", window))
    return page(request, "topics", name=name, window=window, report=report)


@router.post("/incidents/{incident_id}/acknowledge")
@needs(Right.CHANGE)
async def acknowledge(runtime: RuntimeDep, actor: ActorDep, incident_id: str) -> Response:
    incident = await require_incident(runtime.db, incident_id)
    await acknowledge_topics(runtime, incident.monitor, actor, incident.id)
    return go(link("/incidents", incident.id), "The topic is known from now on.")


@router.get("/alike")
@needs(Right.READ)
async def alike(request: Request, runtime: RuntimeDep, dataset: str) -> Response:
    return page(request, "alike", dataset=dataset, report=await alike_cases(runtime, dataset))
