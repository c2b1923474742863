"""CPU, memory and latency of one `serve` process with every role, on real Kafka and a durable PostgreSQL.

    python -m bench.pipeline [--traces 60000] [--rate 2500] [SCENARIO ...]

Traffic is sent at a steady rate, so polling and the monitor's chores are part of the cost.
"""

import argparse
import asyncio
import json
import statistics
import time
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace

import aiohttp
import psutil
from aiokafka import AIOKafkaProducer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import workload
from bench.measuring import cpu_seconds, model_server
from tests.support.kafka import Kafka, create_topic, kafka_admin, unique
from tests.support.ledger import fill_ledger
from tests.support.postgres import Postgres, fresh_database
from tests.support.recorded import recorded_cases
from tests.support.service import Service
from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.ledger.tables import open_table, tables_in_use
from tracegrade.core.pipeline.ledger import DatedRow, LedgerRow, ledger_key

GRADERS = {
    "not-empty": {"type": "range", "measure": "length", "min": 1},
    "short": {"type": "range", "measure": "length", "max": 4000},
    "no-apology": {"type": "regex", "pattern": "(?i)sorry", "negate": True},
}
JUDGE = {"helpful": {"type": "judge", "rubric": "The answer deals with the question."}}
QUIET = 10
WARM_UP = 1000
BATCH = 100


@dataclass(frozen=True)
class Scenario:
    path: str  # keyed, unkeyed, http (to the inbox) or http-kafka
    traffic: str = "workload"  # or recorded, or large
    judged: bool = False
    monitors: int = 1
    stored_rows: int = 0
    slowdown: int = 1  # divides the rate and the number of traces


KEYED = Scenario("keyed")
SCENARIOS = {
    "keyed": KEYED,
    "unkeyed": Scenario("unkeyed"),
    "http": Scenario("http"),
    "http-kafka": Scenario("http-kafka"),
    "recorded": replace(KEYED, traffic="recorded", slowdown=2),
    "judged": replace(KEYED, judged=True, slowdown=8),
    "large": replace(KEYED, traffic="large", slowdown=10),
    "10-monitors": replace(KEYED, monitors=10, slowdown=2),
    "500k-rows": replace(KEYED, stored_rows=500_000),
    "5m-rows": replace(KEYED, stored_rows=5_000_000),
}


@dataclass
class Figures:
    service_us: float
    postgres_us: float
    rate: float
    p95_seconds: float
    memory_mb: float
    buffer_mb: float

    def __str__(self):
        return (
            f"service {self.service_us:5.0f} µs, PostgreSQL {self.postgres_us:4.0f} µs a trace at {self.rate:.0f}/s; "
            f"p95 {self.p95_seconds:.2f} s; {self.memory_mb:.0f} MB with {self.buffer_mb:.0f} MB buffered"
        )


def durable_postgres():
    return Postgres(fsync="on", track_commit_timestamp="on")


def requests_of(scenario, indexes):
    """(trace ids, payload) pairs: one trace each if keyed, as the Collector sends them, else a hundred."""
    if scenario.traffic == "recorded":
        cases = [case for case in recorded_cases() if case.expected["meta"]["has_root"]]
        renamed = ((workload.trace_id(n), cases[n % len(cases)]) for n in indexes)
        return [([name], payload) for name, case in renamed for payload in case.requests_as(name)]
    size = 1 if scenario.path == "keyed" else BATCH
    groups = [indexes[start : start + size] for start in range(0, len(indexes), size)]
    shaped = tenfold if scenario.traffic == "large" else bytes
    return [([*map(workload.trace_id, group)], shaped(workload.build_request(group))) for group in groups]


def tenfold(payload):
    """The same trace with ten times the spans."""
    request = ExportTraceServiceRequest.FromString(payload)
    spans = request.resource_spans[0].scope_spans[0].spans
    children = list(spans[:-1])
    for number in range(9 * workload.SPANS_PER_TRACE):
        copy = spans.add()
        copy.CopyFrom(children[number % len(children)])
        copy.span_id = (number + 1).to_bytes(8)
        copy.start_time_unix_nano -= 10**9 * (number + 1)
        copy.end_time_unix_nano -= 10**9 * (number + 1)
    return request.SerializeToString()


@asynccontextmanager
async def sender(scenario, service, kafka, topic):
    if scenario.path.startswith("http"):
        async with aiohttp.ClientSession(
            service.url, headers={"Content-Type": "application/x-protobuf"}
        ) as session:

            async def post(ids, payload):
                async with session.post("/v1/traces", data=payload) as response:
                    response.raise_for_status()

            yield post
    else:
        options = {"max_batch_size": 2**18, "linger_ms": 10, "max_request_size": 2**21}
        async with AIOKafkaProducer(bootstrap_servers=kafka.address, **options) as producer:
            keyed = scenario.path == "keyed"
            yield lambda ids, payload: producer.send(topic, payload, ids[0].encode() if keyed else None)


