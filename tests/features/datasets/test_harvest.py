import asyncio
import json
import random
from collections import Counter

import pytest

from tests.core.cases.test_similarity import TEMPLATES, filled
from tests.features.datasets.support import TESTER, edit, everything_stored, export, lines, load, run
from tests.support.model_server import Reply
from tracegrade.adapters.store.datasets import list_datasets
from tracegrade.adapters.store.erasure import erase
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.features.calibration.labels import add_label
from tracegrade.features.datasets.harvest import harvest
from tracegrade.features.datasets.library import edit_cases, save_unit
from tracegrade.features.datasets.shares import describe_dataset
from tracegrade.features.intake.ingest import ingest
from tracegrade.features.monitoring.feedback import accept_feedback

CONFIG = """
graders:
  no-apology: {type: contains, text: sorry, negate: true}
  no-shrug: {type: contains, text: dunno, negate: true}
monitors:
  support:
    graders: [no-apology, no-shrug]
    keep_per_minute: 6000
    segment_by: model
    harvest: {dataset: hard, %s}
"""


def trace(number, output="sorry", **fields):
    """Each number asks a question of its own."""
    question = " ".join(
        "".join(random.Random(number + n).choices("abcdefghijklmnop", k=6)) for n in (0.1, 0.2)
    )
    return {"trace_id": f"t{number}", "input": question, "output": output, "model": "big", **fields}


@pytest.fixture
def feed(tmp_path):
    async def feed(runtime, records):
        (tmp_path / "traces.jsonl").write_text(lines(records))
        await ingest(runtime, [tmp_path / "traces.jsonl"], pytest.fail, own_time=False)
        return await export(runtime, "hard")

    return feed


async def test_a_failure_becomes_one_redacted_case_that_can_be_replayed(make_runtime, feed):
    runtime = await make_runtime(CONFIG % "")
    history = [
        ("user", "Hello"),
        ("assistant", "Hi"),
        ("user", "Mail ada@corp.io"),
        ("assistant", "sorry, dunno"),
    ]
    failure = trace(
        1,
        "sorry, dunno",
        input="Mail ada@corp.io",
        messages=[{"role": role, "content": content} for role, content in history],
        documents=[{"id": "d", "content": "policy"}],
        tool_calls=[{"name": "lookup", "arguments": {}, "result": "found"}],
    )
    [case] = await feed(runtime, [failure, trace(2, "fine")])

    source = case.pop("source")
    assert (
        "expected" not in case and "dunno" not in json.dumps(case) and "ada@corp.io" not in json.dumps(case)
    )
    assert [message["content"] for message in case["messages"]] == ["Hello", "Hi", case["input"]]
    assert (case["documents"][0]["content"], case["tool_calls"][0]["result"]) == ("policy", "found")
    assert (case["graders"], case["category"], case["count"]) == (["no-apology", "no-shrug"], "big", 1)
    assert (source["trace_id"], source["reason"], source["output"]) == ("t1", "failure", "sorry, dunno")
    assert {v["grader_version"] for v in source["verdicts"]} == {g.version for g in runtime.graders.values()}
    replayed = await run(runtime, {"t1": {"output": "Sent."}}, graders=(), dataset="hard")
    assert replayed.summary.overall.passed == 1


async def test_duplicates_collapse_across_batches_without_new_versions(make_runtime, feed):
    runtime, rng = await make_runtime(CONFIG % ""), random.Random(2)
    records = [trace(n, input=filled(TEMPLATES[n % 20], rng)) for n in range(1100)]
    await feed(runtime, records[:1000])
    cases = await feed(runtime, records)
    await asyncio.gather(harvest(runtime), harvest(runtime))
    assert [case["count"] for case in cases] == [55] * 20
    assert await export(runtime, "hard") == cases
    assert (await list_datasets(runtime.db))[0].version == 1


@pytest.mark.parametrize("cap", ["max_cases", "max_per_hour"])
async def test_a_cap_keeps_the_commonest_and_counts_the_rest(make_runtime, feed, cap):
    runtime = await make_runtime(CONFIG % f"{cap}: 3")
    common = [trace(n, input=f"Where is order {n}?") for n in range(10, 15)]
    await feed(runtime, [*map(trace, range(10)), *common])
    cases = await feed(runtime, [trace(20), trace(21, input="Where is order 21?")])
    assert [case["count"] for case in cases] == [6, 1, 1]
    assert (await list_datasets(runtime.db))[0].turned_away == 9


async def test_cases_wait_for_review_and_a_rejected_one_does_not_return(make_runtime, feed):
    runtime = await make_runtime(CONFIG % "review: true")
    assert [case["enabled"] for case in await feed(runtime, [trace(1), trace(2)])] == [False, False]
    await edit(runtime, "hard", ["t1"], {"enabled": True, "expected": "42"})
    await edit(runtime, "hard", ["t2"], {"enabled": False})
    cases = await feed(runtime, [trace(2) | {"trace_id": "again"}])
    assert [(c["id"], c["enabled"], c.get("pending"), c["count"]) for c in cases] == [
        ("t1", True, None, 1),
        ("t2", False, None, 2),
    ]


