"""What a series normally does, learned from history old enough not to hold a change still being noticed."""

from math import exp, log

from msgspec import Struct, field

from tracegrade.core.stats.drift.noise import Dispersion, Wander
from tracegrade.core.stats.drift.window_counts import (
    DEPTH,
    SEGMENT,
    SegmentCounts,
    WindowCounts,
    join,
    log_ratio,
    logit,
)

DAY = 24 * 60
WARM_UP = 100  # verdicts

_BLOCK_MINUTES = 360
_LAG = 3 * DAY  # long enough for a slow ramp to stand out before it is learned
_LAG_UNDER_SUSPICION = 7 * DAY
_MEMORY = 14 * DAY
_POOLING = 1.0  # a depth or segment leans on the wider rate by this many bad verdicts' worth

# The log-likelihood ratio that fires. Short windows come by more often, so they must show more.
_THRESHOLD = 9.7
_SHORT_WINDOW_PENALTY = 0.95  # for each factor of e by which a window is shorter than a block
_SHORTEST_WINDOW = 10  # minutes
# A series' first hours are spared this: they offer few chances of a false alarm, and evidence is scarce.
_MATURITY_PENALTY = 1.6


class Baseline(Struct):
    lowest: float = 1e-9  # bounds on the rate that is taken as normal
    highest: float = 0.999
    learned: WindowCounts | None = None
    pending: list[WindowCounts] = field(
        default_factory=list
    )  # blocks, oldest first; the last is still filling
    block_size: float = WARM_UP / 2
    rates: dict[str, float] = field(default_factory=dict)  # `rate` of each learned stratum, for speed
    depth_rates: dict[str, float] = field(default_factory=dict)
    segment_factors: dict[str, float] = field(default_factory=dict)
    pooled_rate: float = 0.0
    dispersion: Dispersion = field(default_factory=Dispersion)
    wander: Wander = field(default_factory=Wander)

    def rate(self, stratum: str) -> float:
        rate = self.depth_rates.get(stratum[DEPTH], self.pooled_rate)
        return self._bounded(rate * self.segment_factors.get(stratum[SEGMENT], 1.0))

    def expect(self, stretch: WindowCounts) -> None:
        expected = 0.0
        for stratum, counts in stretch.strata.items():
            expected += counts[0] * (self.rates.get(stratum) or self.rate(stratum))
        stretch.expected = expected

    def margin(self, window: WindowCounts) -> float:
        """By how much the evidence that the window differs from the baseline passes the threshold."""
        assert self.learned is not None
        learned = self.learned
        # Wander has had little time to act in a young series, and averages out over long spans.
        reach = max(0.25, 1 - exp((learned.start - window.end) / _BLOCK_MINUTES))
        shape = max(0.4, _averaging(window.minutes)) + _averaging(learned.minutes)
        surprise = self._surprise(window, self.wander.variance * reach * shape)
        shortness = max(0.0, log(_BLOCK_MINUTES / max(window.minutes, _SHORTEST_WINDOW)))
        maturity = min(1.0, max(0.0, (window.end - learned.start) / _BLOCK_MINUTES - 0.5))
        return surprise - _THRESHOLD - _SHORT_WINDOW_PENALTY * shortness - _MATURITY_PENALTY * maturity

    def learn(self, minute: WindowCounts, suspect: int | None) -> bool:
        """Whether the baseline moved. `suspect` is the minute at which a change may have begun."""
        if not self.pending:
            self.pending.append(WindowCounts(minute.start, minute.end))
        block = self.pending[-1]
        if not block.size:
            block.start = block.end = minute.start
        block.extend(minute)
        if self.learned:
            self.dispersion.learn(minute)
        if block.size < self.block_size and block.minutes < _BLOCK_MINUTES:
            return False
        moved = False
        while self.pending and self._is_ripe(minute.end, suspect):
            self._graduate()
            moved = True
        known = sum(block.size for block in self.pending) + (self.learned.size if self.learned else 0.0)
        self.block_size = max(WARM_UP / 2, known / 8)
        self.pending.append(WindowCounts(minute.end, minute.end))
        return moved

    def forget_since(self, minute: int) -> None:
        self.pending = [block for block in self.pending if block.end < minute]
        self.dispersion.previous = self.dispersion.current = None

    def restart(self, evidence: WindowCounts | None) -> None:
        """Takes `evidence` as all of history, keeping what is known about noise."""
        self.learned, self.pending, self.block_size = None, [], WARM_UP / 2
        if evidence and evidence.size >= WARM_UP:
            self._adopt(evidence)
        elif evidence and evidence.size:
            self.pending = [evidence]

    def _surprise(self, window: WindowCounts, wander: float) -> float:
        """The two-sample binomial log-likelihood ratio, discounted for dispersion and wander."""
        seen, usual, known = window.bad / window.size, window.expected / window.size, self._known(window)
        both = (window.bad + usual * known) / (window.size + known)
        ratio = log_ratio(window.size, window.bad, min(seen, 1.0), both)
        ratio += log_ratio(known, usual * known, usual, both)
        shift = logit((window.bad + usual) / (window.size + 1)) - logit(usual)
        if ratio <= 0 or not shift:
            return 0.0
        return 1 / (self.dispersion.factor / ratio + 2 * wander / (shift * shift))

    def _known(self, window: WindowCounts) -> float:
        """The baseline's size, less where the window's traffic is of a kind that it has seen little of."""
        assert self.learned is not None
        if not window.strata:
            return self.learned.size
        pooling = _POOLING / self.pooled_rate
        size = self.learned.size
        for part in DEPTH, SEGMENT:
            learned, variance = self.learned.grouped(part, self.rate), 0.0
            for name, group in window.grouped(part, self.rate).items():
                known = learned.get(name, SegmentCounts()).size
                variance += known / (known + pooling) ** 2 * group.size * group.expected
            if variance:
                size = min(size, window.size * window.expected / variance)
        return size

    def _is_ripe(self, now: int, suspect: int | None) -> bool:
        waiting = sum(block.size for block in self.pending)
        if self.learned is None:
            return waiting >= WARM_UP
        oldest = self.pending[0]
        if suspect is not None and oldest.end >= suspect:
            return now - oldest.end >= _LAG_UNDER_SUSPICION
        return now - oldest.end >= _LAG or self.learned.size + oldest.size <= waiting

    def _graduate(self) -> None:
        if self.learned is None or self._has_improved():
            since = len(self.pending) // 3 if self.learned else 0
            self._adopt(join(self.pending[since:]))
            self.pending = []
            return
        block = self.pending.pop(0)
        self.expect(block)
        # Falling short of the lowest rate that is ever expected is not wander.
        if block.minutes >= _BLOCK_MINUTES / 3 and self.lowest not in self.rates.values():
            self.wander.learn(block, self.learned.size, self.dispersion.factor)
        learned = self.learned.scaled(exp(-min(block.minutes, DAY) / _MEMORY))
        learned.extend(block)
        self._adopt(learned)

    def _has_improved(self) -> bool:
        """After a lasting fix, a return to the old rate must be news."""
        third = len(self.pending) // 3
        if not third or self.pending[-1].end - self.pending[0].end < _LAG:
            return False
        recent, *ends = join(self.pending), join(self.pending[:third]), join(self.pending[-third:])
        for stretch in recent, *ends:
            self.expect(stretch)
        ratio = recent.bad / recent.expected
        # Both ends must share the improvement, or a quiet weekend would pass for one.
        lasting = ratio < 1 and all(end.bad <= end.expected * (ratio + (1 - ratio) / 4) for end in ends)
        return (
            lasting
            and recent.size >= WARM_UP
            and self._surprise(recent, self.wander.variance / 2) >= _THRESHOLD
        )

    def _adopt(self, learned: WindowCounts) -> None:
        """A stratum's rate is its depth's rate times its segment's factor, which starts at one."""
        self.learned = learned
        pooled = (learned.bad + 0.5) / (learned.size + 1)
        self.pooled_rate = self._bounded(pooled)
        depths = learned.grouped(DEPTH, lambda _: pooled)
        self.depth_rates = {depth: pooled * _factor(group) for depth, group in depths.items()}
        segments = learned.grouped(SEGMENT, lambda stratum: self.depth_rates[stratum[DEPTH]])
        self.segment_factors = {segment: _factor(group) for segment, group in segments.items()}
        self.rates = {stratum: self.rate(stratum) for stratum in learned.strata}

    def _bounded(self, rate: float) -> float:
        return min(self.highest, max(self.lowest, rate))


def _factor(group: SegmentCounts) -> float:
    return (group.bad + _POOLING) / (group.expected + _POOLING)


def _averaging(minutes: int) -> float:
    """The share of the wander's variance that is left in an average over so many minutes."""
    return 1 / (1 + minutes / (2 * _BLOCK_MINUTES))
