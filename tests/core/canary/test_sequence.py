"""The test itself, on seeded verdicts, asked after every minute."""

import numpy as np
import pytest

from tracegrade.core.canary import sequence
from tracegrade.core.canary.decision import decide
from tracegrade.core.canary.evidence import ERROR, NO_CLUSTER, CanaryEvidence, Units
from tracegrade.core.canary.sequence import look
from tracegrade.core.pipeline.sharing import Shares

RATES = sequence.Test(0.03)


def verdicts(seed, rates, sessions=3000, length=1, share=0.3, minutes=300):
    """A session's verdicts all agree. `rates` and `share` may be functions of the minute."""
    rng = np.random.default_rng(seed)
    minute = np.sort(rng.integers(0, minutes, sessions))
    side = (rng.random(sessions) < (share(minute) if callable(share) else share)).astype(int)
    rate = rates(minute) if callable(rates) else np.array(rates)[side]
    failed = (rng.random(sessions) < rate).astype(int)
    cluster = np.arange(sessions) if length > 1 else np.full(sessions, NO_CLUSTER)
    columns = minute, side, np.ones(sessions), cluster, failed, failed.astype(float)
    return Units(*(np.repeat(column, length) for column in columns))


def ever(name, streams, test=RATES):
    return sum(getattr(look(CanaryEvidence.of_units(units), test), name).any() for units in streams)


@pytest.mark.parametrize("length", [1, 8])
def test_asking_all_the_time_keeps_both_errors_rare(length):
    assert ever("worse", (verdicts(seed, (0.05, 0.05), length=length) for seed in range(100))) <= 2
    assert ever("cleared", (verdicts(seed, (0.05, 0.08), length=length) for seed in range(100))) <= 5
    assert ever("worse", (verdicts(seed, (0.05, 0.15), length=length) for seed in range(20))) == 20


def test_a_growing_canary_is_not_blamed_for_trouble_that_both_sides_have_later():
    units = verdicts(
        1, lambda m: np.where(m < 150, 0.02, 0.3), 30_000, share=lambda m: np.where(m < 150, 0.05, 0.5)
    )
    assert units.value[units.side == 1].mean() > 2 * units.value[units.side == 0].mean()
    result = decide("g", CanaryEvidence.of_units(units), RATES)
    assert result.decision == "not_worse" and abs(result.difference) < 0.015


def test_failures_that_were_oversampled_on_one_side_weigh_less():
    units = verdicts(2, (0.05, 0.05), 40_000)
    chance = np.where((units.side == 1) & (units.outcome == 0), 0.25, 1)
    units = units._replace(weight=1 / chance).where(np.random.default_rng(3).random(len(chance)) < chance)
    result = decide("g", CanaryEvidence.of_units(units), RATES)
    assert result.decision == "not_worse" and result.candidate.value == pytest.approx(0.05, abs=0.006)


def test_one_users_burst_condemns_nothing_and_a_few_users_clear_nothing():
    burst = Units.of([(150, 1, 1, 7, 1, 1)] * 60)
    joined = Units(*map(np.concatenate, zip(verdicts(4, (0.05, 0.05)), burst, strict=True)))
    assert ever("worse", [joined]) == 0
    few = decide("g", CanaryEvidence.of_units(verdicts(5, (0, 0), sessions=40, length=500)), RATES)
    assert few.decision == "undecided" and "separate users or sessions" in few.reason


@pytest.mark.parametrize(
    ("rate", "side", "heavy_fails", "decision"),
    [
        (0.3, 0, 0, "worse"),
        (0.3, 1, 0, "worse"),
        (0.05, 0, 0, "not_worse"),
        (0.05, 1, 0, "not_worse"),
        (0.05, 1, 1, "undecided"),
        (0.15, 0, 1, "worse"),
    ],
)
def test_a_heavy_user_neither_decides_nor_keeps_the_others_from_it(rate, side, heavy_fails, decision):
    heavy = Units.of([(number % 300, side, 1, 10**6, heavy_fails, heavy_fails) for number in range(9000)])
    others = verdicts(8, (0.05, rate), sessions=6000, length=2)
    units = Units(*map(np.concatenate, zip(others, heavy, strict=True)))
    assert others.without_heavy_users() is None
    evidence = CanaryEvidence.of_units(units)._replace(
        tempered=CanaryEvidence.of_units(units.without_heavy_users())
    )
    assert decide("g", evidence, RATES).decision == decision


def test_a_sample_too_thin_to_show_who_sent_the_verdicts_decides_nothing():
    evidence = CanaryEvidence.of_units(verdicts(9, (0.05, 0), minutes=2))._replace(thinly_clustered=True)
    assert decide("g", evidence, RATES).decision == "not_worse"
    evidence.pairs.drawn[1] = 1
    assert decide("g", evidence, RATES).decision == "undecided"


def test_a_side_with_no_failures_yet_is_not_cleared_too_soon():
    cleared = decide("g", CanaryEvidence.of_units(verdicts(6, (0, 0))), RATES)
    assert cleared.decision == "not_worse" and 0.97**cleared.decided_after < 0.05


def test_errors_or_a_backlog_block_a_pass_even_when_both_sides_have_them():
    units = verdicts(7, (0.05, 0.05), 20_000)
    evidence = CanaryEvidence.of_units(units)
    assert decide("g", evidence, RATES).decision == "not_worse"
    broken = units._replace(outcome=np.where(np.arange(20_000) % 10, units.outcome, ERROR))
    evidence.sums.waiting[:, -1] += 1000
    for blocked in evidence, CanaryEvidence.of_units(broken):
        result = decide("g", blocked, RATES)
        assert result.decision == "undecided" and "errors, or wait for a judge" in result.reason


def test_the_evidence_said_to_be_needed_is_about_what_it_takes():
    foreseen, taken = [], []
    for seed in range(30):
        evidence = CanaryEvidence.of_units(verdicts(seed, (0.05, 0.05), 15_000))
        early = decide("g", evidence.until(15), RATES)
        foreseen.append(early.candidate.verdicts + (early.verdicts_needed or 0))
        taken.append(decide("g", evidence, RATES).decided_after)
    assert np.median(foreseen) == pytest.approx(np.median(taken), rel=0.5)


def test_skewed_numbers_of_equal_mean_are_seldom_called_worse():
    def latencies(seed, factor):
        units = verdicts(seed, (0, 0), share=0.1)
        value = np.random.default_rng([seed, 1]).lognormal(6, 1, len(units.side))
        return units._replace(value=value * np.where(units.side, factor, 1))

    numbers = sequence.Test(0.1, numbers=True)
    assert ever("worse", (latencies(seed, 1) for seed in range(100)), numbers) <= 2
    assert ever("cleared", (latencies(seed, 1.1) for seed in range(100)), numbers) <= 5
    assert ever("worse", (latencies(seed, 2) for seed in range(20)), numbers) == 20


def test_sharing_ends_when_one_side_stops():
    shares = Shares()
    assert {shares.multiplier(0, 0.1) for _ in range(50)} == {1}
    for number in range(5000):
        shares.multiplier(int(number % 10 == 0), 0.1)
    assert (shares.multiplier(0, 0.1), shares.multiplier(1, 0.1)) == pytest.approx((0.56, 5), rel=0.05)
    assert [shares.multiplier(0, 0.1) for _ in range(600)][-1] == 1
