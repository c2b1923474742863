import gzip
import io
import json
import random
from pathlib import Path

import pytest

from tests.features.monitoring.support import NOW, Scrape, ingest_rows, judged_config, post, write_lines
from tests.support.model_server import Reply
from tracegrade.adapters.store.harvest import labels_of
from tracegrade.adapters.store.incidents import find_incidents
from tracegrade.adapters.store.judge_checks import reference_set
from tracegrade.adapters.store.labels import Label, list_labels
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.stats.calibration import Confusion
from tracegrade.features.calibration.agreement import calibrate
from tracegrade.features.calibration.judge_drift import check_judges, check_now
from tracegrade.features.calibration.labels import LabelImport, add_label, add_labels, read_labels
from tracegrade.features.calibration.review import draw_for_review, next_to_review, review_queue
from tracegrade.features.monitoring.rates import load_series
from tracegrade.features.monitoring.watch import accept_baseline, watch
from tracegrade.features.privacy.erasure import erase_content
from tracegrade.features.rubrics.regrade import RegradeRequest, finish_regrade, plan_regrade, start_regrade

TAU2 = Path(__file__).parents[4] / "shared" / "public" / "tau2-judge-verdicts" / "verdicts.jsonl.gz"
EVER = None  # no window
TESTER = Actor("tester")

# The judge fails t0-t9. In truth t0-t19 are bad; the ones it misses are all from model `b`.
ROWS = [
    {
        "trace_id": f"t{n}",
        "model": "b" if 10 <= n < 30 else "a",
        "input": "Help",
        "output": f"Answer {n}." + " WRONG" * (n < 10) + " UNSOLVED" * (n < 20),
    }
    for n in range(50)
]
TRUTH = {row["trace_id"]: "UNSOLVED" not in row["output"] for row in ROWS}


@pytest.fixture(autouse=True)
def dummy_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")


@pytest.fixture
async def runtime(make_runtime, model_server, tmp_path):
    runtime = await make_runtime(judged_config(model_server))
    await ingest_rows(runtime, tmp_path, ROWS, own_time=False)
    return runtime


async def label_all(runtime, unit_ids, truth=TRUTH):
    labels = [("", Label(unit, "good", "pass" if truth[unit] else "fail", "script")) for unit in unit_ids]
    assert await add_labels(runtime.db, labels, TESTER, pytest.fail) == LabelImport(len(labels), 0)


async def test_a_judge_against_a_code_grader_by_answering_model(runtime):
    report = await calibrate(runtime, "good", EVER, against="solved")
    assert report.confusion == Confusion(true_pass=30, false_pass=10, true_fail=10)
    assert (report.agreement, report.kappa) == (0.8, pytest.approx(6 / 11))
    assert {model: one.agreement for model, one in report.models.items()} == {"a": 1, "b": 0.5}
    assert {one.unit_id for one in report.disagreements} == {f"t{n}" for n in range(10, 20)}


async def test_a_sample_is_compared_once_however_often_it_was_graded(make_runtime, model_server, tmp_path):
    runtime = await make_runtime(judged_config(model_server, more="  twin: {graders: [good, solved]}"))
    await ingest_rows(runtime, tmp_path, ROWS, own_time=False)
    plan = await plan_regrade(runtime, RegradeRequest(grader="good"))
    await start_regrade(runtime, plan, Actor("tester"))
    await finish_regrade(runtime, plan)
    await label_all(runtime, TRUTH)
    assert [(await calibrate(runtime, None, EVER, against)).compared for against in (None, "solved")] == [
        50,
        50,
    ]


async def test_only_randomly_drawn_labels_correct_the_rate(runtime):
    await label_all(runtime, [f"t{n}" for n in range(20)])
    report = await calibrate(runtime, None, EVER)
    assert (report.compared, report.corrected[0].judge_pass_rate, report.corrected[0].pass_rate) == (
        20,
        0.8,
        None,
    )
    await draw_for_review(runtime, None, 500, EVER, TESTER)
    await label_all(runtime, [item.unit_id for item in await review_queue(runtime, None, 1000)])
    [corrected] = (await calibrate(runtime, None, EVER)).corrected
    assert (corrected.drawn, corrected.labelled, corrected.pass_rate) == (50, 50, pytest.approx(0.6))


