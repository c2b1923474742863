from importlib.resources import files

from tests.features.datasets.support import GRADERS, load, numbered, start
from tests.support.postgres import fresh_database
from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.releases import list_releases
from tracegrade.adapters.store.run_results import insert_results, load_results, save_judged
from tracegrade.adapters.store.runs import list_runs
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.runs.model import CaseResult, ErasureKeys

MIGRATIONS = files("tracegrade.adapters.store") / "migrations"


async def test_an_old_release_gets_the_runs_that_the_gate_read(postgres_url):
    # Id, dataset, category, version, and the days on which it started and finished. The release is on day 10.
    runs = [
        ("superseded", "a", None, "v1", 1, 1),
        ("superseded-part", "a", "c", "v1", 2, 2),
        ("whole", "a", None, "v1", 3, 3),
        ("part", "a", "d", "v1", 4, 4),
        ("other-dataset", "b", None, "v1", 5, 5),
        ("other-version", "a", None, "v2", 6, 6),
        ("hidden-by-unfinished", "e", None, "v1", 7, 7),
        ("unfinished", "e", None, "v1", 8, 11),
        ("nightly", "a", None, "v1", 12, 12),
    ]
    with fresh_database(postgres_url) as url:
        db = await Database.connect(url)
        for script in sorted(MIGRATIONS.iterdir(), key=lambda script: script.name)[:6]:
            await db.execute(script.read_text())
        for run in runs:
            await db.execute(
                """INSERT INTO runs (id, dataset, category, version, started_at, finished_at,
                                     dataset_version, cases, settings, actor, status, background)
                   VALUES ($1, $2, $3, $4, to_timestamp($5 * 86400), to_timestamp($6 * 86400),
                           1, 1, '{"graders": {}, "for_all_cases": true}', $7, 'completed', false)""",
                *run,
                "schedule nightly" if run[0] == "nightly" else "tester",
            )
        await db.execute(
            "INSERT INTO releases VALUES (DEFAULT, 'v1', to_timestamp(864000), 'tester', 'pass')"
        )
        await db.execute((MIGRATIONS / "0011_runs.sql").read_text())

        [release] = await list_releases(db, 10)
        assert release.runs == ["other-dataset", "part", "whole"]
        assert {run.id: run.schedule for run in await list_runs(db) if run.schedule} == {"nightly": "nightly"}
        db.close()


async def test_each_trial_of_a_case_keeps_its_own_verdict_and_latency(make_runtime):
    runtime = await make_runtime(GRADERS)
    await load(runtime, numbered(1))
    run = await start(runtime, {"c0": {"output": "yes"}})
    trials = [
        CaseResult("c0", "digest", None, None, {}, None, {"output": "yes"}, n, 10.0 * n) for n in (1, 2)
    ]
    await insert_results(runtime.db, run, [(trial, ErasureKeys(None, None, None)) for trial in trials])
    trials[1].outcome, trials[1].marks = (
        "pass",
        {"right": Verdict("pass", 0.5, value=3.0, label="a", votes=(2, 3))},
    )
    await save_judged(runtime.db, run, trials[1:])
    assert await load_results(runtime.db, run, answers=True) == trials
