"""Dimensions, numbers, labels, kept units and profiles, from the pipeline to the read functions."""

import random
import time
from datetime import UTC, datetime

import pytest

from tests.features.monitoring.support import (
    CONFIG,
    NOW,
    Scrape,
    fold_deltas,
    ingest_rows,
    judged_config,
    post,
)
from tracegrade.adapters.store.buckets import window_aggregates
from tracegrade.adapters.store.deltas import append_deltas
from tracegrade.adapters.store.profiles import expire_profiles, profiled_verdicts
from tracegrade.adapters.store.verdict_search import VerdictCursor, VerdictFilter, find_verdicts
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline import blocks
from tracegrade.core.pipeline.effects import Deltas, SeriesAttribution
from tracegrade.core.stats.intervals import wilson
from tracegrade.features.monitoring import fold
from tracegrade.features.monitoring import watch as watching
from tracegrade.features.monitoring.history import load_history
from tracegrade.features.monitoring.rates import load_series

TWO_FIELDS = CONFIG.replace("segment_by: model", "segment_by: [model, attributes.tenant]")


def rows(count, prefix="t"):
    """Only model `b` fails, and only for tenant `x`."""
    return [
        {
            "trace_id": f"{prefix}{n}",
            "model": "ab"[n % 2],
            "attributes": {"tenant": "xyz"[n % 3], "locale": "de"},
            "input": "Hello",
            "output": f"Answer {n}{' WRONG' * (n % 6 == 3)}",
        }
        for n in range(count)
    ]


async def test_each_field_and_pair_is_reported(make_runtime, tmp_path):
    runtime = await make_runtime(TWO_FIELDS)
    await ingest_rows(runtime, tmp_path, rows(60), own_time=False)
    [series] = await load_series(runtime)
    assert {name: one.failed for name, one in series.segments.items()} == {"a": 0, "b": 10}
    assert series.dimensions["attributes.tenant"]["x"].pass_rate == 0.5
    [aggregate] = (await window_aggregates(runtime.db, {"support": NOW})).values()
    pairs = aggregate.by("model", "attributes.tenant")
    assert {pair: part.tally.failed for pair, part in pairs.items() if part.tally.failed} == {("b", "x"): 10}
    history = await load_history(runtime, "support", "polite", part={"attributes.tenant": "x"})
    assert [point.pass_rate for point in history.points] == [0.5]
    scrape = await Scrape.of(runtime)
    assert scrape.value("segment_pass_rate", segment="a") == 1
    assert scrape.value("segment_pass_rate", field="attributes.tenant", segment="x") == 0.5


async def test_changing_the_field_does_not_mix_values(make_runtime, tmp_path):
    await ingest_rows(await make_runtime(CONFIG), tmp_path, rows(6), own_time=False)
    runtime = await make_runtime(CONFIG.replace("segment_by: model", "segment_by: attributes.tenant"))
    await ingest_rows(runtime, tmp_path, rows(6, "u"), own_time=False)
    [series] = await load_series(runtime)
    assert (series.seen, list(series.segments)) == (12, ["x", "y", "z"])


@pytest.mark.parametrize(
    ("fields", "why"), [("[model, model]", "twice"), ("[model, input]", "metric labels")]
)
async def test_bad_fields_are_refused(make_runtime, fields, why):
    with pytest.raises(BadInput, match=why):
        await make_runtime(CONFIG.replace("segment_by: model", f"segment_by: {fields}"))


