"""How much a window's sessions and users widen its interval, from a summary of at most 1.2 kB.

Clusters are dealt into random groups by their hash. The spread between groups estimates the spread
between clusters, and group totals add up across minutes. A summary is bytes: joining two merges them,
and `compact` shrinks the result.
"""

import struct

from tracegrade.core.stats.tally import OBSERVATION, Tally, observation_array

_GROUPS = 128
_SQUARES = _GROUPS  # this row holds the sums of squared weights
_ROW = struct.Struct("<Bff")  # group, pass weight, fail weight
_VECTORISE_FROM = 2048  # bytes

# A window with few failures cannot show how they cluster, so its estimate leans on a typical correlation.
_TYPICAL_CORRELATION = 0.3
_TYPICAL_WORTH = 3  # groups with a failure
_LARGEST_TYPICAL_CLUSTER = 20
_FEW_GROUPS = 8  # as with Student's t, an estimate from few groups is widened
# The rarer outcome's groups are what the spread rests on, and a few of them tend to miss the large ones.
_FEW_FAILING = 5

_Rows = dict[int, tuple[float, float]]


def summarise(observations: bytes | bytearray) -> bytes:
    """The summary of packed `OBSERVATION`s."""
    if len(observations) >= _VECTORISE_FROM:
        return _pack(_group_many(observations))
    rows: _Rows = {}
    for cluster, weight, outcome in OBSERVATION.iter_unpack(observations):
        if outcome <= 1:
            passed, failed = weight * (1 - outcome), weight * outcome
            _add(rows, cluster % _GROUPS, passed, failed)
            _add(rows, _SQUARES, passed * weight, failed * weight)
    return _pack(rows)


def compact(summaries: bytes) -> bytes:
    """One summary from several that were joined end to end."""
    return _pack(_unpack(summaries))


def design_effect(tally: Tally, summaries: bytes) -> float:
    """The variance of the tally's rate over what independent verdicts would give. At least 1."""
    rows = _unpack(summaries)
    pass_squares, fail_squares = rows.pop(_SQUARES, (0.0, 0.0))
    if len(rows) < 2 or not tally.decided_weight:
        return 1.0
    rate = tally.fail_weight / tally.decided_weight
    sizes = [passed + failed for passed, failed in rows.values()]
    cluster_size = min(_spread(sizes) / (pass_squares + fail_squares), _LARGEST_TYPICAL_CLUSTER)
    clustered_share = min(1.0, sum(sizes) / tally.decided_weight)
    typical = 1 + _TYPICAL_CORRELATION * (cluster_size - 1) * clustered_share

    independent = tally.fail_weight_squared * (1 - rate) ** 2 + tally.pass_weight_squared * rate**2
    if not independent:
        return max(1.0, typical)
    between = _spread([failed * (1 - rate) - passed * rate for passed, failed in rows.values()])
    between *= len(rows) / (len(rows) - 1)
    measured = 1 + (between - fail_squares * (1 - rate) ** 2 - pass_squares * rate**2) / independent
    worth = sum(row[rate < 0.5] > 0 for row in rows.values())  # groups that hold the rarer outcome
    effect = (measured * worth + typical * _TYPICAL_WORTH) / (worth + _TYPICAL_WORTH)
    return 1 + max(0.0, effect - 1) * (1 + _FEW_GROUPS / len(rows) + _FEW_FAILING / (worth + _TYPICAL_WORTH))


def _spread(totals: list[float]) -> float:
    """Estimates the sum of squared cluster totals from the totals of the occupied groups."""
    return (sum(total * total for total in totals) * _GROUPS - sum(totals) ** 2) / (_GROUPS - 1)


def _group_many(observations: bytes | bytearray) -> _Rows:
    import numpy as np

    array = observation_array(observations)
    weight = array["weight"].astype(float)
    cell = array["cluster"] % _GROUPS * 4 + array["outcome"]
    totals = np.bincount(cell, weight, _GROUPS * 4).reshape(_GROUPS, 4)
    squares = np.bincount(array["outcome"], weight * weight, 4)
    return {group: (row[0], row[1]) for group, row in enumerate([*totals.tolist(), squares.tolist()])}


def _add(rows: _Rows, group: int, passed: float, failed: float) -> None:
    before = rows.get(group, (0.0, 0.0))
    rows[group] = before[0] + passed, before[1] + failed


def _unpack(summaries: bytes) -> _Rows:
    rows: _Rows = {}
    if len(summaries) < _VECTORISE_FROM:
        for row in _ROW.iter_unpack(summaries):
            _add(rows, *row)
        return rows
    import numpy as np

    array = np.frombuffer(summaries, dtype=[("group", "u1"), ("pass", "<f4"), ("fail", "<f4")])
    totals = (np.bincount(array["group"], array[outcome]).tolist() for outcome in ("pass", "fail"))
    return {group: row for group, row in enumerate(zip(*totals, strict=True)) if any(row)}


def _pack(rows: _Rows) -> bytes:
    return b"".join(_ROW.pack(group, *row) for group, row in sorted(rows.items()) if any(row))
