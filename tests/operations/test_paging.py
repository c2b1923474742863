"""From Kafka to a team's webhook and the dashboards, through real Prometheus and Alertmanager."""

import asyncio
import json
import math
import re
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import yaml

from dashboards.uptime import FAIL, PASS, UNKNOWN
from tests.support.kafka import create_topic, produce, unique
from tests.support.process import REPOSITORY, run, tool
from tests.support.prometheus import Prometheus
from tests.support.service import Service
from tests.support.waiting import eventually
from tests.support.webhooks import shipped_alertmanager

RULES = REPOSITORY / "helm/tracegrade/files/alerts.yaml"
DASHBOARDS = [json.loads(path.read_text()) for path in (REPOSITORY / "dashboards").glob("*.json")]
PANELS = {panel["title"]: panel for dashboard in DASHBOARDS for panel in dashboard["panels"]}
VARIABLES = {
    "job": "tracegrade",
    "monitor": "support",
    "grader": "polite",
    "__range": "10m",
    "__interval": "2s",
    "__rate_interval": "5m",
}
# Panels that a code grader of passes and failures leaves empty.
SALES_GRADERS = {
    "Corrected pass rate": "helpful",
    "Canaries": "helpful",
    "Numbers": "length",
    "Mean by segment": "length",
    "Label shares": "model",
}


def configuration(topic, group, judge_url, freshness="1h"):
    return yaml.safe_dump(
        {
            "kafka": {"topics": [topic], "group": group, "partitions": 1},
            "assembly": {"quiet": "1s"},
            "judge": {"base_url": judge_url, "budget": {"usd_per_day": 20}},
            "graders": {
                "polite": {"type": "contains", "text": "rude", "negate": True},
                "helpful": {"type": "judge", "rubric": "The answer helps."},
                "length": {"type": "measure", "of": "output", "measure": "length"},
                "model": {"type": "category", "of": "model"},
            },
            "monitors": {
                "support": {
                    "where": {"service": "support-bot"},
                    "graders": ["polite"],
                    "segment_by": "model",
                    "objective": 0.4,
                    "freshness": freshness,
                    "labels": {"team": "support"},
                },
                "sales": {
                    "where": {"service": "sales-bot"},
                    "graders": ["helpful", "length", "model"],
                    "segment_by": "model",
                    "sampling": {"rate": 1},
                },
            },
            "lanes": {"runtime": {"support": {}}},
        }
    )


def traffic(first, last, rude_every, service="support-bot", model="m"):
    """Twenty traces a minute, from `first` to `last` minutes ago. The pipeline's clock is the log's."""
    now = time.time()
    for number in range((first - last) * 20):
        output = "rude" if number % rude_every == 0 else "kind"
        record = {
            "trace_id": unique("t"),
            "service": service,
            "model": model,
            "input": "hi",
            "output": output,
        }
        yield {
            "value": json.dumps(record).encode(),
            "timestamp_ms": int((now - first * 60 + number * 3) * 1000),
        }


def filled_topic(kafka, *stretches):
    topic = asyncio.run(create_topic(kafka, partitions=1))
    asyncio.run(produce(kafka, topic, [record for stretch in stretches for record in stretch]))
    return topic


def filled_in(expression, panel=None):
    variables = VARIABLES | (
        {"monitor": "sales", "grader": SALES_GRADERS[panel]} if panel in SALES_GRADERS else {}
    )
    return re.sub(r"\$(\w+)", lambda match: variables[match[1]], expression)


def shown(prometheus, title):
    """What a panel of the uptime dashboard shows for the support monitor."""
    results = prometheus.query(filled_in(PANELS[title]["targets"][0]["expr"]))
    [value] = [
        value for labels, value in results if (labels["lane"], labels["scope"]) == ("live_quality", "support")
    ]
    return value


def empty_queries(prometheus):
    return [
        f"{title}: {target['legendFormat']}"
        for title, panel in PANELS.items()
        for target in panel["targets"]
        if all(math.isnan(value) for _, value in prometheus.query(filled_in(target["expr"], title)))
    ]


