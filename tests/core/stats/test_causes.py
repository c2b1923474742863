import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracegrade.core.stats.causes.search import find_cause
from tracegrade.core.stats.causes.units import Unit

DAY = 86400


def usual(attributes):
    return 0.14 if attributes["model"] == "small" else 0.02


def period(seed, size, start, rate=usual, small=0.25, more=lambda rng: {}, outcome=None):
    """Over a day, in sessions of two."""
    rng, units = np.random.default_rng([seed, start]), []
    for session, (model, locale, tenant) in enumerate(rng.random((size // 2, 3)).tolist()):
        attributes = {
            "model": "small" if model < small else "large",
            "locale": ["en", "de", "fr"][int(locale * 3)],
            "tenant": f"t{int(tenant * 20)}",
        } | more(rng)
        for _ in range(2):
            value = outcome(rng, attributes) if outcome else float(rng.random() < rate(attributes))
            units.append(Unit(attributes, value, 1.0, start + session, start + 2 * session * DAY / size))
    return units


@pytest.fixture(scope="module")
def before():
    return period(0, 6000, 0)


def raised(part, to):
    return lambda attributes: to if part.items() <= attributes.items() else usual(attributes)


@pytest.mark.parametrize(
    "part",
    [{"tenant": "t3"}, {"locale": "de"}, {"model": "large"}, {"locale": "de", "model": "small"}],
    ids=str,
)
def test_a_planted_part_is_named_with_its_rates(before, part):
    found = find_cause(before, period(1, 3000, DAY, raised(part, 0.6)))
    assert (found.cause, found.new_values) == (part, [])
    assert found.after == pytest.approx(0.6, abs=0.1)
    assert found.before < 0.2
    assert found.share_of_change > 0.8


@pytest.mark.parametrize(("failing", "cause"), [(0, {"locale": "de", "model": "a"}), (2, {"locale": "de"})])
def test_a_few_units_decide_between_a_value_and_most_of_it(failing, cause):
    def units(locale, model, size, failed):
        return [Unit({"locale": locale, "model": model}, float(number < failed)) for number in range(size)]

    before = [unit for locale in ("de", "en") for model in "ab" for unit in units(locale, model, 1000, 50)]
    after = units("en", "a", 200, 10) + units("en", "b", 200, 10) + units("de", "a", 50, 15)
    assert find_cause(before, after + units("de", "b", 6, failing)).cause == cause


@pytest.mark.parametrize("small", [0.25, 0.4])
@pytest.mark.parametrize(
    "fall",
    [lambda a: 3 * usual(a), lambda a: usual(a) + 0.15, lambda a: 0.4, lambda a: 1.0],
    ids=["multiplied", "added", "levelled", "total"],
)
def test_an_even_fall_names_nothing(before, fall, small):
    assert [find_cause(before, period(seed, 1500, DAY, fall, small)).cause for seed in range(3)] == [None] * 3


def test_one_users_flood_is_not_its_tenants_fault(before):
    after = period(1, 1500, DAY, lambda a: 2 * usual(a))
    assert find_cause(before, after + [after[0]._replace(outcome=1.0, cluster=7)] * 400).cause is None


def test_a_segment_that_was_always_bad_is_the_cause_when_it_takes_over(before):
    found = find_cause(before, period(1, 1500, DAY, small=1.0))
    assert (found.cause, found.share_of_traffic) == ({"model": "small"}, 1.0)
    had = sum(unit.weight for unit in before if unit.attributes["model"] == "small")
    assert found.grew_from == pytest.approx(had / sum(unit.weight for unit in before))


@pytest.mark.parametrize("share", [0.2, 1.0])
def test_a_new_value_is_reported_and_blamed_only_if_it_is_worse(share):
    before = period(0, 4000, 0, more=lambda rng: {"version": "1"})

    def versions(rng):
        return {"version": "2" if rng.random() < share else "1"}

    bad = find_cause(
        before, period(1, 2000, DAY, lambda a: usual(a) * 5 ** (a["version"] == "2"), more=versions)
    )
    assert (bad.cause, bad.before, bad.new_values) == ({"version": "2"}, None, [("version", "2")])
    harmless = find_cause(before, period(1, 2000, DAY, raised({"locale": "de"}, 0.5), more=versions))
    assert (harmless.cause, harmless.new_values) == ({"locale": "de"}, [("version", "2")])


def test_a_value_from_a_young_series_first_minutes_is_not_new():
    def unit(number):
        ending = "tools" if number % 4 == 0 and number >= 40 else "stop"
        return Unit({"ending": ending}, float(number % 19 == 0), time=3.0 * number)

    assert find_cause([*map(unit, range(1800))], [*map(unit, range(1800, 2400))]).new_values == []


@pytest.mark.parametrize(("others_failing", "cause"), [(5, {"version": "2"}), (15, None)])
def test_a_small_segment_that_raised_the_alert_is_named_unless_the_rest_fell_too(others_failing, cause):
    def units(version, size, failing):
        return [Unit({"version": version}, float(number < failing)) for number in range(size)]

    before, after = units("1", 4000, 200), units("1", 100, others_failing) + units("2", 20, 4)
    assert find_cause(before, after).cause is None
    assert find_cause(before, after, alerted=[("version", "2")]).cause == cause


def test_oversampled_failures_count_by_their_weight(before):
    after = period(1, 3000, DAY, lambda a: 2 * usual(a))
    boosted = [
        copy
        for unit in after
        for copy in (
            [unit._replace(weight=0.1)] * 10 if unit.outcome and "t3" in unit.attributes.values() else [unit]
        )
    ]
    assert find_cause(before, boosted).cause is None


def test_of_two_names_for_one_part_the_configured_one_is_given(before):
    def twinned(units):
        return [
            unit._replace(attributes=unit.attributes | {"a": unit.attributes["tenant"]}) for unit in units
        ]

    after = period(1, 3000, DAY, raised({"tenant": "t3"}, 0.6))
    assert find_cause(twinned(before), twinned(after), preferred=["tenant"]).cause == {"tenant": "t3"}


@pytest.mark.parametrize(("factor", "part"), [(3, {"locale": "de"}), (0.3, {"tenant": "t3"}), (3, {})])
def test_numbers_that_moved_either_way(factor, part):
    def latency(factor):
        def draw(rng, attributes):
            slow = (2 if attributes["model"] == "large" else 1) * rng.lognormal(6, 0.5)
            return slow * (factor if part.items() <= attributes.items() else 1)

        return draw

    before, after = period(0, 3000, 0, outcome=latency(1)), period(1, 2000, DAY, outcome=latency(factor))
    found = find_cause(before, after, numbers=True, falling=factor < 1)
    assert found.cause == (part or None)
    if part:
        assert found.after / found.before == pytest.approx(factor, rel=0.2)


def test_a_label_that_became_rare_in_one_part():
    before = period(0, 3000, 0, lambda a: 0.4)
    after = period(1, 2000, DAY, lambda a: 0.05 if a["locale"] == "fr" else 0.4)
    assert find_cause(before, after, falling=True).cause == {"locale": "fr"}


def test_with_no_past_it_takes_a_target():
    after = period(1, 2000, DAY)
    assert find_cause([], after).cause is None
    assert find_cause([], after, usual=0.03).cause == {"model": "small"}


units = st.lists(
    st.builds(
        Unit,
        st.dictionaries(st.sampled_from("abc"), st.sampled_from("xy")),
        st.sampled_from([0.0, 1.0]),
        st.sampled_from([1.0, 1e4]),
        st.none() | st.integers(0, 3),
        st.sampled_from([0.0, 1e5, 1e6]),
        st.sampled_from([0.1, 1.0, 500.0]),
    ),
    max_size=12,
)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=80)
@given(units, units, st.booleans(), st.booleans(), st.sampled_from([None, 0.0, 0.5, 1.0]))
def test_any_units_give_a_sound_finding(before, after, numbers, falling, target):
    found = find_cause(before, after, numbers=numbers, falling=falling, usual=target)
    assert 0 <= found.share_of_change <= 1
    if found.cause:
        assert any(found.cause.items() <= unit.attributes.items() for unit in after)
        assert 0 <= found.after <= 1 + 1e-9
