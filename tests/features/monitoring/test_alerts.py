import asyncio
import json
import random
from xml.etree import ElementTree

import pytest
from prometheus_client import REGISTRY

from tests.features.monitoring.support import (
    CONFIG,
    NOW,
    Scrape,
    ingest_rows,
    judged_config,
    post,
    traffic,
    write_lines,
)
from tests.support.judging import enqueue
from tests.support.model_server import Reply
from tracegrade.adapters.store import watches
from tracegrade.adapters.store.audit import recent_changes
from tracegrade.adapters.store.checkpoints import claim, save_checkpoints
from tracegrade.adapters.store.incidents import find_incidents
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.features.intake.replay import replay
from tracegrade.features.monitoring.rates import load_series
from tracegrade.features.monitoring.retention import expire_monitoring
from tracegrade.features.monitoring.watch import accept_baseline, watch
from tracegrade.features.reports.backtest import ReplayRedactor, backtest
from tracegrade.features.reports.status import status

START = NOW - 450
GOOD, BAD = {"pass": 19, "fail": 1}, {"pass": 12, "fail": 8}
STRICTER = CONFIG.replace("WRONG", "WRONGER")
DROP = [0.05] * 200 + [0.3] * 40 + [0.05] * 80


def minutes(first, count):
    return range(START + first, START + first + count)


async def incidents(runtime):
    await watch(runtime)
    return [(incident.kind, incident.resolution) for incident in await find_incidents(runtime.db)]


async def drift(runtime):
    await post(runtime, minutes(0, 200), GOOD)
    await post(runtime, minutes(200, 20), BAD)


async def backtest_of(runtime, *paths):
    replayed = replay(paths, runtime.config, runtime.graders, runtime.redactor)
    return (await backtest(replayed, runtime.config, runtime.graders))[0]


async def test_a_backfilled_drop_is_one_incident_and_backtest_gives_the_same(runtime, tmp_path):
    rows = list(traffic(START, DROP))
    random.Random(1).shuffle(rows)
    await ingest_rows(runtime, tmp_path, rows)
    report = await status(runtime)
    [alert] = report.alerts
    assert (alert.kind, alert.segment, alert.resolution) == ("drift", "b", "recovered")
    assert abs(alert.started_at.timestamp() / 60 - START - 200) <= 5
    assert 200 < alert.fired_at.timestamp() / 60 - START < 225
    assert alert.rate_before == pytest.approx(0.95, abs=0.02)
    assert alert.rate_after == pytest.approx(0.7, abs=0.1)
    assert alert.trace_ids
    assert set(alert.trace_ids) <= {row["trace_id"] for row in rows if "WRONG" in row["output"]}

    replayed = await backtest_of(runtime, tmp_path / "traces.jsonl")
    assert replayed.alerts == report.alerts
    assert replayed.series[0].interval == pytest.approx(report.series[0].interval)
    assert replayed.series[0].detectable_drop == report.series[0].detectable_drop > 0


async def test_two_leaders_taking_turns_open_one_incident(make_runtime):
    leaders = [await make_runtime(CONFIG), await make_runtime(CONFIG)]
    for first in range(0, 240, 20):
        await post(leaders[0], minutes(first, 20), GOOD if first < 200 else BAD)
        await asyncio.gather(*map(watch, leaders))
    assert await incidents(leaders[0]) == [("drift", None)]
    scrape = await Scrape.of(await make_runtime(CONFIG))
    assert [(s.labels, s.value) for s in scrape.find("drift_firing")] == [
        ({"monitor": "support", "grader": "polite", "team": "care"}, 1)
    ]
    assert scrape.value("lane_state", state="fail") == 1


async def test_objective_and_missing_are_alerts_of_their_own(make_runtime):
    runtime = await make_runtime(CONFIG.replace("segment_by", "objective: 0.9, segment_by"))
    await post(runtime, minutes(0, 200), BAD)
    assert await incidents(runtime) == [("objective", None)]
    await post(runtime, minutes(200, 20), BAD | {"error": 10})
    assert await incidents(runtime) == [("missing", None), ("objective", None)]


async def test_a_minute_waits_for_the_slowest_consumer(runtime):
    checkpoint = await claim(runtime.db, "topic/0")
    await drift(runtime)
    for minute, expected in (200, []), (220, [("drift", None)]):
        checkpoint.clock = (START + minute) * 60 + 59
        await save_checkpoints(runtime.db, [checkpoint])
        assert await incidents(runtime) == expected


