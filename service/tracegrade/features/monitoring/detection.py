"""One series' detector with its cursor and its incidents. Live running and `backtest` both drive this."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, field, structs

from tracegrade.adapters.store.database import timestamp
from tracegrade.adapters.store.incidents import Incident
from tracegrade.adapters.store.watches import WatchSummary
from tracegrade.core.pipeline.dimensions import UNNAMED, Dimensions
from tracegrade.core.pipeline.effects import Delta, Deltas
from tracegrade.core.stats.drift.detector import AlertChange, DriftDetector
from tracegrade.core.stats.shift.alarm import Firing, ShiftAlarm
from tracegrade.core.stats.shift.detector import ShiftDetector, without_unknowns
from tracegrade.core.versions import content_version
from tracegrade.features.monitoring.causes import SeriesEvidence, explain_incident

_HANDOVER_MINUTES = 10
_SUMMARY_MINUTES = 15
_SEARCH_MINUTES = 10  # between searches for a cause, or half the incident's age if that is more
_REMEMBERED = 8  # incidents
_FORMAT = 2
_TOOL_SHIFT = "tool shift"  # its place among the open incidents; every other has its kind's

# In time order: minute -> grader version -> dimensions -> their verdicts.
Minutes = dict[int, dict[str, dict[Dimensions, Delta]]]


def by_minute(deltas: Deltas, fields: Sequence[str]) -> Minutes:
    """The deltas must all be of one series. `fields` are its monitor's `segment_by`, and others are dropped."""
    minutes: Minutes = {}
    cells: dict[Dimensions, Dimensions] = {}
    for key in sorted(deltas, key=lambda key: (key.minute, key.dimensions)):
        if (cell := cells.get(key.dimensions)) is None:
            values = {
                fields[0] if name == UNNAMED else name: value for name, value in key.dimensions if fields
            }
            cell = cells[key.dimensions] = tuple((name, values[name]) for name in fields if name in values)
        segments = minutes.setdefault(key.minute, {}).setdefault(key.grader_version, {})
        segments.setdefault(cell, Delta()).merge(deltas[key])
    return minutes


