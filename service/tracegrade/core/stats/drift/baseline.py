"""What a series normally does, learned from history old enough not to hold a change still being noticed."""

from math import exp, log

from msgspec import Struct, field

from tracegrade.core.stats.drift.noise import Dispersion, Wander
from tracegrade.core.stats.drift.swings import DAY, LEAST_SWING, Mix, Swings, names_a_release
from tracegrade.core.stats.drift.window_counts import WindowCounts, join, log_ratio, logit

__all__ = ["DAY", "WARM_UP", "Baseline"]

WARM_UP = 100  # verdicts

_BLOCK_MINUTES = 360
_LAG = 3 * DAY  # long enough for a slow ramp to stand out before it is learned
_LAG_UNDER_SUSPICION = 7 * DAY
_MEMORY = 14 * DAY
_POOLING = 1.0  # a depth or segment leans on the wider rate by this many bad verdicts' worth

# The log-likelihood ratio that fires. Short windows come by more often, so they must show more.
_THRESHOLD = 10.4
_SHORT_WINDOW, _SHORTEST_WINDOW = 100, 10  # minutes
_SHORT_WINDOW_PENALTY = 1.2  # for each factor of e by which a window is shorter
# A series' first hours are spared these: they offer few chances of a false alarm, and evidence is scarce.
_MATURITY_PENALTY = 1.0
_SHORT_WINDOW_NOISE = 0.14  # more sampling variance, for each factor of e. It costs a busy series nothing.
_LEAST_AVERAGING = 0.45  # of the wander's variance is left in a window, however long

_MIX_MINUTES = 60
_NEWCOMER_HISTORY = 3.0  # in bad verdicts at the usual rate
_NEWCOMER_GROWTH = 5.0
_SEGMENT_WANDER_FROM = 5.0  # bad verdicts expected in a block

_Counts = tuple[float, float, float]  # size, bad and expected


