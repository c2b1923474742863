"""Which units are judged. A unit is when `draw(its id) < probability`.

A probability may depend on the unit and on earlier traffic, but never on the draw. That is all that
weighting by its inverse needs in order to be unbiased.
"""

from collections.abc import Collection, Hashable
from hashlib import blake2s

from tracegrade.core.config.sampling import SamplingConfig
from tracegrade.core.traces.model import Trace

MIN_FACTOR = 0.0001  # the least that the budget multiplies a rate by

# Upstream samplers read the id's own bits. The salt keeps this choice independent of theirs.
_SALT = b"tracegrade.sample:"
_BOOSTED_SHARE_OF_CALLS = 0.2
_HALF_LIFE = 10_000  # units


def draw(id: str) -> float:
    """Uniform in [0, 1), and the same in every process."""
    return int.from_bytes(blake2s(_SALT + id.encode()).digest()[:6]) / 2**48


def quantise(value: float, digits: int = 2) -> float:
    """Few distinct probabilities keep ledger rows cheap to encode."""
    return float(f"{value:.{digits}g}")


class _Shares:
    """Each kind's share of recent traffic."""

    def __init__(self) -> None:
        self._counts: dict[Hashable, float] = {}
        self._total = 0.0

    def observe(self, kind: Hashable) -> float:
        if self._total >= 2 * _HALF_LIFE:
            self._counts = {known: count / 2 for known, count in self._counts.items() if count > 0.1}
            self._total /= 2
        count = self._counts[kind] = self._counts.get(kind, 0) + 1
        self._total += 1
        return count / self._total


class Sampler:
    """One monitor's probabilities. It learns traffic shares, so keep it, and ask once for each unit."""

    def __init__(self, config: SamplingConfig) -> None:
        self.details: frozenset[str] = frozenset().union(*(boost.when.details for boost in config.boost))
        self._rate = config.rate
        self._floor = config.segment_floor
        self._fixed_boosts = sorted(
            ((boost.rate, boost.when) for boost in config.boost if boost.rate and boost.rate > config.rate),
            key=lambda boost: -boost[0],
        )
        self._flags = [boost.when for boost in config.boost if boost.rate is None]
        self._flagged, self._segments = _Shares(), _Shares()

    def probability(self, trace: Trace, failed: Collection[str], segment: str, factor: float) -> float:
        """`failed` names the code graders that the unit failed; `factor` is the budget's."""
        rate = self._rate
        if self._flags:
            flagged = any(flag.matches(trace, failed) for flag in self._flags)
            share = self._flagged.observe(flagged)
            if flagged:
                odds = _BOOSTED_SHARE_OF_CALLS / (1 - _BOOSTED_SHARE_OF_CALLS)
                rate = self._multiplied(odds * (1 - share) / share)
        if self._floor and (share := self._segments.observe(segment)) < self._floor:
            rate = max(rate, self._multiplied(self._floor / share))
        for boosted, when in self._fixed_boosts:
            if boosted > rate and when.matches(trace, failed):
                rate = boosted
        return _scaled(rate, factor)

    def max_weight(self, factor: float) -> float:
        """The largest weight that a unit can get, before any upstream sampling."""
        lowest = self._rate or min((rate for rate, _ in self._fixed_boosts), default=1.0)
        return 1 / _scaled(lowest, factor)

    def _multiplied(self, times: float) -> float:
        return max(self._rate, min(1.0, quantise(self._rate * times)))


def _scaled(rate: float, factor: float) -> float:
    return rate if factor == 1 else quantise(rate * factor, 3)
