import json
import random
import time
from datetime import UTC, datetime
from unittest.mock import AsyncMock

import pytest

from tests.support.requests import USUAL, ask
from tests.support.service import Service
from tests.support.waiting import eventually
from tracegrade.adapters.store.checkpoints import claim, save_checkpoints
from tracegrade.adapters.store.incidents import find_incidents
from tracegrade.adapters.store.leases import Lease
from tracegrade.adapters.store.topics import insert_requests, sample_requests
from tracegrade.core.actor import Actor
from tracegrade.core.meaning.names import TOPICS
from tracegrade.core.meaning.requests import Request
from tracegrade.features.intake import ingest
from tracegrade.features.meaning.lookout import watch_topics_without_api
from tracegrade.features.meaning.notices import catch_up_on_topics
from tracegrade.features.meaning.topics import topics
from tracegrade.features.privacy.erasure import erase_content, expire_content

CONFIG = """
assembly: {quiet: 100ms}
graders: {polite: {type: contains, text: sorry, negate: true}}
monitors: {shop: {graders: [polite], topics: true}}
"""


def records():
    """In the last third, 30% ask for recipes, and all of those fail."""
    rng, start = random.Random(6), time.time() - 3 * 3600
    for n in range(1500):
        subject = "recipes" if n >= 1000 and n % 10 < 3 else USUAL[n % 4]
        yield {
            "trace_id": f"{subject}-{n}",
            "time": datetime.fromtimestamp(start + n * 6, UTC).isoformat(),
            "user_id": f"customer-{n}",
            "input": f"{ask(subject, rng)} ana.silva@corp.io",
            "output": "sorry" if subject == "recipes" else "Done.",
        }


def write(path):
    path.write_text("".join(json.dumps(record) + "\n" for record in records()))
    return path


def test_a_backtest_names_the_new_topic(cli, tmp_path):
    report = json.loads(cli("backtest", write(tmp_path / "t.jsonl"), "--json", config=CONFIG).stdout)
    [alert] = (alert for alert in report["alerts"] if alert["kind"] == "new_topic")
    assert all(trace_id.startswith("recipes") for trace_id in alert["trace_ids"])
    assert alert["cause"] is None
    assert 6 <= alert["users"] <= 150
    [topic] = report["new_topics"]
    assert "recipe" in topic["name"]
    assert "ana.silva" not in json.dumps(report)


def test_without_user_ids_a_notice_says_that_it_cannot_tell_who_asked(cli, database_url):
    anonymous = [record | {"user_id": None, "session_id": record["user_id"]} for record in records()]
    doubt = "cannot tell how many people asked"
    with Service(CONFIG, database_url) as service:
        assert service.post("/v1/records", json.dumps(anonymous).encode())[0] < 300
        [alert] = eventually(lambda: json.loads(service.get("/api/incidents")[1]))
        assert (alert["kind"], alert["users"]) == ("new_topic", None)
        for path in "/", f"/incidents/{alert['id']}", "/monitors/shop/topics":
            assert doubt in service.get(path)[1].lower(), path
    for command in ["status"], ["topics", "shop"]:
        assert doubt in cli(*command, config=CONFIG, env={"COLUMNS": "400"}).stdout


async def test_topics_have_shares_and_rates_and_go_with_their_people(cli, tmp_path, make_runtime):
    runtime = await make_runtime(CONFIG)
    cli("ingest", write(tmp_path / "t.jsonl"), "--own-time")
    report = json.loads(cli("topics", "shop", "--json").stdout)
    *usual, recipes = report["topics"]
    assert [topic["pass_rate"] for topic in usual] == [1, 1, 1, 1]
    assert (recipes["share"], recipes["pass_rate"], recipes["direction"]) == (pytest.approx(0.1), 0, "rising")
    assert report["vectors"] == "hashed n-grams"
    assert "ana.silva" not in json.dumps(report)

    [notice] = (await topics(runtime, "shop")).new_topics
    gone = notice.examples[0].trace_id
    user = gone.replace("recipes", "customer")
    receipt = await erase_content(runtime.db, runtime.redactor, Actor("owner"), user=user)
    assert receipt.removed["topic_requests"] == 1
    after = await topics(runtime, "shop")
    assert after.sampled == 1499
    assert gone not in [example.trace_id for example in after.new_topics[0].examples]

    await expire_content(await make_runtime(f"{CONFIG}retention: {{samples: 1m}}"))
    after = await topics(runtime, "shop")
    assert (after.topics, after.new_topics[0].name, after.new_topics[0].examples) == ([], None, [])