class Baseline(Struct):
    lowest: float = 1e-9  # bounds on the rate that is taken as normal
    highest: float = 0.999
    learned: WindowCounts | None = None
    pending: list[WindowCounts] = field(
        default_factory=list
    )  # blocks, oldest first; the last is still filling
    block_size: float = WARM_UP / 2
    depth_rates: dict[str, float] = field(default_factory=dict)
    factors: dict[str, dict[str, tuple[float, float]]] = {}  # by field and value: the factor, and its size
    pooled_rate: float = 0.0
    dispersion: Dispersion = field(default_factory=Dispersion)
    wander: Wander = field(default_factory=Wander)
    segment_wander: Wander = field(default_factory=Wander)  # of a segment, apart from the whole's
    swings: dict[str, Swings] = {}
    hour: WindowCounts | None = None  # the mix that is being measured
    mix_field: str | None = None  # the field whose mix swings most, if any does

    def expect(self, stretch: WindowCounts) -> None:
        """Allows for the mix of `mix_field`, whatever it is."""
        expected = self.unmixed(stretch)
        if self.mix_field in stretch.fields and (factors := self.factors.get(self.mix_field)):
            for stratum, (size, _) in stretch.fields[self.mix_field].items():
                if known := factors.get(stratum[1:]):
                    rate = self.depth_rates.get(stratum[0], self.pooled_rate)
                    expected += size * (self._bounded(rate * known[0]) - self._bounded(rate))
        stretch.expected = max(expected, stretch.size * self.lowest)

    def unmixed(self, stretch: WindowCounts) -> float:
        """The bad verdicts that a series with no segments would expect."""
        expected = 0.0
        for depth, (size, _) in stretch.strata.items():
            expected += size * self._bounded(self.depth_rates.get(depth, self.pooled_rate))
        return expected

    def expect_usual_swing(self, stretch: WindowCounts) -> None:
        """Allows for the worst mix that is usual, and for no other."""
        swings = self.swings.get(self.mix_field) if self.mix_field is not None else None
        stretch.expected = min(
            self.unmixed(stretch) * (swings.ceiling if swings else 1), stretch.size * 0.999
        )

    def revise_usual_swing(self, run: WindowCounts) -> None:
        """As `expect_usual_swing`, but a mix that was usual in its own hours stays excused after them."""
        swings = self.swings.get(self.mix_field) if self.mix_field is not None else None
        allowed = 0.0
        if swings and run.start <= swings.excused:
            allowed = run.expected
            self.expect(run)
            allowed = min(allowed, run.expected)
        self.expect_usual_swing(run)
        run.expected = max(run.expected, allowed)

    def segments(self, stretch: WindowCounts, name: str, *, own_rates: bool = True) -> dict[str, _Counts]:
        """For each of a field's values. One that was never seen is expected to match the whole."""
        factors = self.factors.get(name, {}) if own_rates else {}
        rates, pooled, lowest, highest = self.depth_rates, self.pooled_rate, self.lowest, self.highest
        found: dict[str, _Counts] = {}
        for stratum, (size, bad) in stretch.fields.get(name, {}).items():
            value, rate = stratum[1:], rates.get(stratum[0], pooled)
            if known := factors.get(value):
                rate *= known[0]
            expected = size * (lowest if rate < lowest else highest if rate > highest else rate)
            if before := found.get(value):
                found[value] = before[0] + size, before[1] + bad, before[2] + expected
            else:
                found[value] = size, bad, expected
        return found

    def margin(self, window: WindowCounts, *, mixed: bool = True) -> float:
        """By how much the evidence that the window differs from the baseline passes the threshold."""
        return self._margin(window, self._known(window, mixed=mixed), self.wander.variance)

    def segment_margin(self, name: str, value: str, window: WindowCounts) -> float:
        assert self.learned is not None
        known = self.factors[name].get(value, (1.0, 0.0))[1] + _POOLING / self.pooled_rate
        # A segment leans on the whole's rate, so its own cannot be known better than that is.
        if known > self.learned.size or self.is_newcomer(name, value, window):
            known = self.learned.size
        return self._margin(window, known, self.wander.variance + self.segment_wander.variance)

    def is_newcomer(self, name: str, value: str, window: WindowCounts) -> bool:
        """Whether a segment has next to no history for its present size. It is then held to the whole's."""
        assert self.learned is not None
        size = self.factors.get(name, {}).get(value, (1.0, 0.0))[1]
        # In a series' first hours, a segment that was there and grows may only be swinging in.
        if size * self.pooled_rate >= _NEWCOMER_HISTORY or (size and self.learned.minutes < DAY / 2):
            return False
        return window.size * self.learned.weight >= _NEWCOMER_GROWTH * size * window.weight

    def learn_mix(self, minute: WindowCounts, *, alarmed: bool) -> bool:
        """Whether expectations moved. It goes on during incidents, since a new swing may be their cause."""
        if not minute.fields and not self.swings:
            return False
        hour = self.hour = self.hour or WindowCounts(minute.start, minute.end)
        hour.extend(minute)
        if hour.minutes < _MIX_MINUTES or hour.size < WARM_UP or self.learned is None:
            return False
        self.hour = None
        # The learned part alone may have seen too little of a value that is only now swinging in.
        history = join([self.learned, *self.pending])
        self.swings = {name: swings for name, swings in self.swings.items() if name in hour.fields}
        for name in hour.fields:
            mix = Mix(hour.end, hour.sizes(name))
            sizes = self.learned.sizes(name) or history.sizes(name)
            swings = self.swings.setdefault(name, Swings(mix, young=self._is_young(name)))
            swings.learn(mix, sizes, self._relative_rates(history, name, sizes), alarmed=alarmed)
        widest = max(self.swings, key=lambda name: self.swings[name].reach, default=None)
        swinging = widest is not None and (
            self.swings[widest].young or self.swings[widest].reach >= LEAST_SWING
        )
        self.mix_field = widest if swinging else None
        return True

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

    def accept_segments(self, present: dict[tuple[str, str], WindowCounts]) -> None:
        """Takes these segments' present rates as normal, and keeps what is known about the others."""
        assert self.learned is not None
        # A window's weight is that of the whole series. The same failures show under each field.
        usual = self.learned.size * self.pooled_rate / self.learned.weight
        rise = max((part.bad - part.expected) / (part.weight * usual) for part in present.values())
        learned = self.learned.scaled(1.0, 1 + max(0.0, rise))
        for (name, value), part in present.items():
            size = max(part.size, learned.sizes(name).get(value, 0.0))
            strata = learned.fields.get(name, {})
            learned.fields[name] = {key: counts for key, counts in strata.items() if key[1:] != value}
            for depth, (whole, _) in learned.strata.items():
                share = size * whole / learned.size
                learned.fields[name][depth + value] = share, share * part.bad / part.size
        self.pending = []
        self._adopt(learned)

    def name_field(self, name: str | None) -> None:
        """See `WindowCounts.name_field`."""
        for block in self.pending:
            block.name_field(name)
        if self.learned:
            self.learned.name_field(name)
            self._adopt(self.learned)

    def _margin(self, window: WindowCounts, known: float, wander: float) -> float:
        assert self.learned is not None
        learned = self.learned
        # Wander has had little time to act in a young series, and averages out over long spans.
        reach = max(0.25, 1 - exp((learned.start - window.end) / _BLOCK_MINUTES))
        shape = max(_LEAST_AVERAGING, _averaging(window.minutes)) + _averaging(learned.minutes)
        shortness = max(0.0, log(_SHORT_WINDOW / max(window.minutes, _SHORTEST_WINDOW)))
        maturity = min(1.0, max(0.0, (window.end - learned.start) / _BLOCK_MINUTES - 0.5))
        noise = 1 + _SHORT_WINDOW_NOISE * shortness * maturity
        surprise = self._surprise(window, known, wander * reach * shape, noise)
        return surprise - _THRESHOLD - _SHORT_WINDOW_PENALTY * shortness - _MATURITY_PENALTY * maturity

    def _surprise(self, window: WindowCounts, known: float, wander: float, noise: float = 1.0) -> float:
        """The two-sample binomial log-likelihood ratio, discounted for dispersion and wander."""
        seen, usual = window.bad / window.size, window.expected / window.size
        both = (window.bad + usual * known) / (window.size + known)
        ratio = log_ratio(window.size, window.bad, min(seen, 1.0), both)
        ratio += log_ratio(known, usual * known, usual, both)
        shift = logit((window.bad + usual) / (window.size + 1)) - logit(usual)
        if ratio <= 0 or not shift:
            return 0.0
        return 1 / (self.dispersion.factor * noise / ratio + 2 * wander / (shift * shift))

    def _known(self, window: WindowCounts, *, mixed: bool = True) -> float:
        """The baseline's size, less where the window's traffic is of a kind that it has seen little of."""
        assert self.learned is not None
        if not window.strata:
            return self.learned.size
        rate = window.expected / window.size
        splits = [
            [
                (self.learned.strata.get(depth, (0.0, 0.0))[0], size, size * rate)
                for depth, (size, _) in window.strata.items()
            ]
        ]
        if mixed and self.mix_field is not None:
            factors, segments = self.factors.get(self.mix_field, {}), self.segments(window, self.mix_field)
            splits.append(
                [
                    (factors[v][1], size, expected)
                    for v, (size, _, expected) in segments.items()
                    if v in factors
                ]
            )
        pooling, least = _POOLING / self.pooled_rate, self.learned.size
        for groups in splits:
            variance = sum(
                known / (known + pooling) ** 2 * size * expected for known, size, expected in groups
            )
            if variance:
                least = min(least, window.size * window.expected / variance)
        return least

    def _is_young(self, name: str) -> bool:
        return self.swings[name].young if name in self.swings else not names_a_release(name)

    def _relative_rates(self, history: WindowCounts, name: str, sizes: dict[str, float]) -> dict[str, float]:
        """Each value's rate over that of a mix of these sizes."""
        pooling, rates = _POOLING / self.pooled_rate, {}
        for value, (size, bad, _) in self.segments(history, name).items():
            rates[value] = self._bounded((bad + _POOLING) / (size + pooling))
        usual = Mix(0, sizes).lift(rates) if sizes else 1.0
        return {value: rate / usual for value, rate in rates.items()}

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
        if block.minutes >= _BLOCK_MINUTES / 3 and min(self.depth_rates.values(), default=0) > self.lowest:
            self.wander.learn(block, self.learned.size, self.dispersion.factor)
            self._learn_segment_wander(block)
        learned = self.learned.scaled(exp(-min(block.minutes, DAY) / _MEMORY))
        learned.extend(block)
        self._adopt(learned)

    def _learn_segment_wander(self, block: WindowCounts) -> None:
        for name, factors in self.factors.items():
            segments = self.segments(block, name)
            # What the segments did together is the whole's wander, not theirs.
            together = (block.bad + 1) / (sum(expected for _, _, expected in segments.values()) + 1)
            for value, (size, bad, expected) in segments.items():
                expected *= together
                if value in factors and _SEGMENT_WANDER_FROM <= expected < min(block.bad / 2, size * 0.9):
                    part = WindowCounts(block.start, block.end, size, bad, expected)
                    self.segment_wander.learn(part, factors[value][1], self.dispersion.factor)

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
            and self._surprise(recent, self._known(recent), self.wander.variance / 2) >= _THRESHOLD
        )

    def _adopt(self, learned: WindowCounts) -> None:
        """A stratum's rate is its depth's rate times its segment's factor, which starts at one."""
        self.learned = learned
        pooled = (learned.bad + 0.5) / (learned.size + 1)
        self.pooled_rate = self._bounded(pooled)
        self.depth_rates = {
            depth: pooled * _factor(bad, size * pooled) for depth, (size, bad) in learned.strata.items()
        }
        self.factors = {
            name: {
                value: (_factor(bad, expected), size)
                for value, (size, bad, expected) in self.segments(learned, name, own_rates=False).items()
            }
            for name in learned.fields
        }
        if not self.swings:
            self.mix_field = next(filter(self._is_young, learned.fields), None)

    def _bounded(self, rate: float) -> float:
        return min(self.highest, max(self.lowest, rate))


def _factor(bad: float, expected: float) -> float:
    return (bad + _POOLING) / (expected + _POOLING)


def _averaging(minutes: int) -> float:
    """The share of the wander's variance that is left in an average over so many minutes."""
    return 1 / (1 + minutes / (2 * _BLOCK_MINUTES))
