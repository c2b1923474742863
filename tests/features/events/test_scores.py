"""Verdicts as Langfuse's scores and Phoenix's annotations."""

import asyncio
import json
import os
import time

import pytest
from prometheus_client import REGISTRY

from tests.support.model_server import Reply
from tests.support.process import http, run
from tests.support.score_stores import JsonReceiver, phoenix_server
from tests.support.spans import agent_spans, request, trace_id
from tests.support.waiting import eventually
from tracegrade.adapters.store.outbox import append_events, has_events
from tracegrade.core.config.loader import parse_config
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.pipeline.events import VerdictEvent
from tracegrade.features.events.sender import OutboxSender
from tracegrade.features.intake.ingest import ingest
from tracegrade.features.intake.replay import refuse

PHOENIX, LANGFUSE = (os.environ.get(f"TRACEGRADE_TEST_{name}_PYTHON") for name in ("PHOENIX", "LANGFUSE"))


def event(trace=1, grader="g", verdict="pass", score=None, *, monitor="m", span=None, judge=None, **more):
    trace = f"{trace:032x}" if isinstance(trace, int) else trace
    return VerdictEvent(trace, span, 1.8e9, monitor, grader, "v", "p", judge, verdict, score, 1.0, **more)


def every_kind(trace=1):
    return [
        event(trace, "polite", "fail", 0.0),
        event(trace, "helpful", "pass", 0.75, judge="judge-1"),
        event(trace, "words", value=12.0, rated=False),
        event(trace, "topic", label="refund", rated=False),
        event(trace, "short", "fail", value=90.0),
        event(trace, "unsure", "unknown"),
        event(trace, "broken", "error"),
    ]


def total(sink, outcome):
    return (
        REGISTRY.get_sample_value("tracegrade_verdict_events_total", {"sink": sink, "outcome": outcome}) or 0
    )


async def waiting(db):
    return await db.fetchval("SELECT coalesce(sum(verdicts), 0) FROM outbox")


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY", "PHOENIX_API_KEY"):
        monkeypatch.setenv(name, "dummy")


@pytest.fixture
def store():
    with JsonReceiver() as server:
        yield server


@pytest.fixture
def deliver(db, make_runtime):
    async def send(sink, url, events):
        runtime = await make_runtime(f"""
events: {{{sink}: {{url: "{url}"}}}}
graders: {{g: {{type: no_error}}}}
monitors: {{steps: {{graders: [g], scope: span}}}}
""")
        await append_events(db, [sink], events)
        sender = OutboxSender(runtime, sink)
        try:
            await sender.deliver(asyncio.Event())
        finally:
            await sender.close()

    return send


async def test_langfuse_gets_each_kind_of_result_and_the_same_again_on_a_retry(db, deliver, store):
    accept, store.script = store.script, lambda body: (503, {})
    with pytest.raises(Unavailable, match="answered 503"):
        await deliver("langfuse", store.url, every_kind())
    store.script = accept
    await deliver("langfuse", store.url, [])
    first, second = store.requests
    assert first.body == second.body and await waiting(db) == 0
    assert (first.path, first.headers["authorization"]) == ("/api/public/scores", "Basic ZHVtbXk6ZHVtbXk=")
    assert [(each["name"], each["dataType"], each["value"]) for each in store.taken] == [
        ("polite", "BOOLEAN", 0),
        ("helpful", "BOOLEAN", 1),
        ("helpful.score", "NUMERIC", 0.75),
        ("words", "NUMERIC", 12),
        ("topic", "CATEGORICAL", "refund"),
        ("short", "BOOLEAN", 0),
        ("short.value", "NUMERIC", 90),
    ]
    assert len({each["id"] for each in store.taken}) == 7


async def test_only_a_span_scope_names_an_observation(deliver, store):
    await deliver("langfuse", store.url, [event(span="a" * 16), event(span="b" * 16, monitor="steps")])
    assert [each.get("observationId") for each in store.taken] == [None, "b" * 16]


async def test_a_langfuse_that_takes_no_lists_and_refuses_one_score(db, deliver, store):
    store.script = lambda body: (400 if isinstance(body, list) or body["name"] == "bad" else 200, {})
    before = total("langfuse", "refused")
    await deliver("langfuse", store.url, [event(n, "bad" if n == 3 else "g") for n in range(30)])
    assert (len(store.taken), total("langfuse", "refused") - before, await waiting(db)) == (29, 1, 0)


async def test_a_partly_taken_list_is_counted_and_not_repeated(db, deliver, store):
    store.script = lambda body: (207, {"accepted": 2, "rejected": 1, "errors": [{"message": "no"}]})
    before = total("langfuse", "refused")
    await deliver("langfuse", store.url, [event(n) for n in range(3)])
    assert (len(store.requests), total("langfuse", "refused") - before, await waiting(db)) == (1, 1, 0)


async def test_a_rate_limit_keeps_the_progress(db, deliver, store):
    store.script = lambda body: (429 if store.taken else 202, {})
    with pytest.raises(Unavailable, match="answered 429"):
        await deliver("langfuse", store.url, [event(n) for n in range(60)])
    assert await waiting(db) == 35
    store.script = lambda body: (202, {})
    await deliver("langfuse", store.url, [])
    assert [int(each["traceId"], 16) for each in store.taken] == list(range(60))


