"""The `tracegrade` command, as a user runs it."""

import os
import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.support.process import Server, http

TRACEGRADE = [sys.executable, "-m", "tracegrade"]


class Service(Server):
    """`tracegrade serve` with the given configuration text, which `config_path` then holds.

    Entering waits for /readyz. `args` are further words, such as ["--role", "consumer"].
    """

    def __init__(self, config, database_url=None, kafka=None, args=(), env=None):
        super().__init__()
        self.url = f"http://{self.address}"
        self.config, self.args = config, args
        places = {"TRACEGRADE_DATABASE_URL": database_url, "TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS": kafka}
        self.env = os.environ | {name: value for name, value in places.items() if value} | (env or {})
        self.env.setdefault("TRACEGRADE_VECTORS", "ngrams")
        self.env.setdefault("TRACEGRADE_GRPC", "false")  # benchmarks run without conftest.py

    def prepare(self):
        self.config_path = self.folder / "tracegrade.yaml"
        self.config_path.write_text(self.config)
        self.env.setdefault("TRACEGRADE_HOME", str(self.folder / "home"))

    def command(self):
        return [*TRACEGRADE, "serve", "--config", self.config_path, "--port", self.port, *self.args]

    def is_ready(self):
        return self.get("/readyz")[0] == 200

    def get(self, path, headers=None):
        """(status, text)"""
        return http(self.url + path, headers=headers)

    def post(self, path, data, content_type="application/json", headers=None):
        """(status, text)"""
        return http(self.url + path, data, {"Content-Type": content_type} | (headers or {}))

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None
