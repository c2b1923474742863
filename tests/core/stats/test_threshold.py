import random

import pytest

from tracegrade.core.stats.calibration import agreement_among
from tracegrade.core.stats.threshold import ScoredLabel, suggest_threshold


def scored(chance, count, passes):
    scores = [round(chance.random(), 2) for _ in range(count)]
    return [ScoredLabel(score, passes(score), score >= 0.5) for score in scores]


def test_it_finds_where_people_draw_the_line():
    labels = [ScoredLabel(score, score >= 0.8, score >= 0.5) for score in (0.2, 0.6, 0.9, 1.0) * 10]
    found = suggest_threshold(labels)
    assert (found.threshold, found.held_out_agreement, found.present_agreement) == (0.75, 1, 0.75)
    assert found.better
    assert suggest_threshold(labels[:19]) is None


def test_labels_that_are_noise_do_not_look_like_a_gain():
    chance = random.Random(1)
    found = [suggest_threshold(scored(chance, 60, lambda _: chance.random() < 0.5)) for _ in range(200)]
    assert sum(one.held_out_agreement for one in found) / 200 == pytest.approx(0.5, abs=0.02)
    assert sum(one.better for one in found) <= 10


def test_agreement_between_people_is_fleiss_kappa():
    assert agreement_among([(2, 0)] * 4 + [(0, 2)] * 4 + [(1, 1)] * 2) == pytest.approx((0.8, 0.6))
    assert agreement_among([(2, 1)]) == pytest.approx((1 / 3, -0.5))
    assert agreement_among([(3, 0)]) == (1, None)
    assert agreement_among([]) == (None, None)
