"""deploy/collector.yaml in a real Collector, through Kafka or straight to a receiver, to a verdict."""

import os

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.serve.common import APOLOGIES, dead_letters, graded, kafka_section, whole
from tests.support.collector import Collector
from tests.support.kafka import create_topic
from tests.support.marks import slow
from tests.support.process import http
from tests.support.service import Service
from tests.support.spans import agent_spans, request, span


def conversation_in_logs(model_call, answer):
    export = ExportLogsServiceRequest()
    records = export.resource_logs.add().scope_logs.add().log_records
    for event, text in (("gen_ai.user.message", "Where is my order?"), ("gen_ai.choice", answer)):
        record = records.add(event_name=event, trace_id=model_call.trace_id, span_id=model_call.span_id)
        fields = record.body.kvlist_value.values
        if event == "gen_ai.choice":
            fields = fields.add(key="message").value.kvlist_value.values
        fields.add(key="content").value.string_value = text
    return export.SerializeToString()


@slow
async def test_large_spans_and_answers_in_logs_get_verdicts(kafka, database_url):
    large = {"max.message.bytes": "16777216"}
    spans, logs = await create_topic(kafka, configs=large), await create_topic(kafka, configs=large)
    config = kafka_section(spans, logs_topics=[logs]) + "assembly: {quiet: 4s}" + APOLOGIES
    screenshot = {"openinference.span.kind": "TOOL", "output.value": os.urandom(5 * 2**19).hex()}
    model_call = span("logged", 1, None, {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small"})
    with Collector(kafka, spans, logs) as collector, Service(config, database_url, kafka) as service:

        def post(signal, body):
            headers = {"Content-Type": "application/x-protobuf"}
            assert http(f"http://{collector.address}/v1/{signal}", body, headers)[0] == 200

        with grpc.insecure_channel(collector.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
            export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
            export(request([span("large", 9, 1, screenshot), *agent_spans("large")]), timeout=30)
        for body in whole("plain", 10):
            post("traces", body)
        post("logs", conversation_in_logs(model_call, "sorry"))
        post("traces", request([model_call]))
        graded(service, 11, 1)
        assert dead_letters(service) == []


@slow
def test_each_compression_that_the_collector_offers_arrives(database_url):
    grpc_args = ["--grpc", "--grpc-port", "0"]
    with Service("assembly: {quiet: 1s}" + APOLOGIES, database_url, args=grpc_args) as service:
        compressions = ("gzip", "zstd", "snappy", "x-snappy-framed", "zlib", "deflate", "lz4", "none")
        exporters = [{"otlp_http": {"endpoint": service.url, "compression": each}} for each in compressions]
        grpc_address = f"127.0.0.1:{int(service.metric('tracegrade_grpc_port'))}"
        exporters.append({"otlp_grpc": {"endpoint": grpc_address, "tls": {"insecure": True}}})
        for sent, exporter in enumerate(exporters, 1):
            with Collector("unused", "spans", "logs").export_to(exporter) as collector:
                spans = [each for n in range(200) for each in agent_spans(f"{sent}-{n}")]  # several blocks
                headers = {"Content-Type": "application/x-protobuf"}
                assert http(f"http://{collector.address}/v1/traces", request(spans), headers)[0] == 200
                graded(service, 200 * sent, 0)
        assert dead_letters(service) == []
