"""The api role's CPU time for a trace, over HTTP and over gRPC. Run: python -m bench.receivers"""

import gzip
from functools import partial

import cramjam
import grpc

from bench import workload
from bench.measuring import cpu_seconds
from tests.support.postgres import Postgres, fresh_database
from tests.support.service import Service

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
SIZES = {1: 300, 100: 40, 1000: 4}  # traces in a request, and how many requests


def post(service, encoding, body):
    assert (
        service.post("/v1/traces", body, "application/x-protobuf", {"Content-Encoding": encoding})[0] == 200
    )


def measure(service, channel):
    export = channel.unary_unary(EXPORT)
    for traces, requests in SIZES.items():
        body = workload.build_request(range(traces))
        senders = {
            "HTTP": partial(post, service, "identity", body),
            "HTTP gzip": partial(post, service, "gzip", gzip.compress(body)),
            "HTTP zstd": partial(post, service, "zstd", bytes(cramjam.zstd.compress(body))),
            "HTTP snappy": partial(post, service, "snappy", bytes(cramjam.snappy.compress_raw(body))),
            "gRPC": partial(export, body),
            "gRPC gzip": partial(export, body, compression=grpc.Compression.Gzip),
        }
        for name, send in senders.items():
            send()
            before = cpu_seconds(service)
            for _ in range(requests):
                send()
            each = (cpu_seconds(service) - before) / requests / traces
            print(f"{traces:5} traces a request  {name:12} {each * 1e6:6.0f} µs a trace")


def main():
    with (
        Postgres() as postgres,
        fresh_database(postgres.url) as url,
        Service("{}", url, args=["--role", "api", "--grpc", "--grpc-port", "0"]) as service,
        grpc.insecure_channel(f"127.0.0.1:{service.metric('tracegrade_grpc_port'):.0f}") as channel,
    ):
        measure(service, channel)


if __name__ == "__main__":
    main()
