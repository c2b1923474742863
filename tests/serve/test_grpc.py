"""OTLP over gRPC, as SDKs and the Collector send it."""

import json
import os
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.serve.common import APOLOGIES
from tests.support.postgres import fresh_database, psql
from tests.support.process import run
from tests.support.service import Service
from tests.support.spans import agent_spans, request, trace_id
from tests.support.waiting import eventually
from tracegrade.core.errors import BadInput
from tracegrade.serve import grpc_port

TOKENS = {"TRACEGRADE_API_TOKEN": "admin", "TRACEGRADE_INGEST_TOKEN": "send", "TRACEGRADE_READ_TOKEN": "read"}
TRACES = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"

APPLICATION = """
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
with provider.get_tracer("app").start_as_current_span("answer") as span:
    span.set_attributes({"openinference.span.kind": "AGENT", "input.value": "x" * 5_000_000, "output.value": "sorry"})
print(f"{span.get_span_context().trace_id:032x}")
"""


@pytest.fixture(scope="module")
def service(postgres_url):
    config = APOLOGIES + "assembly: {quiet: 1s}"
    with (
        fresh_database(postgres_url) as url,
        Service(config, url, args=["--grpc", "--grpc-port", "0"], env=TOKENS) as running,
    ):
        running.database_url = url
        running.grpc_port = int(running.metric("tracegrade_grpc_port"))
        yield running


def export(service, body, method=TRACES, token="send", **options):
    """The reply, or the status of a refusal."""
    with grpc.insecure_channel(f"127.0.0.1:{service.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            metadata = [("authorization", f"Bearer {token}")] if token else []
            return channel.unary_unary(method)(body, timeout=60, metadata=metadata, **options)
        except grpc.RpcError as error:
            return error.code()


def explained(service, trace):
    status, text = service.get(f"/api/traces/{trace}", {"Authorization": "Bearer read"})
    return status == 200 and json.loads(text)["monitors"][0]["verdicts"][0]["verdict"]


def dead_letters(service):
    return psql(service.database_url, "SELECT position, reason FROM dead_letters").splitlines()


def test_an_application_with_the_grpc_exporter_is_graded(service):
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{service.grpc_port}",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20send",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
    }
    trace = run(sys.executable, "-c", APPLICATION, env=os.environ | settings)
    assert eventually(lambda: explained(service, trace.strip())) == "fail"


def test_an_answer_in_log_records_reaches_its_trace(service):
    recorded = Path(__file__).parents[1] / "data/traces/otel-openai-v2-logevents-2.4b0/simple_chat"
    reply = export(service, (recorded / "logs/000.pb").read_bytes(), LOGS)
    assert not ExportLogsServiceResponse.FromString(reply).HasField("partial_success")
    spans = (recorded / "000.pb").read_bytes()
    assert export(service, spans) == b""
    trace = ExportTraceServiceRequest.FromString(spans).resource_spans[0].scope_spans[0].spans[0].trace_id
    assert eventually(lambda: explained(service, trace.hex())) == "pass"


def test_a_bad_span_is_a_partial_success(service):
    spans = agent_spans("beside a bad span") + agent_spans("bad")[:1]
    spans[-1].trace_id = b"short"
    reply = ExportTraceServiceResponse.FromString(export(service, request(spans)))
    assert reply.partial_success.rejected_spans == 1
    assert eventually(lambda: explained(service, trace_id("beside a bad span"))) == "pass"


def test_tokens(service):
    answers = [export(service, b"", token=token) for token in (None, "wrong", "read", "send", "admin")]
    refused = grpc.StatusCode.UNAUTHENTICATED
    assert answers == [refused, refused, grpc.StatusCode.PERMISSION_DENIED, b"", b""]


@pytest.mark.parametrize(
    ("size", "compression", "code"),
    [
        (10, None, grpc.StatusCode.INVALID_ARGUMENT),
        (33 * 2**20, None, grpc.StatusCode.RESOURCE_EXHAUSTED),
        (33 * 2**20, grpc.Compression.Gzip, grpc.StatusCode.RESOURCE_EXHAUSTED),
    ],
)
def test_a_refusal_is_final_and_recorded(service, size, compression, code):
    def recorded():
        return sum(
            letter.startswith("gRPC traces") and "trace id" not in letter for letter in dead_letters(service)
        )

    before = recorded()
    assert export(service, b"\xff" * size, compression=compression) == code
    eventually(lambda: recorded() > before, timeout=20)


def test_what_cannot_be_stored_is_to_be_sent_again(service):
    psql(
        service.database_url,
        """CREATE FUNCTION outage() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE 'shutting down' USING ERRCODE = 'admin_shutdown'; END $$;
           CREATE TRIGGER outage BEFORE INSERT ON inbox EXECUTE FUNCTION outage()""",
    )
    assert export(service, request(agent_spans("again"))) == grpc.StatusCode.UNAVAILABLE
    psql(service.database_url, "DROP TRIGGER outage ON inbox")
    assert export(service, request(agent_spans("again"))) == b""


async def test_a_taken_port_is_never_shared_and_stops_only_one_who_chose_it(service, monkeypatch, caplog):
    app = SimpleNamespace(state=SimpleNamespace(intake=None, identities=None, upload_room=None))
    with socket.create_server(("127.0.0.1", 0)) as other:
        for taken in service.grpc_port, other.getsockname()[1]:
            monkeypatch.setattr(grpc_port, "USUAL_PORT", taken)
            assert grpc_port.open_grpc(app, "127.0.0.1", None) is None
            assert f"{taken} is taken" in caplog.text
            with pytest.raises(BadInput, match="--grpc-port"):
                grpc_port.open_grpc(app, "127.0.0.1", taken)
