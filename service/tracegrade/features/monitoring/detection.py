"""One series' detector with its cursor and its incidents. Live running and `backtest` both drive this."""

from collections.abc import Iterable

from msgspec import Struct, field, structs

from tracegrade.adapters.store.database import timestamp
from tracegrade.adapters.store.incidents import Incident
from tracegrade.adapters.store.watches import WatchSummary
from tracegrade.core.pipeline.effects import Delta, Deltas
from tracegrade.core.stats.drift.alarms import FiringState
from tracegrade.core.stats.drift.detector import AlertChange, DriftDetector, Segments
from tracegrade.core.versions import content_version

EXAMPLES = 10  # trace ids in an incident

_HANDOVER_MINUTES = 10
_SUMMARY_MINUTES = 15

# In time order: minute -> grader version -> segment -> its verdicts.
Minutes = dict[int, dict[str, dict[str, Delta]]]


def by_minute(deltas: Deltas) -> Minutes:
    """The deltas must all be of one series."""
    minutes: Minutes = {}
    for key in sorted(deltas, key=lambda key: (key.minute, key.segment)):
        segments = minutes.setdefault(key.minute, {}).setdefault(key.grader_version, {})
        segments.setdefault(key.segment, Delta()).merge(deltas[key])
    return minutes


def example_outcomes(incident: Incident) -> tuple[str, ...]:
    return ("unknown", "error") if incident.kind == "missing" else ("fail",)


class SeriesWatch(Struct):
    """It follows one grader version at a time. Incidents belong to the series, and outlast versions."""

    monitor: str
    grader: str
    version: str = ""
    detector: DriftDetector = field(default_factory=DriftDetector)
    cursor: int = 0  # the latest minute taken
    may_seed: bool = True
    opened: int = 0
    open: dict[str, Incident] = {}
    format: int = 1  # of the saved state
    summarised: tuple[int, WatchSummary] | None = None  # the latest summary, and the cursor then

    def should_follow(self, version: str, minute: int, configured: str) -> bool:
        """In a rollout two versions report at once, and the watch must not flap between them."""
        silent = not self.version or minute - self.cursor >= _HANDOVER_MINUTES
        return version != self.version and (version == configured or silent)

    def follow(self, version: str, history: Deltas) -> None:
        self.version, self.may_seed = version, True
        self.detector = self._successor(history)

    def seed(self, history: Deltas) -> None:
        """Cuts a warm-up short, if `history` is enough to end it."""
        if history and not (seeded := self._successor(history)).warming_up:
            self.detector, self.may_seed = seeded, False

    def take(self, minute: int, segments: Segments, objective: float | None) -> list[Incident]:
        """Returns the incidents that this opened or resolved. A late minute counts as part of the latest."""
        self.cursor = max(self.cursor, minute)
        events = self.detector.step(self.cursor, segments, objective)
        self.may_seed &= self.detector.warming_up
        return self._apply(events, (self.cursor + 1) * 60, "recovered")

    def accept_baseline(self, now: float) -> list[Incident]:
        self.may_seed = False
        return self._apply(self.detector.accept_baseline(self.cursor), now, "baseline accepted")

    def summary(self) -> WatchSummary:
        """The detectable drop costs more than a minute's step, so it is reused while the baseline stands."""
        detector = self.detector
        minute, last = self.summarised or (0, WatchSummary())
        summary = WatchSummary(
            self.version, detector.warming_up, detector.baseline_rate, last.detectable_drop
        )
        if summary != last or self.cursor - minute >= _SUMMARY_MINUTES:
            summary = structs.replace(summary, detectable_drop=detector.smallest_drop())
            self.summarised = self.cursor, summary
        return summary

    def _successor(self, history: Deltas) -> DriftDetector:
        return self.detector.successor(
            (minute, versions[self.version]) for minute, versions in by_minute(history).items()
        )

    def _apply(self, events: Iterable[AlertChange], time: float, resolution: str) -> list[Incident]:
        changed = []
        for event in events:
            if event.change == "fired":
                incident = self.open[event.kind] = self._new_incident(event.incident, time)
            else:
                incident = self.open.pop(event.kind)
                incident.resolved_at, incident.resolution = (
                    max(timestamp(time), incident.fired_at),
                    resolution,
                )
            changed.append(incident)
        for kind, finding in self.detector.incidents.items():
            incident = self.open[kind]
            # Rates from two versions must not stand side by side.
            if incident.grader_version == self.version:
                incident.rate_before, incident.rate_after = finding.before, finding.after
                incident.segment = finding.segment or None
        return changed

    def _new_incident(self, finding: FiringState, time: float) -> Incident:
        self.opened += 1
        return Incident(
            id=content_version([self.monitor, self.grader, self.opened, time]),
            monitor=self.monitor,
            grader=self.grader,
            grader_version=self.version,
            kind=finding.kind,
            started_at=timestamp(finding.started * 60),
            fired_at=timestamp(time),
        )
