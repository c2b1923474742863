"""Secrets go into every field of every input, and must come out nowhere."""

import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.model_server import Reply
from tests.support.service import Service
from tests.support.waiting import eventually

USER, SESSION = "customer-88213", "chat-5512x"
SECRETS = [
    *("ana.silva@corp.io", "+44 20 7946 0958", "4111111111111111", "GB82WEST12345698765432", "EMP-731904"),
    *("sk-ant-" + "api03-Zx81kq0PLm4Tn7Vb2Rc9Yd5W", USER, SESSION),
]
PLANTED = "sorry WRONG, " + ", ".join(SECRETS)
NESTED = {PLANTED: [PLANTED, 4111111111111111, json.dumps({"note": "\n".join(SECRETS)})]}
CONFIG = r"""
assembly: {quiet: 100ms}
redaction: {patterns: ['EMP-\d{6}']}
graders:
  polite: {type: contains, text: sorry, negate: true}
  shaped: {type: json_path, of: $.attributes.nested, path: '$.*', equals: nothing}
  judged: {type: judge, rubric: The answer is right., sees: [input, output, messages]}
  grounded: {type: judge, rubric: The answer has sources., sees: [output, tool_calls, documents]}
monitors:
  turns:
    graders: [polite, shaped, judged, grounded]
    segment_by: attributes.note
    feedback: true
    harvest: {dataset: regressions}
  spans: {graders: [polite, judged], scope: span, segment_by: model}
"""
RECORD = {
    **dict.fromkeys(("service", "model", "name", "input", "output", "expected", "error", "note"), PLANTED),
    "trace_id": "record",
    "user_id": USER,
    "session_id": SESSION,
    "messages": [{"role": "user", "content": PLANTED}],
    "tool_calls": [{"name": PLANTED, "arguments": NESTED, "result": NESTED}],
    "documents": [{"id": PLANTED, "content": PLANTED}],
    "attributes": {"nested": NESTED, PLANTED: PLANTED},
}
BAD_RECORDS = [{"input": PLANTED, "time": PLANTED}, {PLANTED: PLANTED}, PLANTED]


def otlp_request():
    def attributes(pairs):
        return [{"key": key, "value": {"stringValue": value}} for key, value in pairs.items()]

    def messages(role):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": PLANTED}]}])

    said = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": PLANTED,
        "gen_ai.input.messages": messages("user"),
        "gen_ai.output.messages": messages("assistant"),
        "user.id": USER,
        "session.id": SESSION,
        "note": PLANTED,
        PLANTED: PLANTED,
    }
    span = {
        "traceId": "ab" * 16,
        "spanId": "cd" * 8,
        "name": PLANTED,
        "status": {"code": 2, "message": PLANTED},
        "attributes": attributes(said),
        "events": [{"name": "exception", "attributes": attributes({"exception.message": PLANTED})}],
    }
    scope = {"scope": {"name": PLANTED}, "spans": [span, span | {"traceId": "ef" * 16, "spanId": PLANTED}]}
    resource = {"attributes": attributes({"service.name": PLANTED})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}


@pytest.fixture
def collector():
    """Receives the service's own spans."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received += self.rfile.read(int(self.headers["Content-Length"])).decode("latin-1")
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = ""
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


async def test_no_secret_is_kept_judged_logged_traced_or_measured(
    database_url, tables_holding, judge_section, model_server, collector
):
    model_server.script = lambda request: Reply(explanation=request.prompt)
    env = {
        "TRACEGRADE_LOG_LEVEL": "DEBUG",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "OTEL_BSP_SCHEDULE_DELAY": "100",
    }
    feedback = {
        "trace_id": "record",
        "thumbs": "down",
        "comment": PLANTED,
        "user_id": USER,
        "session_id": SESSION,
    }
    with Service(judge_section + CONFIG, database_url, env=env) as service:
        replies = [
            service.post(path, json.dumps(body).encode())[1]
            for path, body in {
                "/v1/feedback": [feedback, {PLANTED: PLANTED}, feedback | {"score": PLANTED}],
                "/v1/records": [RECORD, *BAD_RECORDS],
                "/v1/traces": otlp_request(),
            }.items()
        ]
        failures = partial(service.metric, "tracegrade_verdicts_total", verdict="fail")
        expected = {"judged": 4, "grounded": 1, "feedback": 1}
        eventually(lambda: all(failures(grader=name) == count for name, count in expected.items()))
        eventually(lambda: service.metric("tracegrade_harvested_units_total") and collector.received)
        outputs = {
            "replies": "".join(replies),
            "judge requests": "".join(json.dumps(request.body) for request in model_server.requests),
            "metrics": service.get("/metrics")[1],
            "logs": service.log,
            "spans": collector.received,
        }
        assert all(outputs.values())
        assert await tables_holding("sorry WRONG") >= {"samples", "verdicts", "cases"}
        for secret in SECRETS:
            assert [name for name, text in outputs.items() if secret in text] == [], secret
            assert await tables_holding(secret) == set(), secret
        assert not any("WRONG" in outputs[name] for name in ("replies", "logs", "spans"))

        _, receipt = service.post("/api/erasures", json.dumps({"user": USER}).encode())
        assert json.loads(receipt)["removed"]["samples"] == 3
        assert await tables_holding("sorry WRONG") & {"samples", "cases", "verdict_cache"} == set()


async def test_notes_of_missing_content_hold_no_secret(make_runtime, judge_section, feed, tables_holding):
    runtime = await make_runtime(judge_section + CONFIG)
    await feed(runtime, {"service": SECRETS[0], "output": "Fine", "gaps": {"output": SECRETS[0]}})
    assert await tables_holding("truncated") >= {"gaps", "ledger"}
    assert await tables_holding(SECRETS[0]) == set()
