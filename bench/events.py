"""CPU time of a verdict event: into the outbox, and out to each sink. Run: python -m bench.events"""

import asyncio
import tempfile
import time
from pathlib import Path

from bench import workload
from tests.support.kafka import Kafka
from tests.support.otlp_receiver import OtlpReceiver
from tests.support.postgres import Postgres, fresh_database
from tracegrade.adapters.environment import read_settings
from tracegrade.features.events.sender import OutboxSender
from tracegrade.features.intake.recorder import Recorder
from tracegrade.features.intake.replay import assemble_files, refuse
from tracegrade.features.runtime import open_runtime

TRACES, GRADERS = 5000, 3
MONITOR = """
graders: {a: &check {type: contains, text: sorry, negate: true}, b: *check, c: *check}
monitors: {support: {graders: [a, b, c]}}
"""


async def measure(folder, sinks, settings):
    (config := folder / "tracegrade.yaml").write_text(MONITOR + sinks)
    async with open_runtime(config, settings) as runtime:
        recorder = Recorder(runtime)
        pipeline = await recorder.pipeline()
        batches = list(pipeline.evaluate(assemble_files([folder / "traces.pb"], runtime.config, refuse)))
        started = time.thread_time()  # the receiver runs in another thread
        await recorder.record(batches, [])
        report(f"commit, events {'on' if sinks else 'off'}", started)
        for name in runtime.config.event_sinks:
            sender, started = OutboxSender(runtime, name), time.thread_time()
            await sender.deliver(asyncio.Event())
            report(f"deliver to {name}", started)
            await sender.close()


def report(what, started):
    print(f"{what:20} {(time.thread_time() - started) / TRACES / GRADERS * 1e6:5.1f} µs a verdict")


def main():
    with (
        Postgres() as postgres,
        Kafka() as kafka,
        OtlpReceiver() as otlp,
        tempfile.TemporaryDirectory() as tmp,
    ):
        Path(tmp, "traces.pb").write_bytes(workload.build_request(range(TRACES)))
        for sinks in ("", f"events: {{otlp_endpoint: {otlp.url}}}\nkafka: {{verdicts_topic: verdicts}}"):
            with fresh_database(postgres.url) as url:
                settings = read_settings(database_url=url, kafka_bootstrap_servers=kafka.address)
                asyncio.run(measure(Path(tmp), sinks, settings))


if __name__ == "__main__":
    main()
