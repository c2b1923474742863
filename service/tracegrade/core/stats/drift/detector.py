"""The three alerts of one series, as one state that is fed a minute at a time and can be saved between."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Literal

from msgspec import Struct, field

from tracegrade.core.stats.drift.alarms import BaselineAlarm, FiringState, Kind, ObjectiveAlarm
from tracegrade.core.stats.drift.baseline import Baseline
from tracegrade.core.stats.drift.cluster_limiter import (
    ClusterLimiter,
    LimitedMinute,
    MinuteEvidence,
    Segments,
)
from tracegrade.core.stats.rates import MAX_MISSING_SHARE
from tracegrade.core.stats.tally import Tally

__all__ = ["AlertChange", "DriftDetector", "FiringState", "Kind", "MinuteEvidence", "Segments"]

_RECENT_DECAY = 0.99  # per verdict


def _missing_alarm() -> BaselineAlarm:
    # A stray error is normal for any judge. Mostly missing verdicts are not, even from the first day.
    return BaselineAlarm("missing", baseline=Baseline(lowest=0.01, highest=0.5))


class AlertChange(Struct, frozen=True):
    kind: Kind
    change: Literal["fired", "resolved"]
    minute: int
    incident: FiringState


class DriftDetector(Struct):
    """Encodes and decodes with msgspec, as JSON or MessagePack. Minutes count from the epoch."""

    gate: ClusterLimiter = field(default_factory=ClusterLimiter)
    drift: BaselineAlarm = field(default_factory=lambda: BaselineAlarm("drift"))
    missing: BaselineAlarm = field(default_factory=_missing_alarm)
    objective: ObjectiveAlarm = field(default_factory=lambda: ObjectiveAlarm("objective"))
    latest: int = 0
    recent_size: float = 0.0  # about the last hundred verdicts
    recent_missing: float = 0.0

    def step(self, minute: int, segments: Segments, objective: float | None = None) -> list[AlertChange]:
        """Takes verdicts that it has not had before. Late ones count as part of the latest minute."""
        before = self._open()
        minute = self.latest = max(minute, self.latest)
        failing, missing, plain = self._read(minute, segments)

        blind = self.blind
        # A series that has always missed this many verdicts would otherwise never learn anything.
        trusted = not blind or self.recent_missing < self.recent_size * 1.5 * self._chronic_missing()
        self.missing.step(missing, may_learn=trusted, may_resolve=trusted)
        self.drift.step(failing, may_learn=trusted, may_resolve=not blind)
        if objective is not None:
            self.objective.step(plain, objective, may_resolve=not blind)
        elif self.objective.allowed:
            self.objective = ObjectiveAlarm("objective")
        return self._changes(before, minute)

    @property
    def incidents(self) -> dict[Kind, FiringState]:
        """Those that are open."""
        return {incident.kind: incident for incident in self._open() if incident}

    def firing_segments(self, kind: Kind) -> list[tuple[str, str]]:
        """Fields and values. `objective` watches none."""
        alarm = {"drift": self.drift, "missing": self.missing}.get(kind)
        return list(alarm.segments.firing) if alarm else []

    @property
    def warming_up(self) -> bool:
        """Whether `drift` cannot fire yet."""
        return self.drift.baseline.learned is None

    @property
    def baseline_rate(self) -> float | None:
        """The pass rate that is taken as normal."""
        learned = self.drift.baseline.learned
        return 1 - learned.rate if learned else None

    @property
    def blind(self) -> bool:
        """Whether so many recent verdicts are missing that nothing may resolve or be learned."""
        return self.recent_missing > self.recent_size * MAX_MISSING_SHARE

    def smallest_drop(self) -> float | None:
        """The fall in pass rate that is caught within a day half the time, if any is."""
        return self.drift.smallest_rise()

    def accept_baseline(self, minute: int, kind: str | None = None) -> list[AlertChange]:
        """Takes the present as normal for `drift` or `missing`. Without a kind, for those that fire."""
        before = self._open()
        if kind == "drift" or (kind is None and (self.drift.incident or not self.missing.incident)):
            self.drift.accept()
        if kind in (None, "missing") and self.missing.incident:
            self.missing.accept()
        return self._changes(before, minute)

    def dismiss(self, minute: int) -> list[AlertChange]:
        """Ends every incident, and accepts nothing."""
        before = self._open()
        for alarm in self.drift, self.objective, self.missing:
            alarm.close()
        return self._changes(before, minute)

    def name_field(self, name: str | None) -> None:
        """Brings a state that 0.1.0 saved up to date, given the field that it was split by."""
        self.drift.name_field(name)
        self.missing.name_field(name)

    def successor(self, history: Iterable[tuple[int, Segments]] = ()) -> "DriftDetector":
        """The detector for another grader version, given that version's past minutes, oldest first.

        The pass rate is not inherited, so a stricter rubric is not drift. The usual missing share is, so a
        rubric that breaks the judge is noticed. Open incidents stay open until the new version recovers.
        """
        heir = DriftDetector(
            latest=self.latest, missing=deepcopy(self.missing), objective=deepcopy(self.objective)
        )
        heir.drift.incident = self.drift.incident
        own, inherited = self.drift.baseline, heir.drift.baseline
        inherited.wander, inherited.segment_wander = deepcopy((own.wander, own.segment_wander))
        inherited.swings, inherited.mix_field = deepcopy(own.swings), own.mix_field
        for minute, segments in history:
            heir.drift.rehearse(heir._read(minute, segments).failing)
        return heir

    def _open(self) -> tuple[FiringState | None, ...]:
        return self.drift.incident, self.objective.incident, self.missing.incident

    def _read(self, minute: int, segments: Segments) -> LimitedMinute:
        usual_failing, usual_missing = self.drift.usual_rate(), self.missing.usual_rate()
        if usual_failing is None or usual_missing is None:
            tally = Tally.total(evidence.tally for evidence in segments.values())
            if usual_failing is None:
                usual_failing = tally.fail_weight / (tally.decided_weight or 1)
            if usual_missing is None:
                usual_missing = tally.missing_weight / (tally.decided_weight + tally.missing_weight or 1)
        reading = self.gate.read(minute, segments, usual_failing, usual_missing)
        missing = reading.missing
        if missing.weight:
            size = missing.weight / self.gate.unit
            decay = _RECENT_DECAY**size
            self.recent_size = self.recent_size * decay + size
            self.recent_missing = self.recent_missing * decay + size * missing.rate
        return reading

    def _chronic_missing(self) -> float:
        usual = self.missing.usual_rate() or 0.0
        return usual if usual > MAX_MISSING_SHARE else 0.0

    def _changes(self, before: tuple[FiringState | None, ...], minute: int) -> list[AlertChange]:
        events = []
        for was, now in zip(before, self._open(), strict=True):
            if now and not was:
                events.append(AlertChange(now.kind, "fired", minute, now))
            elif was and not now:
                events.append(AlertChange(was.kind, "resolved", minute, was))
        return events
