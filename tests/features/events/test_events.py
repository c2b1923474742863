"""Which verdicts give events, and what an event says."""

import json
import time

import pytest

from tests.support.model_server import MARKER, Reply
from tests.support.spans import agent_spans, request, trace_id
from tracegrade.core.actor import Actor
from tracegrade.core.config.loader import parse_config
from tracegrade.core.errors import BadInput
from tracegrade.core.reading.payload import decode_payload
from tracegrade.core.traces.model import Decoded
from tracegrade.features.events.sender import deliver_waiting
from tracegrade.features.intake.ingest import ingest
from tracegrade.features.intake.recorder import Recorder
from tracegrade.features.intake.replay import assemble_files, refuse
from tracegrade.features.reports.status import status
from tracegrade.features.rubrics.regrade import RegradeRequest, finish_regrade, plan_regrade, start_regrade

ROOT, MODEL_CALL = f"{1:016x}", f"{3:016x}"
NAME, LABEL = "gen_ai.evaluation.name", "gen_ai.evaluation.score.label"


async def counted(runtime):
    series = (await status(runtime)).series
    return {"pass": sum(each.passed for each in series), "fail": sum(each.failed for each in series)}


@pytest.fixture
def watching(make_runtime, receiver, model_server):
    def make(monitor, events=True):
        return make_runtime(f"""
events: {{otlp_endpoint: {receiver.url if events else "null"}}}
judge: {{base_url: "{model_server.url}", model: judge-1}}
graders:
  polite: {{type: contains, text: sorry, negate: true}}
  candidate: {{type: contains, text: please}}
  helpful: {{type: judge, rubric: The answer helps.}}
monitors: {{support: {monitor}}}
""")

    return make


@pytest.fixture
def feed(tmp_path):
    async def run(runtime, content):
        (path := tmp_path / "traces").write_bytes(content)
        await ingest(runtime, [path], refuse, own_time=False)

    return run


async def test_code_and_judge_verdicts_point_at_the_root_span(watching, feed, receiver, model_server):
    model_server.script = lambda call: Reply(verdict="fail", score=0.25)
    runtime = await watching("{graders: [polite, helpful], shadow: {candidate: polite}}")
    await feed(runtime, request(agent_spans("a")))

    code, judged = receiver.events
    shared = {
        "name": "gen_ai.evaluation.result",
        "trace": trace_id("a"),
        "span": ROOT,
        "time": pytest.approx(time.time(), abs=60),
        "tracegrade.monitor": "support",
        "tracegrade.policy_version": await runtime.db.fetchval("SELECT version FROM policies"),
        "tracegrade.weight": 1.0,
    }
    assert code.pop("log.record.uid") != judged.pop("log.record.uid")
    assert code == shared | {
        NAME: "polite",
        LABEL: "pass",
        "gen_ai.evaluation.score.value": 1.0,
        "tracegrade.grader_version": runtime.graders["polite"].version,
    }
    assert judged == shared | {
        NAME: "helpful",
        LABEL: "fail",
        "gen_ai.evaluation.score.value": 0.25,
        "tracegrade.grader_version": runtime.graders["helpful"].version,
        "tracegrade.judge_model": "judge-1",
    }
    assert [sent.path for sent in receiver.requests] == ["/v1/logs"]


async def test_every_counted_verdict_gives_one_event_kept_or_not(watching, feed, receiver):
    runtime = await watching("{graders: [polite, helpful], keep_per_minute: 1, sampling: {rate: 0.2}}")
    spans = [span for n in range(100) for span in agent_spans(n, "sorry" if n % 4 else f"{MARKER} {n}")]
    await feed(runtime, request(spans))
    await feed(runtime, request(spans))

    labels = [event[LABEL] for event in receiver.events]
    assert {label: labels.count(label) for label in labels} == await counted(runtime)
    assert len({event["log.record.uid"] for event in receiver.events}) == len(labels) > 100
    assert await runtime.db.fetchval("SELECT count(*) FROM samples") < 100
    assert {event["tracegrade.weight"] for event in receiver.events if event[NAME] == "helpful"} == {5.0}


