"""The statistics of offline runs: intervals, and the paired test between two."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from tracegrade.core.stats.intervals import describe_passes, repeats_interval, wilson
from tracegrade.core.stats.paired import mcnemar, paired_test


@pytest.mark.parametrize(("hits", "total"), [(0, 5), (3, 3), (118, 278)])
def test_wilson_agrees_with_scipy(hits, total):
    assert wilson(hits, total) == pytest.approx(binomtest(hits, total).proportion_ci(method="wilson"))


def test_the_caption():
    assert describe_passes(3, 3) == "3/3 passed (95% CI 44–100%)"
    assert describe_passes(90162, 100_000) == "90162/100000 passed (95% CI 90.0–90.3%)"
    assert describe_passes(0, 0) == "0/0 passed (no evidence)"


def test_unanimous_repeats_change_nothing_and_disagreement_widens():
    assert repeats_interval([(3, 3), (0, 3), (1, 1), (0, 0)]) == pytest.approx(wilson(2, 3))
    low, high = repeats_interval([(3, 3), (2, 3), (2, 3)], passed=3)
    assert low < wilson(3, 3)[0]
    assert high == 1


def test_mcnemar():
    assert mcnemar(40, 11) == pytest.approx(0.000057, abs=5e-7)
    assert mcnemar(0, 0) == mcnemar(4, 4) == 1


def test_single_verdicts_are_tested_by_mcnemar():
    test = paired_test([-1] * 40 + [1] * 11 + [0] * 49)
    assert (test.difference, test.p_value) == (-0.29, mcnemar(40, 11))
    assert test.interval[0] < -0.29 < test.interval[1] < 0


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(-6, 6), max_size=8))
def test_sign_flipping_matches_enumeration(sixths):
    flips = list(product(*((step, -step) for step in sixths)))
    exact = sum(abs(sum(flip)) >= abs(sum(sixths)) for flip in flips) / len(flips)
    assert paired_test([step / 6 for step in sixths]).p_value == pytest.approx(exact)


def test_a_huge_run_uses_the_normal_curve():
    differences = [1, -1, 1 / 3, -1 / 3] * 10_000 + [1] * 294
    assert paired_test(differences).p_value == pytest.approx(0.05, abs=0.002)
