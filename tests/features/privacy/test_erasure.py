import asyncio
import json
import threading

import pytest

from tests.support.ledger import forget_ledger
from tests.support.model_server import Reply
from tracegrade.adapters.store.labels import Label, save_labels
from tracegrade.adapters.store.samples import insert_samples
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.core.pipeline.effects import Sample
from tracegrade.features.monitoring.feedback import accept_feedback
from tracegrade.features.privacy.erasure import erase_content

CONFIG = """
graders:
  polite: {type: contains, text: sorry, negate: true}
  judged: {type: judge, rubric: The answer is right.}
monitors:
  turns: {graders: [polite, judged], harvest: {dataset: regressions}}
  spans: {graders: [judged], scope: span}
  chats: {graders: [judged], scope: session, harvest: {dataset: chats}}
"""
ANA = [
    {
        "trace_id": "a1",
        "user_id": "ana",
        "session_id": "s-ana",
        "input": "My gout hurts",
        "output": "sorry WRONG",
    },
    {"trace_id": "a2", "session_id": "s-ana", "input": "Which diet helps with arthritis?", "output": "WRONG"},
]
BOB = {
    "trace_id": "b1",
    "user_id": "bob",
    "session_id": "s-bob",
    "input": "Book a kayak",
    "output": "sorry WRONG",
}


@pytest.fixture
async def runtime(make_runtime, judge_section, model_server):
    model_server.script = lambda request: Reply(explanation=request.prompt)
    return await make_runtime(judge_section + CONFIG)


@pytest.mark.parametrize(
    ("who", "gone"),
    [
        ({"user": "ana"}, {"gout", "arthritis"}),
        ({"session": "s-ana"}, {"gout", "arthritis"}),
        ({"trace": "a1"}, {"gout"}),
    ],
)
async def test_content_goes_from_every_table_and_stays_gone(
    runtime, feed, tables_holding, model_server, who, gone
):
    await feed(runtime, *ANA, BOB)
    await accept_feedback(runtime, b'{"trace_id": "a1", "thumbs": "down", "comment": "It is gout"}')
    await save_labels(runtime.db, [Label("a1", "judged", "fail", "reviewer", "about gout")])
    assert await tables_holding("gout") >= {"samples", "verdicts", "verdict_cache", "labels", "cases"}

    receipt = await erase_content(runtime.db, runtime.redactor, Actor("admin"), **who)
    assert (
        min(receipt.removed[what] for what in ("samples", "verdicts", "labels", "dataset_cases", "feedback"))
        > 0
    )

    await forget_ledger(runtime.db)  # as it would have expired by the time of a replay
    model_server.requests.clear()
    await feed(runtime, *ANA, BOB)
    await accept_feedback(runtime, b'{"trace_id": "a1", "thumbs": "down", "comment": "It is gout"}')
    assert {word for word in ("gout", "arthritis", "kayak") if not await tables_holding(word)} == gone
    assert not any("gout" in request.prompt for request in model_server.requests)


async def test_the_command_reaches_runs_and_old_dataset_versions(
    runtime, feed, tables_holding, cli, tmp_path
):
    await feed(runtime, *ANA, BOB)
    exported = cli("dataset", "export", "regressions").stdout
    cases = [json.loads(line) for line in exported.splitlines()]
    outputs = ({"id": case["id"], "output": f"On {case['input']}"} for case in cases)
    (tmp_path / "outputs.jsonl").write_text("\n".join(map(json.dumps, outputs)))
    cli("run", "regressions", "--version", "1", "--grader", "polite", "--outputs", "outputs.jsonl")
    await runtime.db.execute("UPDATE cases SET until = 99")  # as if a later version had dropped them
    await runtime.db.execute("DELETE FROM samples; DELETE FROM verdicts")  # as if they had expired
    assert await tables_holding("gout") >= {"cases", "run_results"}

    receipt = json.loads(cli("erase", "--user", "ana", "--by", "admin", "--json").stdout)
    assert (receipt["key"], receipt["erased_by"]) == (runtime.redactor.pseudonym("ana"), "admin")
    assert await tables_holding("gout") == set()
    assert await tables_holding("kayak") >= {"cases", "run_results"}

    (tmp_path / "backup.jsonl").write_text(exported)
    cli("dataset", "import", "restored", "backup.jsonl")
    assert await tables_holding("gout") == set()


async def test_an_erasure_waits_for_a_commit_in_flight(runtime, tables_holding):
    key = runtime.redactor.pseudonym("ana")
    sample = Sample(
        unit_id="a1", trace_id="a1", scope="trace", time=0, user_key=key, session_key=None, content=b'"gout"'
    )
    async with runtime.db.transaction() as tx:
        await insert_samples(tx, [sample])
        erasure = asyncio.create_task(erase_content(runtime.db, runtime.redactor, Actor("admin"), user="ana"))
        assert not (await asyncio.wait([erasure], timeout=0.3))[0]
    assert (await erasure).removed["samples"] == 1
    assert await tables_holding("gout") == set()


async def test_a_judge_call_in_flight_leaves_no_explanation(runtime, feed, tables_holding, model_server):
    called, erased = threading.Event(), threading.Event()

    def answer_after_the_erasure(request):
        called.set()
        erased.wait(30)
        return Reply(explanation=request.prompt)

    model_server.script = answer_after_the_erasure
    ingestion = asyncio.create_task(feed(runtime, *ANA))
    assert await asyncio.to_thread(called.wait, 30)
    await erase_content(runtime.db, runtime.redactor, Actor("admin"), user="ana")
    erased.set()
    await ingestion
    assert await tables_holding("gout") == set()


@pytest.mark.parametrize("who", [{}, {"user": " "}, {"user": "ana", "trace": "a1"}])
async def test_exactly_one_id_is_needed(runtime, who):
    with pytest.raises(BadInput, match="exactly one"):
        await erase_content(runtime.db, runtime.redactor, Actor("admin"), **who)
