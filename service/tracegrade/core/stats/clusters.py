"""How much a window's sessions and users widen its interval, from a summary of at most 1.2 kB.

Clusters are dealt into random groups by their hash. The spread between groups estimates the spread
between clusters, and group totals add up across minutes. A summary is bytes: joining two merges them,
and `compact` shrinks the result. Each segment has fewer groups, of a fixed size, since there are many segments.
"""

from collections.abc import Sequence
from typing import Any

from tracegrade.core.stats.tally import OBSERVATION, Tally, observation_array

_GROUPS = 128
_ROW = [("group", "u1"), ("pass", "<f4"), ("fail", "<f4")]  # the last two are weights

_CELL_GROUPS = 16
CELL_WIDTH = (_CELL_GROUPS + 1) * 2  # numbers in a cell's summary: its rows of pass and fail weights

# A window with few failures cannot show how they cluster, so its estimate leans on a typical correlation.
_TYPICAL_CORRELATION = 0.3
_TYPICAL_WORTH = 3  # groups with a failure
_LARGEST_TYPICAL_CLUSTER = 20
_FEW_GROUPS = 8  # as with Student's t, an estimate from few groups is widened
# The rarer outcome's groups are what the spread rests on, and a few of them tend to miss the large ones.
_FEW_FAILING = 5
_NEARLY_ALL = 0.99
# A few users may agree by chance, however much they send. An interval assumes the typical correlation in full up
# to the first number of equal users, and not at all from the second.
_FEW_USERS, _ENOUGH_USERS = 5, 15


def summarise(observations: bytes | bytearray) -> bytes:
    """The summary of packed `OBSERVATION`s."""
    if not observations:
        return b""
    [totals] = _deal(observations, 0, 1, _GROUPS)
    return _pack(totals[:, 0], totals[:, 1])


