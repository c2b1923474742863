"""Canaries on stored traffic, through the real pipeline and PostgreSQL."""

import json
import time

import pytest

from tests.features.canaries.support import CONFIG, OPTIONS, QUESTION, SEGMENTED, UNSEGMENTED, traffic
from tests.features.monitoring.support import Scrape, ingest_rows, write_lines
from tracegrade.core.canary.model import Question
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.features.canaries.live import compare_canary, until_decided, watch_canary

EQUAL, BAD = [("v1", 0.05), ("v2", 0.05)], [("v1", 0.05), ("v2", 0.25)]
JUDGED = """
judge: {base_url: "%s"}
graders:
  good: {type: judge, rubric: The answer is right.}
monitors:
  support: {graders: [good], %s}
"""


@pytest.fixture(autouse=True)
def dummy_key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")


def ask(runtime, **changes):
    return compare_canary(runtime, Question.of(**QUESTION | changes))


@pytest.mark.parametrize("config", [SEGMENTED, UNSEGMENTED])
async def test_each_candidate_gets_its_own_answer(make_runtime, tmp_path, config):
    runtime = await make_runtime(config)
    await ingest_rows(runtime, tmp_path, traffic(150, [*EQUAL, ("v3", 0.25)]))

    cleared, worse = await ask(runtime), await ask(runtime, candidate="v3")
    assert (cleared.decision, worse.decision) == ("not_worse", "worse")
    [grader] = worse.graders
    assert grader.interval[0] < 0.2 < grader.interval[1] and grader.difference == pytest.approx(0.2, abs=0.03)
    assert 30 <= grader.decided_after < 300 and 1495 <= grader.candidate.verdicts <= 1500

    recent = await ask(runtime, since="10m")
    assert recent.decision == "undecided" and recent.graders[0].candidate.verdicts <= 100
    assert recent.graders[0].verdicts_needed > 100 and recent.graders[0].decided_after is None

    mistyped = await ask(runtime, candidate="V2")
    assert mistyped.decision == "undecided" and "= V2" in mistyped.reason and "v2" in mistyped.reason
    unrecorded = await ask(runtime, field="attributes.release")
    assert unrecorded.decision == "undecided"
    assert (
        "monitors.support.segment_by: [" in unrecorded.advice and "attributes.release]" in unrecorded.advice
    )


