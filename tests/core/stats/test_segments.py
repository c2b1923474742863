"""What naming fields does to the detector."""

from itertools import count

import numpy as np
import pytest

from tests.core.stats.test_detector import evidence
from tracegrade.core.stats.drift.baseline import DAY
from tracegrade.core.stats.drift.cluster_limiter import MinuteEvidence
from tracegrade.core.stats.drift.detector import DriftDetector
from tracegrade.core.stats.drift.window_counts import WindowCounts
from tracegrade.core.stats.tally import Tally

HOUR = 60
STEP = 10  # minutes; each holds a hundred verdicts


class Traffic:
    def __init__(self, seed=1, fields=("model",)):
        self.detector, self.rng, self.clock = DriftDetector(), np.random.default_rng(seed), count(0, STEP)
        self.fields = fields

    def run(self, minutes, mix, errors=False):
        """`mix` gives each value's share of the traffic and its rate of bad verdicts."""
        events = []
        for _ in range(minutes // STEP):
            cells = {}
            sizes = self.rng.multinomial(100, [share for share, _ in mix.values()]).tolist()
            for (value, (_, rate)), size in zip(mix.items(), sizes, strict=True):
                bad = int(self.rng.binomial(size, rate))
                cell = tuple((name, value if name != "region" else "same") for name in self.fields)
                tally = cells.setdefault(cell, MinuteEvidence(Tally())).tally
                tally.add("pass", 1.0, size - bad)
                tally.add("error" if errors else "fail", 1.0, bad)
            events += self.detector.step(next(self.clock), cells)
        return [f"{event.kind} {event.change}" for event in events]


def canary(share, rate=0.2):
    return {"old": (1 - share, 0.05), "new": (share, rate)}


@pytest.mark.parametrize("fields", [("model",), ("region", "model")])
@pytest.mark.parametrize("running", [2 * HOUR, 20 * HOUR, 2 * DAY, 9 * DAY])
@pytest.mark.parametrize("seed", range(3))
def test_promoting_a_version_that_was_bad_from_the_start_fires(seed, running, fields):
    traffic = Traffic(seed, fields)
    assert traffic.run(running, canary(0.1)) == []
    assert traffic.run(HOUR, canary(1.0)) == ["drift fired"]
    assert traffic.run(2 * DAY, canary(1.0)) == []
    assert traffic.run(3 * HOUR, canary(0.0)) == ["drift resolved"]
    assert traffic.run(HOUR, canary(1.0)) == ["drift fired"]


@pytest.mark.parametrize("stage", [HOUR, 6 * HOUR, DAY])
@pytest.mark.parametrize("running", [2 * HOUR, 2 * DAY])
def test_a_promotion_in_stages_fires_as_it_does_with_no_field(running, stage):
    for fields in (), ("model",):
        traffic = Traffic(fields=fields)
        events = traffic.run(running, canary(0.1))
        for share in 0.25, 0.5, 0.75, 1.0:
            events += traffic.run(stage, canary(share))
        assert events == ["drift fired"]


def minutes_to_fire(traffic, shares, rate=0.3):
    """`shares` are the canary's, one for each step."""
    for step, share in enumerate(shares):
        if traffic.run(STEP, canary(share, rate)):
            return step * STEP
    return np.inf


@pytest.mark.parametrize("running", [3 * HOUR, 8 * HOUR, 26 * HOUR])
@pytest.mark.parametrize(
    "rollout",
    [[0.5], [0.35], [0.25] * 12 + [0.5], np.linspace(0.1, 0.5, 12).tolist()],
    ids=["half", "a third", "stages", "ramp"],
)
def test_a_moderate_rollout_in_the_first_hours_fires_when_it_would_with_no_field(running, rollout):
    delays = []
    for fields in (), ("model",):
        traffic = Traffic(fields=fields)
        assert traffic.run(running, canary(0.1, 0.3)) == []
        delays.append(minutes_to_fire(traffic, rollout + rollout[-1:] * 50))
    assert delays[1] <= delays[0]
    assert delays[1] < np.inf or (running, rollout) == (3 * HOUR, [0.35])  # missed with no field too


@pytest.mark.parametrize("share", [0.6, 1.0])
@pytest.mark.parametrize("running", [4 * HOUR, 2 * DAY])
@pytest.mark.parametrize("pause", [10 * HOUR, 27 * HOUR, 44 * HOUR])
def test_a_version_that_is_rolled_out_again_and_again_fires_each_time(share, running, pause):
    traffic = Traffic()
    traffic.run(running, canary(0.1, 0.3))
    for _ in range(4):
        assert traffic.run(4 * HOUR, canary(share, 0.3)) == ["drift fired"]
        assert traffic.run(pause, canary(0.1, 0.3)) == ["drift resolved"]


@pytest.mark.parametrize(
    ("pause", "times"), [(20 * HOUR, 7), (2 * DAY + 9 * HOUR, 7), (7 * DAY - 4 * HOUR, 3)]
)
def test_rollouts_do_not_become_a_swing_by_their_hour_or_their_number(pause, times):
    traffic = Traffic()
    traffic.run(max(DAY, pause + 5 * HOUR), canary(0.1))
    for _ in range(times):
        assert traffic.run(4 * HOUR, canary(1.0)) == ["drift fired"]
        assert traffic.run(pause, canary(0.1)) == ["drift resolved"]


def test_another_version_at_the_same_hour_each_day_is_no_swing():
    traffic, versions = Traffic(), ["a", "b", "c", "d"]
    canaries = {"old": (0.8, 0.03)} | dict.fromkeys(versions, (0.05, 0.3))
    for version in versions:
        traffic.run(20 * HOUR, canaries)
        assert traffic.run(4 * HOUR, {"old": (0.1, 0.03), version: (0.9, 0.3)}) == ["drift fired"]


def test_one_values_swing_does_not_excuse_anothers_promotion():
    def mix(hour, new):
        hard = 0.25 + 0.2 * np.sin(2 * np.pi * hour / 24)
        return {"easy": (1 - hard - new, 0.02), "hard": (hard, 0.3), "new": (new, 0.3)}

    traffic = Traffic()
    assert [event for hour in range(5 * 24 + 14) for event in traffic.run(HOUR, mix(hour, 0.05))] == []
    # The rate goes no higher than it does every day, and is back before the next peak.
    promoted = {"easy": (0.5, 0.02), "hard": (0.05, 0.3), "new": (0.45, 0.3)}
    assert traffic.run(6 * HOUR, promoted) == ["drift fired"]


def test_a_usual_swing_is_allowed_its_whole_height():
    traffic = Traffic()
    for hour in range(3 * 24):
        hard = 0.25 + 0.2 * np.sin(2 * np.pi * hour / 24)
        traffic.run(HOUR, {"easy": (1 - hard, 0.02), "hard": (hard, 0.14)})
    baseline = traffic.detector.drift.baseline
    assert baseline.swings["model"].ceiling * baseline.learned.rate == pytest.approx(0.074, rel=0.12)
    assert baseline.wander.variance > 0.08**2  # three calm days prove little


def test_two_hard_values_may_swing_at_different_hours():
    traffic, events = Traffic(), []
    for hour in range(6 * 24):
        east, west = (0.2 + 0.18 * np.sin(2 * np.pi * (hour - late) / 24) for late in (0, 7))
        events += traffic.run(
            HOUR, {"easy": (1 - east - west, 0.02), "east": (east, 0.2), "west": (west, 0.15)}
        )
    assert events == []


@pytest.mark.parametrize("field", ["attributes.service.version", "model"])
def test_a_first_day_rollout_shaped_like_a_wave_fires_as_it_does_with_no_field(field):
    wave = 0.3 - 0.2 * np.cos(np.linspace(0, 2 * np.pi, DAY // STEP))
    unsegmented = minutes_to_fire(Traffic(fields=()), wave, 0.5)
    assert minutes_to_fire(Traffic(fields=(field,)), wave, 0.5) <= unsegmented < np.inf


def first_rollout(rng):
    """The bad value's share at each step: a ramp, stages or a wave, which may be undone."""
    low, high = rng.uniform(0.02, 0.2), rng.uniform(0.3, 0.9)
    rise = np.linspace(0, 1, rng.integers(1, 18 * HOUR // STEP) + 1)[1:]
    rise = [rise, np.ceil(rise * 3) / 3, (1 - np.cos(np.pi * rise)) / 2][rng.integers(3)]
    top = np.ones(rng.integers(0, 6 * HOUR // STEP))
    after = rise[::-1] if rng.random() < 0.5 else np.ones(6 * HOUR // STEP)
    before = np.zeros(rng.integers(1, 30 * HOUR // STEP))
    return low + (high - low) * np.concatenate([before, rise, top, after])


def named_and_unnamed(seed):
    rng = np.random.default_rng(seed)
    shares, rate = first_rollout(rng), rng.uniform(0.15, 0.6)
    named = ("region", "model")[rng.integers(2) :]
    return [minutes_to_fire(Traffic(seed, fields), shares, rate) for fields in (named, ())]


def test_a_mix_with_no_history_hides_nothing():
    named, unnamed = np.array([named_and_unnamed(seed) for seed in range(40)]).T
    assert np.isfinite(unnamed).sum() >= 30
    assert np.all(named <= unnamed + STEP)


@pytest.mark.parametrize(
    ("hours", "again_after"), [(3, DAY), (7, DAY), (12, DAY), (10, DAY + 14 * HOUR), (8, 2 * DAY)]
)
@pytest.mark.parametrize("start", [2 * HOUR, 6 * HOUR])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_one_earlier_rollout_excuses_no_other(share, start, hours, again_after):
    delays = []
    for fields in ("model",), ():
        traffic = Traffic(fields=fields)
        traffic.run(start, canary(0.05, 0.4))
        traffic.run(hours * HOUR, canary(0.3, 0.4))
        traffic.run(again_after - hours * HOUR, canary(0.05, 0.4))
        delays.append(minutes_to_fire(traffic, [share] * 36, 0.4))
    assert delays[0] <= delays[1] < np.inf


@pytest.mark.parametrize("rollback", [[0.17], [0.4, 0.3, 0.2, 0.1, 0.05]], ids=["in part", "by the hour"])
@pytest.mark.parametrize("seed", range(3))
def test_a_first_rollout_excuses_no_repeat_however_it_was_undone(seed, rollback):
    delays = []
    for fields in ("model",), ():
        traffic = Traffic(seed, fields)
        traffic.run(6 * HOUR, canary(0.05, 0.4))
        traffic.run(10 * HOUR, canary(0.5, 0.4))
        for share in rollback:
            traffic.run(HOUR, canary(share, 0.4))
        traffic.run(4 * HOUR, canary(rollback[-1], 0.4))
        traffic.run((10 - len(rollback)) * HOUR, canary(0.05, 0.4))
        delays.append(minutes_to_fire(traffic, [0.5] * 36, 0.4))
    assert delays[0] <= delays[1] + STEP < np.inf


def test_a_swing_that_has_always_kept_time_is_excused_only_at_that_time():
    traffic = Traffic()
    traffic.run(15 * HOUR, canary(0.1))
    days = [traffic.run(4 * HOUR, canary(1.0)) + traffic.run(20 * HOUR, canary(0.1)) for _ in range(3)]
    assert ["drift fired" in events for events in days] == [True, True, False]
    traffic.run(12 * HOUR, canary(0.1))
    assert traffic.run(8 * HOUR, canary(1.0)) == ["drift fired"]
    assert traffic.run(4 * DAY, canary(1.0)) == []


def test_a_mix_that_used_to_come_back_fires_when_it_stays():
    traffic = Traffic()
    traffic.run(2 * DAY, canary(0.1))
    for _ in range(12):  # so often that it is usual at any time
        events = traffic.run(3 * HOUR, canary(0.7)) + traffic.run(14 * HOUR, canary(0.1))
    assert events == []
    assert traffic.run(14 * HOUR, canary(0.7)) == ["drift fired"]


def test_promoting_a_version_that_breaks_the_judge_fires():
    traffic = Traffic()
    assert traffic.run(2 * DAY, canary(0.1), errors=True) == []
    assert traffic.run(HOUR, canary(1.0), errors=True) == ["missing fired"]


@pytest.mark.parametrize("first_hour", [0, 6, 12, 18])
def test_a_daily_swing_is_not_drift_but_going_far_past_it_is(first_hour):
    traffic, unnamed, events = Traffic(first_hour, ("region", "model")), Traffic(first_hour, ()), []
    for hour in range(first_hour, first_hour + 6 * 24):
        hard = 0.25 + 0.2 * np.sin(2 * np.pi * hour / 24)
        mix = {"easy": (1 - hard, 0.02), "hard": (hard, 0.2)}
        events.append(traffic.run(HOUR, mix))
        if hour < first_hour + 24:  # its first rise might be a rollout
            assert ("drift fired" in events[-1]) == ("drift fired" in unnamed.run(HOUR, mix))
    assert sum("drift fired" in each for each in events[24:]) <= 1  # and so might its second
    assert not any(events[54:])
    assert traffic.run(6 * HOUR, {"hard": (1.0, 0.2)}) == ["drift fired"]


def test_a_weekly_swing_is_learned_from_its_first_two_turns():
    traffic = Traffic()
    weeks = [traffic.run(6 * DAY, canary(0.1)) + traffic.run(DAY, canary(0.9)) for _ in range(4)]
    assert ["drift fired" in events for events in weeks] == [True, True, False, False]


def tenants(rate, others=0.05):
    return {"small": (0.02, rate)} | {f"t{number}": (0.07, others) for number in range(14)}


@pytest.fixture
def broken_tenant():
    traffic = Traffic()
    assert traffic.run(2 * DAY, tenants(0.05)) == []
    assert traffic.run(6 * HOUR, tenants(0.5)) == ["drift fired"]
    return traffic


def test_a_small_segment_is_heard_and_its_incident_gives_the_series_rates(broken_tenant):
    incident = broken_tenant.detector.incidents["drift"]
    assert (incident.before, incident.after) == pytest.approx((0.95, 0.941), abs=0.01)
    assert broken_tenant.run(DAY, tenants(0.5)) == []
    assert broken_tenant.run(12 * HOUR, tenants(0.05)) == ["drift resolved"]


def test_a_wider_fall_joins_a_segments_incident_which_outlasts_it(broken_tenant):
    assert broken_tenant.run(3 * HOUR, tenants(0.5, others=0.4)) == []
    assert broken_tenant.detector.incidents["drift"].present == pytest.approx(0.6, abs=0.04)
    assert broken_tenant.run(6 * HOUR, tenants(0.5)) == []
    assert broken_tenant.run(12 * HOUR, tenants(0.05)) == ["drift resolved"]


def test_a_segment_that_sleeps_for_a_night_has_not_recovered(broken_tenant):
    asleep = {f"t{number}": (1 / 14, 0.05) for number in range(14)}
    assert broken_tenant.run(12 * HOUR, asleep) + broken_tenant.run(6 * HOUR, tenants(0.5)) == []
    assert broken_tenant.run(2 * DAY, asleep) == ["drift resolved"]


def test_accepting_a_segment_leaves_the_others_watched(broken_tenant):
    broken_tenant.detector.accept_baseline(0)
    assert broken_tenant.run(DAY, tenants(0.5)) == []
    assert broken_tenant.run(3 * HOUR, tenants(0.5) | {"t3": (0.07, 0.5)}) == ["drift fired"]


def test_dropping_the_field_ends_its_segments_incident(broken_tenant):
    broken_tenant.fields = ()
    assert broken_tenant.run(HOUR, tenants(0.5)) == ["drift resolved"]


def test_an_even_fall_is_one_incident_and_ends_with_the_whole():
    traffic = Traffic()
    traffic.run(2 * DAY, tenants(0.05))
    assert traffic.run(3 * HOUR, tenants(0.2, 0.2)) + traffic.run(3 * HOUR, tenants(0.9, 0.9)) == [
        "drift fired"
    ]
    assert traffic.run(HOUR, tenants(0.05)) == ["drift resolved"]


@pytest.mark.parametrize("smoke_test", [False, True])
def test_a_bad_canary_fires_before_its_promotion_and_resolves_once_rolled_back(smoke_test):
    traffic = Traffic()
    traffic.run(STEP, canary(0.05 * smoke_test, 0.05))
    traffic.run(2 * DAY, canary(0.0))
    assert traffic.run(8 * HOUR, canary(0.1)) == ["drift fired"]
    assert traffic.run(4 * HOUR, canary(0.0)) == ["drift resolved"]


def test_naming_a_field_later_does_not_blame_a_segment_that_was_always_hard():
    traffic = Traffic(fields=())
    traffic.run(2 * DAY, canary(0.1))
    traffic.fields = ("model",)
    assert traffic.run(5 * DAY, canary(0.1)) == []
    assert traffic.run(DAY, canary(0.1, 0.5)) == ["drift fired"]


def test_a_lucky_first_hundred_does_not_make_a_segment_look_broken():
    traffic = Traffic()
    traffic.run(STEP, {"easy": (0.7, 0.0), "hard": (0.3, 0.0)})
    baseline = traffic.detector.drift.baseline
    window = WindowCounts(STEP, 2 * STEP, size=40, bad=14, expected=40 * baseline.pooled_rate)
    assert baseline.segment_margin("model", "hard", window) <= baseline.margin(window)


def test_one_user_cannot_page_for_a_small_segment():
    traffic = Traffic()
    traffic.run(2 * DAY, tenants(0.05))
    flood = {(("model", "small"),): evidence([(7, 1.0, 1)] * 50)}
    assert [traffic.detector.step(next(traffic.clock), flood) for _ in range(6)] == [[]] * 6
