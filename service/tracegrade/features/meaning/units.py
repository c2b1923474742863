"""Kept units with what was asked, in little memory however large their traces are."""

from datetime import datetime
from typing import Any

import msgspec

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.samples import load_samples
from tracegrade.adapters.store.weighted_units import WeightedUnit
from tracegrade.core.cases.similarity import request_text
from tracegrade.core.grading.verdict import Outcome
from tracegrade.core.meaning.terms import clip

_AT_ONCE = 200


class Failure(msgspec.Struct):
    unit_id: str
    time: datetime
    segment: str
    request: str
    output: Any
    verdict: Outcome
    explanation: str
    trace_id: str


async def with_requests(db: Executor, units: list[WeightedUnit]) -> list[tuple[WeightedUnit, str, str]]:
    """Each that is still kept, with its trace id and its clipped request."""
    found = []
    for start in range(0, len(units), _AT_ONCE):
        part = units[start : start + _AT_ONCE]
        traces = await load_samples(db, [unit.unit_id for unit in part])
        for unit in part:
            if trace := traces.get(unit.unit_id):
                found.append((unit, trace.trace_id, clip(request_text(trace))))
    return found


async def as_failures(db: Executor, units: list[WeightedUnit]) -> dict[str, Failure]:
    """By unit id."""
    traces = await load_samples(db, {unit.unit_id for unit in units})
    return {
        unit.unit_id: Failure(
            unit.unit_id,
            unit.time,
            unit.segment,
            request_text(trace),
            trace.output,
            unit.verdict,
            unit.explanation,
            trace.trace_id,
        )
        for unit in units
        if (trace := traces.get(unit.unit_id))
    }
