"""Finds when a rate rose above its reference, and when it came back."""

from math import log, sqrt
from typing import Protocol

from msgspec import Struct, field

from tracegrade.core.stats.drift.levels import add_level, present_levels
from tracegrade.core.stats.drift.window_counts import WindowCounts, join, log_ratio

_LEAST_RISE = 1.05  # over what was expected, for a minute to be kept as a possible start
LEAST_SOURCES = 5.0  # however clean the history, fewer bad verdicts than this page nobody
_MAX_RUNS = 16
_SUSPICIOUS = -5.0  # the margin from which recent history is kept out of the baseline

_RECOVERY_THRESHOLD = log(1000)
_RECOVERY_GAP = 0.7  # the share of the rise that still counts as the incident
_RECOVERY_SIZE = 50  # verdicts
_RECOVERY_MINUTES = 3


class Reference(Protocol):
    def margin(self, window: WindowCounts) -> float: ...


class Watch(Struct):
    """Tests every possible start at once.

    Whatever the size of a change, its likeliest start is a corner of the convex hull of the cumulative
    counts. `runs` are the hull's edges: the few stretches, each worse than the one before, that end now.
    """

    runs: list[WindowCounts] = field(default_factory=list)
    suspect: int | None = None  # where a change that is not yet proven would have begun
    episode: WindowCounts | None = None  # while firing, the evidence since the change
    recovery: WindowCounts | None = None  # the latest minutes, while they look normal again
    recovery_evidence: float = 0.0
    levels: list[WindowCounts] = field(default_factory=list)  # the episode and the recovery, in stretches

    def rises(self, minute: WindowCounts, reference: Reference) -> bool:
        """Takes a minute while not firing. If it proves a change, `episode` is set."""
        runs = self.runs
        if minute.bad > minute.expected * _LEAST_RISE and not (runs and _is_no_worse(minute, runs[-1])):
            runs.append(join([minute]))
        elif runs:
            runs[-1].extend(minute)
        while len(runs) > 1 and _is_no_worse(runs[-1], runs[-2]):
            runs[-2].extend(runs.pop())
        if runs and runs[0].bad <= runs[0].expected * _LEAST_RISE:
            del runs[0]
            self.suspect = None
        if len(runs) > _MAX_RUNS:
            runs[0].extend(runs.pop(1))
        return minute.bad > minute.expected and self._scan(reference)

    def recovers(
        self,
        minute: WindowCounts,
        acceptable: float,
        dispersion: float,
        target: float = 1.0,
        merely_bad: float = 2.5,
    ) -> bool:
        """Takes a minute while firing: a CUSUM for `target` times the expected rate, against the episode's.

        The gate may be setting aside the very clusters that fail, so the plain rate must be `acceptable` too.
        """
        assert self.episode is not None
        self.levels = self._levels()
        add_level(self.levels, minute)
        # An episode fires at its worst, so its size is read a standard error short.
        rise = (self.episode.bad - sqrt(self.episode.bad)) / self.episode.expected - 1
        normal = minute.expected / minute.size * target
        raised = normal * max(1.25, (1 + _RECOVERY_GAP * rise) / target)
        # Coming down from a disaster to something merely bad (this multiple of normal) is not recovery.
        raised = min(raised, max(merely_bad * normal, normal + 0.04), 1 - (1 - normal) / 10)
        self.recovery_evidence += log_ratio(minute.size, minute.bad, normal, raised) / dispersion
        if self.recovery is None:
            self.recovery = WindowCounts(minute.start, minute.end)
        recovery = self.recovery
        recovery.extend(minute)
        self.recovery_evidence = min(self.recovery_evidence, 2 * _RECOVERY_THRESHOLD)
        proven = (
            self.recovery_evidence >= _RECOVERY_THRESHOLD
            and recovery.size >= _RECOVERY_SIZE
            and recovery.minutes >= _RECOVERY_MINUTES
        )
        if proven and recovery.rate <= acceptable:
            return True
        if proven or self.recovery_evidence <= 0:
            self.episode.extend(recovery)
            self.recovery, self.recovery_evidence = None, 0.0
        return False

    def present(self, dispersion: float) -> list[WindowCounts]:
        """While firing, the evidence since the rate last changed."""
        return present_levels(self._levels(), dispersion)

    def _levels(self) -> list[WindowCounts]:
        """An episode that was carried over, or saved by 0.1.0, has none of its own."""
        return self.levels or [join([stretch]) for stretch in (self.episode, self.recovery) if stretch]

    def _scan(self, reference: Reference) -> bool:
        window = WindowCounts(0, self.runs[-1].end if self.runs else 0)
        best, self.suspect = _SUSPICIOUS, None
        proven = []
        for index in reversed(range(len(self.runs))):
            window.start = self.runs[index].start
            window.add_totals(self.runs[index])
            if window.sources >= LEAST_SOURCES and (margin := reference.margin(window)) > _SUSPICIOUS:
                if margin > best:
                    best, self.suspect = margin, window.start
                if margin >= 0:
                    proven.append((margin, index))
        # Totals were enough to find candidates; the verdict also weighs which strata they came from.
        for _, index in sorted(proven, reverse=True):
            if reference.margin(episode := join(self.runs[index:])) >= 0:
                for run in self.runs[index:]:
                    add_level(self.levels, run)
                self.episode, self.runs, self.suspect = episode, [], None
                return True
        return False


def _is_no_worse(later: WindowCounts, earlier: WindowCounts) -> bool:
    return later.bad * earlier.expected <= earlier.bad * later.expected