async def test_probabilities_follow_every_draw_that_a_unit_was_open_to(runtime, tmp_path):
    async def probabilities():
        queue = await review_queue(runtime, None, 100)
        return {(item.unit_id[0], "WRONG" in item.trace.output, round(item.probability, 6)) for item in queue}

    await draw_for_review(runtime, None, 10, EVER, TESTER)
    assert await probabilities() == {("t", True, 3 / 10), ("t", False, 7 / 40)}
    later = [{"trace_id": f"u{n}", "input": "Help", "output": f"Fine {n}."} for n in range(33)]
    await ingest_rows(runtime, tmp_path, later, own_time=False)
    await draw_for_review(runtime, None, 40, EVER, TESTER)  # all 7 fails, and half of the 66 passes
    assert await probabilities() == {
        ("t", True, 1),
        ("t", False, round(1 - 33 / 40 / 2, 6)),
        ("u", False, 0.5),
    }


async def test_the_queue_adds_what_the_judge_was_unsure_of(make_runtime, model_server, tmp_path):
    verdicts = {"split": ["pass", "fail", "pass"], "vague": ["unknown"] * 3}
    model_server.script = lambda request: Reply(verdicts.get(request.answer, ["fail"]).pop())
    runtime = await make_runtime(
        judged_config(model_server).replace("type: judge", "type: judge, samples: 3")
    )
    rows = [{"trace_id": name, "input": "Help", "output": name} for name in [*verdicts, "bad", "worse"]]
    await ingest_rows(runtime, tmp_path, rows)
    for _ in range(2):  # a draw of one takes a fail, and one doubtful sample
        await draw_for_review(runtime, None, 1, EVER, TESTER)
    queue = [item for item in await review_queue(runtime, None, 100) if item.reason != "random"]
    assert {(i.unit_id, i.reason, i.probability) for i in queue} == {
        ("split", "disagreement", None),
        ("vague", "unknown", None),
    }


async def test_a_label_file_keeps_its_good_rows(runtime):
    rows = [
        "Trace ID;Label;By;Note",
        "t1;FAIL;first;ask jo@acme.io",
        "t2;TRUE;;",
        "t3;maybe;;",
        "gone;pass;;",
    ]
    text = "\r\n".join(rows)
    given = read_labels(runtime, io.BytesIO(text.encode("utf-8-sig")), "labels.csv", None, "importer")
    rejections = []
    result = await add_labels(runtime.db, given, Actor("importer"), rejections.append)
    assert (result.labelled, [rejection.reason[:17] for rejection in rejections]) == (
        2,
        ["a label is `pass`", "no sample is kept"],
    )
    first, second = await list_labels(runtime.db, "good", None, 10, 0)
    assert (first.verdict, first.labelled_by, second.verdict, second.labelled_by) == (
        "fail",
        "first",
        "pass",
        "importer",
    )
    assert "jo@acme.io" not in first.note
    with pytest.raises(BadInput, match="holds no labels"):
        list(read_labels(runtime, io.BytesIO(rows[0].encode()), "labels.csv", None, "importer"))


async def test_labels_are_replaced_and_go_with_their_sample(runtime):
    for verdict in "pass", "fail":
        await add_label(runtime, "t1", verdict, None, TESTER)
    assert [label.verdict for label in await list_labels(runtime.db, None, None, 10, 0)] == ["fail"]
    await erase_content(runtime.db, runtime.redactor, TESTER, trace="t1")
    assert await list_labels(runtime.db, None, None, 10, 0) == []
    with pytest.raises(NotFound, match="no sample"):
        await add_label(runtime, "t1", "pass", None, TESTER)
    with pytest.raises(BadInput, match="not a live judge"):
        await draw_for_review(runtime, "solved", 10, EVER, TESTER)


async def test_everyones_label_is_kept_and_the_settled_or_latest_one_counts(runtime):
    async def standing():
        report = await calibrate(runtime, None)
        assert (report.compared, report.corrected[0].labelled) == (1, 1)
        assert len(await reference_set(runtime.db, "good", report.grader_version, 10)) == 1
        verdict = "pass" if report.reference_pass_rate else "fail"
        assert await labels_of(runtime.db, ["t1"]) == {("t1", "good"): verdict}
        return verdict

    await draw_for_review(runtime, None, 500, EVER, TESTER)
    await add_label(runtime, "t1", "pass", None, Actor("first"), "polite")
    await add_label(runtime, "t1", "fail", None, Actor("second"), "wrong")
    assert [
        (one.labelled_by, one.verdict, one.note) for one in await list_labels(runtime.db, None, "t1")
    ] == [
        ("second", "fail", "wrong"),
        ("first", "pass", "polite"),
    ]
    assert await standing() == "fail"
    assert (await next_to_review(runtime, "good", Actor("first"), just_labelled="t1")).label.note == "polite"
    await add_label(runtime, "t1", "pass", None, Actor("first"))
    assert await standing() == "pass"

    await add_label(runtime, "t1", "fail", None, Actor("first"), settle=True)
    await add_label(runtime, "t1", "pass", None, Actor(random.Random(0).randbytes(4000).hex()))
    assert await standing() == "fail"


