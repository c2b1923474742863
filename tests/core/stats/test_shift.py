import random
from copy import deepcopy

import msgspec
import pytest

from bench.shift import DAY, PAIRS, Mix
from tracegrade.core.pipeline.effects import Delta
from tracegrade.core.stats.measures import Measures
from tracegrade.core.stats.shift.alarm import Shift
from tracegrade.core.stats.shift.detector import ShiftDetector
from tracegrade.core.stats.tally import OBSERVATION


class Feed:
    def __init__(self, unrated=True):
        self.detector, self.minute, self.unrated = ShiftDetector(), 0, unrated
        self.chance = random.Random(5)

    def run(self, minutes, value, units=10, user=None):
        """Every shift that fired meanwhile."""
        shifts = set()
        for _ in range(minutes):
            self.minute += 1
            delta = Delta(measures=Measures(unrated=self.unrated))
            for _ in range(units):
                number = value(self.chance)
                delta.tally.add("unknown" if number is None else "pass", 1.0)
                delta.measures.add(number, None, 1.0)
                delta.observations += OBSERVATION.pack(user or self.chance.getrandbits(32), 1.0, 0)
            self.detector.step(self.minute, [delta])
            if firing := self.detector.grader.firing:
                shifts.add(firing.shift)
        self.detector = msgspec.msgpack.decode(msgspec.msgpack.encode(self.detector), type=ShiftDetector)
        return shifts


def latency(factor):
    return lambda chance: chance.lognormvariate(7, 0.4) * factor


@pytest.mark.parametrize(
    ("before", "after", "shifts"),
    [
        (latency(1), latency(0.5), {Shift("value", None, False)}),
        (lambda _: 100, lambda _: 150, {Shift("value", None, True)}),
        (lambda _: 0, lambda _: 1, {Shift("value", None, True)}),
        (lambda c: c.gauss(-5, 1), lambda c: c.gauss(-9, 1), {Shift("value", None, False)}),
        (latency(1), lambda _: None, {Shift("unknown", None, True)}),
        (lambda c: c.gauss(1000, 5), lambda c: c.gauss(1090, 5), set()),
        (latency(1), lambda c: 1e12 if c.random() < 0.002 else latency(1)(c), set()),
    ],
    ids=["faster", "constant", "from zero", "negative", "not recorded", "a trifle", "freaks"],
)
def test_what_fires_and_that_it_ends(before, after, shifts):
    feed = Feed()
    assert feed.run(200, before) == set()
    assert feed.run(60, after) == shifts
    feed.run(60, before)
    assert feed.detector.grader.firing is None


def test_neither_a_short_spike_nor_one_users_flood_fires():
    feed = Feed()
    feed.run(200, latency(1))
    assert feed.run(4, latency(5), units=500) | feed.run(30, latency(1)) == set()
    assert feed.run(40, latency(5), units=100, user=7) == set()


def test_an_accepted_level_is_usual_and_is_watched_in_turn():
    feed = Feed()
    feed.run(200, latency(1))
    assert feed.run(60, latency(2))
    feed.detector.grader.accept()
    assert feed.run(200, latency(2)) == set()
    assert feed.run(60, latency(4))


@pytest.fixture(scope="module")
def calm():
    mix = Mix(seed=2)
    assert mix.run(2 * DAY, ()) == []
    return mix


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_each_cause_fires_once_and_ends_on_its_own(calm, first, second):
    mix = deepcopy(calm)
    assert len(deepcopy(mix).run(360, [first], ramp=120)) == 1
    assert len(mix.run(360, [first])) == 1
    firing = mix.firings()
    assert len(mix.run(240, [first, second])) == bool(second)
    mix.detector = msgspec.msgpack.decode(msgspec.msgpack.encode(mix.detector), type=ShiftDetector)
    assert (mix.run(240, [first]), mix.firings()) == ([], firing)
    assert (mix.run(240, ()), mix.firings()) == ([], set())


def test_a_judges_scores_fire_when_passes_get_weaker_but_not_when_more_fail():
    def scores(failing, passing):
        return lambda chance: 0.1 if chance.random() < failing else chance.gauss(passing, 0.03)

    feed = Feed(unrated=False)
    assert feed.run(200, scores(0.05, 0.9)) | feed.run(60, scores(0.4, 0.9)) == set()
    assert feed.run(60, scores(0.05, 0.7)) == {Shift("score", None, False)}
