"""Numbers, labels and tool use, from traces to their reports and alerts."""

import json
import random
from xml.etree import ElementTree

import pytest

from tests.features.monitoring.support import NOW, Scrape, ingest_rows, traffic, write_lines
from tests.features.monitoring.test_alerts import backtest_of, incidents
from tests.support.model_server import Reply
from tests.support.service import Service
from tracegrade.adapters.store.incidents import find_incidents
from tracegrade.core.actor import Actor
from tracegrade.core.stats.shift.alarm import Shift
from tracegrade.features.monitoring.rates import load_series
from tracegrade.features.monitoring.watch import accept_baseline

CONFIG = """
graders:
  latency: {type: measure, of: duration_ms}
  ending: {type: category, of: attributes.finish}
  rare: {type: measure, of: attributes.hits}
monitors:
  support: {graders: [latency, ending, rare], segment_by: model, objective: 0.9}
"""
CALM, CHANGED = 200, 60  # minutes


def rows(change=lambda row, chance: None, after=0):
    """German traffic changes for a while. Most traces have no `hits`."""
    chance, minutes = random.Random(3), CALM + CHANGED + after
    for number, row in enumerate(traffic(NOW - minutes - 2, [0.05] * minutes)):
        finish = "length" if chance.random() < 0.02 else "stop"
        row["attributes"] = {"locale": ["en", "de", "fr"][number % 3], "finish": finish}
        row["attributes"] |= {"hits": 3} if number % 5 == 0 else {}
        row["duration_ms"] = chance.lognormvariate(7, 0.3)
        row["tool_calls"] = [{"name": name} for name in ("search", "refund") if chance.random() < 0.5]
        if CALM <= number // 10 < CALM + CHANGED:
            change(row, chance)
        yield row


def slow(row, chance):
    row["duration_ms"] *= 3 if row["attributes"]["locale"] == "de" else 1


def cut_short(row, chance):
    if row["attributes"]["locale"] == "de" and chance.random() < 0.6:
        row["attributes"]["finish"] = "length"


def looping(row, chance):
    if row["attributes"]["locale"] == "de":
        row["tool_calls"] *= 10


def no_refunds(row, chance):
    row["tool_calls"] = [call for call in row["tool_calls"] if call["name"] != "refund"]


async def alerting(runtime):
    return {each.labels["incident"] for each in (await Scrape.of(runtime)).find("shift_firing") if each.value}


async def test_numbers_and_labels_are_reported_with_no_pass_rate_and_no_alert(make_runtime, tmp_path):
    runtime, calm = await make_runtime(CONFIG), list(rows())
    await ingest_rows(runtime, tmp_path, calm)
    assert await incidents(runtime) == []
    latency, ending, rare = series = await load_series(runtime)
    assert {(one.state, one.pass_rate, one.objective) for one in series} == {("pass", None, None)}
    times = sorted(row["duration_ms"] for row in calm)
    assert latency.values.mean == pytest.approx(sum(times) / 2600)
    assert (latency.values.p50, latency.values.p95) == pytest.approx((times[1299], times[2469]), rel=0.011)
    assert latency.segments["a"].values.mean == pytest.approx(sum(r["duration_ms"] for r in calm[::2]) / 1300)
    cut = sum(row["attributes"]["finish"] == "length" for row in calm) / 2600
    assert ending.shares == pytest.approx({"stop": 1 - cut, "length": cut})
    assert (rare.values.mean, rare.unknown_share) == pytest.approx((3, 0.8))
    scrape = await Scrape.of(runtime)
    assert scrape.value("value_p95", grader="latency") == latency.values.p95
    assert (
        scrape.value("segment_value_mean", grader="latency", segment="a") == latency.segments["a"].values.mean
    )
    assert scrape.value("label_share", label="length") == pytest.approx(cut)
    assert (scrape.find("pass_rate"), scrape.value("shift_firing", grader="latency")) == ([], 0)


@pytest.mark.parametrize(
    ("change", "grader", "shift", "cause"),
    [
        (slow, "latency", Shift("value", None, True), {"attributes.locale": "de"}),
        (cut_short, "ending", Shift("label", "length", True), {"attributes.locale": "de"}),
        (looping, "latency", Shift("tool_calls", None, True), {"attributes.locale": "de"}),
        (no_refunds, "latency", Shift("tool", "refund", False), None),
    ],
)
async def test_a_shift_fires_with_its_cause_and_resolves_in_backtest_too(
    make_runtime, tmp_path, change, grader, shift, cause
):
    runtime = await make_runtime(CONFIG)
    history = list(rows(change, after=40))
    runs = [(await backtest_of(runtime, write_lines(tmp_path / "history.jsonl", history))).alerts]
    if change is cut_short:
        await ingest_rows(runtime, tmp_path, history)
        runs.append(await find_incidents(runtime.db))
    for [found] in runs:
        assert (found.kind, found.grader, found.shift, found.cause) == ("shift", grader, shift, cause)
        assert found.started_at.timestamp() // 60 == pytest.approx(NOW - 102, abs=15)
        assert (found.rate_after > found.rate_before, found.resolution) == (shift.rising, "recovered")
        assert found.trace_ids