async def test_controls_are_marked_and_shares_stand_beside_production(make_runtime, feed):
    runtime = await make_runtime(CONFIG % "controls: 0.5")
    failures = [trace(n, model="small" if n < 6 else "big") for n in range(12)]
    cases = await feed(runtime, [*failures, *(trace(n, "fine") for n in range(12, 30))])
    assert Counter(case["source"]["reason"] for case in cases if case.get("control")) == {"control": 6}

    shares = {
        s.category: (s.cases, s.production_share)
        for s in (await describe_dataset(runtime.db, runtime.config, "hard")).categories
    }
    assert shares == {"big": (12, 0.8), "small": (6, 0.2)}
    drawn = await export(runtime, "hard", mirrored=True)
    assert Counter(case["category"] for case in drawn) == {"big": 12, "small": 3}


async def test_bad_feedback_and_overrules_are_harvested_once(make_runtime, feed):
    runtime = await make_runtime(CONFIG % "")
    await feed(runtime, [trace(1, "fine"), trace(2, "fine"), trace(3, "fine"), trace(4)])
    thumbs = [
        {"trace_id": name, "thumbs": way} for name, way in (("t1", "down"), ("t3", "up"), ("t4", "down"))
    ]
    await accept_feedback(runtime, lines(thumbs).encode())
    await add_label(runtime, "t2", "fail", "no-shrug", Actor("tester"))
    await harvest(runtime)
    found = {c["id"]: (c["source"]["reason"], c["count"]) for c in await export(runtime, "hard")}
    assert found == {"t1": ("feedback", 1), "t2": ("overrule", 1), "t4": ("failure", 1)}


async def test_unsure_judgements_are_harvested_when_asked_for(make_runtime, feed, model_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    scores = {"near": iter([0.8] * 3), "clear": iter([1.0] * 3), "split": iter([1.0, 1.0, 0.6])}
    model_server.script = lambda request: Reply("pass", next(scores[request.answer]))
    runtime = await make_runtime(f"""
        judge: {{base_url: "{model_server.url}"}}
        graders: {{good: {{type: judge, rubric: Is good., threshold: 0.7, samples: 3}}}}
        monitors:
          all:
            graders: [good]
            sampling: {{rate: 1}}
            harvest: {{dataset: hard, rules: [disagreement, near_threshold]}}
    """)
    cases = await feed(runtime, [trace(n, output) for n, output in enumerate(scores)])
    assert {c["source"]["output"]: c["source"]["reason"] for c in cases} == {
        "near": "near_threshold",
        "split": "disagreement",
    }


async def test_a_dataset_reads_as_empty_before_its_first_harvest_and_reading_stores_nothing(make_runtime):
    runtime = await make_runtime(CONFIG % "")
    assert await export(runtime, "hard") == []
    assert (await describe_dataset(runtime.db, runtime.config, "hard")).dataset.cases == 0
    assert await list_datasets(runtime.db) == []


async def test_any_kept_trace_can_be_saved(make_runtime, feed):
    runtime = await make_runtime(CONFIG % "")
    await feed(runtime, [trace(1, "fine")])
    case = await save_unit(runtime, "mine", "t1", {"expected": "fine"}, TESTER)
    assert await export(runtime, "mine") == [case]
    assert (case["expected"], case["source"]["reason"]) == ("fine", "saved")
    with pytest.raises(BadInput, match="already has"):
        await save_unit(runtime, "mine", "t1", {}, TESTER)
    with pytest.raises(NotFound, match="not kept"):
        await save_unit(runtime, "mine", "t9", {}, TESTER)


async def test_erasure_reaches_every_version_copy_and_run(make_runtime, feed):
    runtime = await make_runtime(CONFIG % "")
    cases = await feed(runtime, [trace(1, input="my zebra is ill", user_id="u-1"), trace(2, user_id="u-2")])
    await load(runtime, cases, "copy")
    await edit(runtime, "hard", ["t1"], {"expected": "zebra care"})
    await run(runtime, {"t1": {"output": "poor zebra"}, "t2": {"output": "ok"}}, graders=(), dataset="hard")

    await erase(runtime.db, "user", runtime.redactor.pseudonym("u-1"), Actor("tester"))
    assert "zebra" not in await everything_stored(runtime.db)
    assert [case["id"] for case in await export(runtime, "hard", 1)] == ["t2"]


async def test_cases_that_prove_to_be_one_lookup_are_folded_unless_a_person_touched_them(make_runtime, feed):
    runtime = await make_runtime(CONFIG % "")
    records = [
        trace(n, f"sorry, {n}", input=f"Where is order {n}?") for n in range(2000, 2160)
    ]  # years, at first
    await feed(runtime, records[:8])
    await run(runtime, {"t2000": {"id": "t2000", "output": "Yma"}}, dataset="hard", graders=["no-shrug"])
    early = await feed(runtime, records[:100])
    assert len(early) == 100
    await add_label(runtime, early[70]["id"], "fail", "no-apology", TESTER)
    await edit_cases(runtime, "hard", [early[50]["id"]], {"expected": "Yma"}, TESTER)
    cases = await feed(runtime, records)
    assert [case["id"] for case in cases] == [case["id"] for case in (*early[:8], early[50], early[70])]
    assert sum(case["count"] for case in cases) == 160
    assert [case["id"] for case in await export(runtime, "hard", 2)] == [case["id"] for case in early]
