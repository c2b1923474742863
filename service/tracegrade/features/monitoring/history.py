"""A series' pass rate over time."""

import time
from collections.abc import Mapping
from datetime import datetime
from typing import Self

from msgspec import Struct, structs

from tracegrade.adapters.store.buckets import DAY, HOUR, MINUTES_KEPT, aggregates_over_time, load_totals
from tracegrade.adapters.store.database import storable, timestamp
from tracegrade.adapters.store.incidents import Incident, find_incidents
from tracegrade.core.errors import NotFound
from tracegrade.core.pipeline.dimensions import UNNAMED
from tracegrade.core.pipeline.effects import FEEDBACK, Delta
from tracegrade.features.monitoring.rates import Figures, figures
from tracegrade.features.runtime import Runtime

_MAX_POINTS = 120
_STEPS = (1, 2, 5, 10, 15, 30, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR)


class Point(Figures, kw_only=True):
    time: datetime  # the start of its step
    grader_version: str


class History(Struct):
    """A step with no traffic has no point."""

    monitor: str
    grader: str
    start: datetime
    end: datetime
    step_seconds: int
    objective: float | None
    points: list[Point]
    incidents: list[Incident]

    @classmethod
    def of(
        cls,
        monitor: str,
        grader: str,
        start: int,
        end: int,
        step: int,
        objective: float | None,
        points: list[Point],
        incidents: list[Incident],
    ) -> Self:
        """Takes minutes, and widens the range to whole steps."""
        first, last = timestamp(start // step * step * 60), timestamp(-(-end // step) * step * 60)
        return cls(monitor, grader, first, last, step * 60, objective, points, incidents)


def step_for(minutes: int, max_points: int = _MAX_POINTS) -> int:
    days = -(-minutes // (DAY * max_points))
    return next((step for step in _STEPS if minutes <= step * max_points), days * DAY)


def point(minute: int, version: str, counted: Delta, clusters: bytes = b"", effect: float = 1.0) -> Point:
    found = figures(counted.tally, clusters, effect, counted.measures)
    return Point(**structs.asdict(found), time=timestamp(minute * 60), grader_version=version)


async def load_history(
    runtime: Runtime,
    monitor: str,
    grader: str,
    window: float | None = None,
    segment: str | None = None,
    max_points: int = _MAX_POINTS,
    part: Mapping[str, str] | None = None,
    until: float | None = None,
) -> History:
    """`segment` is a value of the first `segment_by` field, and `part` gives values of any of them."""
    db, settings, now = runtime.db, runtime.config.monitors.get(monitor), time.time()
    minutes = int((window or (settings.window if settings else 86400)) // 60)
    end = int((until or now) // 60) + 1
    step = step_for(minutes, max_points)
    if step < HOUR and end - minutes < now // 60 - MINUTES_KEPT:
        step = HOUR
    last = -(-end // step) * step
    steps = await aggregates_over_time(db, storable(monitor), storable(grader), end - minutes, step, last)
    known = steps or (settings and (settings.feedback if grader == FEEDBACK else grader in settings.graders))
    if not known and all(key[:2] != (monitor, grader) for key in await load_totals(db)):
        raise NotFound(f"no monitor {monitor!r} has a grader {grader!r}")
    first = settings.dimension_fields[0] if settings and settings.segment_by else UNNAMED
    part = part if segment is None else {first: segment}
    points = []
    for minute, version, aggregate in steps:
        if not part:
            points.append(point(minute, version, aggregate.total(), aggregate.clusters))
        elif found := aggregate.with_effects(*part, unnamed=first).get(tuple(part.values())):
            counted, effect = found
            points.append(point(minute, version, counted, effect=effect))
    incidents = await find_incidents(db, monitor, grader, since=timestamp((end - minutes) * 60))
    incidents = [incident for incident in incidents if incident.started_at < timestamp(end * 60)]
    objective = settings.objective if settings else None
    return History.of(monitor, grader, end - minutes, end, step, objective, points, incidents)
