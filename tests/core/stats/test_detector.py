from dataclasses import replace
from itertools import count

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.drift import PUBLIC, delay, events, fork, llmdrift_failures, pages, times
from bench.drift_streams import ALL_FOUR, Change, generate, plain_verdicts
from tracegrade.core.stats.drift.baseline import DAY
from tracegrade.core.stats.drift.detector import DriftDetector, MinuteEvidence
from tracegrade.core.stats.tally import OBSERVATION, OUTCOMES, Tally


def evidence(verdicts):
    """From `(cluster or None, weight, outcome)`."""
    tally, observations = Tally(), bytearray()
    for cluster, weight, outcome in verdicts:
        tally.add(OUTCOMES[outcome], weight)
        if cluster is not None:
            observations += OBSERVATION.pack(cluster * 2654435761 % 2**32, weight, outcome)
    return MinuteEvidence(tally, observations)


def cell(segment):
    return (("model", segment),) if segment else ()


class Series:
    """A detector and the random traffic that it is fed."""

    def __init__(self, per_minute=10, users=None, objective=None):
        self.detector, self.rng, self.clock = DriftDetector(), np.random.default_rng(7), count(30_000_000)
        self.per_minute, self.users, self.objective = per_minute, users, objective
        self.events = []

    def minutes(self, minutes, failing, errors=0.0, segment=""):
        chances = [1 - failing - errors, failing, 0, errors]
        for outcomes in self.rng.choice(4, (minutes, self.per_minute), p=chances).tolist():
            users = self.rng.integers(self.users or 1, size=self.per_minute).tolist()
            pairs = zip(users, outcomes, strict=True)
            verdicts = [(user if self.users else None, 1.0, outcome) for user, outcome in pairs]
            yield next(self.clock), {cell(segment): evidence(verdicts)}

    def feed(self, minutes):
        new = [event for minute in minutes for event in self.detector.step(*minute, self.objective)]
        self.events += new
        return [f"{event.kind} {event.change}" for event in new]

    def run(self, *arguments, **keywords):
        return self.feed(self.minutes(*arguments, **keywords))


@pytest.mark.parametrize("users", [None, 1, 10, 300])
@pytest.mark.parametrize("per_minute", [1, 10, 300])
def test_a_step_is_one_incident(per_minute, users):
    series, length = Series(per_minute, users), 1500 // per_minute
    assert series.run(length, 0.05) == []
    assert series.run(length, 0.3) == ["drift fired"]
    assert series.run(length, 0.05) == ["drift resolved"]


def test_an_incident_says_when_and_how_much():
    series = Series()

    def both(minutes, failing):
        for _ in range(minutes):
            (_, steady), (minute, changing) = (
                *series.minutes(1, 0.1, segment="steady"),
                *series.minutes(1, failing, segment="changing"),
            )
            yield minute, steady | changing

    series.feed(both(300, 0.02))
    assert series.feed(both(100, 0.3)) == ["drift fired"]
    incident = series.detector.incidents["drift"]
    assert incident.started == pytest.approx(30_000_600, abs=10)
    assert incident.fired == series.events[0].minute
    assert (incident.before, incident.after) == pytest.approx((0.94, 0.8), abs=0.02)


def test_a_new_segment_that_is_worse_is_drift():
    series = Series()
    series.run(300, 0.05, segment="old")
    assert series.run(100, 0.25, segment="new") == ["drift fired"]


@pytest.mark.parametrize("outcome", ["fail", "error"])
@pytest.mark.parametrize("burst", [8, 5000])
def test_one_user_cannot_page(outcome, burst):
    series = Series(users=10_000, objective=0.9)
    series.run(300, 0.05)
    flood = evidence((123_456, 1.0, OUTCOMES.index(outcome) if turn % 5 else 0) for turn in range(burst))
    assert (
        series.feed((minute, usual | {cell("flood"): flood}) for minute, usual in series.minutes(5, 0.05))
        == []
    )
    assert series.run(100, 0.05) == []


def test_oversampling_failures_is_not_drift():
    series = Series()

    def sampled(minutes, flagged_rate):
        for failed, luck in series.rng.random((minutes, 2, 200)):
            weights = np.where(failed < 0.05, 1 / flagged_rate, 20)
            kept = luck * weights < 1
            verdicts = zip(weights[kept].tolist(), (failed[kept] < 0.05).tolist(), strict=True)
            yield next(series.clock), {(): evidence((None, *verdict) for verdict in verdicts)}

    assert series.feed(sampled(300, 0.05)) + series.feed(sampled(300, 1.0)) == []
    assert series.detector.baseline_rate == pytest.approx(0.95, abs=0.01)


