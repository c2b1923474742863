"""Puts the console's pages and files on the application."""

from fastapi import Depends, FastAPI, Request
from fastapi.staticfiles import StaticFiles

from tracegrade.features.judging.outages import judge_outages
from tracegrade.web.console import (
    canaries,
    datasets,
    incidents,
    login,
    meaning,
    overview,
    review,
    rubrics,
    runs,
    traces,
)
from tracegrade.web.shell import RuntimeDep


async def _look_for_outages(request: Request, runtime: RuntimeDep) -> None:
    """Every page says so while a judge does not answer."""
    if request.method == "GET":
        request.state.judge_outages = await judge_outages(runtime)


def mount_console(app: FastAPI) -> None:
    app.include_router(login.router, include_in_schema=False)
    for area in (overview, meaning, incidents, canaries, traces, review, rubrics, datasets, runs):
        app.include_router(area.router, include_in_schema=False, dependencies=[Depends(_look_for_outages)])
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
