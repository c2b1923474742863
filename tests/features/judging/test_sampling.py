import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from tracegrade.core.config.model import Config
from tracegrade.core.config.sampling import SamplingConfig
from tracegrade.core.pipeline.sampling import Sampler, draw
from tracegrade.core.traces.model import Trace

TRACE = Trace(trace_id="t", output="Hello.")
FLAGGED = {"failed": "flag"}


def sampler(**config):
    return Sampler(SamplingConfig.model_validate(config))


@pytest.mark.parametrize("pattern", ["{}", "{:032x}", "{:08x}000000000000000000000000"])
def test_draws_of_counting_ids_are_uniform(pattern):
    assert kstest([draw(pattern.format(n)) for n in range(20_000)], "uniform").pvalue > 0.001


def test_a_draw_never_changes():
    """Replicas of different releases must agree on a session's draw."""
    assert draw("4bf92f3577b34da6a3ce929d0e0e4736") == 0.026366402697536984


@given(st.floats(0, 1))
def test_a_plain_rate_is_the_probability(rate):
    assert sampler(rate=rate).probability(TRACE, (), "", 1.0) == rate


@given(
    rate=st.floats(0.0001, 1),
    boosted=st.none() | st.floats(0, 1),
    floor=st.floats(0, 0.5),
    factor=st.floats(0.0001, 1),
    units=st.lists(st.tuples(st.booleans(), st.sampled_from("aaaaaaab")), max_size=60),
)
def test_no_weight_exceeds_the_stated_largest(rate, boosted, floor, factor, units):
    subject = sampler(rate=rate, boost=[{"when": FLAGGED, "rate": boosted}], segment_floor=floor)
    for flagged, segment in units:
        probability = subject.probability(TRACE, ["flag"] * flagged, segment, factor)
        assert 0 < probability <= 1
        assert 1 / probability <= subject.max_weight(factor)


def test_the_highest_rate_applies_and_the_factor_scales_it():
    boosts = [{"when": FLAGGED, "rate": 0.2}, {"when": {"failed": "worse"}, "rate": 0.6}]
    subject = sampler(rate=0, boost=boosts)
    assert subject.probability(TRACE, (), "", 0.5) == 0
    assert subject.probability(TRACE, ["flag"], "", 1.0) == 0.2
    assert subject.probability(TRACE, ["flag", "worse"], "", 0.5) == 0.3
    assert subject.max_weight(0.5) == 10


def test_boosting_finds_more_failures_for_each_call_and_the_weighted_rate_stays_true():
    """5% of the traffic fails. 5% is flagged, and that includes half of the failures."""
    generator, subject = random.Random(1), sampler(rate=0.1, boost=[{"when": FLAGGED}])
    calls, weights = Counter(), Counter()
    for n in range(400_000):
        flagged = generator.random() < 0.05
        failed = generator.random() < (0.5 if flagged else 0.025 / 0.95)
        probability = subject.probability(TRACE, ["flag"] * flagged, "", 1.0)
        if draw(str(n)) < probability:
            calls.update({"all": 1, "flagged": flagged, "failed": failed})
            weights[failed] += 1 / probability
    print(f"{calls['failed'] / calls['all'] / 0.05:.2f}x, weighted {weights[True] / weights.total():.2%}")
    assert calls["flagged"] / calls["all"] == pytest.approx(0.2, abs=0.01)
    assert calls["failed"] / calls["all"] >= 2.3 * 0.05
    assert weights[True] / weights.total() == pytest.approx(0.05, abs=0.002)


def test_a_boost_follows_a_change_in_traffic_and_never_lowers_the_rate():
    subject = sampler(rate=0.05, boost=[{"when": FLAGGED}])
    rare = [subject.probability(TRACE, ["flag"] * (n % 20 == 0), "", 1.0) for n in range(30_001)]
    common = [subject.probability(TRACE, ["flag"] * (n % 2 == 0), "", 1.0) for n in range(30_001)]
    assert (rare[-1], common[-1]) == (0.24, 0.05)


def test_a_rare_segment_is_judged_as_often_as_one_at_the_floor():
    subject, expected = sampler(rate=0.02, segment_floor=0.1), Counter()
    for n in range(50_000):
        segment = "rare" if n % 100 == 99 else "common"
        expected[segment] += subject.probability(TRACE, (), segment, 1.0)
    assert expected["rare"] == pytest.approx(50_000 * 0.1 * 0.02, rel=0.02)
    assert expected["common"] == pytest.approx(49_500 * 0.02)


@pytest.mark.parametrize(
    ("sampling", "budget", "message"),
    [
        ({"boost": [{"when": {"failed": "good"}}]}, {}, "code graders"),
        ({"rate": 0, "boost": [{"when": {"error": True}}]}, {}, "give each boost a `rate`"),
        ({"segment_floor": 0.1}, {}, "set `segment_by`"),
        ({}, {"reserve": {"suport": 0.5}}, "no monitor 'suport'"),
        ({}, {"reserve": {"support": 0.7, "other": 0.7}}, "add up to 1.4"),
    ],
)
def test_settings_that_could_not_take_effect_are_refused(sampling, budget, message):
    config = {
        "judge": {"budget": budget},
        "graders": {"good": {"type": "judge", "rubric": "It helps."}},
        "monitors": {"support": {"graders": ["good"], "sampling": sampling}},
    }
    with pytest.raises(ValueError, match=message):
        Config.model_validate(config)
