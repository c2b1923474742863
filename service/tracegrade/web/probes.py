"""/healthz, /readyz and /metrics, which every role serves."""

import asyncio
import logging
from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from msgspec import Struct
from prometheus_client import Gauge, generate_latest

from tracegrade.core.config.events import SinkName
from tracegrade.features.storage import OUTAGES
from tracegrade.web.results import Json, described
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import RuntimeDep

logger = logging.getLogger(__name__)

router = APIRouter(tags=["probes"])

_METRICS_TIMEOUT = 5
# Loops that no request needs, so their faults must not turn traces away.
_BESIDE_REQUESTS = {"topics", *(f"{sink} events" for sink in get_args(SinkName))}

STANDSTILL = Gauge(
    "tracegrade_standstill_seconds", "How long a loop has made no progress.", ["loop", "cause"]
)


@dataclass
class Condition:
    """What the service's loops have found, for the probes to report."""

    needs_database: bool = True
    database_fault: str | None = None
    leader: bool = False
    stopping: bool = False


class Health(Struct):
    ok: bool
    stalled: list[str]  # the loops that have stopped turning


class Readiness(Struct):
    ok: bool
    reasons: list[str]  # what is in the way; a ready process may still name a loop that no request needs


@router.get("/healthz", responses={200: described(Health), 503: described(Health, "A loop has stalled.")})
@needs(Right.NONE)
async def healthz(runtime: RuntimeDep) -> Json:
    """Whether this process's loops are turning. It does not depend on the database or the broker."""
    stalled = runtime.pulses.stalled()
    return Json(Health(not stalled, stalled), 503 if stalled else 200)


@router.get("/readyz", responses={200: described(Readiness), 503: described(Readiness, "Not ready.")})
@needs(Right.NONE)
async def readyz(request: Request, runtime: RuntimeDep) -> Json:
    """Whether this process can do its work now."""
    condition: Condition = request.app.state.condition
    obstacles = {
        str(condition.database_fault): condition.needs_database and condition.database_fault is not None,
        "not connected to Kafka": not request.app.state.transport.ready,
        "shutting down": condition.stopping,
    }
    reasons = [reason for reason, holds in obstacles.items() if holds]
    excused = not condition.needs_database and condition.database_fault is not None
    standstills = [] if excused else runtime.pulses.standstills()
    ready = not reasons and all(each.loop in _BESIDE_REQUESTS for each in standstills)
    reasons += [f"{each.loop} stands still: {each.detail}" for each in standstills]
    return Json(Readiness(ready, reasons), 200 if ready else 503)


@router.get("/metrics", response_class=PlainTextResponse)
@needs(Right.NONE)
async def metrics(request: Request, runtime: RuntimeDep) -> Response:
    """Prometheus metrics. Only the monitor leader adds the quality metrics, so that nothing is summed twice."""
    STANDSTILL.clear()
    for each in runtime.pulses.standstills():
        STANDSTILL.labels(each.loop, each.cause).set(each.seconds)
    body = generate_latest()
    if request.app.state.condition.leader:
        try:
            async with asyncio.timeout(_METRICS_TIMEOUT):
                body += await request.app.state.quality_metrics.page()
        except OUTAGES:
            logger.warning("quality metrics left out", exc_info=True)
    return Response(body, media_type="text/plain; version=0.0.4; charset=utf-8")
