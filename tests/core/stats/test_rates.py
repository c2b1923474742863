import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from bench.intervals import beside_another, boosted, coverage, in_sessions
from tracegrade.core.stats.clusters import cell_effects, compact, design_effect, summarise, summarise_cells
from tracegrade.core.stats.rates import Rate, estimate_rate
from tracegrade.core.stats.tally import OBSERVATION, OUTCOMES, Tally

verdict_lists = st.lists(
    st.tuples(st.integers(0, 2**32 - 1), st.sampled_from([1.0, 2.5, 20.0, 1024.0]), st.integers(0, 3)),
    max_size=40,
)


def evidence(verdicts):
    tally = Tally()
    for _, weight, outcome in verdicts:
        tally.add(OUTCOMES[outcome], weight)
    return tally, summarise(b"".join(OBSERVATION.pack(*verdict) for verdict in verdicts))


@pytest.mark.parametrize(("passed", "total"), [(95, 100), (0, 7), (7, 7), (1, 2)])
def test_equal_weights_give_clopper_pearson(passed, total):
    tally = Tally()
    tally.add("pass", 20, passed)
    tally.add("fail", 20, total - passed)
    assert estimate_rate(tally).interval == pytest.approx(binomtest(passed, total).proportion_ci())


def test_missing_verdicts_are_bounds_and_not_part_of_the_rate():
    rate = estimate_rate(evidence([(1, 6, 0), (2, 1, 1), (3, 2, 2), (4, 1, 3)])[0])
    assert (rate.pass_rate, rate.unknown_share, rate.error_share) == (6 / 7, 0.2, 0.1)
    assert rate.bounds == (0.6, 0.9)


def test_no_evidence_is_no_rate():
    assert estimate_rate(Tally(seen=10)) == Rate()
    only_errors = estimate_rate(*evidence([(1, 1, 3)]))
    assert (only_errors.pass_rate, only_errors.interval, only_errors.bounds) == (None, None, (0, 1))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(verdict_lists, verdict_lists, st.sampled_from([1, 20]))
def test_merging_buckets_is_the_same_as_counting_once(first, second, copies):
    parts = [evidence(first), evidence(second)] * copies
    tally, summary = evidence((first + second) * copies)
    joined = b"".join(part[1] for part in parts)
    assert Tally.total(part[0] for part in parts) == tally
    assert len(compact(joined)) == len(summary) <= 1200
    assert design_effect(tally, joined) == pytest.approx(design_effect(tally, summary), rel=1e-3)
    rate = estimate_rate(tally, summary)
    if rate.interval:
        assert 0 <= rate.interval[0] <= rate.pass_rate <= rate.interval[1] <= 1


@pytest.mark.parametrize("turns", [1, 5])
def test_the_design_effect_of_identical_turns_is_their_number(turns):
    rng = np.random.default_rng(1)
    sessions = zip(rng.integers(2**32, size=3000).tolist(), (rng.random(3000) < 0.2).tolist(), strict=True)
    effect = design_effect(*evidence([(cluster, 1, failed) for cluster, failed in sessions] * turns))
    assert effect == pytest.approx(turns, rel=0.25)


def test_intervals_cover_under_boosts_and_a_budget_cut():
    rng = np.random.default_rng(2)
    assert coverage((boosted(rng, 0.05, 200, 20, 0.15, 5) for _ in range(500)), 0.95)[0] >= 0.95


def test_intervals_cover_with_correlated_sessions():
    rng = np.random.default_rng(3)
    assert coverage((in_sessions(rng, 0.05, 1000, 4, 0.3, 1) for _ in range(500)), 0.95)[0] >= 0.93


@pytest.mark.parametrize("users", [[300], [150] * 2, [100] * 3, [200] * 5, [300] + [1] * 20])
def test_a_segment_of_few_users_is_covered_however_much_they_send(users):
    rng, crowd = np.random.default_rng(7), np.ones(100, int)
    intervals = (beside_another(rng, 0.05, np.array(users), crowd, 0.6)[0] for _ in range(100))
    assert coverage(intervals, 0.95)[0] >= 0.94


def test_users_who_happen_to_agree_do_not_narrow_a_series():
    alike = [(user, 1.0, turn % 10 == 0) for user in range(3) for turn in range(1000)]
    assert estimate_rate(*evidence(alike)).design_effect == pytest.approx(1 + 0.3 * 999, rel=0.05)


def test_an_id_that_a_whole_series_shares_widens_nothing():
    half = [(9, 1.0, turn % 10 == 0) for turn in range(100)]
    tally, summary = evidence(half * 2)
    cells = summarise_cells([b"".join(OBSERVATION.pack(*verdict) for verdict in half)] * 2)
    assert estimate_rate(tally, summary).design_effect == 1
    assert cell_effects([evidence(half)[0]] * 2, cells, summary) == [1, 1]
