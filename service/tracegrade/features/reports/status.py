"""Everything that `status` reports."""

from msgspec import Struct

from tracegrade.adapters.store.balances import load_balances
from tracegrade.adapters.store.incidents import Incident, find_incidents
from tracegrade.adapters.store.installation import RunningConfiguration, running_configurations
from tracegrade.adapters.store.intake_health import DeadLetters, Gap, dead_letter_summary, recent_gaps
from tracegrade.core.meaning.names import TOPICS
from tracegrade.core.pipeline.balance import Balance
from tracegrade.core.window import Window
from tracegrade.features.lanes.states import Lane, evaluate_lanes
from tracegrade.features.monitoring.rates import Series, load_series
from tracegrade.features.runtime import Runtime

_MAX_ALERTS = 1000
_MAX_GAPS = 50


class Status(Struct):
    series: list[Series]
    alerts: list[Incident]  # the open ones, then those resolved within the window
    lanes: list[Lane]
    dead_letters: DeadLetters
    gaps: list[Gap]
    audit: list[Balance]
    configurations: list[RunningConfiguration] = []  # more than one only during an update


async def status(runtime: Runtime, window: Window | None = None) -> Status:
    """Without a window, each monitor has its own."""
    series = await load_series(runtime, window.seconds if window else None)
    longest = max((monitor.window for monitor in runtime.config.monitors.values()), default=86400)
    since = (window or Window.last(longest)).start
    shown = {(one.monitor, one.grader) for one in series}
    shown |= {(monitor, TOPICS) for monitor in runtime.config.monitors}
    incidents = await find_incidents(runtime.db, since=since, limit=_MAX_ALERTS)
    return Status(
        series=series,
        alerts=[incident for incident in incidents if (incident.monitor, incident.grader) in shown],
        # A lane says how things stand now, whatever window the rates were asked for.
        lanes=await evaluate_lanes(runtime, series=None if window else series),
        dead_letters=await dead_letter_summary(runtime.db),
        gaps=await recent_gaps(runtime.db, since, _MAX_GAPS),
        audit=await load_balances(runtime.db),
        configurations=await running_configurations(runtime.db),
    )
