import json
import random
import re
from datetime import UTC, datetime, timedelta
from html import unescape
from urllib.parse import urlencode

import pytest

from tests.support.model_server import Reply
from tests.support.requests import USUAL, ask
from tests.support.service import Service
from tests.support.waiting import eventually
from tracegrade.adapters.store.incidents import Incident, save_incidents

KEY = {"ANTHROPIC_API_KEY": "dummy"}
CONFIG = """
assembly: {quiet: 100ms}
graders:
  polite: {type: contains, text: sorry, negate: true}
  done: {type: contains, text: Done}
monitors: {shop: {graders: [polite, done], keep_per_minute: 20}}
"""


async def test_refunds_lead_an_incident_although_unusual_requests_are_kept_by_preference(database_url, db):
    """A quarter ask for refunds and all fail. The rest all differ, and fail 5%."""
    rng, records = random.Random(7), []
    for n in range(8000):
        refund = n % 4 == 0
        unusual = f"{ask(rng.choice(USUAL[1:]), rng)} {''.join(rng.sample('bcdfghjklm', 5))}"
        output = "sorry" if refund or rng.random() < 0.05 else "Done"
        request = f"I want a refund for order {n}" if refund else unusual
        records.append(
            {"trace_id": f"{'refund' if refund else 'other'}-{n}", "input": request, "output": output}
        )
    failed = sum(record["output"] == "sorry" for record in records)
    began = datetime.now(UTC) - timedelta(minutes=1)
    incident = Incident(
        id="i",
        monitor="shop",
        grader="polite",
        grader_version="",
        kind="drift",
        started_at=began,
        fired_at=began,
    )
    with Service(CONFIG, database_url) as service:
        assert service.post("/v1/records", json.dumps(records).encode())[0] < 300
        eventually(lambda: service.metric("tracegrade_units_seen_total", grader="polite") == 8000)
        await save_incidents(db, [incident])
        for path in "/api/incidents/i/groups", "/api/monitors/shop/failures":
            report = json.loads(service.get(path)[1])
            refunds = report["groups"][0]
            assert all(trace_id.startswith("refund") for trace_id in refunds["trace_ids"])
            assert refunds["share"] == pytest.approx(2000 / failed, abs=0.05)
            assert len(refunds["trace_ids"]) / report["kept"] < refunds["share"] - 0.05
            assert report["failures"] == pytest.approx(failed, rel=0.15)
            assert sum(group["share"] for group in report["groups"]) == pytest.approx(1)
            for group in report["groups"][0], report["groups"][1], report["reasons"][0]:
                export = service.get(f"/api/verdicts/export?{urlencode(group['filters'])}")[1]
                listed = [json.loads(row)["unit_id"] for row in export.splitlines()]
                assert sorted(listed) == sorted(group["unit_ids"])
        assert len(json.loads(service.get("/api/incidents/i/failures")[1])[0]) > 160
        for path in "/incidents/i", "/monitors/shop/failures":
            page = service.get(path)[1]
            assert "refund" in re.search(r"<h3>(.*)</h3>", page)[1]
            address, count = re.search(r'href="([^"]*)">List its traces \((\d+)', page).groups()
            assert f"kept: {count}." in service.get(unescape(address))[1].lower()
        assert service.get("/api/verdicts?monitor=shop&group=request:fail:2000:0000abcd")[0] == 404
        assert service.get("/api/verdicts?monitor=shop&group=refunds")[0] == 400

        button = re.findall(r'name="group" value="([^"]*)"', page)[1]
        form = f"dataset=found&back=/&group={button}".encode()
        service.post("/cases/examples", form, "application/x-www-form-urlencoded", {"Origin": service.url})
        cases = json.loads(service.get("/api/datasets/found/cases")[1])
        assert len({case["input"] for case in cases}) == 5
        assert service.get("/alike?dataset=found")[0] == 200

        erased = {example["trace_id"] for example in refunds["examples"]} | {refunds["trace_ids"][0]}
        for trace_id in erased:
            assert service.post("/api/erasures", json.dumps({"trace": trace_id}).encode())[0] == 200
        export = service.get(f"/api/verdicts/export?{urlencode(refunds['filters'])}")[1]
        listed = {json.loads(row)["trace_id"] for row in export.splitlines()}
        assert listed == set(refunds["trace_ids"]) - erased


def test_a_judges_reasons_are_grouped_and_examples_become_cases(cli, tmp_path, model_server):
    rng = random.Random(8)
    reasons = {"A": "The answer invents a policy on {}.", "B": "Rude and dismissive tone towards the {}."}

    def judge(request):
        kind = "A" if "KIND-A" in json.dumps(request.body) else "B"
        return Reply("fail", explanation=reasons[kind].format(rng.choice(["customer", "buyer", "returns"])))

    model_server.script = judge
    config = f"""
        judge: {{base_url: "{model_server.url}"}}
        graders: {{good: {{type: judge, rubric: The answer is good.}}}}
        monitors: {{shop: {{graders: [good], sampling: {{rate: 1}}, topics: true}}}}
    """
    records = (
        {"trace_id": f"t{n}", "input": ask(USUAL[n // 24], rng), "output": f"KIND-{'AAB'[n % 3]}"}
        for n in range(36)
    )
    cli("ingest", "-", input="\n".join(map(json.dumps, records)), config=config, env=KEY)
    report = json.loads(cli("failures", "shop", "--json", "--add", 1, "--dataset", "found").stdout)
    assert set(report["groups"][0]["trace_ids"]) == {f"t{n}" for n in range(24)}
    assert set(report["reasons"][1]["trace_ids"]) == {f"t{n}" for n in range(2, 36, 3)}
    assert [group["count"] for group in report["reasons"]] == [24, 12]
    assert json.loads(cli("dataset", "alike", "found", "--json").stdout)["compared"] == 5
    learned = json.loads(cli("topics", "shop", "--json").stdout)["topics"]
    assert [topic["graders"]["good"]["verdicts"] for topic in learned] == [24, 12]
    assert "No failure" in cli("failures", "shop", "--until", "1h").stdout
    assert "shop" in cli("failures", "shoop", code=2).stderr
