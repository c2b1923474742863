"""Several reviewers, undone labels, and what calibration makes of them."""

import json
import re

import pytest

from tests.features.calibration.test_calibration import EVER, ROWS, TESTER, TRUTH, label_all
from tests.features.monitoring.support import Scrape, ingest_rows, judged_config
from tests.support.model_server import Reply
from tracegrade.adapters.store.labels import list_labels
from tracegrade.core.actor import Actor
from tracegrade.core.errors import NotFound
from tracegrade.features.calibration.agreement import calibrate
from tracegrade.features.calibration.labels import add_label, remove_label
from tracegrade.features.calibration.review import draw_for_review, next_to_review, review_queue
from tracegrade.features.datasets.harvest import harvest
from tracegrade.features.datasets.library import edit_cases, export_cases
from tracegrade.features.rubrics.regrade import RegradeRequest, finish_regrade, plan_regrade, start_regrade

FIRST, SECOND, THIRD = Actor("first"), Actor("second"), Actor("third")


@pytest.fixture
def graded(make_runtime, model_server, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")

    async def make(config=None, rows=ROWS):
        runtime = await make_runtime(config or judged_config(model_server))
        await ingest_rows(runtime, tmp_path, rows, own_time=False)
        return runtime

    return make


async def test_reviewers_get_different_samples_but_for_one_in_ten(graded):
    runtime = await graded()
    await draw_for_review(runtime, None, 50, EVER, TESTER)
    batches = [await review_queue(runtime, None, 10, reviewer=who) for who in (FIRST, SECOND, THIRD)]
    assert len({item.unit_id for batch in batches for item in batch}) == 30
    await runtime.db.execute("UPDATE review_queue SET held_until = now()")

    seen = {FIRST: [], SECOND: []}
    while any(items := [(await next_to_review(runtime, "good", who)).item for who in seen]):
        for who, item in zip(seen, items, strict=True):
            if item and item.unit_id not in [i.unit_id for i in items[: list(seen).index(who)] if i]:
                seen[who].append(item.unit_id)
                await add_label(runtime, item.unit_id, "pass", None, who)
    assert len({*seen[FIRST], *seen[SECOND]}) == 50
    assert len(set(seen[FIRST]) & set(seen[SECOND])) == 5
    assert await review_queue(runtime, None, 100, reviewer=THIRD) == []
    people = (await calibrate(runtime, None)).people
    assert (people.compared, people.agreement) == (5, 1)


async def test_a_difference_is_listed_with_its_notes_until_it_is_settled(graded):
    runtime = await graded()
    await add_label(runtime, "t30", "pass", None, FIRST, "polite")
    await add_label(runtime, "t30", "fail", None, SECOND, "wrong date")
    assert (await add_label(runtime, "t30", "pass", None, FIRST)).note == "polite"
    [disputed] = (await calibrate(runtime, None)).people.unsettled
    assert {(label.labelled_by, label.note) for label in disputed.labels} == {
        ("first", "polite"),
        ("second", "wrong date"),
    }
    for who, verdict in (FIRST, "pass"), (THIRD, "fail"):
        await add_label(runtime, "t30", verdict, None, who, settle=True)
    report = await calibrate(runtime, None)
    assert (report.people.unsettled, report.people.settled, report.people.agreement) == ([], 1, 0)
    assert [(one.reference, one.given_by) for one in report.disagreements] == [("fail", "third")]
    await remove_label(runtime, "t30", None, THIRD)
    assert len(await list_labels(runtime.db, None, "t30")) == 2
    with pytest.raises(NotFound, match="no label"):
        await remove_label(runtime, "t30", None, THIRD)


async def test_an_undone_label_takes_its_case_back(graded, model_server):
    questions = {"a": "Where is my parcel?", "b": "Cancel the subscription", "c": "How do refunds work?"}
    rows = [{"trace_id": name, "input": text, "output": f"Fine, {name}."} for name, text in questions.items()]
    runtime = await graded(judged_config(model_server, "sampling: {rate: 1}, harvest: {dataset: hard}"), rows)

    async def harvested():
        await harvest(runtime)
        cases = await export_cases(runtime.db, runtime.config, "hard")
        return sorted(case["id"] for case in cases if not case.get("control"))

    for name in questions:
        await add_label(runtime, name, "fail", None, FIRST)
    assert await harvested() == ["a", "b", "c"]
    await edit_cases(runtime, "hard", ["c"], {"expected": "In three days."}, SECOND)
    await add_label(runtime, "a", "pass", None, FIRST)
    for name in "bc":
        await remove_label(runtime, name, None, FIRST)
    assert await harvested() == ["c"]  # a person has worked on it
    await add_label(runtime, "a", "fail", None, FIRST)
    assert await harvested() == ["a", "c"]


async def test_the_threshold_and_the_metrics_follow_the_labels(graded, model_server, cli):
    def lenient(request):
        score = 0.1 if "WRONG" in request.answer else 0.6 if "UNSOLVED" in request.answer else 0.9
        return Reply("pass" if score > 0.5 else "fail", score=score)

    model_server.script = lenient
    runtime = await graded()
    await draw_for_review(runtime, None, 50, EVER, TESTER)
    await label_all(runtime, TRUTH)
    scrape = await Scrape.of(runtime)
    assert scrape.value("corrected_pass_rate", grader="good") == pytest.approx(0.6)
    assert scrape.value("corrected_pass_rate_lower") < 0.6 < scrape.value("corrected_pass_rate_upper")
    assert scrape.value("grader_spend_usd_total", grader="good") == pytest.approx(
        scrape.value("judge_spend_usd")
    )
    assert scrape.value("judge_spend_usd") > 0

    old = runtime.graders["good"].version
    edited = judged_config(model_server).replace("type: judge", "type: judge, threshold: 0.75")
    report = json.loads(cli("calibrate", f"good@{old[:6]}", "--json", config=edited).stdout)
    assert (report["grader_version"], report["compared"]) == (old, 50)
    found = report["suggested_threshold"]
    assert (found["threshold"], found["held_out_agreement"], found["present_agreement"]) == (0.75, 1, 0.8)


async def test_a_regrade_gives_a_new_version_the_old_ones_draws(graded, model_server):
    old = await graded()
    await draw_for_review(old, None, 50, EVER, TESTER)
    waiting = await review_queue(old, None, 100)

    # The new version is always right, where the old one passed answers that solve nothing.
    model_server.script = lambda request: Reply(
        "fail" if re.search("WRONG|UNSOLVED", request.answer) else "pass"
    )
    stricter = judged_config(model_server).replace("type: judge", "type: judge, model: stricter")
    new = await graded(stricter, [row | {"trace_id": f"later-{row['trace_id']}"} for row in ROWS])
    assert await review_queue(new, None, 100) == []
    plan = await plan_regrade(new, RegradeRequest(grader="good"))
    await start_regrade(new, plan, TESTER)
    await finish_regrade(new, plan)
    assert await review_queue(new, None, 100) == waiting

    await label_all(new, TRUTH)
    [corrected] = (await calibrate(new, None)).corrected
    assert (corrected.drawn, corrected.labelled) == (50, 50)
    assert corrected.pass_rate == corrected.judge_pass_rate == pytest.approx(0.6)
    assert (await Scrape.of(new)).value("corrected_pass_rate", grader="good") == pytest.approx(0.6)


async def test_against_a_grader_that_could_not_tell_says_why(graded, model_server):
    config = judged_config(model_server).replace("graders:\n", "graders:\n  same: {type: exact}\n", 1)
    runtime = await graded(config.replace("graders: [", "graders: [same, "), ROWS[:5])
    for name, against in ("good", "same"), ("same", "good"):
        why = (await calibrate(runtime, name, against=against)).why_none
        assert why.startswith("same gave only unknown or error on the 5 samples")
        assert "expected" in why