def review_the_judge_and_watch_a_canary(service):
    def post(path, **body):
        status, text = service.post(path, json.dumps(body).encode())
        assert status < 300, text

    eventually(lambda: service.metric("tracegrade_verdicts_total", grader="helpful", verdict="pass") == 240)
    post("/api/review/helpful", count=20)
    for item in json.loads(service.get("/api/review/helpful")[1]):
        post("/api/labels", unit_id=item["unit_id"], grader="helpful", label="pass")
    post("/api/canaries", monitor="sales", field="model", stable="old", candidate="new")


def test_a_drop_pages_its_team_once_and_resolves(kafka, database_url, model_server):
    def service(topic, *roles):
        config, args = configuration(topic, group, model_server.url), [f"--role={role}" for role in roles]
        env = {"ANTHROPIC_API_KEY": "dummy", "TRACEGRADE_INSTALLATION": "paging"}
        return Service(config, database_url, kafka, args, env)

    def pages():
        return [
            (to, alert["labels"]["alertname"], alert["status"])
            for to, alert in received
            if "monitor" in alert["labels"]
        ]

    drop = filled_topic(kafka, traffic(150, 60, rude_every=50), traffic(60, 45, rude_every=2))
    recovery = filled_topic(kafka, traffic(45, 5, rude_every=50))
    group = f"{drop}-group"
    first, standby, second = service(drop), service(drop, "monitor"), service(recovery, "consumer")
    with ExitStack() as stack:
        alertmanager, received = stack.enter_context(shipped_alertmanager())
        targets = [each.address for each in (first, standby, second)]
        prometheus = stack.enter_context(Prometheus(targets, [RULES], alertmanager))
        started = time.time()
        stack.enter_context(first)

        assert eventually(pages, 120) == [("support", "TracegradeDrift", "firing")]
        [link] = [alert["annotations"]["traces_url"] for _, alert in received if "monitor" in alert["labels"]]
        # How many have failed by the minute in which it fires depends on where that minute starts.
        examples = json.loads(first.get("/api" + urlsplit(link).path)[1])["trace_ids"]
        explained = [json.loads(first.get(f"/api/traces/{trace}")[1]) for trace in examples]
        assert {v["verdict"] for each in explained for m in each["monitors"] for v in m["verdicts"]} == {
            "fail"
        }
        eventually(lambda: shown(prometheus, "Monitors") == FAIL)

        sales = [each for model in ("old", "new") for each in traffic(6, 0, 50, "sales-bot", model)]
        asyncio.run(produce(kafka, drop, sorted(sales, key=lambda record: record["timestamp_ms"])))
        review_the_judge_and_watch_a_canary(first)
        try:
            eventually(lambda: not empty_queries(prometheus), every=1)
        finally:
            assert empty_queries(prometheus) == []
        for dashboard in DASHBOARDS:
            for annotation in dashboard["annotations"].get("list", []):
                prometheus.query(filled_in(annotation["expr"]))  # raises if it is not valid
        run(tool("promtool"), "check", "metrics", input=first.get("/metrics")[1])

        first.stop()
        eventually(lambda: shown(prometheus, "Monitors") == UNKNOWN)  # no leader, for several evaluations
        stack.enter_context(standby)
        eventually(lambda: shown(prometheus, "Monitors") == FAIL)
        assert pages() == [("support", "TracegradeDrift", "firing")]

        stack.enter_context(second)
        eventually(lambda: len(pages()) > 1, 120)
        eventually(lambda: shown(prometheus, "Monitors") == PASS)

        # The last trace is five minutes old, which stands for a long silence once that is all it may be.
        standby.config_path.write_text(configuration(drop, group, model_server.url, freshness="2m"))
        eventually(lambda: shown(prometheus, "Monitors") == UNKNOWN)
        passing = shown(prometheus, "Time passing")
        assert 0 < passing < shown(prometheus, "Time unknown")
        time.sleep(3)
        assert shown(prometheus, "Time passing") < passing + 2 / 600, "unknown time must not count as up"
        assert pages() == [
            ("support", "TracegradeDrift", "firing"),
            ("support", "TracegradeDrift", "resolved"),
        ]

        status = filled_in(PANELS["Monitors"]["targets"][0]["expr"])
        cells = {labels["scope"]: row for labels, row in prometheus.query_range(status, started, time.time())}
        assert set(cells["support"]) == {PASS, FAIL, UNKNOWN}
        assert cells["support"][0] == cells["support"][-1] == UNKNOWN, "grey before it started, and since"
