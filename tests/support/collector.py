"""A real OpenTelemetry Collector that runs deploy/collector.yaml. It is built on first use, in a few minutes."""

import socket

import yaml

from tests.support.go import built
from tests.support.process import REPOSITORY, Server, free_port


class Collector(Server):
    """`address` takes OTLP/HTTP, and `grpc_address` OTLP/gRPC. Only addresses and topic names are changed."""

    def __init__(self, kafka, spans_topic, logs_topic):
        super().__init__()
        self.grpc_port = free_port()
        self.grpc_address = f"127.0.0.1:{self.grpc_port}"
        self.config = yaml.safe_load((REPOSITORY / "deploy/collector.yaml").read_text())
        protocols = self.config["receivers"]["otlp"]["protocols"]
        protocols["grpc"]["endpoint"], protocols["http"]["endpoint"] = self.grpc_address, self.address
        exporter = self.config["exporters"]["kafka"]
        exporter["brokers"] = [kafka]
        exporter["traces"]["topic"], exporter["logs"]["topic"] = spans_topic, logs_topic
        self.config["service"]["telemetry"] = {"metrics": {"level": "none"}}  # it would take port 8888

    def export_to(self, exporters):
        """In place of Kafka."""
        self.config["exporters"] = exporters
        for pipeline in self.config["service"]["pipelines"].values():
            pipeline["exporters"] = list(exporters)
        return self

    def prepare(self):
        (self.folder / "collector.yaml").write_text(yaml.safe_dump(self.config))

    def command(self):
        return [built("otelcol"), "--config", f"file:{self.folder / 'collector.yaml'}"]

    def is_ready(self):
        socket.create_connection(("127.0.0.1", self.grpc_port), timeout=1).close()
        return super().is_ready()
