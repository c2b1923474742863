"""Numbers and labels in shadows, regrades, `try`, runs and comparisons."""

import json

import pytest

from tests.features.datasets.support import load, report
from tests.features.monitoring.support import ingest_rows, write_lines
from tracegrade.adapters.store.runs import find_run
from tracegrade.core.runs.gate import quality, regression
from tracegrade.features.rubrics.shadow import shadow_reports
from tracegrade.features.runs.history import compare_runs

CONFIG = """
graders:
  size: {type: measure, measure: length}
  asked: {type: measure, of: input, measure: length}
  word: {type: category, of: output, choices: [ok, sorry]}
  fewer: {type: category, of: output, choices: [ok]}
  polite: {type: contains, text: rude, negate: true}
  hits: {type: measure, of: attributes.hits}
monitors:
  support: {graders: [size, word], shadow: {asked: size, fewer: word}}
"""
ROWS = [
    {"trace_id": f"t{n}", "input": "why", "output": said}
    for n, said in enumerate(["ok", "ok", "ok", "sorry"])
]


async def test_a_shadow_is_compared_by_its_numbers_and_labels(make_runtime, tmp_path):
    runtime = await make_runtime(CONFIG)
    await ingest_rows(runtime, tmp_path, ROWS, own_time=False)
    asked, fewer = (await shadow_reports(runtime.db, runtime.config, runtime.graders)).reports
    assert (asked.live_values.mean, asked.candidate_values.mean, asked.live_pass_rate) == (2.75, 3, None)
    assert (fewer.agreed, fewer.relabelled, fewer.candidate_shares) == (3, 1, {"ok": 0.75, "(other)": 0.25})
    assert [(flip.live_label, flip.candidate_label) for flip in fewer.flips] == [("sorry", "(other)")]


def test_try_and_regrade(cli, tmp_path):
    write_lines(tmp_path / "traces.jsonl", ROWS)
    tried = json.loads(cli("try", "size", "traces.jsonl", "--json", config=CONFIG).stdout)
    assert [result["value"] for result in tried["results"]] == [2, 2, 2, 5]
    cli("ingest", "traces.jsonl")
    said = cli("regrade", "word", config=CONFIG.replace("[ok, sorry]", "[sorry]")).stdout
    assert "4 recorded, 0 unknown" in said and "passed" not in said
    assert "3 get another label" in cli("rubric", "shadow", "word").stdout


async def test_runs_report_and_compare_them_and_they_decide_nothing(make_runtime):
    runtime, graders = await make_runtime(CONFIG), ["size", "word", "polite", "hits"]
    await load(runtime, [{"id": name, "input": "?"} for name in "abc"])
    for version, said in ("v1", ["ok", "ok", "ok"]), ("v2", ["ok", "sorry", "rude"]):
        outputs = {name: {"output": each} for name, each in zip("abc", said, strict=True)}
        result = await report(runtime, outputs, version, graders)
    assert (result.passed, result.failed, result.unknown) == (2, 1, 0)
    assert (result.graders["size"].pass_rate, result.graders["size"].values.mean) == (None, 11 / 3)
    compared = await compare_runs(runtime.db, "v1", "v2")
    assert (list(compared.graders), compared.measures["word"].relabelled) == (["polite"], ["b", "c"])
    size = compared.measures["size"]
    assert (size.difference, *size.interval) == pytest.approx((5 / 3, -2.128, 5.461), abs=0.001)
    first, gate = await find_run(runtime.db, "v1"), runtime.config.gate
    await report(runtime, {name: {"output": "sorry"} for name in "abc"}, "v3", graders)
    third, moved = await find_run(runtime.db, "v3"), await compare_runs(runtime.db, "v1", "v3")
    assert quality(first, gate).ok and regression(first, third, moved, gate).ok
