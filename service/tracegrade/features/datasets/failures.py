"""An incident's failing traces, grouped by what was asked."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from tracegrade.adapters.store.incidents import Incident, incident_verdicts
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.cases.similarity import group_similar, request_text
from tracegrade.core.grading.verdict import Outcome
from tracegrade.features.monitoring.kinds import KINDS
from tracegrade.features.runtime import Runtime

MAX_FAILURES = 200

_COMPARED_LENGTH = 500  # the end of a request, where a long prompt puts its question


class Failure(Struct):
    unit_id: str
    time: datetime
    segment: str
    request: str
    output: Any
    verdict: Outcome
    explanation: str


async def incident_failures(runtime: Runtime, incident: Incident) -> list[list[Failure]]:
    """The latest of them whose content is kept, the largest group first."""
    outcomes = KINDS[incident.kind].outcomes
    live = runtime.graders.get(incident.grader)
    versions = {incident.grader_version, live.version} if live else {incident.grader_version}
    verdicts = await incident_verdicts(runtime.db, incident, versions, outcomes, MAX_FAILURES)
    traces = await load_samples(runtime.db, [verdict.unit_id for verdict in verdicts])
    kept = [(verdict, traces[verdict.unit_id]) for verdict in verdicts if verdict.unit_id in traces]
    requests = [request_text(trace) for _, trace in kept]
    failures = [
        Failure(v.unit_id, v.time, v.segment, request, trace.output, v.verdict, v.explanation)
        for (v, trace), request in zip(kept, requests, strict=True)
    ]
    groups = group_similar(request[-_COMPARED_LENGTH:] for request in requests)
    return [[failures[index] for index in group] for group in groups]
