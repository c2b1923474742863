"""The weighted pass rate of a window, with its interval and what missing verdicts could hide."""

from msgspec import Struct

from tracegrade.core.stats.clusters import interval_effect
from tracegrade.core.stats.intervals import Interval
from tracegrade.core.stats.tally import Tally

# Above this share of unknown and error verdicts, a rate is not evidence.
MAX_MISSING_SHARE = 0.1


class Rate(Struct, frozen=True):
    """Every figure is weighted, and None where there is no evidence for it."""

    pass_rate: float | None = None
    interval: Interval | None = None  # 95%
    unknown_share: float | None = None
    error_share: float | None = None
    bounds: Interval | None = None  # the pass rate if every unknown and error had failed, or passed
    design_effect: float = 1.0


def estimate_rate(tally: Tally, summaries: bytes = b"") -> Rate:
    """`summaries` are the cluster summaries of the same verdicts, joined end to end."""
    total = tally.decided_weight + tally.missing_weight
    if not total:
        return Rate()
    decided = tally.decided_weight
    effect = interval_effect(tally, summaries)
    return Rate(
        pass_rate=tally.pass_weight / decided if decided else None,
        interval=_interval(tally, effect) if decided else None,
        unknown_share=tally.unknown_weight / total,
        error_share=tally.error_weight / total,
        bounds=(tally.pass_weight / total, 1 - tally.fail_weight / total),
        design_effect=effect,
    )


def _interval(tally: Tally, effect: float) -> Interval:
    """Clopper-Pearson for weights: each limit allows for one more verdict, of the largest weight."""
    passes = tally.pass_weight, tally.pass_weight_squared * effect
    failures = tally.fail_weight, tally.fail_weight_squared * effect
    heaviest = tally.max_weight * effect
    return _lower_limit(passes, failures, heaviest), 1 - _lower_limit(failures, passes, heaviest)


def _lower_limit(hits: tuple[float, float], misses: tuple[float, float], heaviest: float) -> float:
    """Hits and misses are each a sum of weights and a sum of their squares."""
    import scipy.special  # `from` would take as long as the quantile, at each call

    if not hits[0]:
        return 0.0
    miss_weight, miss_squares = misses[0] + heaviest, misses[1] + heaviest**2
    total = hits[0] + miss_weight
    hit, miss = hits[0] / total, miss_weight / total
    size = hit * miss * total**2 / (hits[1] * miss**2 + miss_squares * hit**2)
    return float(scipy.special.betaincinv(hit * size, miss * size, 0.025))