@pytest.mark.parametrize("folded", [False, True])
async def test_numbers_and_labels_are_weighted_and_enter_no_pass_rate(runtime, folded):
    deltas = Deltas()
    for minute, model, weight, value, label in [
        (NOW, "a", 9, 100, "stop"),
        (NOW - 90, "b", 1, 1100, "length"),
    ]:
        attribution = SeriesAttribution(
            monitor="support",
            grader="polite",
            grader_version=runtime.graders["polite"].version,
            policy_version="p",
            time=minute * 60,
            dimensions=(("model", model),),
            weight=weight,
            rated=False,
        )
        deltas.post(attribution, Verdict("pass", value=value, label=label))
    await append_deltas(runtime.db, deltas)
    if folded:
        await fold_deltas(runtime.db)
    [series] = await load_series(runtime)
    assert await runtime.db.fetchval("SELECT count(*) FROM series_deltas") == (
        not folded
    )  # reads do not write
    assert (series.pass_rate, series.interval, series.state) == (None, None, "pass")
    assert (series.values.mean, series.values.p50, series.values.p95) == pytest.approx((200, 100, 1100), 0.01)
    assert series.shares == {"stop": 0.9, "length": 0.1}
    assert (series.segments["b"].values.mean, series.segments["b"].pass_rate) == (1100, None)
    for days in (1, 5, 300):  # from minute, hour and day buckets
        [aggregate] = (
            await window_aggregates(runtime.db, {"support": NOW - days * 1440}, NOW + days**2)
        ).values()
        assert aggregate.total().measures.numbers.mean == 200


async def test_a_period_holds_exactly_its_minutes(runtime):
    chance = random.Random(5)
    minutes = chance.sample(range(NOW - 4000, NOW), 300)
    await post(runtime, minutes, {"pass": 1})
    await fold_deltas(runtime.db)
    for _ in range(20):
        since, until = sorted(chance.sample(minutes, 2))
        [found] = (await window_aggregates(runtime.db, {"support": since}, until)).values()
        assert found.total().tally.passed == sum(since <= minute < until for minute in minutes)


async def test_writers_that_outrun_the_fold_do_not_starve_the_detector(runtime, monkeypatch):
    async def fold_while_more_arrives(db):
        await fold.fold_oldest(db)
        for _ in range(2):
            await post(runtime, [NOW + 5], {"pass": 1})

    monkeypatch.setattr(fold, "_ROUND_BYTES", 1)
    monkeypatch.setattr(watching, "fold_oldest", fold_while_more_arrives)
    for start in range(NOW - 400, NOW - 100, 100):
        await post(runtime, range(start, start + 100), {"pass": 19, "fail": 1})
    await watching.watch(runtime)
    assert not (await load_series(runtime))[0].warming_up
    assert await runtime.db.fetchval("SELECT count(*) FROM series_deltas") == 6


async def test_kept_failures_describe_the_traffic(runtime, tmp_path):
    """A quarter of the traffic asks one thing and starts to fail; the rest varies, and fails 5%."""
    chance, start, per_minute = random.Random(11), NOW - 30, 600

    def record(number):
        refund, minute = chance.random() < 0.25, number // per_minute
        fails = minute >= 10 if refund else chance.random() < 0.05
        return {
            "trace_id": f"t{number}",
            "time": datetime.fromtimestamp(start * 60 + number * 60 / per_minute, UTC).isoformat(),
            "model": "refund" if refund else "other",
            "input": "I want a refund" if refund else "".join(chance.choices("abcdefgh", k=12)),
            "output": "WRONG" if fails else "Fine",
        }

    records = [record(number) for number in range(25 * per_minute)]
    await ingest_rows(runtime, tmp_path, records)
    since = datetime.fromtimestamp((start + 10) * 60, UTC)
    kept = await find_verdicts(runtime.db, VerdictFilter(verdict="fail", since=since), 10_000)
    failures = [row for row in records[10 * per_minute :] if row["output"] == "WRONG"]
    weights = [(one.segment, 1 / one.keep_chance) for one in kept if one.keep_chance]
    total = sum(weight for _, weight in weights)
    assert len(weights) < len(kept) < len(failures)  # some were added for variety, and not all were kept
    assert total == pytest.approx(len(failures), rel=0.06)
    assert sum(weight for name, weight in weights if name == "refund") / total == pytest.approx(
        sum(row["model"] == "refund" for row in failures) / len(failures), abs=0.03
    )
    assert sum(one.segment == "refund" for one in kept[:200]) > 140

    drawn = await profiled_verdicts(runtime.db, "support", since.timestamp(), time.time())
    assert len(drawn) < 15 * 80
    assert sum(one.weight for one in drawn) == pytest.approx(15 * per_minute, rel=0.1)


