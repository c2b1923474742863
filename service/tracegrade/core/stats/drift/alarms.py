"""One kind of alert on one series: a watch, its reference, and the incident that is open."""

from copy import deepcopy
from typing import Literal, NamedTuple

from msgspec import Struct, field, structs

from tracegrade.core.stats.drift.baseline import DAY, WARM_UP, Baseline
from tracegrade.core.stats.drift.levels import totals
from tracegrade.core.stats.drift.segments import SegmentWatches
from tracegrade.core.stats.drift.watch import LEAST_SOURCES, Reference, Watch
from tracegrade.core.stats.drift.window_counts import WindowCounts, join, log_ratio

Kind = Literal["drift", "objective", "missing"]

_OBJECTIVE_THRESHOLD = 9.0
_OBJECTIVE_RECOVERY = 0.75  # of the allowed failures; the gap keeps a rate on the line from flapping
_MAX_RECOVERY_DISPERSION = 3.0


class FiringState(Struct, frozen=True):
    """Times are minutes since the epoch. Rates are pass rates, but for `missing` the missing shares."""

    kind: Kind
    started: int  # an estimate
    fired: int
    before: float  # the baseline, or the objective
    after: float  # since the start
    present: float | None = None  # since the rate last changed
    through: int = 0  # the latest minute that did not look like recovery


class Alarm(Struct):
    kind: Kind
    watch: Watch = field(default_factory=Watch)
    incident: FiringState | None = None

    def close(self) -> None:
        self.watch, self.incident = Watch(), None

    def _shown(self, rate: float) -> float:
        """Turns a bad rate into the one that incidents show, and back."""
        return rate if self.kind == "missing" else 1 - rate

    def _describe(self, now: int, usual: float, watch: Watch, dispersion: float) -> None:
        """Opens the incident, or brings it up to date with this watch's episode."""
        episode = watch.episode
        assert episode is not None
        started, fired = (
            (self.incident.started, self.incident.fired) if self.incident else (episode.start, now)
        )
        rates = usual, episode.rate, totals(watch.present(dispersion)).rate
        before, after, present = (self._shown(min(1.0, max(0.0, rate))) for rate in rates)
        self.incident = FiringState(self.kind, started, fired, before, after, present, episode.end)


class _UsualSwing(NamedTuple):
    baseline: Baseline

    def margin(self, window: WindowCounts) -> float:
        return self.baseline.margin(window, mixed=False)