def test_a_few_failures_after_a_perfect_record_page_nobody():
    series = Series(per_minute=1000)
    series.run(30, 0)
    assert series.feed([(next(series.clock), {(): evidence([(None, 1.0, 1)] * 4)})]) == []
    assert series.run(1, 0.02) == ["drift fired"]


def test_the_objective_needs_no_warm_up_and_follows_the_configuration():
    series = Series(objective=0.95)
    assert series.run(5, 0.5) == ["objective fired"]
    assert series.detector.warming_up
    assert series.detector.incidents["objective"].before == pytest.approx(0.95)
    assert series.run(200, 0.08) == []
    assert series.run(300, 0.01) == ["objective resolved"]
    series.objective = 0.9999
    assert series.run(200, 0.01) == ["objective fired"]
    series.objective = None
    assert series.run(1, 0.01) == ["objective resolved"]


def test_missing_verdicts_fire_freeze_the_baseline_and_hold_incidents_open():
    series = Series()
    series.run(300, 0.05)
    assert series.run(30, 0.0, errors=0.4) == ["missing fired"]
    baseline = series.detector.baseline_rate
    assert series.run(500, 0.0, errors=0.4) == []
    assert series.detector.blind
    assert series.detector.baseline_rate == baseline
    assert series.run(100, 0.4, errors=0.4) == ["drift fired"]
    assert series.run(300, 0.0, errors=0.4) == []
    assert sorted(series.run(100, 0.05)) == ["drift resolved", "missing resolved"]


def test_a_judge_that_never_worked_fires_and_a_steady_share_of_errors_does_not():
    assert Series().run(30, 0, errors=1.0) == ["missing fired"]
    assert Series().run(500, 0.05, errors=0.2) == []


def test_accepting_a_baseline_ends_drift_and_watches_from_the_new_level():
    series = Series(objective=0.9)
    series.run(200, 0.05)
    series.run(200, 0.25)
    (event,) = series.detector.accept_baseline(30_000_400)
    assert (event.kind, event.change, list(series.detector.incidents)) == ("drift", "resolved", ["objective"])
    assert series.detector.baseline_rate == pytest.approx(0.75, abs=0.03)
    assert series.run(300, 0.25) == []
    assert series.run(100, 0.6) == ["drift fired"]


def test_a_stricter_rubric_is_not_drift_and_is_watched_at_once():
    series = Series()
    series.run(200, 0.02)
    series.detector = series.detector.successor(series.minutes(200, 0.2))
    assert not series.detector.warming_up
    assert series.run(100, 0.2) == []
    assert series.run(30, 0.6) == ["drift fired"]


@pytest.mark.parametrize("seeded", [True, False])
def test_an_incident_outlives_a_rubric_change_until_the_new_version_recovers(seeded):
    series = Series()
    series.run(200, 0.05)
    series.run(100, 0.3)
    started = series.detector.incidents["drift"].started
    series.clock = count(30_000_000)
    history = [*series.minutes(200, 0.1), *series.minutes(100, 0.5)]
    series.detector = series.detector.successor(history if seeded else [])
    assert series.run(300, 0.5) == []
    assert series.detector.incidents["drift"].started == started
    assert series.run(100, 0.1) == ["drift resolved"]


def test_a_rubric_that_breaks_the_judge_fires_and_its_repair_resolves():
    series = Series()
    series.run(50, 0.05)
    series.detector = series.detector.successor()
    assert series.run(20, 0.05, errors=0.3) == ["missing fired"]
    series.detector = series.detector.successor()
    assert series.run(30, 0.05) == ["missing resolved"]


def test_a_lasting_fix_becomes_the_baseline():
    series = Series(per_minute=20)
    series.clock = count(0, 30)
    assert series.run(14 * 48, 0.2) + series.run(4 * 48, 0.03) == []
    assert series.detector.baseline_rate == pytest.approx(0.97, abs=0.01)
    assert series.run(48, 0.15) == ["drift fired"]


def test_a_bot_with_200_traces_a_day_is_told_what_it_can_detect():
    series = Series(per_minute=1)
    series.clock = count(0, 7)
    series.run(50, 0.05)
    assert (series.detector.warming_up, series.detector.smallest_drop()) == (True, None)
    assert series.run(3000, 0.05) == []
    drop = series.detector.smallest_drop()
    assert 0.05 < drop < 0.15
    assert series.run(200, 0.05 + 1.5 * drop) == ["drift fired"]