async def test_the_stable_sides_earlier_trouble_does_not_excuse_the_candidate(make_runtime, tmp_path):
    runtime = await make_runtime(SEGMENTED)
    earlier = traffic(60, [("v1", 0.6)], start=int(time.time() // 60) - 100)
    await ingest_rows(runtime, tmp_path, [*earlier, *traffic(40, BAD)])
    [grader] = (await ask(runtime)).graders
    assert (grader.decision, grader.stable.verdicts) == ("worse", 600)


async def test_a_canary_from_long_ago_is_found(make_runtime, tmp_path):
    runtime = await make_runtime(SEGMENTED)
    await ingest_rows(runtime, tmp_path, traffic(30, BAD, start=int(time.time() // 60) - 20 * 1440))
    assert (await ask(runtime)).decision == "worse"
    assert (await ask(runtime, since="1d")).decision == "undecided"


@pytest.mark.parametrize("silent", ["v1", "v2"])
async def test_unknown_verdicts_on_one_side_are_no_pass(make_runtime, tmp_path, silent):
    runtime = await make_runtime(
        SEGMENTED.replace("contains, text: WRONG, negate: true", "range, of: duration_ms, max: 100")
    )

    def duration(version, chance):
        return {} if version == silent and chance.random() < 0.2 else {"duration_ms": 5}

    await ingest_rows(runtime, tmp_path, traffic(80, EQUAL, more=duration))
    answer = await ask(runtime)
    assert answer.decision == "undecided" and "missing" in answer.reason
    assert answer.graders[0].interval[1] < 0.03  # what is known of it would have passed


async def test_latency_is_compared_and_a_length_only_when_asked(make_runtime, tmp_path):
    runtime = await make_runtime(
        """
        graders:
          latency: {type: measure, of: duration_ms}
          length: {type: measure, of: output, measure: length}
          polite: {type: contains, text: WRONG, negate: true}
        monitors:
          support: {graders: [polite, latency, length], segment_by: attributes.version}
        """
    )

    def slower(version, chance):
        short = {"output": "Yes."} if version == "v2" else {}
        return {"duration_ms": chance.lognormvariate(6, 0.4) * (1.4 if version == "v2" else 1)} | short

    await ingest_rows(runtime, tmp_path, traffic(60, [("v1", 0), ("v2", 0)], more=slower))
    answer = await ask(runtime)
    assert (answer.decision, answer.not_compared) == ("worse", ["length"])
    assert [each.decision for each in answer.graders] == ["not_worse", "worse"]
    assert answer.graders[1].difference == pytest.approx(0.4, abs=0.06)
    assert (await ask(runtime, value_margin=0.7)).decision == "not_worse"
    assert (await ask(runtime, graders=["length"])).decision == "not_worse"
    assert (await ask(runtime, graders=["length"], higher_is_better=["length"])).decision == "worse"


@pytest.mark.parametrize("segments", ["segment_by: attributes.version", ""])
async def test_watching_shares_judge_calls_and_keeps_the_weights_right(
    make_runtime, tmp_path, model_server, segments
):
    runtime = await make_runtime(JUDGED % (model_server.url, "sampling: {rate: 0.15}, " + segments))
    assert (await watch_canary(runtime, Question.of(**QUESTION))).sharing_judge_calls
    await ingest_rows(runtime, tmp_path, traffic(40, [("v1", 0)] * 9 + [("v2", 0)], per_minute=100))

    weights = {"v1": [], "v2": []}
    for weight, content in await runtime.db.fetch(
        "SELECT weight, content FROM verdicts JOIN samples USING (unit_id)"
    ):
        weights[json.loads(content)["attributes"]["version"]].append(weight)
    assert [len(weights[side]) for side in weights] == pytest.approx([300, 300], rel=0.2)
    assert [sum(weights[side]) for side in weights] == pytest.approx([3600, 400], rel=0.15)
    assert (await ask(runtime)).graders[0].candidate.verdicts == pytest.approx(len(weights["v2"]), abs=15)


async def test_only_a_configured_fields_values_reach_the_metrics(make_runtime, tmp_path):
    runtime = await make_runtime(UNSEGMENTED)
    await ingest_rows(runtime, tmp_path, traffic(20, BAD))
    [grader] = (await watch_canary(runtime, Question.of(**QUESTION))).graders
    scrape = await Scrape.of(runtime)
    assert scrape.value("canary_difference", canary="#1", grader="polite") == grader.difference
    assert scrape.value("canary_decision", decision="worse") == 1 and "v2" not in scrape.text


async def test_a_typed_value_that_no_trace_has_stays_out_of_the_metrics(make_runtime, tmp_path):
    runtime = await make_runtime(SEGMENTED)
    await ingest_rows(runtime, tmp_path, traffic(20, BAD))
    for candidate in "v2", "typed-by-hand":
        await watch_canary(runtime, Question.of(**QUESTION | {"candidate": candidate}))
    scrape = await Scrape.of(runtime)
    assert 'canary="#1 v2"' in scrape.text and "typed-by-hand" not in scrape.text


async def test_typed_text_that_only_matches_once_cut_short_stays_out_of_the_metrics(make_runtime, tmp_path):
    runtime, stored = await make_runtime(SEGMENTED), "long-name-" * 8
    await ingest_rows(runtime, tmp_path, traffic(20, [("v1", 0.05), (stored, 0.25)]))
    answer = await watch_canary(runtime, Question.of(**QUESTION | {"candidate": stored + "typed-by-hand"}))
    assert answer.graders[0].candidate.verdicts
    scrape = await Scrape.of(runtime)
    assert 'canary="#1"' in scrape.text and "typed-by-hand" not in scrape.text


async def test_waiting_outlasts_an_outage_and_keeps_its_start(make_runtime, tmp_path):
    runtime, asked = await make_runtime(SEGMENTED), []

    async def flaky(question):
        asked.append(question.since)
        if len(asked) == 2:
            await ingest_rows(runtime, tmp_path, traffic(20, BAD))
            raise Unavailable("down")
        return await compare_canary(runtime, question)

    answer = await until_decided(flaky, Question.of(**QUESTION, since="1h"), 60, print)
    assert answer.decision == "worse" and len(asked) == 3 and len(set(asked)) == 1 and asked[0] != "1h"


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"margin": 3}, "0.03 for 3%"),
        ({"margin": float("nan")}, "margin"),
        ({"candidate": "v1"}, "the same"),
        ({"field": "version"}, "attributes.version"),
        ({"field": "output"}, "content"),
    ],
)
def test_a_bad_question_is_refused_by_name(changes, complaint):
    with pytest.raises(BadInput, match=complaint):
        Question.of(**QUESTION | changes)


def test_the_command_exits_by_the_decision(cli, tmp_path):
    first = int(time.time() // 60) - 50
    rows = list(traffic(40, [*BAD, ("v3", 0.05)], start=first))
    files = [write_lines(tmp_path / f"{n}.jsonl", part) for n, part in enumerate([rows[600:], rows[:600]])]

    replayed = json.loads(
        cli("canary", *OPTIONS, "--json", "--replay", *files, config=CONFIG % "", code=1).stdout
    )
    [grader] = replayed["graders"]
    assert (
        replayed["decision"] == "worse" and grader["decided_after"] == grader["candidate"]["verdicts"] < 400
    )
    assert "no traffic" in cli("canary", *OPTIONS, code=3).stdout  # the replay stored nothing

    cli("ingest", "--own-time", *files, config=SEGMENTED)
    live = json.loads(cli("canary", *OPTIONS, "--json", code=1).stdout)
    assert live["graders"][0]["decided_after"] == grader["decided_after"]
    assert "not_worse" in cli("canary", *OPTIONS[:-1], "v3", "--margin", "0.15").stdout


def test_a_replay_shares_its_judge_calls_and_stops_once_decided(cli, tmp_path, model_server):
    rows = traffic(100, [("v1", 0.05)] * 9 + [("v2", 0.4)], per_minute=50)
    path = write_lines(tmp_path / "traces.jsonl", rows)
    done = cli("canary", *OPTIONS, "--json", "--replay", path, config=JUDGED % (model_server.url, ""), code=1)
    [grader] = json.loads(done.stdout)["graders"]
    assert grader["difference"] > 0.15
    stable, candidate = (
        sum(f"Answer of {side}" in str(request) for request in model_server.requests) for side in ("v1", "v2")
    )
    assert stable < 1.6 * candidate and stable + candidate <= 400


async def test_a_heavy_user_of_neither_side_does_not_keep_the_question_open(make_runtime, tmp_path):
    runtime = await make_runtime(SEGMENTED)

    def user(version, chance):
        return {"user_id": "uptime-probe" if version == "probe" else f"user-{chance.randrange(10**6)}"}

    rows = traffic(30, [*EQUAL, ("v3", 0.25), ("probe", 0.9)], per_minute=100, more=user)
    await ingest_rows(runtime, tmp_path, rows)
    assert (await ask(runtime, candidate="v3")).decision == "worse"
    assert (await ask(runtime, margin=0.1)).decision == "not_worse"


@pytest.mark.parametrize("config", [SEGMENTED, UNSEGMENTED])
async def test_versions_that_look_like_addresses_or_ids_keep_their_names(make_runtime, tmp_path, config):
    runtime = await make_runtime(config)
    commit = "9fceb02d0ae598e95dc970b74767f19372d61af8"
    await ingest_rows(runtime, tmp_path, traffic(20, [("1.4.0.12", 0.02), (commit, 0.4), ("jo@acme.com", 0)]))
    assert (await ask(runtime, stable="1.4.0.12", candidate=commit)).decision == "worse"
    listed = (await ask(runtime, stable="1.4.0.12")).reason
    assert "1.4.0.12" in listed and commit in listed and "jo@acme.com" not in listed


async def test_fine_tuned_and_dated_models_need_no_configuration(make_runtime, tmp_path):
    runtime = await make_runtime(UNSEGMENTED)
    models = {"v1": "large@20261001", "v2": "ft:small-2026-07-18:acme::7p4lURel"}
    await ingest_rows(runtime, tmp_path, traffic(20, BAD, more=lambda version, _: {"model": models[version]}))
    assert (
        await ask(runtime, field="model", stable=models["v1"], candidate=models["v2"])
    ).decision == "worse"
