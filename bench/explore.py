"""How long the Traces page takes with a million kept verdicts, and what its index costs.

    python -m bench.explore [--verdicts 1000000]

It starts a PostgreSQL of its own (about 2.5 GB at full size) and a real `serve`, and removes both afterwards.
Each verdict has its own trace, with 30 words drawn by Zipf's law from 50,000. Times are of whole requests over
loopback, and CPU is that of PostgreSQL and `serve` together. It exits 1 if a median misses its target.
"""

import argparse
import asyncio
import re
import statistics
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import asyncpg
import psutil

from bench.measuring import JUDGE_KEY, cpu_seconds
from bench.status import CONFIG, fill_buckets
from tests.support.postgres import Postgres
from tests.support.service import Service
from tracegrade.core.explore.terms import field_term
from tracegrade.core.settings import Settings
from tracegrade.features.explore.export import export_verdicts
from tracegrade.features.explore.indexing import index_units
from tracegrade.features.explore.query import VerdictQuery
from tracegrade.features.explore.verdicts import select
from tracegrade.features.runtime import open_runtime

PAGE_MS, SEARCH_MS, REPEATS = 200, 1000, 5
INDEXED, EXPORTED = 5000, 20_000
QUERIES = {
    "": PAGE_MS,
    "monitor=app0&grader=polite&verdict=fail": PAGE_MS,
    "verdict=error": PAGE_MS,
    "since=8d&until=7d": PAGE_MS,
    "where=model=model-2": PAGE_MS,
    "where=model=absent": PAGE_MS,
    "max_score=0": PAGE_MS,
    "min_score=2": PAGE_MS,
    "search=w1x": SEARCH_MS,  # in most traces
    "search=w300x": SEARCH_MS,  # in one of a hundred
    "search=w45000x": SEARCH_MS,  # in about sixty
    "search=w1x+w45000x": SEARCH_MS,
    "search=w2x&grader=polite&verdict=fail": SEARCH_MS,
    "search=retired": SEARCH_MS,  # in the oldest tenth only
    "search=absent": SEARCH_MS,
}

_FILL = """
    WITH made AS MATERIALIZED (
        SELECT n, lpad(to_hex(n), 32, '0') AS id, now() - ($1::int - n) * interval '2s' AS time, n % 5 + 1 AS model,
               ARRAY(SELECT 'w' || exp(random() * 10.82)::int || 'x' FROM generate_series(1, 30 + 0 * n))
               || CASE WHEN n < $1 / 10 THEN ARRAY['retired'] END AS words
        FROM generate_series(1, $1) n
    ), samples AS (
        INSERT INTO samples (unit_id, trace_id, scope, time, content)
        SELECT id, id, 'trace', time, json_build_object('trace_id', id, 'input', array_to_string(words, ' '))
        FROM made
    ), terms AS (
        INSERT INTO unit_terms SELECT id, array_to_tsvector(words || ($2::text[])[model]) FROM made
    )
    INSERT INTO verdicts (unit_id, monitor, grader, grader_version, origin, policy_version, time, segment, weight,
                          verdict, score, explanation, calls, disagreement, harvested, dimensions, keep_chance)
    SELECT id, 'app' || n % 4, 'polite', $3, 'live', 'p', time, 'model-' || model, 1,
           CASE WHEN n % 41 = 0 THEN 'fail' ELSE 'pass' END, (n % 41 <> 0)::int, '', '[]', false, true,
           json_build_object('model', 'model-' || model), 1
    FROM made"""


