"""An incident's cause, its page's figures, and the ways in which it ends."""

import json
import time

import pytest

from tests.features.monitoring.support import CONFIG, NOW, Scrape, ingest_rows, post, traffic, write_lines
from tests.features.monitoring.test_alerts import BAD, GOOD, START, backtest_of, drift, incidents, minutes
from tracegrade.adapters.store.checkpoints import claim, save_checkpoints
from tracegrade.adapters.store.incidents import find_incidents
from tracegrade.adapters.store.profiles import profiled_verdicts
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.features.monitoring import watch as watching
from tracegrade.features.monitoring.feedback import accept_feedback
from tracegrade.features.monitoring.rates import load_series
from tracegrade.features.monitoring.retention import expire_monitoring
from tracegrade.features.monitoring.watch import accept_baseline, end_orphaned_incidents, find_causes, watch
from tracegrade.features.reports.incident import incident_report

OPERATOR = Actor("operator")
PLAIN = CONFIG.replace("segment_by: model, ", "")


def breaking(broken):
    """Traces that fail 5% of the time, and from the 200th minute on 60% more if `broken` says so."""
    for number, row in enumerate(traffic(START, [0.05] * 260)):
        row["attributes"] = {"locale": ["en", "de", "fr"][number % 3]}
        if number >= 2000 and broken(row) and number % 7 < 4:
            row["output"] += " WRONG"
        yield row


def german_on_b(row):
    return (row["model"], row["attributes"]["locale"]) == ("b", "de")


@pytest.mark.parametrize(
    ("config", "public"), [(CONFIG, ["model=b"]), (PLAIN, [])], ids=["model", "no field"]
)
async def test_a_cause_needs_no_configuration_but_only_configured_fields_reach_metrics(
    make_runtime, tmp_path, config, public
):
    runtime, rows = await make_runtime(config), list(breaking(german_on_b))
    await ingest_rows(runtime, tmp_path, rows)
    [incident] = await find_incidents(runtime.db)
    assert incident.cause == {"attributes.locale": "de", "model": "b"}
    detail = incident.cause_detail
    assert (detail.rate_before, detail.rate_after) == pytest.approx((0.95, 0.41), abs=0.1)
    assert detail.share_of_excess > 0.8
    assert detail.grew_from is None
    assert (await backtest_of(runtime, tmp_path / "traces.jsonl")).alerts == [incident]
    scrape = await Scrape.of(runtime)
    assert [sample.labels["cause"] for sample in scrape.find("incident_cause_info")] == public
    assert "locale" not in scrape.text
    report = await incident_report(runtime, incident.id)
    since = [row for row in rows if row["time"] >= incident.started_at.isoformat()]
    assert report.affected.units == sum("WRONG" in row["output"] for row in since)
    assert report.affected.among == len(since)


async def test_an_even_fall_names_and_charts_no_segment(runtime, tmp_path):
    await ingest_rows(runtime, tmp_path, breaking(lambda row: True))
    [incident] = await find_incidents(runtime.db)
    assert (incident.cause, incident.segment) == (None, None)
    assert (await incident_report(runtime, incident.id)).part_history is None


def test_the_commands_show_the_cause_and_a_new_value(cli, tmp_path):
    def released(row):
        row["model"] = "c" if row["model"] == "b" else "a"
        return row["model"] == "c"

    write_lines(tmp_path / "history.jsonl", breaking(released))
    assert "new: model=c" in cli("backtest", "history.jsonl", config=PLAIN).stdout
    cli("ingest", "history.jsonl", "--own-time")
    [alert] = json.loads(cli("status", "--json").stdout)["alerts"]
    assert (alert["cause"], alert["new_values"]) == ({"model": "c"}, [{"field": "model", "value": "c"}])


