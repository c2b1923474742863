import numpy as np
import pytest

from bench.drift import PUBLIC
from bench.intervals import coverage, tau2_pairs
from tracegrade.core.stats.calibration import Confusion, WeightedLabel, corrected_rate
from tracegrade.core.stats.intervals import wilson


def test_kappa_is_undefined_without_two_answers():
    assert (Confusion().agreement, Confusion().kappa) == (None, None)
    unanimous = Confusion.of([(True, True)] * 5)
    assert (unanimous.agreement, unanimous.kappa) == (1, None)
    assert Confusion.of([(True, False), (False, True)]).kappa == -1


def test_each_verdict_is_corrected_by_its_own_weighted_labels():
    labels = [
        WeightedLabel(True, True, 3),
        WeightedLabel(True, False, 1),
        WeightedLabel(False, True),
        WeightedLabel(False, False),
    ]
    rate = corrected_rate(0.8, (0.7, 0.9), labels)
    assert rate.pass_rate == pytest.approx(0.8 * 0.75 + 0.2 * 0.5)
    assert rate.interval[0] < rate.pass_rate < rate.interval[1]


def test_a_verdict_needs_a_label_only_if_the_judge_gives_it():
    labels = [WeightedLabel(True, True), WeightedLabel(True, False)]
    assert corrected_rate(0.9, (0.8, 1.0), labels) is None
    assert corrected_rate(1.0, (0.9, 1.0), labels).pass_rate == 0.5


@pytest.mark.skipif(not (PUBLIC / "tau2-judge-verdicts").exists(), reason="needs the public data")
def test_a_hundred_labels_correct_the_lenient_judge():
    pairs = tau2_pairs()
    assert Confusion.of(pairs) == Confusion(116, 2, 77, 83)
    assert Confusion.of(pairs).kappa == pytest.approx(0.463, abs=5e-4)
    rng = np.random.default_rng(1)
    draws = ([WeightedLabel(*pairs[i]) for i in rng.permutation(278)[:100]] for _ in range(300))
    intervals = (corrected_rate(193 / 278, wilson(193, 278), labels).interval for labels in draws)
    assert coverage(intervals, 118 / 278)[0] >= 0.93