async def test_two_shifts_of_one_series_are_shown_and_accepted(make_runtime, tmp_path, database_url):
    runtime = await make_runtime(CONFIG)
    await ingest_rows(runtime, tmp_path, rows(lambda *unit: (slow(*unit), no_refunds(*unit))))
    found = {incident.shift.of: incident for incident in await find_incidents(runtime.db, open_only=True)}
    assert await alerting(runtime) == {incident.id for incident in found.values()}
    with Service(CONFIG, database_url, args=["--role", "api"]) as service:
        page = service.get(f"/incidents/{found['value'].id}")[1]
        assert f"{found['value'].rate_after:,.0f}" in page and "tg-line" in page and "locale = de" in page
        assert "share that calls refund" in service.get(f"/incidents/{found['tool'].id}")[1]
        for path in "/", "/monitors/support":
            assert "p95" in (page := service.get(path)[1]) and "stop</bdi> 9" in page
    accepted = await accept_baseline(runtime, "support", "latency", Actor("operator"), "meant", "shift")
    assert (len(accepted.resolved), accepted.baseline) == (2, None)
    assert await incidents(runtime) == [("shift", "baseline accepted")] * 2


def no_searches(row, chance):
    row["tool_calls"] = [call for call in row["tool_calls"] if call["name"] != "search"]


def filtered(row, chance):
    if row["attributes"]["locale"] == "fr" and chance.random() < 0.6:
        row["attributes"]["finish"] = "filter"


def in_turn(first, second, minutes):
    """`first` lasts two hours. `second` joins it after one, and stays."""
    chance = random.Random(4)
    for number, row in enumerate(rows(after=minutes - CHANGED)):
        minute = number // 10 - CALM
        for change in [first] * (0 <= minute < 120) + [second] * (minute >= 60):
            change(row, chance)
        yield row


@pytest.mark.parametrize(
    ("first", "second", "grader", "moved"),
    [
        (no_refunds, no_searches, "latency", ["share that calls refund", "share that calls search"]),
        (no_refunds, looping, "latency", ["share that calls refund", "mean number of tool calls"]),
        (cut_short, filtered, "ending", ["share of length", "share of filter"]),
    ],
)
async def test_a_second_shift_has_its_own_incident_and_alert_and_outlasts_the_first(
    make_runtime, tmp_path, first, second, grader, moved
):
    runtime, history = await make_runtime(CONFIG), list(in_turn(first, second, 180))
    await ingest_rows(runtime, tmp_path, history[: 10 * (CALM + 115)])
    newer, older = await find_incidents(runtime.db)
    assert [(each.shift.subject, each.resolved_at) for each in (older, newer)] == [(m, None) for m in moved]
    assert (newer.started_at - older.started_at).total_seconds() / 60 == pytest.approx(60, abs=15)
    assert newer.trace_ids
    await ingest_rows(runtime, tmp_path, history[10 * (CALM + 115) :])
    found = await find_incidents(runtime.db)
    assert [(each.id, each.resolution) for each in found] == [(newer.id, None), (older.id, "recovered")]
    assert await alerting(runtime) == {newer.id}
    await accept_baseline(runtime, "support", grader, Actor("operator"), "meant", "shift")
    assert (await find_incidents(runtime.db, open_only=True), await alerting(runtime)) == ([], set())


def test_backtest_says_what_moved_and_draws_it(cli, tmp_path):
    write_lines(tmp_path / "history.jsonl", rows(cut_short))
    said = cli("backtest", "history.jsonl", "--plot", "shift.svg", config=CONFIG).stdout
    assert "share of length" in said and "p95" in said
    drawn = [element.get("class") for element in ElementTree.parse(tmp_path / "shift.svg").iter()]
    assert drawn.count("tg-line") == 3 + 2 + 3


async def test_a_judge_with_choices_has_shares_and_a_pass_rate_only_with_failing(
    make_runtime, model_server, tmp_path
):
    def choose(request):
        choice = "made-up" if "WRONG" in request.answer else "solved"
        return Reply(text=json.dumps({"explanation": "It is.", "verdict": choice}))

    model_server.script = choose
    runtime = await make_runtime(f"""
judge: {{base_url: "{model_server.url}"}}
graders:
  sort: {{type: judge, rubric: How did it end, choices: [solved, made-up]}}
  outcome: {{type: judge, rubric: How did it end, choices: [solved, made-up], failing: made-up}}
monitors:
  support: {{graders: [sort, outcome], sampling: {{rate: 1}}}}
""")
    answers = ["right", "fine", "good", "WRONG"]
    await ingest_rows(runtime, tmp_path, [{"input": "?", "output": each} for each in answers], own_time=False)
    sort, outcome = await load_series(runtime)
    assert sort.shares == outcome.shares == {"solved": 0.75, "made-up": 0.25}
    assert (sort.pass_rate, outcome.pass_rate, outcome.values) == (None, 0.75, None)
    assert len(model_server.requests) == 4  # the two make the same request