@pytest.mark.parametrize(
    ("scope", "parent", "expected"),
    [("scope: span, where: {kind: llm}", None, MODEL_CALL), ("", 99, ROOT), ("scope: session", None, "")],
    ids=["span", "remote parent", "session"],
)
async def test_the_span_of_each_scope(watching, feed, receiver, scope, parent, expected):
    runtime = await watching(f"{{graders: [polite, helpful], {scope}}}")
    await feed(runtime, request(agent_spans("a", parent=parent, session_id="s")))
    assert [(event["trace"], event["span"]) for event in receiver.events] == [(trace_id("a"), expected)] * 2


async def test_a_records_own_ids_are_kept(watching, feed, receiver):
    ids = [{"trace_id": "order/7", "span_id": "x"}, {"trace_id": trace_id("a"), "span_id": MODEL_CALL}]
    lines = "\n".join(json.dumps(each | {"output": "hello"}) for each in ids)
    await feed(await watching("{graders: [polite]}"), lines.encode())
    own, otlp = receiver.events
    assert (own["trace"], own["tracegrade.trace_id"], own["tracegrade.span_id"]) == ("", "order/7", "x")
    assert (otlp["trace"], otlp["span"]) == (trace_id("a"), MODEL_CALL)


async def test_no_content_leaves_and_nothing_comes_back(watching, feed, receiver, model_server):
    verdict = {"explanation": "It says quince.", "verdict": "fail", "score": 0}
    model_server.script = lambda call: Reply(text=json.dumps(verdict))
    runtime = await watching("{graders: [polite, helpful], segment_by: service}")
    await feed(runtime, request(agent_spans("a", "sorry, quince", "quince?", user_id="quince"), "quince"))

    [sent] = receiver.requests
    assert [event[LABEL] for event in sent.records] == ["fail", "fail"]
    assert b"quince" not in sent.body
    assert decode_payload(sent.body, None, "logs") == Decoded()


async def test_a_regrade_announces_only_the_errors_that_it_makes_up(watching, feed, receiver, model_server):
    model_server.script = lambda call: Reply(text="garbage")
    runtime = await watching("{graders: [helpful], scope: span, where: {kind: llm}}")
    await feed(runtime, request(agent_spans("a")))
    model_server.script = lambda call: Reply(verdict="pass")
    for grader in ("helpful", "candidate"):
        plan = await plan_regrade(runtime, RegradeRequest(grader=grader, monitor="support"))
        assert plan.jobs
        await start_regrade(runtime, plan, Actor("test"))
        await finish_regrade(runtime, plan)
    await deliver_waiting(runtime)

    error, made_up = receiver.events
    assert (error[LABEL], error["error.type"]) == ("error", "_OTHER")
    assert (made_up[LABEL], made_up["trace"], made_up["span"]) == ("pass", trace_id("a"), MODEL_CALL)
    assert made_up["log.record.uid"] != error["log.record.uid"]


async def test_events_are_committed_with_their_counts_in_one_row(watching, tmp_path):
    runtime = await watching("{graders: [polite, candidate]}")
    (path := tmp_path / "traces").write_bytes(request([s for n in range(50) for s in agent_spans(n)]))
    recorder = Recorder(runtime)
    [batch] = (await recorder.pipeline()).evaluate(assemble_files([path], runtime.config, refuse))

    async def crash(tx):
        raise OSError

    with pytest.raises(OSError):
        await recorder.record([batch], [], with_last_batch=crash)
    assert await runtime.db.fetchval("SELECT array_agg(verdicts) FROM outbox") is None
    await recorder.record([batch], [])
    assert await runtime.db.fetchval("SELECT array_agg(verdicts) FROM outbox") == [100]


async def test_off_by_default(watching, feed):
    runtime = await watching("{graders: [polite, helpful]}", events=False)
    await feed(runtime, request(agent_spans("a")))
    assert await counted(runtime) == {"pass": 2, "fail": 0}
    assert await runtime.db.fetchval("SELECT count(*) FROM outbox") == 0


def test_the_endpoint_is_checked():
    def endpoint(url):
        return str(parse_config(f"events: {{otlp_endpoint: '{url}'}}".encode()).events.otlp_endpoint)

    assert endpoint("http://collector:4318/") == "http://collector:4318/v1/logs"
    assert endpoint("https://logs.example/otlp/v1/logs") == "https://logs.example/otlp/v1/logs"
    for url in ("collector:4318", "https://me:hunter2@logs.example"):
        with pytest.raises(BadInput, match=r"events\.otlp_endpoint") as raised:
            endpoint(url)
        assert "hunter2" not in str(raised.value)
