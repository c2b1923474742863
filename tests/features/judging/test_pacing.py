"""The budget controller, driven by a model of the traffic."""

from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from tracegrade.adapters.store.budget import Activity
from tracegrade.core.config.budget import BudgetConfig
from tracegrade.features.judging.pacing import DAY, MIN_FACTOR, advance

COST = 0.0001
STEP = 30
HOUR = 3600


def simulate(loads, days=1, **limits):
    """A load gives a monitor's demand at a time, in budgets a day. Returns factors and the last spend."""
    budget = BudgetConfig(usd_per_day=20, **limits)
    paces, totals, owed, spent, factors = {}, {}, Counter(), Counter(), defaultdict(list)
    for now in range(0, days * DAY, STEP):
        if now % DAY == 0:
            spent.clear()
        paces = advance(paces, loads, budget, spent, totals, now, STEP)
        for name, load in loads.items():
            factors[name].append(paces[name].factor)
            owed[name] += load(now) * 20 / COST / DAY * STEP * paces[name].factor
            jobs = int(owed[name])
            spent[name] += (jobs - totals.get(name, Activity()).arrived) * COST
            totals[name] = Activity(usd=jobs * COST, calls=jobs, graded=jobs, arrived=jobs)
    return factors, spent


@pytest.mark.parametrize(
    "load",
    [lambda now: 0.9, lambda now: 0.45 * DAY / 60 * (now < 60), lambda now: 1.4 * (9 <= now / HOUR < 17)],
    ids=["steady at 90%", "45% in one minute", "47% in office hours"],
)
def test_traffic_well_inside_the_budget_is_left_alone(load):
    factors, _ = simulate({"a": load})
    assert set(factors["a"]) == {1.0}


@pytest.mark.parametrize("times", [3, 10, 100])
@pytest.mark.parametrize("hour", [0, 9, 20])
def test_a_spike_is_paced_to_the_end_of_the_day(times, hour):
    factors, spent = simulate({"a": lambda now: 0.8 * (times if now >= hour * HOUR else 1)})
    assert 0.97 * 20 < spent["a"] <= 20
    assert min(factors["a"]) > MIN_FACTOR


def test_the_factor_falls_smoothly_and_recovers():
    factors, _ = simulate({"a": lambda now: 6 if 4 <= now / HOUR < 8 else 0.1})
    assert min(factors["a"]) < 0.2
    assert min(after / before for before, after in pairwise(factors["a"])) > 0.95
    assert factors["a"][-1] == 1


def test_a_lasting_overload_is_spread_evenly_from_its_second_day():
    factors, _ = simulate({"a": lambda now: 10}, days=2)
    second_day = factors["a"][DAY // STEP :]
    assert 0.04 < min(second_day) <= max(second_day) < 0.11


def test_a_reserve_shields_a_monitor_from_anothers_flood():
    loads = {"quiet": lambda now: 0.2, "flood": lambda now: 20}
    shared, _ = simulate(loads)
    shielded, spent = simulate(loads, reserve={"quiet": 0.25})
    assert min(shared["quiet"]) < 0.1
    assert set(shielded["quiet"]) == {1.0}
    assert spent["flood"] == pytest.approx(15, rel=0.01)


def test_sampling_settles_under_the_call_rate():
    calls_a_minute = 0.4 * 20 / COST / 1440
    factors, _ = simulate({"a": lambda now: 0.4}, calls_per_minute=calls_a_minute / 4)
    assert factors["a"][-1] == pytest.approx(0.9 / 4, rel=0.03)


@pytest.mark.parametrize(("usd_per_day", "later"), [(100, 5), (20, DAY)], ids=["raised", "next day"])
def test_more_money_ends_the_pressure_at_once(usd_per_day, later):
    totals = {"a": Activity(usd=20, calls=200_000, graded=200_000, arrived=200_000)}
    paces = advance({}, ["a"], BudgetConfig(usd_per_day=20), {"a": 20}, totals, HOUR, STEP)
    assert paces["a"].factor == MIN_FACTOR
    spent = {"a": 20 * (later < DAY)}
    paces = advance(paces, ["a"], BudgetConfig(usd_per_day=usd_per_day), spent, totals, HOUR + later, later)
    assert paces["a"].factor == 1