class BaselineAlarm(Alarm):
    """A rise over what the series has taught. It is one incident for as long as any of its watches fires.

    `watch` allows for the mix, whatever it is. `unmixed` allows only for the usual swing, so that a field
    cannot hide what a series without it would show. `segments` hears those too small to move the whole.
    """

    baseline: Baseline = field(default_factory=Baseline)
    unmixed: Watch = field(default_factory=Watch)
    segments: SegmentWatches = field(default_factory=SegmentWatches)

    def close(self) -> None:
        super().close()
        self.unmixed, self.segments = Watch(), SegmentWatches()

    def step(self, minute: WindowCounts, *, may_learn: bool, may_resolve: bool) -> None:
        baseline = self.baseline
        if not minute.size:
            return
        if baseline.learned is None:
            if self.incident:
                self._relearn_during(self.incident, minute)
            else:
                baseline.learn(minute, None)
            return
        usual = baseline.learned.rate
        baseline.expect(minute)
        if self.incident and not self._firing():  # carried over from another version
            self._join_episode(minute)
            return
        was_whole = self._whole()
        self.watch = self._step_whole(self.watch, minute, baseline, may_resolve)
        if baseline.mix_field is not None or self.unmixed.episode:  # or else it would only repeat `watch`
            swung = structs.replace(minute)
            baseline.expect_usual_swing(swung)
            self.unmixed = self._step_whole(self.unmixed, swung, _UsualSwing(baseline), may_resolve)
        suspect = self._step_segments(minute, bool(was_whole), may_resolve)

        moved = self._learn_mix(minute)
        if firing := self._firing():
            if not self.incident:
                baseline.forget_since(min(watch.episode.start for watch in firing if watch.episode))
            self._describe(minute.end, usual, firing[0], baseline.dispersion.factor)
        elif self.incident:
            self.close()
        elif may_learn:
            suspects = (self.watch.suspect, self.unmixed.suspect, suspect)
            moved |= baseline.learn(minute, min((s for s in suspects if s is not None), default=None))
        if moved:
            for run in self.watch.runs:
                baseline.expect(run)
            for run in self.unmixed.runs:
                baseline.revise_usual_swing(run)

    def rehearse(self, minute: WindowCounts) -> None:
        """Takes a past minute without alerting, as history or as part of the incident carried over."""
        if not minute.size:
            return
        if self.incident and minute.end >= self.incident.started:
            self._join_episode(minute)
        else:
            self.baseline.learn(minute, None)

    def accept(self) -> None:
        """Takes the present rate as normal: that of the open incident, or else of the latest hours."""
        baseline, whole = self.baseline, self._whole()
        dispersion = baseline.dispersion.factor
        if self.segments.firing and not whole:
            segments = zip(self.segments.firing, self.segments.episodes(), strict=True)
            baseline.accept_segments({name: totals(watch.present(dispersion)) for name, watch in segments})
        else:
            evidence = (
                whole[0].present(dispersion) if whole else [] if self.incident else baseline.pending[-2:]
            )
            baseline.restart(join(evidence) if evidence else None)
        self.close()

    def name_field(self, name: str | None) -> None:
        """See `WindowCounts.name_field`."""
        self.baseline.name_field(name)
        for stretch in *self.watch.runs, self.watch.episode, self.watch.recovery:
            if stretch:
                stretch.name_field(name)

    def usual_rate(self) -> float | None:
        """During warm-up, the rate so far."""
        if self.baseline.learned:
            return self.baseline.learned.rate
        return join(self.baseline.pending).rate if self.baseline.pending else None

    def smallest_rise(self) -> float | None:
        """The rise that a day of the usual traffic shows about half the time. None if no rise would."""
        learned, pending = self.baseline.learned, self.baseline.pending
        if learned is None:
            return None
        recent = join(pending if sum(block.size for block in pending) >= WARM_UP else [learned, *pending])
        day = recent.scaled(DAY / recent.minutes)
        day.start, day.end = recent.end + 1, recent.end + DAY
        self.baseline.expect(day)
        usual = day.expected / day.size if day.size else 1.0
        odds = 1.0
        while (odds := odds * 1.02) < 1e7 and day.size:
            day.bad = day.size * _with_odds(usual, odds)
            if day.bad >= LEAST_SOURCES and self.baseline.margin(day) >= 0:
                rate = max(learned.rate, self.baseline.pooled_rate)
                return _with_odds(rate, odds) - learned.rate
        return None

    def _learn_mix(self, minute: WindowCounts) -> bool:
        """While no field swings `watch` is the unmixed one, so the evidence gathered changes hands."""
        was = self.baseline.mix_field
        alarmed = bool(self.unmixed.episode or (self.watch.episode and was is None))
        if not self.baseline.learn_mix(minute, alarmed=alarmed):
            return False
        if not self.unmixed.episode:
            if self.baseline.mix_field is None:
                if was is not None and not self.watch.episode:
                    self.watch = self.unmixed
                self.unmixed = Watch()
            elif was is None and not self.watch.episode:
                self.unmixed = deepcopy(self.watch)
        return True

    def _whole(self) -> list[Watch]:
        return [watch for watch in (self.watch, self.unmixed) if watch.episode]

    def _firing(self) -> list[Watch]:
        return self._whole() + self.segments.episodes()

    def _step_whole(
        self, watch: Watch, minute: WindowCounts, reference: Reference, may_resolve: bool
    ) -> Watch:
        """Returns the watch, or a new one if its episode is over."""
        baseline, episode = self.baseline, watch.episode
        assert baseline.learned is not None
        if episode is None:
            watch.rises(minute, reference)
            return watch
        if not episode.expected:  # gathered before there was a baseline
            baseline.expect(episode)
        usual = baseline.learned.rate
        acceptable = max((usual + episode.rate) / 2, 1.25 * usual)
        recovered = watch.recovers(minute, acceptable, baseline.dispersion.factor)
        return Watch() if recovered and may_resolve else watch

    def _step_segments(self, minute: WindowCounts, was_whole: bool, may_resolve: bool) -> int | None:
        if not minute.fields and not self.segments.watches:
            return None
        # Segments that only fall with the whole must not each hold the incident open in turn.
        rise = 1.0
        if episode := self.watch.episode:
            rise = max(rise, minute.bad / minute.expected, episode.bad / episode.expected)
            if not was_whole:
                self.segments.forget_unproven()
        return self.segments.step(minute, self.baseline, rise, may_resolve=may_resolve)

    def _join_episode(self, minute: WindowCounts) -> None:
        self.watch.episode = join([self.watch.episode, minute] if self.watch.episode else [minute])

    def _relearn_during(self, incident: FiringState, minute: WindowCounts) -> None:
        """With no history from before a carried incident, assumes that it is as bad under this version."""
        self._join_episode(minute)
        episode = self.watch.episode
        if episode and episode.size >= 3 * WARM_UP:
            before, after = self._shown(incident.before), self._shown(incident.after)
            self.baseline.restart(episode.scaled(1.0, before / after if after > before else 1.0))


class ObjectiveAlarm(Alarm):
    """More failures than a fixed target allows. It tests the plain rate, as the target does."""

    allowed: float = 0.0

    def step(self, minute: WindowCounts, objective: float, *, may_resolve: bool) -> None:
        allowed = min(1 - 1e-6, max(1e-6, 1 - objective))
        if allowed != self.allowed:
            self.allowed = allowed
            self.watch = Watch(episode=self.watch.episode)
        if not minute.size:
            return
        minute.expected = minute.size * allowed
        watch = self.watch
        if watch.episode is None:
            watch.rises(minute, self)
        else:
            dispersion = min(_MAX_RECOVERY_DISPERSION, _repeats(watch.episode))
            if watch.recovers(minute, allowed, dispersion, _OBJECTIVE_RECOVERY) and may_resolve:
                self.close()
                return
        if watch.episode:
            self._describe(minute.end, allowed, watch, _repeats(watch.episode))

    def margin(self, window: WindowCounts) -> float:
        ratio = log_ratio(window.size, window.bad, min(1.0, window.bad / window.size), self.allowed)
        return ratio / _repeats(window) - _OBJECTIVE_THRESHOLD


def _repeats(window: WindowCounts) -> float:
    """The design effect when the number of failures in a failing cluster is geometric."""
    return max(1.0, 2 * window.bad / window.sources - 1) if window.sources else 1.0


def _with_odds(rate: float, factor: float) -> float:
    return rate * factor / (1 + rate * (factor - 1))
