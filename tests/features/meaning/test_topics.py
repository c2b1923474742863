import json
import random
import time
from datetime import UTC, datetime

import pytest

from tests.support.requests import USUAL, ask
from tests.support.service import Service
from tests.support.waiting import eventually
from tracegrade.core.actor import Actor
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
    [topic] = report["new_topics"]
    assert "recipe" in topic["name"]
    assert "ana.silva" not in json.dumps(report)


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
