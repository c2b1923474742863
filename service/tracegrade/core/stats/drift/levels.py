"""The levels that a rate has held during an incident, so that the present one is known."""

from tracegrade.core.stats.drift.window_counts import WindowCounts, join, log_ratio

_MAX_LEVELS = 8
_DISTINCT = 8.0  # the log-likelihood ratio from which two stretches are different levels


def add_level(levels: list[WindowCounts], minute: WindowCounts) -> None:
    """Makes room by joining the two neighbours that are most alike, so real steps stay where they were."""
    levels.append(join([minute]))
    if len(levels) > _MAX_LEVELS:
        # The newest is left alone, so that a step has time to gather evidence.
        index = min(range(len(levels) - 2), key=lambda at: _difference(levels[at], levels[at + 1]))
        levels[index].extend(levels.pop(index + 1))


def present_levels(levels: list[WindowCounts], dispersion: float) -> list[WindowCounts]:
    """Those after the last clear step."""
    while len(levels) > 1:
        whole, earlier = totals(levels), WindowCounts(0, 0)
        steps = []
        for index, level in enumerate(levels[:-1], 1):
            earlier.add_totals(level)
            later = WindowCounts(0, 0, whole.size - earlier.size, whole.bad - earlier.bad)
            steps.append((_difference(earlier, later), index))
        difference, index = max(steps)
        if difference < _DISTINCT * dispersion:
            break
        levels = levels[index:]
    return levels


def totals(levels: list[WindowCounts]) -> WindowCounts:
    total = WindowCounts(levels[0].start, levels[0].end)
    for level in levels:
        total.add_totals(level)
    return total


def _difference(one: WindowCounts, other: WindowCounts) -> float:
    both = (one.bad + other.bad) / (one.size + other.size)
    if not 1e-9 < both < 1 - 1e-9 or min(one.size, other.size) < 1e-9:
        return 0.0
    return sum(log_ratio(part.size, part.bad, min(1.0, part.bad / part.size), both) for part in (one, other))