async def test_a_minute_waits_for_its_jobs(make_runtime, model_server):
    runtime = await make_runtime(judged_config(model_server))
    await post(runtime, minutes(0, 200), GOOD, "good")
    await post(runtime, minutes(200, 20), BAD, "good")
    await enqueue(runtime, {"slow": "An answer."}, at=(START + 200) * 60 + 30)
    assert await incidents(runtime) == []
    await runtime.db.execute("DELETE FROM jobs")
    assert await incidents(runtime) == [("drift", None)]


async def test_verdicts_for_a_minute_already_taken_are_watched_and_counted(runtime):
    def late():
        return REGISTRY.get_sample_value("tracegrade_late_verdicts_total", {"monitor": "support"}) or 0

    await post(runtime, minutes(0, 200), GOOD)
    assert await incidents(runtime) == []
    before = late()
    await post(runtime, minutes(150, 20), BAD)
    assert await incidents(runtime) == [("drift", None)]
    assert late() - before == 400


async def test_backfilled_history_counts_in_the_rates_but_pages_nobody(runtime):
    await post(runtime, minutes(200, 200), GOOD)
    await watch(runtime)
    await post(runtime, minutes(0, 100), BAD)
    assert await incidents(runtime) == []
    [series] = await load_series(runtime)
    assert (series.failed, series.baseline) == (1000, pytest.approx(0.95, abs=0.01))


async def test_an_accepted_baseline_ends_the_incident_and_is_recorded(runtime):
    with pytest.raises(BadInput, match="no verdicts yet"):
        await accept_baseline(runtime, "support", None, Actor("operator"), "")
    await drift(runtime)
    [ended] = (await accept_baseline(runtime, "support", None, Actor("operator"), "harder traffic")).resolved
    await post(runtime, minutes(220, 200), BAD)
    assert await incidents(runtime) == [("drift", "baseline accepted")]
    assert (await load_series(runtime))[0].baseline == pytest.approx(0.6, abs=0.02)
    [change] = await recent_changes(runtime.db, 10)
    assert (change.actor, change.subject, change.detail["reason"]) == (
        "operator",
        "support/polite",
        "harder traffic",
    )
    assert change.detail["incidents"] == [ended.id]


async def test_a_stricter_rubric_is_not_drift(runtime, make_runtime):
    await post(runtime, minutes(0, 200), GOOD)
    await watch(runtime)
    stricter = await make_runtime(STRICTER)
    await post(runtime, minutes(200, 5), GOOD)  # old replicas, during the rollout
    await post(stricter, minutes(200, 200), BAD)
    assert await incidents(stricter) == []
    assert (await load_series(stricter))[0].baseline == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize("origin", ["shadow", "regrade"])
async def test_a_seeded_version_catches_a_drop_from_its_first_minute(runtime, make_runtime, origin):
    stricter = await make_runtime(STRICTER)
    await post(runtime, minutes(0, 200), GOOD)
    await post(stricter, minutes(0, 200), {"pass": 17, "fail": 3}, origin=origin)
    await watch(runtime)
    await post(stricter, minutes(200, 30), {"pass": 8, "fail": 12})
    assert await incidents(stricter) == [("drift", None)]
    assert (await find_incidents(runtime.db))[0].rate_before == pytest.approx(0.85, abs=0.01)


async def test_a_regrade_after_the_switch_ends_the_warm_up(runtime):
    await post(runtime, minutes(200, 2), GOOD)
    await watch(runtime)
    assert (await load_series(runtime))[0].warming_up
    await post(runtime, minutes(0, 200), GOOD, origin="regrade")
    await post(runtime, minutes(202, 20), BAD)
    assert await incidents(runtime) == [("drift", None)]


async def test_a_rollback_finds_its_baseline_again(runtime, make_runtime):
    await post(runtime, minutes(0, 200), GOOD)
    stricter = await make_runtime(STRICTER)
    await post(stricter, minutes(200, 5), BAD)
    await watch(stricter)
    await post(runtime, minutes(205, 20), BAD)
    assert await incidents(runtime) == [("drift", None)]


async def test_an_open_incident_carries_over_to_the_next_version(runtime, make_runtime):
    await drift(runtime)
    await watch(runtime)
    [opened], firing = await find_incidents(runtime.db), (await Scrape.of(runtime)).find("drift_firing")
    stricter = await make_runtime(STRICTER)
    await post(stricter, minutes(0, 200), GOOD, origin="regrade")
    await post(stricter, minutes(220, 50), BAD)
    await watch(stricter)
    assert await find_incidents(runtime.db) == [opened]
    assert (await Scrape.of(stricter)).find("drift_firing") == firing
    await post(stricter, minutes(270, 100), GOOD)
    assert await incidents(stricter) == [("drift", "recovered")]


