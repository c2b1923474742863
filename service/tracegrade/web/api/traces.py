"""Traces, dead letters and the record of changes."""

from tracegrade.core.traces.model import Trace
from tracegrade.features.reports.explain import Explanation, explain
from tracegrade.features.reports.listings import Change, DeadLetter, recent_changes, recent_dead_letters
from tracegrade.features.reports.traces import read_sample
from tracegrade.web.results import ResultRouter
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import Limit, Offset, RuntimeDep

router = ResultRouter(tags=["traces"])


@router.get("/traces/{trace_id:path}")
@needs(Right.READ)
async def explain_trace(runtime: RuntimeDep, trace_id: str) -> Explanation:
    """Why a trace was or was not graded, with its verdicts."""
    return await explain(runtime.db, trace_id)


@router.get("/samples/{unit_id:path}")
@needs(Right.READ)
async def get_sample(runtime: RuntimeDep, unit_id: str) -> Trace:
    """The redacted content of a kept trace, span or session."""
    return await read_sample(runtime.db, unit_id)


@router.get("/dead-letters")
@needs(Right.READ)
async def list_dead_letters(runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> list[DeadLetter]:
    """Input that could not be read, newest first."""
    return await recent_dead_letters(runtime.db, limit, offset)


@router.get("/audit")
@needs(Right.READ)
async def list_changes(runtime: RuntimeDep, limit: Limit = 100, offset: Offset = 0) -> list[Change]:
    """Who changed what, newest first."""
    return await recent_changes(runtime.db, limit, offset)
