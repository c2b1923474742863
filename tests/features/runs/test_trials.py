"""Repeated trials, and a judge's preference between two runs."""

import gzip
import html
import itertools
import json
import random
from pathlib import Path

import pytest
from aiohttp import web

from tests.features.datasets.support import GRADERS, TESTER, answers, load, numbered, report, run
from tests.support.model_server import Reply
from tracegrade.core.cases.files import read_outputs
from tracegrade.core.config.datasets import Limits, TargetConfig
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.plan import RunPlan
from tracegrade.core.stats.trials import Trials, find_drops
from tracegrade.features.runs.gate import gate_run
from tracegrade.features.runs.history import compare_runs
from tracegrade.features.runs.lifecycle import start_run
from tracegrade.features.runs.preference import compare_by_judge

PUBLIC = Path(__file__).parents[4] / "shared/public"
needs_public_data = pytest.mark.skipif(not PUBLIC.exists(), reason="the public data is absent")


def public(name):
    return [json.loads(line) for line in gzip.decompress((PUBLIC / name).read_bytes()).splitlines()]


def trials(*cases):
    """A text for each case, with `+` for a trial that passes."""
    return read_outputs(
        ("", {"id": f"c{n}", "trial": trial, "output": "yes" if mark == "+" else "no"})
        for n, marks in enumerate(cases)
        for trial, mark in enumerate(marks)
    )


@pytest.fixture
async def runtime(make_runtime):
    return await make_runtime(GRADERS)


@pytest.fixture
async def judged(make_runtime, model_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    return await make_runtime(f"""{GRADERS}
  good: {{type: judge, rubric: Follows the instruction.}}
judge: {{base_url: "{model_server.url}"}}
""")


async def test_each_case_is_answered_as_often_as_asked(runtime, application):
    replies = {"c0": itertools.repeat("yes"), "c1": iter(["yes", "no", "yes"])}

    async def answer(request, _):
        return web.Response(text=next(replies[request["id"]]))

    application.answer = answer
    await load(runtime, numbered(2))
    plan = RunPlan("golden", "v1", TargetConfig(url=application.address), ["right"], trials=3)
    result = await start_run(runtime, plan, TESTER)
    assert (result.cases, result.passed, result.total, result.flaky) == (2, 5, 6, ["c1"])
    assert result.pass_k == pytest.approx({1: 5 / 6, 2: 2 / 3, 3: 1 / 2})
    with pytest.raises(BadInput, match="hold 1 trial of a case, not 3"):
        await start_run(runtime, RunPlan("golden", "v1", answers("yes"), ["right"], trials=3), TESTER)


@needs_public_data
async def test_tau_bench_gives_its_published_figures_and_does_not_fail_against_itself(runtime):
    rows = public("tau-bench-airline/trajectories.jsonl.gz")

    def outputs(*chosen):
        kept = (row for row in rows if row["trial"] in chosen)
        return read_outputs(
            ("", {"id": r["task_id"], "trial": r["trial"], "output": r["reward"]}) for r in kept
        )

    await load(runtime, [{"id": task, "expected": 1} for task in range(50)])
    result = await report(runtime, outputs(0, 1, 2, 3))
    assert [round(chance, 3) for chance in result.pass_k.values()] == [0.420, 0.273, 0.220, 0.200]
    assert (result.passed, result.total, len(result.flaky)) == (84, 200, 26)
    halves = {half: await run(runtime, outputs(*half)) for half in itertools.combinations(range(4), 2)}
    for half, before in halves.items():
        after = halves[tuple(sorted({0, 1, 2, 3} - set(half)))]
        assert (await compare_runs(runtime.db, before.id, after.id)).broke == []
        assert (await gate_run(runtime, after.id, before.id)).state != "fail"


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [
        (["+++", "+++", "+-+"], ["+++", "++-", "--+"], "pass"),
        (["+++", "+++", "+-+"], ["+++", "---", "++-"], "fail"),
        (["+" * 10], ["+++-------"], "fail"),
        (["++", *["+-"] * 9], ["--", *["-+"] * 9], "unknown"),
        (["++++"] * 12, ["++-+"] * 12, "fail"),  # no case is shown to have broken, but the rate fell
    ],
)
async def test_the_gate_tells_noise_from_breakage(runtime, before, after, state):
    await load(runtime, numbered(len(before)))
    await run(runtime, trials(*before), "old")
    await run(runtime, trials(*after), "new")
    assert (await gate_run(runtime, "new", "old", Limits())).state == state


@pytest.mark.parametrize("count", [2, 4, 8])
def test_an_unchanged_flaky_application_seldom_has_a_broken_case(count):
    rng, alarms = random.Random(count), 0

    def tried(chance):
        passed = sum(rng.random() < chance for _ in range(count))
        return Trials(passed, count - passed)

    for _ in range(300):
        chances = [rng.choice([0, 1, rng.random()]) for _ in range(50)]
        alarms += bool(find_drops({str(n): (tried(p), tried(p)) for n, p in enumerate(chances)}).certain)
    assert alarms <= 0.05 * 300


def shown(request):
    return json.loads(html.unescape(request.answer))


async def test_a_judge_is_asked_in_both_orders_and_disagreement_is_a_tie(judged, model_server):
    def script(request):
        first, second = shown(request).values()
        if "broken" in (first, second):
            return Reply(text="no verdict")
        return Reply("fail" if second == "best" else "pass")  # otherwise it favours the first

    model_server.script = script
    await load(judged, numbered(6))
    await run(judged, answers("a", "best", "a", "same", "a", "a"), "old")
    await run(judged, answers("best", "b", "b", "same", "broken"), "new")
    found = (await compare_by_judge(judged, "old", "new", "good")).preference
    assert (found.after, found.before, found.ties, found.inconsistent) == (
        ["c0"],
        ["c1"],
        ["c2", "c3"],
        ["c2"],
    )
    assert (found.undecided, found.win_rate, found.judge_calls) == (["c4", "c5"], 0.5, 8)
    with pytest.raises(BadInput, match="not a judge"):
        await compare_by_judge(judged, "old", "new", "right")


@needs_public_data
async def test_llmbars_recorded_verdicts_give_its_published_order_changes(judged, model_server):
    rows, recorded = public("llmbar/pairs.jsonl.gz"), {}
    for n, row in enumerate(rows):
        for order, first in (("swap = False", "1"), ("swap = True", "2")):
            winner = row["judges"]["GPT-4/Vanilla"][order]["winner"]
            recorded[f"{n}/{first}"] = "unknown" if winner is None else "pass" if winner == first else "fail"
    model_server.script = lambda request: Reply(recorded[shown(request)["first"].split()[0]])
    await load(judged, [{"id": n, "input": row["input"]} for n, row in enumerate(rows)])
    for side in "12":
        outputs = {str(n): {"output": f"{n}/{side} {row[f'output_{side}']}"} for n, row in enumerate(rows)}
        await run(judged, outputs, side, ["polite"])
    found = (await compare_by_judge(judged, "1", "2", "good")).preference
    assert (len(found.inconsistent), found.undecided, found.judge_calls) == (30, [], 838)
    for side, won in (("1", found.before), ("2", found.after)):
        winners = ({each["winner"] for each in row["judges"]["GPT-4/Vanilla"].values()} for row in rows)
        assert set(won) == {str(n) for n, both in enumerate(winners) if both == {side}}