class _Span(Struct):
    """An incident's minutes, the end left out."""

    kind: str
    start: int
    end: int
    searched: int | None = None  # the end at the latest search for its cause
    alerted: list[tuple[str, str]] = []  # the segments that were firing when it opened

    def has_outgrown_search(self) -> bool:
        if self.searched is None:
            return True
        return self.end - self.searched >= max(_SEARCH_MINUTES, (self.searched - self.start) // 2)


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
    format: int = _FORMAT  # of the saved state
    fields: list[str] = []  # the monitor's `segment_by`
    spans: dict[str, _Span] = {}  # of the latest incidents, by id
    backlog: tuple[float, float] | None = None  # when it was last seen to shrink, and its length then
    summarised: tuple[int, WatchSummary] | None = None  # the latest summary, and the cursor then
    shifts: ShiftDetector = field(default_factory=ShiftDetector)

    def split_by(self, fields: Sequence[str]) -> None:
        """Call it before anything else on a saved state, which it brings up to date."""
        self.fields = list(fields)
        if self.format < _FORMAT:
            self.detector.name_field(fields[0] if fields else None)
            self.format = _FORMAT

    def should_follow(self, version: str, minute: int, configured: str) -> bool:
        """In a rollout two versions report at once, and the watch must not flap between them."""
        silent = not self.version or minute - self.cursor >= _HANDOVER_MINUTES
        return version != self.version and (version == configured or silent)

    def follow(self, version: str, history: Deltas) -> None:
        self.version, self.may_seed = version, True
        self.detector = self._successor(history)
        # Another version's numbers or labels need not be comparable. Tool use is not the grader's.
        rehearsal = ShiftDetector()
        for minute, versions in by_minute(history, self.fields).items():
            rehearsal.step(minute, versions[version].values())
        if rehearsal.grader.firings:
            rehearsal.grader.accept()
        self.shifts.grader, self.shifts.rated = rehearsal.grader, rehearsal.rated

    def seed(self, history: Deltas) -> None:
        """Cuts a warm-up short, if `history` is enough to end it."""
        if history and not (seeded := self._successor(history)).warming_up:
            self.detector, self.may_seed = seeded, False

    def take(
        self, minute: int, segments: Mapping[Dimensions, Delta], objective: float | None
    ) -> list[Incident]:
        """Returns the incidents that this opened or resolved. A late minute counts as part of the latest."""
        self.cursor = max(self.cursor, minute)
        self.shifts.step(self.cursor, segments.values(), drifting="drift" in self.open)
        if not self.shifts.rated:
            segments, objective = {cell: without_unknowns(delta) for cell, delta in segments.items()}, None
        events = self.detector.step(self.cursor, segments, objective)
        self.may_seed &= self.detector.warming_up
        return self._apply(events, (self.cursor + 1) * 60, "recovered")

    def needs_search(self, incident: Incident) -> bool:
        """A cause is looked for when an incident opens, as it ages, and once it has ended."""
        span = self.spans.get(incident.id)
        if span is None or span.searched == span.end:
            return False
        return bool(incident.resolved_at) or span.has_outgrown_search()

    async def explain(self, incidents: Iterable[Incident], evidence: SeriesEvidence) -> None:
        for incident in incidents:
            if incident.grader_version != evidence.version:
                continue
            incident.cause_pending = False
            if not self.needs_search(incident):
                continue
            span = self.spans[incident.id]
            others = (other for other in self.spans.values() if other.kind == span.kind)
            troubled = [(other.start, other.end) for other in others if other is not span]
            await explain_incident(incident, span.end, evidence, self.fields, troubled, span.alerted)
            span.searched = span.end
        ended = [id for id, span in self.spans.items() if span.searched == span.end]
        firing = {incident.id for incident in self.open.values()}
        for id in [id for id in ended if id not in firing][:-_REMEMBERED]:
            del self.spans[id]

    def accept_baseline(self, now: float, kind: str | None = None) -> list[Incident]:
        self.may_seed &= kind == "missing"
        shifted = [alarm for alarm in self._shift_alarms().values() if alarm.firings]
        if kind in (None, "shift"):
            for alarm in shifted:
                alarm.accept()
        # Accepting a shift must not also take a slipping pass rate as normal.
        only_shift = kind == "shift" or (kind is None and shifted and not self.detector.incidents)
        events = [] if only_shift else self.detector.accept_baseline(self.cursor, kind)
        return self._apply(events, now, "baseline accepted")

    def dismiss(self, now: float, resolution: str) -> list[Incident]:
        for alarm in self._shift_alarms().values():
            alarm.dismiss()
        return self._apply(self.detector.dismiss(self.cursor), now, resolution)

    def summary(self) -> WatchSummary:
        """The detectable drop costs more than a minute's step, so it is reused while the baseline stands."""
        if not self.shifts.rated:
            return WatchSummary(self.version, self.shifts.grader.warming_up)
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
            (minute, versions[self.version]) for minute, versions in by_minute(history, self.fields).items()
        )

    def _apply(self, events: Iterable[AlertChange], time: float, resolution: str) -> list[Incident]:
        changed = []
        for event in events:
            if event.change == "fired":
                incident = self._open(event.kind, event.kind, event.incident.started, time)
            else:
                incident = self._resolve(event.kind, time, resolution)
            changed.append(incident)
        for kind, finding in self.detector.incidents.items():
            incident = self.open[kind]
            # Rates from two versions must not stand side by side.
            if incident.grader_version == self.version:
                incident.rate_before, incident.rate_after = finding.before, finding.after
                incident.rate_now = finding.present
                opening = _Span(kind, finding.started, 0, alerted=self.detector.firing_segments(kind))
                span = self.spans.setdefault(incident.id, opening)
                span.end = max(finding.through, finding.fired) + 1
        return changed + self._apply_shifts(time, resolution)

    def _shift_alarms(self) -> dict[str, ShiftAlarm]:
        """By their places in `open`."""
        return {"shift": self.shifts.grader, _TOOL_SHIFT: self.shifts.tools}

    def _shift_firings(self) -> dict[str, Firing]:
        """By their places in `open`. A further shift's place also says what moved, and when."""
        firings = {}
        for place, alarm in self._shift_alarms().items():
            for each in alarm.firings:
                further = f"{place}: {each.shift.subject} since {each.run.start}"
                firings[place if each is alarm.firing else further] = each
        return firings

    def _apply_shifts(self, time: float, resolution: str) -> list[Incident]:
        changed, firings = [], self._shift_firings()
        for place, incident in list(self.open.items()):
            if incident.shift and (place not in firings or firings[place].shift != incident.shift):
                replaced = not incident.shift.is_of_tools and incident.grader_version != self.version
                changed.append(self._resolve(place, time, "the grader changed" if replaced else resolution))
        for place, firing in firings.items():
            if place not in self.open:
                changed.append(self._open(place, "shift", firing.run.start, time))
            incident = self.open[place]
            incident.shift, incident.rate_before, incident.rate_after = (
                firing.shift,
                firing.before,
                firing.after,
            )
            self.spans.setdefault(incident.id, _Span(place, firing.run.start, 0)).end = firing.through
        return changed

    def _resolve(self, place: str, time: float, resolution: str) -> Incident:
        incident = self.open.pop(place)
        incident.resolved_at, incident.resolution = max(timestamp(time), incident.fired_at), resolution
        incident.in_backlog = False
        if resolution != "baseline accepted":
            incident.rate_now = None
        return incident

    def _open(self, place: str, kind: str, started: int, time: float) -> Incident:
        self.opened += 1
        self.open[place] = Incident(
            id=content_version([self.monitor, self.grader, self.opened, time]),
            monitor=self.monitor,
            grader=self.grader,
            grader_version=self.version,
            kind=kind,
            started_at=timestamp(started * 60),
            fired_at=timestamp(time),
        )
        return self.open[place]
