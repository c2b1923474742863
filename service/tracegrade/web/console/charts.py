"""What the console's charts cover."""

import time
from datetime import datetime

from tracegrade.features.monitoring.history import History, load_history
from tracegrade.features.runtime import Runtime

_POINTS = 40  # each then holds enough verdicts for an interval, and a day reads hour buckets
_SHORTEST = 1800


async def chart_data(
    runtime: Runtime, monitor: str, grader: str, window: float | None, segment: str | None = None
) -> History:
    """Without a window, the monitor's own, or less if the series is far younger than that."""
    history = await load_history(runtime, monitor, grader, window, segment, _POINTS)
    if window is None and history.points:
        age = window_since(history.points[0].time)
        if 2 * age < (history.end - history.start).total_seconds():
            return await chart_data(runtime, monitor, grader, age, segment)
    return history


def window_since(start: datetime) -> float:
    return max(_SHORTEST, time.time() - start.timestamp())
