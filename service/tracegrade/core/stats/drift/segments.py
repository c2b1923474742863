"""Watches each value of each field by itself, since a small segment can break without moving the whole."""

from math import log
from typing import NamedTuple

from msgspec import Struct, field

from tracegrade.core.stats.drift.baseline import Baseline
from tracegrade.core.stats.drift.swings import DAY
from tracegrade.core.stats.drift.watch import Watch
from tracegrade.core.stats.drift.window_counts import WindowCounts

_ALLOWANCE = 0.3  # of false alarms for all segments together, where the whole has 1

# A firing segment has gone once it would have had this many verdicts, and has had under a twentieth of them.
_GONE_VERDICTS = 100
_GONE_SHARE = 0.05
_GONE_MINUTES = 10
_MERELY_BAD = 5.0  # times normal; a finer test of recovery would take a small segment days
_LIFT_DECAY = 0.995  # per verdict


class SegmentWatch(Struct):
    """Its windows count the segment's verdicts, but carry the weights of the whole series."""

    watch: Watch = field(default_factory=Watch)
    weight: float = 0.0  # the series' running totals at the segment's latest minute
    bad_weight: float = 0.0
    owed: float = 0.0  # while firing: verdicts that its usual pace would have brought, and did not
    heard: int = 0  # the latest minute in which it owed none


class _Reference(NamedTuple):
    baseline: Baseline
    field: str
    value: str
    rivals: int

    def margin(self, window: WindowCounts) -> float:
        """The segments share one allowance of false alarms, so each must show more the more there are."""
        return self.baseline.segment_margin(self.field, self.value, window) - log(self.rivals / _ALLOWANCE)


class SegmentWatches(Struct):
    """Only segments with something to remember have a watch."""

    watches: dict[str, dict[str, SegmentWatch]] = {}  # by field and value
    weight: float = 0.0
    bad_weight: float = 0.0
    lift: float = 1.0  # of the recent mix
    firing: list[tuple[str, str]] = []  # fields and values

    def step(
        self, minute: WindowCounts, baseline: Baseline, whole_rise: float, *, may_resolve: bool
    ) -> int | None:
        """Returns the earliest minute at which an unproven change may have begun.

        While the whole is firing, a segment must stand out from `whole_rise` too.
        """
        decay = _LIFT_DECAY**minute.size
        self.lift = self.lift * decay + (1 - decay) * minute.expected / baseline.unmixed(minute)
        for name in self.watches.keys() - minute.fields.keys():  # no longer configured
            del self.watches[name]
            self.firing = [segment for segment in self.firing if segment[0] != name]
        earlier = self.weight, self.bad_weight
        self.weight += minute.weight
        self.bad_weight += minute.bad_weight
        learned = [name for name in minute.fields if name in baseline.factors]
        rivals = sum(len(baseline.factors[name]) for name in learned)
        suspects = []
        for name in learned:
            watches = self.watches.setdefault(name, {})
            # Another field's swing runs through this one's segments too.
            lift = 1.0 if name == baseline.mix_field else max(1.0, self.lift)
            for value, (size, bad, expected) in baseline.segments(minute, name).items():
                segment = watches.get(value)
                if segment is None:
                    if bad <= expected:
                        continue
                    segment = watches[value] = SegmentWatch(Watch(), *earlier)
                watch = segment.watch
                expected = min(expected * lift * (1.0 if watch.episode else whole_rise), size * 0.999)
                weights = self.weight - segment.weight, self.bad_weight - segment.bad_weight
                segment.weight, segment.bad_weight = self.weight, self.bad_weight
                part = WindowCounts(minute.start, minute.end, size, bad, expected, bad, *weights)
                if watch.episode:
                    segment.owed = max(0.0, segment.owed - size / _GONE_SHARE)
                    if (
                        watch.recovers(part, 1.0, baseline.dispersion.factor, merely_bad=_MERELY_BAD)
                        and may_resolve
                    ):
                        self._end(name, value)
                elif watch.rises(part, _Reference(baseline, name, value, rivals)):
                    segment.heard = minute.end
                    self.firing.append((name, value))
                elif not watch.runs:
                    del watches[value]
                elif watch.suspect is not None:
                    suspects.append(watch.suspect)
        for name, value in self.firing[:]:
            if self._has_gone(name, value, minute, baseline) and may_resolve:
                self._end(name, value)
        return min(suspects, default=None)

    def episodes(self) -> list[Watch]:
        """Of the firing segments, the first to fire first."""
        return [self.watches[name][value].watch for name, value in self.firing]

    def forget_unproven(self) -> None:
        self.watches = {
            name: {value: segment for value, segment in watches.items() if segment.watch.episode}
            for name, watches in self.watches.items()
        }

    def _end(self, name: str, value: str) -> None:
        del self.watches[name][value]
        self.firing.remove((name, value))

    def _has_gone(self, name: str, value: str, minute: WindowCounts, baseline: Baseline) -> bool:
        """A canary that is rolled back gives no evidence of recovery. A known segment may only be asleep."""
        segment = self.watches[name][value]
        episode = segment.watch.episode
        assert episode is not None
        if not segment.owed:
            segment.heard = minute.end
        segment.owed += minute.weight * episode.size / episode.weight
        patience = _GONE_MINUTES if baseline.is_newcomer(name, value, episode) else DAY
        return segment.owed >= _GONE_VERDICTS and minute.end - segment.heard >= patience