async def test_a_small_segment_of_a_further_field_is_named_from_the_counts_alone(make_runtime):
    runtime = await make_runtime(CONFIG.replace("segment_by: model", "segment_by: [model, service]"))
    large, small = ((("model", "m"), ("service", name)) for name in ("large", "small"))
    await post(runtime, minutes(0, 260), {"pass": 950, "fail": 50}, dimensions=large)
    await post(runtime, minutes(0, 200), GOOD, dimensions=small)
    await post(runtime, minutes(200, 60), BAD, dimensions=small)
    assert await incidents(runtime) == [("drift", None)]
    [incident] = await find_incidents(runtime.db)
    assert (incident.cause, incident.segment) == ({"service": "small"}, "small")
    report = await incident_report(runtime, incident.id)
    assert report.part_history.points[-1].pass_rate == pytest.approx(0.6)


@pytest.mark.parametrize("recovers", [False, True])
async def test_an_alert_does_not_wait_for_a_search_that_there_is_no_time_for(runtime, recovers):
    good, bad = ((("model", name),) for name in ("good", "bad"))
    await post(runtime, minutes(0, 300), GOOD, dimensions=good)
    await post(runtime, minutes(0, 200), GOOD, dimensions=bad)
    await post(runtime, minutes(200, 40), BAD, dimensions=bad)
    await post(runtime, minutes(240, 60), GOOD if recovers else BAD, dimensions=bad)
    await watch(runtime, search_seconds=0)
    [incident] = await find_incidents(runtime.db)
    assert (incident.cause, incident.cause_pending, bool(incident.resolved_at)) == (None, True, recovers)
    await find_causes(runtime)
    await post(runtime, minutes(300, 1), GOOD, dimensions=good)
    await watch(runtime, search_seconds=0)
    [incident] = await find_incidents(runtime.db)
    assert (incident.cause, incident.cause_pending) == ({"model": "bad"}, False)


