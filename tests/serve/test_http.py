"""The service without Kafka, as applications and browsers meet it."""

import gzip
import json
import os
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support.ledger import rows_at
from tests.support.postgres import Postgres, fresh_database, psql
from tests.support.process import run
from tests.support.service import Service
from tests.support.spans import agent_spans, request, trace_id
from tests.support.waiting import eventually

PROTOBUF = "application/x-protobuf"
CONFIG = """
assembly: {quiet: 1s}
graders: {no-apology: {type: contains, text: sorry, negate: true}}
monitors: {support: {graders: [no-apology]}}
"""

APPLICATION = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
with provider.get_tracer("app").start_as_current_span("answer") as span:
    span.set_attributes({"openinference.span.kind": "AGENT", "input.value": "Help?", "output.value": "No, sorry."})
print(f"{span.get_span_context().trace_id:032x}")
"""


@pytest.fixture(scope="module")
def service(postgres_url):
    with fresh_database(postgres_url) as url, Service(CONFIG, url) as running:
        yield running


def verdict(service, trace):
    status, text = service.get(f"/api/traces/{trace}")
    return status == 200 and json.loads(text)["monitors"][0]["verdicts"][0]["verdict"]


def test_an_application_with_the_default_exporter_is_graded(service):
    trace = run(
        sys.executable, "-c", APPLICATION, env=os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": service.url}
    )
    assert eventually(lambda: verdict(service, trace.strip())) == "fail"
    assert eventually(lambda: service.metric("tracegrade_verdicts_total", verdict="fail"))


def test_a_trace_split_over_gzipped_requests_is_assembled(service):
    for span in reversed(agent_spans("split")):
        assert service.post(
            "/v1/traces", gzip.compress(request([span])), PROTOBUF, {"Content-Encoding": "gzip"}
        ) == (200, "")
    assert eventually(lambda: verdict(service, trace_id("split"))) == "pass"


def test_a_bad_span_is_a_partial_success(service):
    spans = agent_spans("beside a bad span") + agent_spans("bad")[:1]
    spans[-1].trace_id = b"short"
    status, text = service.post("/v1/traces", request(spans), PROTOBUF)
    assert (status, ExportTraceServiceResponse.FromString(text.encode()).partial_success.rejected_spans) == (
        200,
        1,
    )
    assert eventually(lambda: verdict(service, trace_id("beside a bad span"))) == "pass"


def test_bad_records_are_named_and_dead_lettered_without_their_content(service):
    status, text = service.post(
        "/v1/records", b'{"trace_id": "good", "output": "fine"}\n{"output": private words\n'
    )
    receipt = json.loads(text)
    assert (status, receipt["accepted"], receipt["rejected"]) == (200, 1, 1)
    assert eventually(lambda: verdict(service, "good")) == "pass"
    letters = service.get("/api/dead-letters")[1]
    assert "/v1/records" in letters
    assert "private" not in letters + text + service.log


@pytest.mark.parametrize(
    ("body", "content_type", "headers", "status"),
    [
        (b"\x0a\xff\xff", PROTOBUF, {}, 400),
        (b"{", "application/json", {}, 400),
        (b"{}", "text/plain", {}, 415),
        (b"{}", "application/json", {"Content-Encoding": "br"}, 415),
        (b"not gzip", PROTOBUF, {"Content-Encoding": "gzip"}, 400),
        (gzip.compress(bytes(2**20)) * 100, PROTOBUF, {"Content-Encoding": "gzip"}, 413),
        (b"", PROTOBUF, {"Content-Length": str(2**30)}, 413),
    ],
    ids=["protobuf", "json", "type", "encoding", "gzip", "bomb", "size"],
)
def test_a_bad_request_is_refused(service, body, content_type, headers, status):
    assert service.post("/v1/traces", body, content_type, headers)[0] == status


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://elsewhere.example"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "rebound.example"}],
)
def test_other_sites_cannot_use_the_loopback_service(service, headers):
    assert service.post("/v1/records", b'{"output": "x"}', "text/plain", headers)[0] == 403


def test_another_address_needs_a_token(cli):
    assert "TRACEGRADE_API_TOKEN" in cli("serve", "--host", "0.0.0.0", code=2).stderr


def test_each_token_opens_only_its_own_doors(database_url):
    tokens = {f"TRACEGRADE_{name}_TOKEN": name.lower() for name in ("API", "READ", "INGEST")}
    with Service(CONFIG, database_url, env=tokens) as service:

        def answers(token):
            headers = {"Authorization": f"Bearer {token}"}
            return [
                service.get("/metrics", headers)[0],
                service.post("/v1/records", b'{"output": "x"}', headers=headers)[0],
                service.get("/api/status", headers)[0],
                service.post("/api/nothing", b"{}", headers=headers)[0],
            ]

        assert answers("wrong") == [200, 401, 401, 401]
        assert answers("ingest") == [200, 200, 403, 403]
        assert answers("read") == [200, 403, 200, 403]
        assert answers("api") == [200, 200, 200, 404]


def test_accepted_spans_survive_kill_9_and_a_database_outage():
    *children, root = agent_spans("t", "sorry")
    with Postgres() as postgres, Service(CONFIG, postgres.url) as service:
        assert service.post("/v1/traces", request(children), PROTOBUF)[0] == 200
        service.kill()
        service.start()
        eventually(lambda: service.metric("tracegrade_judge_queue_jobs") == 0)

        postgres.kill()
        assert service.post("/v1/traces", request([root]), PROTOBUF)[0] == 503
        eventually(lambda: service.get("/readyz")[0] == 503)
        assert service.get("/healthz")[0] == 200
        assert service.metric("tracegrade_judge_queue_jobs") is None

        postgres.start()
        eventually(lambda: service.post("/v1/traces", request([root]), PROTOBUF)[0] == 200)
        assert eventually(lambda: verdict(service, trace_id("t"))) == "fail"
        assert psql(postgres.url, "SELECT count(*) FROM inbox") == "0"
        assert service.stop() == 0


def test_the_configuration_reloads_and_a_bad_one_is_refused(database_url):
    with Service(CONFIG, database_url) as service:

        def graded(name):
            service.post("/v1/records", json.dumps({"trace_id": name, "output": "pardon"}).encode())
            return eventually(lambda: verdict(service, name))

        for broken in ("monitors: {support: {gradrs: []}}", ""):
            service.config_path.write_text(broken)
            eventually(lambda: service.metric("tracegrade_config_valid") == 0)
            assert graded(f"under {len(broken)}".replace(" ", "-")) == "pass"
        service.config_path.write_text(CONFIG.replace("sorry", "pardon"))
        eventually(lambda: service.metric("tracegrade_config_valid") == 1)
        assert graded("after") == "fail"


def test_its_own_spans_are_exported_and_never_graded(service, database_url):
    def own_traces():
        return rows_at(service.env["TRACEGRADE_DATABASE_URL"], llm_work=False)

    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": service.url, "OTEL_BSP_SCHEDULE_DELAY": "100"}
    with Service(CONFIG, database_url, env=env) as observed:
        observed.post("/v1/records", b'{"output": "x"}')
        assert {entry.decision for _, row in eventually(own_traces) for entry in row.entries} == {"filtered"}
