"""One kind of alert on one series: a watch, its reference, and the incident that is open."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field

from tracegrade.core.stats.drift.baseline import DAY, WARM_UP, Baseline
from tracegrade.core.stats.drift.watch import LEAST_SOURCES, Watch
from tracegrade.core.stats.drift.window_counts import SEGMENT, WindowCounts, join, log_ratio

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
    segment: str  # the one with the most bad verdicts beyond its usual


class Alarm(Struct):
    kind: Kind
    watch: Watch = field(default_factory=Watch)
    incident: FiringState | None = None

    def close(self) -> None:
        self.watch, self.incident = Watch(), None

    def _shown(self, rate: float) -> float:
        """Turns a bad rate into the one that incidents show, and back."""
        return rate if self.kind == "missing" else 1 - rate

    def _describe(self, now: int, usual: float, usual_in: Callable[[str], float]) -> None:
        """Opens the incident, or brings it up to date with the episode."""
        episode = self.watch.episode
        assert episode is not None
        segments = episode.grouped(SEGMENT, usual_in)
        started, fired = (
            (self.incident.started, self.incident.fired) if self.incident else (episode.start, now)
        )
        segment = max(segments, key=lambda name: segments[name].bad - segments[name].expected)
        self.incident = FiringState(
            self.kind, started, fired, self._shown(usual), self._shown(episode.rate), segment
        )


class BaselineAlarm(Alarm):
    """A rise over what the series has taught."""

    baseline: Baseline = field(default_factory=Baseline)

    def step(self, minute: WindowCounts, *, may_learn: bool, may_resolve: bool) -> None:
        baseline, watch = self.baseline, self.watch
        if not minute.size:
            return
        if baseline.learned is None:
            if self.incident:
                self._relearn_during(self.incident, minute)
            else:
                baseline.learn(minute, None)
            return
        baseline.expect(minute)
        if self.incident:
            self._follow(minute, baseline.learned.rate, may_resolve)
        elif watch.rises(minute, baseline):
            self._describe(minute.end, baseline.learned.rate, baseline.rate)
            assert watch.episode is not None
            baseline.forget_since(watch.episode.start)
        elif may_learn and baseline.learn(minute, watch.suspect):
            for run in watch.runs:
                baseline.expect(run)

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
        recent = [self.watch.episode, self.watch.recovery] if self.incident else self.baseline.pending[-2:]
        evidence = [stretch for stretch in recent if stretch]
        self.baseline.restart(join(evidence) if evidence else None)
        self.close()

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

    def _follow(self, minute: WindowCounts, usual: float, may_resolve: bool) -> None:
        episode = self.watch.episode
        if episode is None:  # carried over from another version
            self._join_episode(minute)
            return
        if not episode.expected:  # gathered before there was a baseline
            self.baseline.expect(episode)
        acceptable = max((usual + episode.rate) / 2, 1.25 * usual)
        if self.watch.recovers(minute, acceptable, self.baseline.dispersion.factor) and may_resolve:
            self.close()
        elif self.watch.recovery is None:
            self._describe(minute.end, usual, self.baseline.rate)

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
        if watch.episode and not watch.recovery:
            self._describe(minute.end, allowed, lambda _: allowed)

    def margin(self, window: WindowCounts) -> float:
        ratio = log_ratio(window.size, window.bad, min(1.0, window.bad / window.size), self.allowed)
        return ratio / _repeats(window) - _OBJECTIVE_THRESHOLD


def _repeats(window: WindowCounts) -> float:
    """The design effect when the number of failures in a failing cluster is geometric."""
    return max(1.0, 2 * window.bad / window.sources - 1) if window.sources else 1.0


def _with_odds(rate: float, factor: float) -> float:
    return rate * factor / (1 + rate * (factor - 1))
