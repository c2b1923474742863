"""Traces, dead letters and the record of changes."""

from tracegrade.adapters.store.audit import recent_changes
from tracegrade.adapters.store.database import storable
from tracegrade.adapters.store.dead_letters import recent_dead_letters
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.errors import NotFound
from tracegrade.features.reports.explain import explain
from tracegrade.web.results import Json, ResultRouter
from tracegrade.web.shell import Limit, Offset, RuntimeDep

router = ResultRouter(tags=["traces"])


@router.get("/traces/{trace_id:path}")
async def explain_trace(runtime: RuntimeDep, trace_id: str) -> Json:
    """Why a trace was or was not graded, with its verdicts."""
    return Json(await explain(runtime.db, trace_id))


@router.get("/samples/{unit_id:path}")
async def read_sample(runtime: RuntimeDep, unit_id: str) -> Json:
    """The redacted content of a kept trace, span or session."""
    for trace in (await load_samples(runtime.db, [storable(unit_id)])).values():
        return Json(trace)
    raise NotFound(f"no content is kept for {unit_id!r}")


@router.get("/dead-letters")
async def list_dead_letters(runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> Json:
    """Input that could not be read, newest first."""
    return Json(await recent_dead_letters(runtime.db, limit, offset))


@router.get("/audit")
async def list_changes(runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> Json:
    """Who changed what, newest first."""
    return Json(await recent_changes(runtime.db, limit, offset))