async def send_steadily(send, requests, rate):
    """When each trace's last span was sent."""
    sent, started = {}, time.time()
    for ids, payload in requests:
        if (ahead := started + len(sent) / rate - time.time()) > 0.005:
            await asyncio.sleep(ahead)
        sent |= dict.fromkeys(ids, time.time())
        await send(ids, payload)
    return sent


async def until_stored(db, service, traces):
    while service.metric("tracegrade_traces_total") < traces or await db.fetchval(
        "SELECT count(*) FROM jobs"
    ):
        await asyncio.sleep(1)


async def measure(scenario, kafka, postgres, traces, rate):
    traces, rate = traces // scenario.slowdown, rate / scenario.slowdown
    warm_up = requests_of(scenario, range(WARM_UP))
    requests = requests_of(scenario, range(WARM_UP, WARM_UP + traces))
    topic, group = await create_topic(kafka.address), unique("bench")
    graders = GRADERS | (JUDGE if scenario.judged else {})
    with ExitStack() as stack:
        url = stack.enter_context(fresh_database(postgres.url))
        config = {
            "kafka": {"topics": [topic], "keyed": scenario.path == "keyed", "group": group},
            "graders": graders,
            "monitors": {f"m{n}": {"graders": list(graders)} for n in range(scenario.monitors)},
        }
        if scenario.judged:
            config["judge"] = {
                "base_url": stack.enter_context(model_server(0)),
                "budget": {"usd_per_day": 10**6},
            }
        address = None if scenario.path == "http" else kafka.address
        service = stack.enter_context(
            Service(json.dumps(config), url, address, env={"ANTHROPIC_API_KEY": "dummy"})
        )
        db = await Database.connect(url)
        await fill_ledger(db, scenario.stored_rows, DatedRow(0, LedgerRow("complete", 1, [])), periods=7)
        await db.execute("CHECKPOINT")
        async with sender(scenario, service, kafka, topic) as send:
            await send_steadily(send, warm_up, rate)
            await asyncio.sleep(QUIET)
            await until_stored(db, service, WARM_UP)
            before, started = (cpu_seconds(service), cpu_seconds(postgres)), time.time()
            sent = await send_steadily(send, requests, rate)
            seconds = time.time() - started
        memory = psutil.Process(service.process.pid).memory_info().rss
        buffered = service.metric("tracegrade_buffer_bytes")
        await asyncio.sleep(QUIET + 0.5)
        await until_stored(db, service, WARM_UP + traces)
        spent = cpu_seconds(service) - before[0], cpu_seconds(postgres) - before[1]

        stored = await (judged_at if scenario.judged else entered_at)(db, list(sent))
        db.close()
        for series in json.loads(service.get("/api/status")[1])["series"]:
            assert series["passed"] + series["failed"] == WARM_UP + traces, series
    async with kafka_admin(kafka.address) as admin:
        await admin.delete_topics([topic, f"{group}.rekey", f"{group}.ingest"])
    p95 = statistics.quantiles([at.timestamp() - sent[trace] for trace, at in stored], n=20)[-1]
    return Figures(
        *(each / traces * 1e6 for each in spent), traces / seconds, p95, memory / 1e6, buffered / 1e6
    )


async def judged_at(db, trace_ids):
    query = (
        "SELECT unit_id, max(pg_xact_commit_timestamp(xmin)) FROM verdicts WHERE unit_id = ANY($1) GROUP BY 1"
    )
    return await db.fetch(query, trace_ids)


async def entered_at(db, trace_ids):
    """A run is too short for the ledger's period to close."""
    keys = open_table(await tables_in_use(db), "keys", llm_work=True)
    return await db.fetch(
        f"""SELECT trace_id, pg_xact_commit_timestamp(keys.xmin) FROM {keys.name} keys
            JOIN unnest($1::int8[], $2::int8[], $3::text[]) AS sent (high, low, trace_id) USING (high, low)""",
        *zip(*map(ledger_key, trace_ids), strict=True),
        trace_ids,
    )


def options(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; by default all")
    parser.add_argument("--traces", type=int, default=60_000)
    parser.add_argument("--rate", type=int, default=2500, help="traces a second")
    return parser


def run_scenarios(arguments, postgres):
    figures = {}
    with Kafka(heap="1g") as kafka:
        for name in arguments.scenarios or SCENARIOS:
            figures[name] = asyncio.run(
                measure(SCENARIOS[name], kafka, postgres, arguments.traces, arguments.rate)
            )
            print(f"{name:12} {figures[name]}", flush=True)
    return figures


if __name__ == "__main__":
    with durable_postgres() as server:
        run_scenarios(options(__doc__).parse_args(), server)