def summarise_cells(observations: Sequence[bytes]) -> bytes:
    """`CELL_WIDTH` floats for each cell, which merge by addition. Empty if no verdict has a cluster."""
    if not any(observations):
        return b""
    import numpy as np

    cells = np.repeat(np.arange(len(observations)), [len(each) // OBSERVATION.size for each in observations])
    totals = _deal(b"".join(observations), cells, len(observations), _CELL_GROUPS)
    return np.asarray(totals, "<f4").tobytes()


def compact(summaries: bytes) -> bytes:
    """One summary from several that were joined end to end."""
    return summaries and _pack(*_unpack(summaries))


def design_effect(tally: Tally, summaries: bytes) -> float:
    """The variance of the tally's rate over what independent verdicts would give. At least 1."""
    if not summaries or not tally.decided_weight:
        return 1.0
    [effect] = _effects([tally], *(weights[None] for weights in _unpack(summaries)))
    return effect


def interval_effect(tally: Tally, summaries: bytes) -> float:
    """The design effect, or more where the users are too few to show it."""
    if not summaries or not tally.decided_weight:
        return 1.0
    passed, failed = _unpack(summaries)
    if _is_one_user(tally, passed + failed):
        return 1.0
    [effect] = _effects([tally], passed[None], failed[None], cautious=True)
    return effect


def cell_effects(tallies: Sequence[Tally], cells: bytes, summaries: bytes) -> list[float]:
    """The `interval_effect` of each cell. `summaries` are those of all the cells together."""
    if not summaries:
        return [1.0] * len(tallies)
    import numpy as np

    whole = Tally.total(tallies)
    in_series = np.add(*_unpack(summaries))
    if not cells or len(tallies) == 1 or _is_one_user(whole, in_series):
        return [interval_effect(whole, summaries)] * len(tallies)
    weights = np.frombuffer(cells, "<f4").reshape(len(tallies), -1, 2).astype(float)
    effects = _effects(tallies, weights[..., 0], weights[..., 1], cautious=True)
    # Verdicts that an earlier version stored are in the series' summary alone.
    if weights[:, :-1].sum() < _NEARLY_ALL * in_series[:-1].sum():
        least = interval_effect(whole, summaries)
        return [max(least, effect) for effect in effects]
    return effects


def _is_one_user(tally: Tally, rows: Any) -> bool:
    """An id that a whole series shares may be a placeholder, and there is no other user for it to differ from."""
    return bool(rows[:-1].max() >= _NEARLY_ALL * tally.decided_weight)


def _deal(observations: bytes | bytearray, cells: Any, count: int, groups: int) -> Any:
    """The pass and fail weights, by cell and row. The row after the groups holds the squared weights."""
    import numpy as np

    array = observation_array(observations)
    weight, rows = array["weight"].astype(float), groups + 1
    first = cells * rows * 4 + array["outcome"].astype(np.intp)
    totals = np.bincount(first + array["cluster"] % groups * 4, weight, count * rows * 4)
    totals += np.bincount(first + groups * 4, weight * weight, count * rows * 4)
    return totals.reshape(count, rows, 4)[..., :2]


def _effects(tallies: Sequence[Tally], passed: Any, failed: Any, *, cautious: bool = False) -> list[float]:
    """The arrays hold, for each tally, the weights of its groups and then the sum of squared weights."""
    import numpy as np

    squares = zip(passed[:, -1].tolist(), failed[:, -1].tolist(), strict=True)
    clustered_squares = passed[:, -1] + failed[:, -1]
    passed, failed = passed[:, :-1], failed[:, :-1]
    sizes = passed + failed
    rates = np.array([[tally.fail_weight / (tally.decided_weight or 1)] for tally in tallies])
    size_spread = _spread(sizes)
    measured = zip(
        (sizes != 0).sum(1).tolist(),
        (np.where(rates < 0.5, failed, passed) > 0).sum(1).tolist(),
        sizes.sum(1).tolist(),
        size_spread.tolist(),
        _spread(failed - sizes * rates).tolist(),
        strict=True,
    )
    effects = [
        _effect(tally, *own, *sums) for tally, own, sums in zip(tallies, squares, measured, strict=True)
    ]
    if not cautious:
        return effects
    least = map(_least_effect, tallies, (size_spread - clustered_squares).tolist())
    return list(map(max, effects, least))


def _least_effect(tally: Tally, pairs: float) -> float:
    """`pairs` is the sum, over ordered pairs of verdicts in one cluster, of their weights' product."""
    squares = tally.pass_weight_squared + tally.fail_weight_squared
    if pairs <= 0 or not squares:
        return 1.0
    users = tally.decided_weight**2 / (squares + pairs)  # as many equal ones would say as much
    doubt = min(1.0, (_ENOUGH_USERS - users) / (_ENOUGH_USERS - _FEW_USERS))
    return 1 + max(0.0, doubt) * _TYPICAL_CORRELATION * pairs / squares


def _effect(
    tally: Tally,
    pass_squares: float,
    fail_squares: float,
    groups: int,
    worth: int,  # groups that hold the rarer outcome
    clustered: float,
    size_spread: float,
    residual_spread: float,
) -> float:
    if groups < 2 or not tally.decided_weight:
        return 1.0
    rate = tally.fail_weight / tally.decided_weight
    cluster_size = min(size_spread / (pass_squares + fail_squares), _LARGEST_TYPICAL_CLUSTER)
    clustered_share = min(1.0, clustered / tally.decided_weight)
    typical = 1 + _TYPICAL_CORRELATION * (cluster_size - 1) * clustered_share

    independent = tally.fail_weight_squared * (1 - rate) ** 2 + tally.pass_weight_squared * rate**2
    if not independent:
        return max(1.0, typical)
    between = residual_spread * groups / (groups - 1)
    measured = 1 + (between - fail_squares * (1 - rate) ** 2 - pass_squares * rate**2) / independent
    effect = (measured * worth + typical * _TYPICAL_WORTH) / (worth + _TYPICAL_WORTH)
    return 1 + max(0.0, effect - 1) * (1 + _FEW_GROUPS / groups + _FEW_FAILING / (worth + _TYPICAL_WORTH))


def _spread(totals: Any) -> Any:
    """Estimates the sum of squared cluster totals from each row of groups' totals."""
    groups = totals.shape[1]
    return ((totals * totals).sum(1) * groups - totals.sum(1) ** 2) / (groups - 1)


def _unpack(summaries: bytes) -> tuple[Any, Any]:
    """Arrays of the pass weights and of the fail weights, by row."""
    import numpy as np

    rows = np.frombuffer(summaries, _ROW)
    group = rows["group"].astype(np.intp)
    return np.bincount(group, rows["pass"], _GROUPS + 1), np.bincount(group, rows["fail"], _GROUPS + 1)


def _pack(passed: Any, failed: Any) -> bytes:
    import numpy as np

    [occupied] = np.nonzero(passed + failed)
    rows = np.empty(len(occupied), _ROW)
    rows["group"], rows["pass"], rows["fail"] = occupied, passed[occupied], failed[occupied]
    return rows.tobytes()