async def fill(url: str, verdicts: int, version: str) -> None:
    """With the indexes built afterwards, and no triggers: that is many times quicker."""
    db = await asyncpg.connect(url)
    await db.execute("SET session_replication_role = replica; SET maintenance_work_mem = '512MB'")
    indexes = await db.fetch(
        """SELECT indexname, indexdef FROM pg_indexes
           WHERE tablename IN ('samples', 'verdicts', 'unit_terms') AND indexname NOT LIKE '%pkey'"""
    )
    await db.execute(f"DROP INDEX {', '.join(name for name, _ in indexes)}; SELECT setseed(0.1)")
    await db.execute(_FILL, verdicts, [field_term("model", f"model-{n}") for n in range(1, 6)], version)
    for _, definition in indexes:
        await db.execute(definition)
    await db.execute("VACUUM ANALYZE")
    size = await db.fetchval("SELECT pg_total_relation_size('unit_terms')")
    print(f"terms and their index: {size / verdicts:.0f} bytes a unit", flush=True)
    await db.close()


async def prepare(postgres: Postgres, verdicts: int, folder: Path) -> None:
    (folder / "tracegrade.yaml").write_text(CONFIG)
    settings = Settings(database_url=postgres.url, home=folder)
    async with open_runtime(folder / "tracegrade.yaml", settings) as runtime:
        await fill(postgres.url, verdicts, runtime.graders["polite"].version)
        await fill_buckets(runtime)

        async def cost(name, count, work):
            before = time.process_time() + cpu_seconds(postgres)
            await work
            used = time.process_time() + cpu_seconds(postgres) - before
            print(f"{name}: {used / count * 1e6:.0f} µs of CPU each", flush=True)

        async def export(form):
            async for _ in export_verdicts(runtime, await select(runtime, VerdictQuery()), form, EXPORTED):
                pass

        newest = f"SELECT unit_id FROM samples ORDER BY time DESC LIMIT {INDEXED}"
        await runtime.db.execute(f"DELETE FROM unit_terms WHERE unit_id IN ({newest})")
        await cost("queueing units", INDEXED, runtime.db.execute(f"INSERT INTO unindexed (unit_id) {newest}"))
        await cost("indexing units", INDEXED, index_units(runtime))
        for form in "jsonl", "csv", "parquet":
            await cost(f"exporting rows as {form}", EXPORTED, export(form))


def measure(service: Service, postgres: Postgres) -> bool:
    met = True
    for query, target in QUERIES.items():
        service.get(f"/traces?{query}")
        times, before = [], cpu_seconds(service) + cpu_seconds(postgres)
        for _ in range(REPEATS):
            started = time.perf_counter()
            status, page = service.get(f"/traces?{query}")
            times.append((time.perf_counter() - started) * 1000)
            assert status == 200, page
        cpu = (cpu_seconds(service) + cpu_seconds(postgres) - before) * 1000 / REPEATS
        median, kept = statistics.median(times), re.search(r"Kept: ([^.]*)", page)[1]
        missed = "" if median <= target else f"  over {target} ms"
        print(f"{query:42} {median:6.0f} ms {cpu:6.0f} ms of CPU  kept {kept}{missed}", flush=True)
        met &= not missed
    return met


def export_memory(service: Service) -> None:
    """Of a quarter of the verdicts and then all of them, which should take no more."""
    process = psutil.Process(service.process.pid)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    print(f"serve holds {process.memory_info().rss / 2**20:.0f} MiB before any export", flush=True)
    for form in "jsonl", "csv", "parquet":
        for query in "monitor=app0", "monitor=":
            size = peak = 0
            with opener.open(f"{service.url}/api/verdicts/export?format={form}&{query}") as file:
                while piece := file.read(2**16):
                    size, peak = size + len(piece), max(peak, process.memory_info().rss)
            print(f"exporting {size / 2**20:.0f} MiB of {form}: at most {peak / 2**20:.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    verdicts = parser.parse_args().verdicts
    with Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        asyncio.run(prepare(postgres, verdicts, Path(folder)))
        with Service(CONFIG, postgres.url, args=["--role", "api"], env=JUDGE_KEY) as service:
            met = measure(service, postgres)
            export_memory(service)
    sys.exit(not met)


if __name__ == "__main__":
    main()