async def test_only_the_newest_seeds_are_kept(runtime, monkeypatch):
    monkeypatch.setattr(watches, "_SEED_VERDICTS", 90)
    await post(runtime, minutes(0, 50), GOOD, origin="shadow", version="candidate")
    await watch(runtime)
    await expire_monitoring(runtime)
    seeds = await watches.seed_verdicts(runtime.db, "support", "candidate")
    assert sorted(key.minute for key in seeds) == list(minutes(45, 5))


async def test_backtest_calls_the_judge_and_sees_its_errors(make_runtime, model_server, tmp_path):
    model_server.script = lambda request: Reply(text="garbage") if "WRONG" in request.answer else Reply()
    runtime = await make_runtime(judged_config(model_server))
    rows = list(traffic(START, [0.05] * 100 + [0.5] * 30, per_minute=4))
    report = await backtest_of(runtime, write_lines(tmp_path / "history.jsonl", rows))
    garbled = {row["trace_id"] for row in rows if "WRONG" in row["output"]}
    assert (report.series[0].errors, report.series[0].passed) == (len(garbled), len(rows) - len(garbled))
    [alert] = report.alerts
    assert (alert.grader, alert.kind) == ("good", "missing")
    assert set(alert.trace_ids) <= garbled
    assert report.judge_cost_usd > 0
    assert await runtime.db.fetchval("SELECT count(*) FROM samples") == 0


@pytest.mark.parametrize("scope", ["trace", "session"])
async def test_backtest_of_sessions_is_repeatable_and_counts_as_ingest_does(make_runtime, tmp_path, scope):
    runtime = await make_runtime(CONFIG.replace("segment_by", f"scope: {scope}, segment_by"))
    rows = [row | {"session_id": f"s{n // 2}"} for n, row in enumerate(traffic(START, DROP[:260]))]
    await ingest_rows(runtime, tmp_path, rows)
    config, graders = runtime.config, runtime.graders
    reports = []
    for _ in range(2):
        replayed = replay([tmp_path / "traces.jsonl"], config, graders, ReplayRedactor(config, graders, None))
        reports.append((await backtest(replayed, config, graders))[0])
    assert reports[0] == reports[1]
    [live], [replayed] = await load_series(runtime), reports[0].series
    assert (replayed.passed, replayed.failed) == (live.passed, live.failed)
    assert [alert.kind for alert in reports[0].alerts] == ["drift"]


async def test_backtest_counts_the_traces_that_it_cannot_place_in_time(runtime, tmp_path):
    rows = [*traffic(START, [0.05]), {"input": "When?", "output": "Nobody knows."}]
    assert (await backtest_of(runtime, write_lines(tmp_path / "history.jsonl", rows))).undated == 1


async def test_backtest_stops_at_a_days_budget(make_runtime, model_server, tmp_path):
    config = judged_config(model_server).replace("judge: {", "judge: {budget: {usd_per_day: 0.001}, ")
    history = write_lines(tmp_path / "history.jsonl", traffic(START, [0.05] * 50))
    with pytest.raises(BadInput, match="usd_per_day"):
        await backtest_of(await make_runtime(config), history)
    assert len(model_server.requests) <= 200


def test_the_commands(cli, tmp_path):
    write_lines(tmp_path / "history.jsonl", traffic(START, DROP[:240]))
    no_database = {"TRACEGRADE_DATABASE_URL": "", "TRACEGRADE_PRIVATE_DATABASE": "false"}
    done = cli("backtest", "history.jsonl", "--json", "--plot", "rates.svg", config=CONFIG, env=no_database)
    [alert] = json.loads(done.stdout)["alerts"]
    assert (alert["monitor"], alert["grader"], alert["kind"], alert["resolved_at"]) == (
        "support",
        "polite",
        "drift",
        None,
    )
    drawn = {element.get("class") for element in ElementTree.parse(tmp_path / "rates.svg").iter()}
    assert {"tg-band", "tg-rate", "tg-incident tg-drift"} <= drawn

    cli("ingest", "history.jsonl", "--own-time")
    assert "drift firing" in cli("status").stdout
    assert "Resolved: drift" in cli("baseline", "accept", "support", "--reason", "expected").stdout


async def test_backtest_follows_history_that_runs_past_today(runtime, tmp_path):
    report = await backtest_of(runtime, write_lines(tmp_path / "history.jsonl", traffic(NOW - 100, DROP)))
    assert ([alert.kind for alert in report.alerts], report.undated) == (["drift"], 0)