@pytest.mark.parametrize("people", [("a", "b"), ("b", "a")])
async def test_of_a_files_labels_on_one_sample_the_last_counts(runtime, people):
    labels = [Label("t1", "good", verdict, by) for verdict, by in zip(("pass", "fail"), people, strict=True)]
    await add_labels(runtime.db, [("", label) for label in labels], TESTER, pytest.fail)
    assert await list_labels(runtime.db, None, None) == labels[::-1]
    assert await labels_of(runtime.db, ["t1"]) == {("t1", "good"): "fail"}


async def test_judge_drift_is_its_own_alert(runtime, model_server):
    await label_all(runtime, TRUTH)
    for _ in range(2):
        await check_judges(runtime)
    assert len(model_server.requests) == 100  # past the cache, and once until it is due again
    assert (await Scrape.of(runtime)).value("judge_agreement_ratio") == 0.8

    sound, model_server.script = model_server.script, lambda request: Reply("fail")
    assert (await check_now(runtime, None)).now_failing == 40
    [incident] = await find_incidents(runtime.db)
    assert (incident.kind, incident.rate_before, incident.rate_after) == ("judge_drift", 0.8, 0.4)
    assert (await Scrape.of(runtime)).value("judge_drift_firing") == 1
    assert (await load_series(runtime))[0].reason == "the judge has drifted"

    model_server.script = lambda request: Reply(text="garbage")
    assert (await check_now(runtime, None)).drifted is None
    assert await find_incidents(runtime.db, open_only=True) == [incident]
    model_server.script = sound
    await check_now(runtime, None)
    assert [one.resolution for one in await find_incidents(runtime.db)] == ["recovered"]


async def test_a_drift_incident_brings_the_check_forward(make_runtime, model_server, tmp_path):
    runtime = await make_runtime(judged_config(model_server))
    await post(runtime, range(NOW - 300, NOW - 100), {"pass": 16, "fail": 4}, "good")
    await ingest_rows(runtime, tmp_path, ROWS, own_time=False)
    await label_all(runtime, TRUTH)
    await check_judges(runtime)
    model_server.script = lambda request: Reply("fail")
    await post(runtime, range(NOW - 20, NOW), {"fail": 20}, "good")
    await watch(runtime)
    await runtime.db.execute("UPDATE incidents SET fired_at = now()")  # as if its minute had ended
    await check_judges(runtime)
    accepted = await accept_baseline(runtime, "support", "good", TESTER, "the judge is stricter now")
    assert [incident.kind for incident in accepted.resolved] == ["drift", "judge_drift"]
    assert (await check_now(runtime, None)).drifted is False


@pytest.mark.skipif(not TAU2.exists(), reason="needs the public tau2 data")
async def test_tau2s_lenient_judge_is_found_out(make_runtime, model_server, tmp_path):
    with gzip.open(TAU2) as lines:
        runs = {run["simulation_id"]: run for run in map(json.loads, lines)}
    truth = {id: run["tau2_success"] for id, run in runs.items()}
    recorded = [run["judges"]["quick_triage_v1"]["judge_verdict"] for run in runs.values()]
    model_server.script = lambda request: Reply(recorded[int(request.answer)])
    runtime = await make_runtime(judged_config(model_server))
    rows = [{"trace_id": id, "input": runs[id]["domain"], "output": str(n)} for n, id in enumerate(runs)]
    await ingest_rows(runtime, tmp_path, rows, own_time=False)
    await label_all(runtime, truth, truth)
    report = await calibrate(runtime, None, EVER)
    assert report.confusion == Confusion(true_pass=116, false_fail=2, false_pass=77, true_fail=83)
    assert [round(x, 3) for x in (report.pass_rate, report.reference_pass_rate, report.kappa)] == [
        0.694,
        0.424,
        0.463,
    ]

    random.seed(0)
    covered = 0
    for _ in range(100):
        await runtime.db.execute("DELETE FROM review_queue; DELETE FROM review_draws")
        await draw_for_review(runtime, None, 100, EVER, TESTER)
        [corrected] = (await calibrate(runtime, None, EVER)).corrected
        assert corrected.labelled == 100
        covered += corrected.interval[0] <= 118 / 278 <= corrected.interval[1]
    assert covered >= 93


async def test_the_commands(runtime, cli, tmp_path):
    queue = json.loads(cli("review", "--draw", 20, "--json").stdout)
    write_lines(tmp_path / "labels.jsonl", (item | {"label": TRUTH[item["unit_id"]]} for item in queue))
    assert cli("label", "--file", "labels.jsonl", "--by", "script").stdout == "Labelled 20.\n"
    assert "20 of 20 randomly drawn" in cli("calibrate").stdout
