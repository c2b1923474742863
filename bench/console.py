"""How long each console page, `status`, `explain` and /metrics take on a full database.

    python -m bench.console [--scale 0.1]

It starts a PostgreSQL of its own (about 9 GB at full size) and a real `serve`, and removes both afterwards.
Times are of whole requests over loopback. It exits 1 if a median misses its target.
"""

import argparse
import asyncio
import hashlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

import asyncpg
import msgspec

from bench import workload
from bench.measuring import JUDGE_KEY
from bench.status import CONFIG, fill_buckets
from tests.support.ledger import fill_ledger
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres
from tests.support.service import Service
from tests.support.waiting import eventually
from tracegrade.adapters.store.database import Database, to_json
from tracegrade.core.actor import Actor
from tracegrade.core.cases.model import checked_case
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.verdict import JudgeCall
from tracegrade.core.pipeline.ledger import DatedRow, LedgerEntry, LedgerRow, LedgerVerdict
from tracegrade.core.runs.plan import RunPlan
from tracegrade.core.settings import Settings
from tracegrade.core.traces.model import Document, Trace
from tracegrade.features.calibration.review import draw_for_review
from tracegrade.features.datasets.library import import_cases
from tracegrade.features.runs.lifecycle import start_run
from tracegrade.features.runtime import Runtime, open_runtime

LEDGER_ROWS, VERDICTS, CASES, DRAWN = 10_000_000, 1_000_000, 5000, 250
PAGE_TARGET_MS, METRICS_TARGET_MS = 300, 100
REPEATS = 9

TRACE = hashlib.md5(b"4").hexdigest()
PATHS = f"""
/ /?window=30d /monitors/app0 /monitors/app0?window=30d /incidents /incidents/incident-0
/traces?id={TRACE} /review /review/grounded /calibration/grounded
/rubrics /rubrics/grounded /rubrics/stricter /rubrics/stricter?window=30d
/datasets /datasets/golden /cases?dataset=golden&id=case-1 /runs /runs/v2 /runs/v2/case?id=case-1
/compare?before=v1&after=v2 /gate?version=v2 /changes
/api/status /api/status?window=30d /api/traces/{TRACE} /metrics
""".split()


def config(judge_url: str) -> str:
    """Four monitors of three graders. One has a shadow judge."""
    graders = "  stricter: {type: judge, rubric: Every claim cites a document.}\nmonitors:"
    text = CONFIG.replace("monitors:", graders).replace("app0: {", "app0: {shadow: {stricter: grounded}, ")
    return f'{text}judge: {{base_url: "{judge_url}"}}\n'


async def fill_day_of_ledger(db: Database, graders: dict[str, Grader], ledger_rows: int) -> None:
    marks = [LedgerVerdict(name, graders[name].version, "pass", 1) for name in ("polite", "answered")]
    row = LedgerRow("complete", 5, [LedgerEntry("app0", "policy", "graded", 0.05, marks)])
    named = [hashlib.md5(str(n).encode()).hexdigest() for n in range(1, 100)]
    await fill_ledger(db, ledger_rows, DatedRow(time.time(), row), trace_ids=named, periods=8)


async def fill_samples(db: asyncpg.Connection, graders: dict[str, Grader], verdicts: int) -> None:
    """29 days of them. One verdict in ten fails."""
    contents = [
        Trace(
            trace_id="ID",
            model=workload.MODEL,
            input=workload.question(n),
            output=workload.answer(n),
            documents=[Document("faq", workload.answer(n, seed=1))],
        )
        for n in range(997)
    ]
    await db.execute(
        """INSERT INTO samples
           SELECT id, id, 'trace', now() - interval '29d' * n / $1, NULL, NULL,
                  replace(content, '"ID"', '"' || id || '"')::json
           FROM generate_series(1, $1::int) n
           JOIN unnest($2::text[]) WITH ORDINALITY AS kinds (content, kind) ON kind = n % 997 + 1,
           LATERAL (SELECT md5(n::text) AS id) t""",
        verdicts,
        [msgspec.json.encode(trace).decode() for trace in contents],
    )
    call = JudgeCall(verdict="pass", score=0.9, explanation=workload.question(0))
    # The shadow judge has run beside one monitor for a week.
    for origin, grader, every, days, fails in (
        ("live", "grounded", 1, 29, 10),
        ("shadow", "stricter", 4, 7, 7),
    ):
        await db.execute(
            """INSERT INTO verdicts
               SELECT md5(n::text), 'app' || n % 4, 'grounded', $2, $3, 'policy',
                      now() - interval '29d' * n / $1, 'model-' || n % 5 + 1, 20, n,
                      CASE WHEN n / 4 % $6 = 0 THEN 'fail' ELSE 'pass' END, 0.9, $7, 'judge', $8, false, true
               FROM generate_series($4::int, $1::int * $5::int / 29, $4) n""",
            verdicts,
            graders[grader].version,
            origin,
            every,
            days,
            fails,
            call.explanation,
            to_json([call]),
        )
    await db.execute(
        """INSERT INTO incidents
           SELECT 'incident-' || n, 'app' || n % 4, 'grounded', $1, 'drift', began, began + interval '1h',
                  CASE WHEN n > 0 THEN began + interval '2h' END, 'recovered', 0.97, 0.9, 'model-1', '{}'
           FROM generate_series(0, 99) n, LATERAL (SELECT now() - interval '6h' * (n + 4) AS began) t""",
        graders["grounded"].version,
    )