async def test_pages_of_verdicts_are_stable_while_more_arrive(make_runtime, tmp_path):
    runtime = await make_runtime(TWO_FIELDS)
    await ingest_rows(runtime, tmp_path, rows(60), own_time=False)
    wanted = VerdictFilter(monitor="support", grader="polite", dimensions={"attributes.tenant": ["x"]})
    found = await find_verdicts(runtime.db, wanted, 7)
    await ingest_rows(runtime, tmp_path, rows(12, "u"), own_time=False)
    while page := await find_verdicts(runtime.db, wanted, 7, VerdictCursor.of(found[-1])):
        found += page
    assert sorted(one.unit_id for one in found) == sorted(f"t{n}" for n in range(0, 60, 3))


async def test_late_judge_verdicts_join_the_profiles_and_expire(make_runtime, model_server, tmp_path):
    runtime = await make_runtime(judged_config(model_server, "sampling: {rate: 0.5}"))
    await ingest_rows(runtime, tmp_path, rows(60), own_time=False)
    judged = await profiled_verdicts(runtime.db, "support", 0, time.time() + 60, "good")
    series = next(one for one in await load_series(runtime) if one.grader == "good")
    assert (len(judged), {one.weight for one in judged}) == (series.sampled, {2})
    assert sum(one.verdict == "fail" for one in judged) == series.failed > 0
    assert series.values.mean == pytest.approx(sum(one.number for one in judged) / len(judged))
    assert sum(one.attributes["attributes.locale"] == "de" for one in judged) >= len(judged) - 2
    await expire_profiles(runtime.db, time.time() + 7200)
    assert await profiled_verdicts(runtime.db, "support", 0, time.time() + 60) == []


async def post_users(runtime, model, users, turns, minute=NOW):
    """Every fifth user fails throughout."""
    deltas, chance = Deltas(), random.Random(f"{model}{NOW - minute}")
    version = runtime.graders["polite"].version
    for user in range(users):
        attribution = SeriesAttribution(
            monitor="support",
            grader="polite",
            grader_version=version,
            policy_version="p",
            time=minute * 60,
            dimensions=(("model", model), ("attributes.tenant", "xy"[user % 2])),
            cluster=chance.getrandbits(32),
        )
        for _ in range(turns):
            deltas.post(attribution, Verdict("pass" if user % 5 else "fail"))
    await append_deltas(runtime.db, deltas)


@pytest.mark.parametrize("folded", [False, True])
async def test_a_segments_interval_rests_on_its_own_users(make_runtime, folded):
    runtime = await make_runtime(TWO_FIELDS)
    for minute in NOW - 1, NOW:
        await post_users(runtime, "few", 5, 100, minute)
        await post_users(runtime, "many", 500, 1, minute)
    if folded:
        await fold_deltas(runtime.db)
    [series] = await load_series(runtime)
    for model, users in ("few", 10), ("many", 1000):
        low, high = wilson(0.8 * users, users)
        history = await load_history(runtime, "support", "polite", 7200, model, max_points=1)
        shown = series.segments[model].interval
        assert high - low < shown[1] - shown[0] < 1.7 * (high - low)
        assert (history.points[-1].design_effect > 10) == (model == "few")
    assert series.dimensions["attributes.tenant"]["x"].design_effect > 20


async def test_segments_stored_without_their_own_users_take_the_series_design_effect(
    make_runtime, monkeypatch
):
    runtime = await make_runtime(TWO_FIELDS)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(blocks, "summarise_cells", lambda _: b"")
        await post_users(runtime, "few", 10, 100, NOW - 1)
        await fold_deltas(runtime.db)
    await post_users(runtime, "many", 500, 1)
    [series] = await load_series(runtime)
    assert series.segments["few"].design_effect == pytest.approx(series.design_effect)
    assert series.design_effect > 20