def test_a_flood_of_sessions_is_sampled_into_a_small_state():
    traffic = replace(ALL_FOUR, per_minute=40_000)
    detector = DriftDetector()
    assert pages(detector, generate(traffic, 25, 1).between(15, 25)) == 0
    assert len(msgspec.msgpack.encode(detector)) < 40_000
    assert delay(detector, generate(traffic, 30, 1, times(4)).between(25, 30), 25) <= 4


def test_a_swing_that_was_excused_does_not_fire_once_its_hours_are_over():
    detector, calm = DriftDetector(), generate(ALL_FOUR, 5 * DAY, (555, 3, 46))
    assert pages(detector, calm.between(0, DAY)) == 1
    assert pages(detector, calm.between(DAY, 2 * DAY)) == 0


@pytest.fixture(scope="module")
def week_old():
    detector, calm = DriftDetector(), generate(ALL_FOUR, 12 * DAY, 5)
    assert pages(detector, calm.between(0, DAY)) == 1  # the mix's first rise, which might be a rollout
    assert pages(detector, calm.between(DAY, 2 * DAY)) == 1  # and its second, which might be a repeat
    assert pages(detector, calm.between(2 * DAY, 7 * DAY)) == 0
    return detector


@pytest.mark.parametrize(
    ("change", "kind", "within"),
    [
        (times(2), "drift", 600),
        (times(4), "drift", 60),
        (Change(factor=lambda minute: np.maximum(1, 2 * minute / (7 * DAY) - 1)), "drift", 4 * DAY),
        (Change(late_failures=lambda minute: np.full_like(minute, 0.15)), "drift", 300),
        (Change(errors=lambda minute: np.full_like(minute, 0.05)), "missing", 200),
    ],
    ids=["doubling", "quadrupling", "ramp", "late turns", "judge errors"],
)
def test_changes_are_caught_in_messy_traffic(week_old, change, kind, within):
    changed = generate(ALL_FOUR, 12 * DAY, 5, change).between(7 * DAY, 12 * DAY)
    assert delay(week_old, changed, 7 * DAY, kind) <= within


@pytest.mark.skipif(not (PUBLIC / "llmdrift").exists(), reason="needs the public data")
def test_gpt4_in_june_fires_and_in_march_does_not():
    rng = np.random.default_rng(1)
    march, june = llmdrift_failures("gpt-4-0314"), llmdrift_failures("gpt-4-0613")
    assert (sum(march), sum(june)) == (160, 498)
    (event,) = events(DriftDetector(), plain_verdicts([*rng.permutation(march), *rng.permutation(june)], 1))
    assert 1000 <= event.minute < 1150


verdict = st.tuples(st.none() | st.integers(0, 5), st.sampled_from([1.0, 3.3, 1e4]), st.integers(0, 3))
segments = st.dictionaries(st.sampled_from(["", "a"]), st.lists(verdict, max_size=3))
steps = st.tuples(
    st.sampled_from([-5, 0, 1, 400, 9000]),
    segments,
    st.sampled_from([1, 80]),
    st.sampled_from([None, 0.0, 0.9, 1.0]),
    st.sampled_from(["step", "step", "step", "accept", "succeed"]),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(steps, max_size=25))
def test_any_history_gives_alternating_events_and_survives_saving(history):
    detector, minute, firing = DriftDetector(), 100, set()
    for gap, verdicts, copies, objective, action in history:
        minute += gap
        feed = {cell(name): evidence(some * copies) for name, some in verdicts.items()}
        restored = fork(detector)
        happened = detector.step(minute, feed, objective)
        assert (restored.step(minute, feed, objective), restored) == (happened, detector)
        if action == "accept":
            happened += detector.accept_baseline(minute)
        elif action == "succeed":
            detector = detector.successor([(minute, feed)])
        for event in happened:
            assert (event.kind in firing) == (event.change == "resolved")
            assert 0 <= event.incident.after <= 1
            firing ^= {event.kind}
        assert set(detector.incidents) == firing
        assert 0 < (detector.smallest_drop() or 1) <= 1


@pytest.mark.parametrize("last", [0.9, 0.1])
def test_accepting_adopts_the_present_rate_not_the_incidents_average(last):
    series = Series(per_minute=30)
    series.run(300, 0.03)
    assert series.run(270, 0.2 if last > 0.5 else 0.6) + series.run(30, last) == ["drift fired"]
    assert series.detector.incidents["drift"].present == pytest.approx(1 - last, abs=0.03)
    series.detector.accept_baseline(0)
    assert series.detector.baseline_rate == pytest.approx(1 - last, abs=0.03)
    assert series.run(100, last) == []