async def fill_work(runtime: Runtime) -> None:
    """What people have done: labels, a dataset at the harvest's default cap, two runs and a release."""
    await draw_for_review(runtime, "grounded", DRAWN, None, Actor("bench"))
    await runtime.db.execute(
        """INSERT INTO labels (unit_id, grader, verdict, labelled_by, note, harvested)
           SELECT unit_id, grader, 'pass', 'bench', '', true FROM review_queue WHERE position < 0.9"""
    )
    cases = [checked_case({"id": f"case-{n}", "input": workload.question(n)}) for n in range(CASES)]
    await import_cases(runtime.db, runtime.redactor, "golden", cases, Actor("bench"))
    for version, every in ("v1", 50), ("v2", 30):
        outputs = {
            f"case-{n}": {"output": "rude" * (n % every == 0) + workload.answer(n)} for n in range(CASES)
        }
        await start_run(
            runtime, RunPlan("golden", version, outputs, ["polite"]), Actor("bench"), background=True
        )
    await runtime.db.execute("INSERT INTO releases (version, actor, gate) VALUES ('v1', 'bench', 'pass')")


async def fill(url: str, text: str, scale: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "tracegrade.yaml")).write_text(text)
        async with open_runtime(path, Settings(database_url=url, home=folder)) as runtime:
            db = await asyncpg.connect(url)  # the service's own connections time a long statement out
            await fill_day_of_ledger(runtime.db, runtime.graders, int(LEDGER_ROWS * scale))
            await fill_samples(db, runtime.graders, int(VERDICTS * scale))
            await fill_buckets(runtime)
            await db.execute("VACUUM ANALYZE")
            await fill_work(runtime)
            await db.execute("ANALYZE labels, review_queue, cases, run_results")
            for table in ("verdicts", "samples", "series_buckets"):
                print(f"{table}: {await db.fetchval(f'SELECT count(*) FROM {table}'):,} rows")
            await db.close()


def timed(service: Service, path: str) -> float:
    started = time.perf_counter()
    status, text = service.get(path)
    assert status == 200, f"{path} answered {status}: {text[-500:]}"
    return (time.perf_counter() - started) * 1000


def measure(service: Service) -> bool:
    eventually(lambda: service.metric("tracegrade_pass_rate"))  # it is the leader, with the quality metrics
    print("\n| Request | Median ms | Slowest ms | First ms | Target |\n|---|--:|--:|--:|---|")
    met = True
    for path in PATHS:
        first, *times = (timed(service, path) for _ in range(REPEATS + 1))
        median, target = statistics.median(times), METRICS_TARGET_MS if path == "/metrics" else PAGE_TARGET_MS
        met &= median <= target
        outcome = f"{target}, {'met' if median <= target else 'missed'}"
        print(
            f"| `{path.replace(TRACE, 'ID')}` | {median:.0f} | {max(times):.0f} | {first:.0f} | {outcome} |"
        )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="A share of the ledger rows and verdicts.")
    scale = parser.parse_args().scale
    # It keeps the default memory settings. These only make the loading quicker.
    with (
        Postgres(max_wal_size="2GB", wal_level="minimal", max_wal_senders=0) as postgres,
        ModelServer() as judge,
    ):
        asyncio.run(fill(postgres.url, config(judge.url), scale))
        with Service(config(judge.url), postgres.url, env=JUDGE_KEY) as service:
            met = measure(service)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
