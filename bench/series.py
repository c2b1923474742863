"""What the monitor role costs at 50 monitors x 10 graders x 20 segments, on a PostgreSQL of its own.

    python -m bench.series [--rate 20000] [--matching 1]

Every trace has a user and matches `--matching` monitors. The buckets hold a full day before anything is timed.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.postgres import Postgres
from tracegrade.adapters.environment import read_settings
from tracegrade.adapters.store.deltas import append_deltas
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline.effects import Deltas, SeriesAttribution
from tracegrade.features.monitoring.fold import fold_deltas
from tracegrade.features.monitoring.watch import watch
from tracegrade.features.reports.metrics import QualityMetrics
from tracegrade.features.runtime import Runtime, open_runtime

MONITORS, GRADERS, SEGMENTS, BATCH, FOLD_SECONDS = 50, 10, 20, 1000, 3
NAMES = [f"g{n}" for n in range(GRADERS)]
CONFIG = "\n".join(
    [
        "graders:",
        *(f"  {name}: {{type: contains, text: {name}}}" for name in NAMES),
        "monitors:",
        *(f"  m{n}: {{graders: [{', '.join(NAMES)}], segment_by: model}}" for n in range(MONITORS)),
    ]
)
PASS, FAIL = Verdict("pass"), Verdict("fail")


def batch(runtime: Runtime, minute: int, matching: int, traces: int = BATCH) -> Deltas:
    deltas = Deltas()
    for _ in range(traces):
        dimensions, user = (("model", f"model-{random.randrange(SEGMENTS)}"),), random.getrandbits(32)
        for monitor in random.sample(range(MONITORS), matching):
            for name in NAMES:
                attribution = SeriesAttribution(
                    monitor=f"m{monitor}",
                    grader=name,
                    grader_version=runtime.graders[name].version,
                    policy_version="p",
                    time=minute * 60,
                    dimensions=dimensions,
                    cluster=user,
                )
                deltas.of(attribution).tally.seen += 1
                deltas.post(attribution, FAIL if random.random() < 0.05 else PASS)
    return deltas


def postgres_cpu() -> float:
    """Of the processes that this one's PostgreSQL has started and that are still running."""
    ticks, pending = (
        0,
        Path(f"/proc/self/task/{Path('/proc/self').resolve().name}/children").read_text().split(),
    )
    while pending:
        pid = pending.pop()
        ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
        pending += Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return ticks / 100


@asynccontextmanager
async def measured(runtime: Runtime, name: str, traces: int = 0) -> AsyncIterator[None]:
    position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
    log, own, database = await runtime.db.fetchval(position), time.process_time(), postgres_cpu()
    yield
    line = f"{name}: {time.process_time() - own:.2f} CPU s, and {postgres_cpu() - database:.2f} in PostgreSQL"
    if traces:
        line += f"; {(await runtime.db.fetchval(position) - log) / traces:.0f} bytes of log a trace"
    print(line, flush=True)


async def measure(runtime: Runtime, rate: int, matching: int) -> None:
    db, now = runtime.db, int(time.time() // 60)
    await append_deltas(db, batch(runtime, now - 1439, 1, 6000))
    await fold_deltas(db)
    await db.execute(
        """INSERT INTO series_buckets
           SELECT monitor, grader, grader_version, span, start + span * later, block, clusters
           FROM series_buckets, generate_series(1, 60) AS later
           WHERE start + span * later <= $1 ON CONFLICT DO NOTHING""",
        now,
    )
    await db.execute("TRUNCATE detector_queue; ANALYZE")
    batches = [batch(runtime, now, matching) for _ in range(4)]
    traces = rate * FOLD_SECONDS
    for _ in range(2):  # the second round finds its buckets in place, as a running system does
        async with measured(runtime, f"writing {traces:,} traces' deltas", traces):
            for number in range(traces // BATCH):
                await append_deltas(db, batches[number % len(batches)])
        async with measured(runtime, f"folding those {FOLD_SECONDS} seconds", traces):
            await fold_deltas(db)
    await watch(runtime)  # a detector's first minute also reads its history
    for number in range(traces // BATCH):
        await append_deltas(db, batches[number % len(batches)])
    await fold_deltas(db)
    # A minute holds twenty such folds.
    await db.execute(
        "INSERT INTO detector_queue SELECT queue.* FROM detector_queue queue, generate_series(2, $1)",
        60 // FOLD_SECONDS,
    )
    async with measured(runtime, "a minute of every detector", rate * 60):
        await watch(runtime)
    metrics = QualityMetrics(runtime)
    for name in ("/metrics, computing the rates", "/metrics, reusing them"):
        async with measured(runtime, name):
            await metrics.page()


async def run(url: str, folder: Path, rate: int, matching: int) -> None:
    import scipy.special  # noqa: F401  # so that loading it is not timed

    (config := folder / "tracegrade.yaml").write_text(CONFIG)
    async with open_runtime(config, read_settings(database_url=url, home=folder), upgrade=True) as runtime:
        await measure(runtime, rate, matching)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=20_000, help="traces a second")
    parser.add_argument("--matching", type=int, default=1)
    options = parser.parse_args()
    random.seed(0)
    with Postgres(autovacuum="off") as server, tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(server.url, Path(folder), options.rate, options.matching))


if __name__ == "__main__":
    main()