@pytest.mark.parametrize("sink", ["langfuse", "phoenix"])
@pytest.mark.parametrize(
    "answer", [(404, {"detail": "Not Found"}), (401, {}), (200, "Log in"), (400, "Use TLS")]
)
async def test_a_wrong_address_or_key_loses_nothing(db, deliver, store, sink, answer):
    store.script = lambda body: answer
    with pytest.raises(Unavailable, match=f"events.{sink}.url answered"):
        await deliver(sink, store.url, [event()])
    assert await waiting(db) == 1


async def test_a_missing_trace_waits_alone_and_not_forever(db, deliver, store):
    def answer(body):
        lacking = [each["trace_id"] for each in body["data"] if each["trace_id"] != f"{1:032x}"]
        return (
            (404, {"detail": f"Traces with IDs {', '.join(lacking)} do not exist."}) if lacking else (200, {})
        )

    store.script = answer
    before = total("phoenix", "unmatched")
    await deliver("phoenix", store.url, [event(2), event(1), event(3, missing_since=time.time() - 4000)])
    assert [len(body["data"]) for body in store.taken] == [1]
    assert (await waiting(db), total("phoenix", "unmatched") - before) == (1, 1)
    store.script = lambda body: (200, {})
    await db.execute("UPDATE outbox SET not_before = now() + interval '1 hour'")
    assert not await has_events(db, "phoenix")
    await db.execute("UPDATE outbox SET not_before = now()")
    await deliver("phoenix", store.url, [])
    assert store.taken[1]["data"][0]["trace_id"] == f"{2:032x}" and await waiting(db) == 0


@pytest.mark.parametrize("scope", ["scope: trace", "scope: span, where: {kind: llm}", "scope: session"])
@pytest.mark.parametrize("asked", [False, True])
async def test_explanations_go_only_when_asked_for_and_redacted(
    make_runtime, store, model_server, tmp_path, scope, asked
):
    model_server.script = lambda call: Reply(verdict="fail", explanation="It gave out kim@example.org")
    runtime = await make_runtime(f"""
events: {{langfuse: {{url: "{store.url}", explanations: {asked}}}}}
judge: {{base_url: "{model_server.url}", model: judge-1}}
graders: {{helpful: {{type: judge, rubric: The answer helps.}}}}
monitors: {{support: {{graders: [helpful], {scope}}}}}
""")
    (path := tmp_path / "traces").write_bytes(request(agent_spans("a", session_id="s")))
    await ingest(runtime, [path], refuse, own_time=False)
    sent = json.dumps(store.taken)
    assert store.taken[0]["traceId"] == trace_id("a")
    assert ("It gave out" in sent, "kim@" in sent) == (asked, False)


async def test_keys_come_from_the_environment(deliver, store, monkeypatch):
    with pytest.raises(BadInput, match="come from the environment"):
        parse_config("events: {langfuse: {url: 'http://pk:sk@127.0.0.1'}}")
    monkeypatch.delenv("LANGFUSE_SECRET_KEY")
    with pytest.raises(BadInput, match="LANGFUSE_SECRET_KEY"):
        await deliver("langfuse", store.url, [event()])


@pytest.mark.skipif(not LANGFUSE, reason="set TRACEGRADE_TEST_LANGFUSE_PYTHON")
async def test_scores_fit_langfuses_api_description(deliver, store):
    """Its client's models are generated from that description."""
    await deliver("langfuse", store.url, [*every_kind(), event(span="b" * 16, monitor="steps")])
    check = """
import json, sys
from langfuse.api.scores.types.create_score_request import CreateScoreRequest as Request
known = {"traceId": "trace_id", "observationId": "observation_id", "dataType": "data_type"}
for body in json.load(sys.stdin):
    score = Request.model_validate({known.get(key, key): value for key, value in body.items()})
    assert not score.model_extra and score.timestamp.tzinfo, body
    assert score.dict().keys() >= body.keys(), body
    print(score.name)
"""
    assert len(run(LANGFUSE, "-c", check, input=json.dumps(store.taken)).split()) == 8


@pytest.mark.skipif(not PHOENIX, reason="set TRACEGRADE_TEST_PHOENIX_PYTHON")
@pytest.mark.timeout(400)
async def test_a_real_phoenix(db, deliver, tmp_path):
    def export(name):
        headers = {"Content-Type": "application/x-protobuf"}
        assert http(f"{url}/v1/traces", request(agent_spans(name)), headers)[0] == 200
        eventually(lambda: trace_id(name) in http(f"{url}/v1/projects/default/spans")[1])

    def shown(level, identifier):
        _, text = http(f"{url}/v1/projects/default/{level}_annotations?{level}_ids={identifier}")
        found = json.loads(text)["data"]
        return sorted((each["name"], each["result"]["label"], each["result"]["score"]) for each in found)

    with phoenix_server(PHOENIX, tmp_path) as url:
        known, span = trace_id("a"), f"{3:016x}"
        on_span = event(known, span=span, monitor="steps")
        await deliver("phoenix", url, [on_span, event(known, "early")])
        assert await waiting(db) == 2
        export("a")
        await db.execute("UPDATE outbox SET not_before = now()")
        before = total("phoenix", "refused")
        odd = [event(known, "note"), event("order/7"), event(trace_id("never"))]  # Phoenix reserves `note`
        for _ in range(2):
            await deliver("phoenix", url, [*odd, *every_kind(known), on_span])
        assert shown("trace", known) == [
            ("early", "pass", 1),
            ("helpful", "pass", 0.75),
            ("polite", "fail", 0),
            ("short", "fail", 0),
            ("short.value", None, 90),
            ("topic", "refund", None),
            ("words", None, 12),
        ]
        assert shown("span", span) == [("g", "pass", 1)]
        assert (total("phoenix", "refused") - before, await waiting(db)) == (4, 2)