async def test_a_large_sample_of_profiles_is_read_in_part_and_weighted(runtime, tmp_path):
    for hour in range(4):
        await ingest_rows(runtime, tmp_path, traffic(START // 60 * 60 + hour * 60, [0.05] * 10))
    size = await runtime.db.fetchval("SELECT sum(octet_length(units) - 150) FROM profiles")
    found = await profiled_verdicts(runtime.db, "support", 0, time.time(), max_bytes=size * 3 // 4)
    assert (len(found), sum(verdict.weight for verdict in found)) == (200, 400)


async def test_the_present_rate_is_shown_and_adopted(runtime):
    await post(runtime, minutes(0, 140), {"pass": 97, "fail": 3})
    await post(runtime, minutes(140, 270), {"pass": 80, "fail": 20})
    await post(runtime, minutes(410, 30), {"pass": 10, "fail": 90})
    await watch(runtime)
    [incident] = await find_incidents(runtime.db)
    assert (incident.rate_after, incident.rate_now) == pytest.approx((0.73, 0.1), abs=0.005)
    assert (await accept_baseline(runtime, "support", None, OPERATOR, "")).baseline == pytest.approx(0.1)
    assert (await load_series(runtime))[0].baseline == pytest.approx(0.1)


@pytest.mark.parametrize(("accepted", "left"), [("missing", "drift"), ("drift", "missing")])
async def test_accepting_one_kind_leaves_the_other(runtime, accepted, left):
    await post(runtime, minutes(0, 200), GOOD)
    await post(runtime, minutes(200, 30), BAD | {"error": 10})
    [ended] = (await accept_baseline(runtime, "support", None, OPERATOR, "", accepted)).resolved
    assert (ended.kind, await incidents(runtime)) == (
        accepted,
        [(left, None), (accepted, "baseline accepted")],
    )
    baseline = (await load_series(runtime))[0].baseline
    assert baseline == pytest.approx(0.95 if left == "drift" else 0.6, abs=0.01)
    with pytest.raises(BadInput, match=f"no `{accepted}` alert firing"):
        await accept_baseline(runtime, "support", None, OPERATOR, "", accepted)


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("renamed", ["support", "polite"])
async def test_the_incidents_of_a_renamed_series_end(runtime, make_runtime, renamed, by_hand):
    await drift(runtime)
    await watch(runtime)
    await end_orphaned_incidents(runtime)
    later = await make_runtime(CONFIG.replace(renamed, "other"))
    assert await incidents(later) == [("drift", None)]
    if by_hand:
        await accept_baseline(later, "support", "polite", OPERATOR, "renamed", "drift")
    else:
        await end_orphaned_incidents(later)
    assert await incidents(later) == [("drift", "no longer configured")]
    await post(runtime, minutes(220, 20), BAD)  # the name comes back, and nothing was accepted
    assert await incidents(runtime) == [("drift", None), ("drift", "no longer configured")]


class Backlog:
    """A consumer that is reading old minutes."""

    def __init__(self, runtime, checkpoint):
        self.runtime, self.checkpoint = runtime, checkpoint

    async def pages_at(self, minute):
        self.checkpoint.clock = minute * 60
        await save_checkpoints(self.runtime.db, [self.checkpoint])
        await watch(self.runtime)
        scrape = await Scrape.of(self.runtime)
        assert scrape.value("drift_firing") == scrape.value("lane_state", state="fail")
        return bool(scrape.value("drift_firing"))


@pytest.fixture
async def backlog(runtime):
    backlog = Backlog(runtime, await claim(runtime.db, "topic/0"))
    await drift(runtime)
    assert not await backlog.pages_at(START + 220)
    assert [incident.in_backlog for incident in await find_incidents(runtime.db)] == [True]
    return backlog


@pytest.mark.parametrize("later", [GOOD, BAD], ids=["over", "not over"])
async def test_an_incident_in_a_backlog_pages_only_if_it_is_not_over(runtime, backlog, later):
    await post(runtime, range(START + 220, int(time.time() // 60)), later)
    assert not await backlog.pages_at(START + 222)
    assert await backlog.pages_at(time.time() // 60) == (later is BAD)
    assert await incidents(runtime) == [("drift", None if later is BAD else "recovered")]


async def test_a_backlog_that_does_not_shrink_cannot_hold_a_page_back(backlog, monkeypatch):
    monkeypatch.setattr(watching, "_BACKLOG_PATIENCE", 1e-6)
    assert not await backlog.pages_at(START + 300)
    assert await backlog.pages_at(START + 301)


async def test_an_old_incident_is_charted_around_its_own_time(runtime):
    start = (NOW - 20 * 1440) // 60 * 60
    await post(runtime, range(start - 600, start, 2), GOOD)
    await post(runtime, range(start, start + 120, 2), BAD)
    await post(runtime, range(start + 120, start + 400, 2), GOOD)
    await watch(runtime)
    await expire_monitoring(runtime)
    [incident] = await find_incidents(runtime.db)
    report = await incident_report(runtime, incident.id)
    assert [round(point.pass_rate, 2) for point in report.history.points[8:14]] == [0.95] * 2 + [0.6] * 2 + [
        0.95
    ] * 2
    assert 480 <= report.affected.units <= 480 + 60


async def test_a_nearly_empty_last_step_is_not_charted(runtime):
    await post(runtime, range(NOW - 220, NOW - 20), GOOD)
    await post(runtime, range(NOW - 20, NOW), BAD)
    await post(runtime, [NOW], {"pass": 1})
    await watch(runtime)
    [incident] = await find_incidents(runtime.db)
    assert (await incident_report(runtime, incident.id)).history.points[-1].pass_rate < 0.65


@pytest.mark.parametrize("scope", ["trace", "session"])
async def test_feedback_is_split_by_segment(make_runtime, tmp_path, scope):
    runtime = await make_runtime(CONFIG.replace("segment_by", f"feedback: true, scope: {scope}, segment_by"))
    rows = [row | {"session_id": row["trace_id"]} for row in traffic(NOW - 1, [0.05], per_minute=4)]
    await ingest_rows(runtime, tmp_path, rows)
    thumbs = [
        {"trace_id": row["trace_id"], "thumbs": "up" if row["model"] == "a" else "down"} for row in rows
    ]
    await accept_feedback(runtime, json.dumps(thumbs).encode())
    [series] = [one for one in await load_series(runtime) if one.grader == "feedback"]
    assert {name: (part.passed, part.failed) for name, part in series.segments.items()} == {
        "a": (2, 0),
        "b": (0, 2),
    }