def test_the_service_raises_a_notice_that_holds_no_content(database_url):
    with Service(CONFIG, database_url) as service:
        assert service.post("/v1/records", json.dumps(list(records())).encode())[0] < 300
        eventually(lambda: service.metric("tracegrade_new_topic_firing", monitor="shop") == 1)
        status = json.loads(service.get("/api/status")[1])
        [alert] = (alert for alert in status["alerts"] if alert["kind"] == "new_topic")
        assert "bake" not in json.dumps(status) + service.get("/metrics")[1] + service.log
        assert "recipe" in service.get(f"/incidents/{alert['id']}")[1].partition("</h1>")[0]
        for path in "/", "/incidents", "/monitors/shop", "/monitors/shop/topics":
            assert f"/incidents/{alert['id']}" in service.get(path)[1], path

        ended = json.loads(service.post("/api/monitors/shop/topics/acknowledge", b"{}")[1])["resolved"]
        assert [one["id"] for one in ended] == [alert["id"]]
        assert service.metric("tracegrade_new_topic_firing", monitor="shop") == 0


async def test_the_monitor_role_looks_only_where_no_api_process_does(make_runtime, tmp_path, monkeypatch):
    runtime = await make_runtime(CONFIG)
    monkeypatch.setattr(ingest, "catch_up_on_topics", AsyncMock())
    await ingest.ingest(runtime, [write(tmp_path / "t.jsonl")], pytest.fail, own_time=True)
    api = Lease("topics", 60)
    await api.hold(runtime.db)
    await watch_topics_without_api(runtime)
    assert not await find_incidents(runtime.db, "shop", TOPICS)
    await api.release(runtime.db)
    await watch_topics_without_api(runtime)
    assert len(await find_incidents(runtime.db, "shop", TOPICS)) == 1


async def test_a_backlog_is_searched_in_the_order_of_its_time(make_runtime):
    """One partition of eight is read to its end before the others begin."""
    runtime, rng = await make_runtime(CONFIG), random.Random(3)
    shared = {"monitor": "shop", "session_key": None, "weight": 1.0, "passed": {}}
    requests = [
        Request(
            unit_id=one["trace_id"],
            trace_id=one["trace_id"],
            time=datetime.fromisoformat(one["time"]).timestamp(),
            user_key=one["user_id"],
            text=one["input"],
            draw=rng.random(),
            **shared,
        )
        for one in records()
    ]
    slowest = await claim(runtime.db, "slowest")
    await save_checkpoints(runtime.db, [slowest])
    for partition in range(8):
        await insert_requests(runtime.db, requests[partition::8])
        await catch_up_on_topics(runtime)
    assert not await find_incidents(runtime.db, "shop", TOPICS)
    slowest.clock = time.time()
    await save_checkpoints(runtime.db, [slowest])
    await catch_up_on_topics(runtime)
    [notice] = await find_incidents(runtime.db, "shop", TOPICS)
    assert requests[1000].time < notice.fired_at.timestamp() < requests[1100].time


async def test_fewer_long_requests_are_sampled_and_their_weights_make_up_for_it(db):
    rng = random.Random(2)
    shared = {"monitor": "m", "time": 1.0, "user_key": None, "session_key": None, "weight": 1.0, "passed": {}}
    await insert_requests(
        db,
        (
            Request(unit_id=str(n), trace_id=str(n), text="я" * 1200, draw=rng.random(), **shared)
            for n in range(1000)
        ),
    )
    sampled = await sample_requests(db, "m", 0, 2, 999)
    assert len(sampled) == 250
    assert sum(one.weight for one in sampled) == pytest.approx(1000, rel=0.15)
