"""Files through the whole pipeline and a real database."""

import asyncio
import json
import math

import pytest
from msgspec.structs import replace

from tests.support.ledger import all_rows
from tests.support.model_server import MARKER
from tests.support.spans import agent_spans, request, span, trace_id
from tracegrade.adapters.store.checkpoints import Fenced, claim, save_checkpoints
from tracegrade.core.errors import NotFound
from tracegrade.features.intake.ingest import Ingested, ingest
from tracegrade.features.intake.recorder import Recorder
from tracegrade.features.intake.replay import assemble_files, refuse
from tracegrade.features.intake.sessions import close_sessions
from tracegrade.features.reports.explain import explain
from tracegrade.features.reports.status import status

GRADERS = """
graders:
  no-apology: {type: contains, text: sorry, negate: true}
  helpful: {type: judge, rubric: The answer helps.}
"""


@pytest.fixture
def configured(make_runtime, model_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    return lambda monitors, more="": make_runtime(
        f"judge: {{base_url: '{model_server.url}'}}\n{GRADERS}monitors: {monitors}\n{more}"
    )


@pytest.fixture
def feed(tmp_path):
    async def put(runtime, content, own_time=False):
        path = tmp_path / ("spans.pb" if isinstance(content, bytes) else "records.jsonl")
        path.write_bytes(
            content if isinstance(content, bytes) else "\n".join(map(json.dumps, content)).encode()
        )
        return await ingest(runtime, [path], lambda rejection: None, own_time=own_time)

    return put


async def counts(runtime):
    return {
        (s.monitor, s.grader): (s.seen, s.sampled, s.passed, s.failed, s.unknown, s.errors)
        for s in (await status(runtime)).series
    }


async def decisions(runtime, trace):
    return {
        m.monitor: (m.decision, {v.grader: v.verdict for v in m.verdicts})
        for m in (await explain(runtime.db, trace)).monitors
    }


async def test_every_trace_ends_in_a_recorded_decision(configured, feed):
    runtime = await configured("""
      all: {graders: [no-apology, helpful]}
      other: {where: {service: billing}, graders: [no-apology]}
      unjudged: {graders: [no-apology, helpful], sampling: {rate: 0}}""")
    await feed(runtime, request(agent_spans("a", f"{MARKER}, sorry")))
    assert await decisions(runtime, trace_id("a").upper()) == {
        "all": ("graded", {"no-apology": "fail", "helpful": "fail"}),
        "other": ("filtered", {}),
        "unjudged": ("not_sampled", {"no-apology": "fail"}),
    }
    with pytest.raises(NotFound):
        await explain(runtime.db, "never sent")


async def test_repeats_count_once_within_a_file_across_runs_and_between_racing_writers(
    configured, feed, tmp_path
):
    runtime = await configured("{m: {graders: [no-apology]}}")
    records = [{"trace_id": f"t{n}", "output": "sorry" if n % 4 == 0 else "fine"} for n in range(200)]
    assert await feed(runtime, records[:100] * 2) == Ingested(100, 100, 0)
    (path := tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, records)))
    racing = await asyncio.gather(*(ingest(runtime, [path], refuse, own_time=False) for _ in range(3)))
    assert sum(result.traces for result in racing) == 100
    assert await counts(runtime) == {("m", "no-apology"): (200, 200, 150, 50, 0, 0)}


async def test_odd_text_and_bad_records_stop_nothing(configured, feed):
    runtime = await configured(
        "{m: {graders: [no-apology, helpful], segment_by: model, harvest: {dataset: d}}}"
    )
    odd = {
        "trace_id": "odd",
        "input": "a\x00b\ud800",
        "output": "sorry\x00\udfff",
        "model": "m\x00",
        "user_id": "\x00",
    }
    assert await feed(runtime, [odd, 17, {"input": "q", "output": "fine"}]) == Ingested(2, 0, 1)
    assert await decisions(runtime, "odd") == {"m": ("graded", {"no-apology": "fail", "helpful": "pass"})}
    assert await runtime.db.fetchval("SELECT count(*) FROM dead_letters") == 1


async def test_a_row_without_llm_work_is_superseded(configured, feed):
    runtime = await configured("{m: {graders: [no-apology]}}")
    await feed(runtime, request([span("t", 1)]))
    assert await decisions(runtime, trace_id("t")) == {"m": ("filtered", {})}
    await feed(runtime, request(agent_spans("t")[:2]))
    await feed(runtime, request([span("t", 1)]))
    assert await decisions(runtime, trace_id("t")) == {"m": ("graded", {"no-apology": "pass"})}


async def test_an_oversized_trace_is_unknown_not_graded(configured, feed):
    runtime = await configured("{m: {graders: [no-apology, helpful]}}")
    await feed(runtime, request([*agent_spans("big"), *(span("big", n, 1) for n in range(10, 10_020))]))
    assert await decisions(runtime, trace_id("big")) == {
        "m": ("incomplete", {"no-apology": "unknown", "helpful": "unknown"})
    }


async def test_smaller_samples_nest_in_larger_ones_and_boosts_do_not_bias_the_rate(configured, feed):
    runtime = await configured("""
      small: {graders: [helpful], sampling: {rate: 0.05}}
      boosted:
        graders: [no-apology, helpful]
        sampling: {rate: 0.1, boost: [{when: {failed: no-apology}, rate: 0.8}]}""")
    answers = [f"{MARKER} sorry {n}" if n % 10 == 0 else f"fine {n}" for n in range(3000)]
    await feed(runtime, [{"trace_id": f"t{n}", "input": "q", "output": a} for n, a in enumerate(answers)])
    rows = await runtime.db.fetch("SELECT monitor, unit_id FROM verdicts WHERE grader = 'helpful'")
    small, boosted = ({unit for monitor, unit in rows if monitor == name} for name in ("small", "boosted"))
    assert 110 < len(small) < 190
    assert small < boosted
    [series] = [s for s in (await status(runtime)).series if (s.monitor, s.grader) == ("boosted", "helpful")]
    assert series.passed / series.sampled < 0.6
    assert series.interval[0] < 0.9 < series.interval[1]


async def test_an_upstream_sampler_multiplies_into_the_weight(configured, feed):
    runtime = await configured("{m: {graders: [no-apology]}}")
    thinned = agent_spans("one of four")
    for each in thinned:
        each.trace_state = "ot=th:c"
    await feed(runtime, request(thinned + agent_spans("always kept", "sorry")))
    assert (await status(runtime)).series[0].pass_rate == pytest.approx(0.8)


async def test_span_scope_grades_each_matching_span(configured, feed):
    runtime = await configured("""
      every: {scope: span, graders: [no-apology]}
      models: {scope: span, where: {kind: llm}, graders: [helpful]}""")
    await feed(runtime, request(agent_spans("t", f"sorry {MARKER}")))
    assert await counts(runtime) == {
        ("every", "no-apology"): (2, 2, 1, 1, 0, 0),
        ("models", "helpful"): (1, 1, 0, 1, 0, 0),
    }
    assert (await decisions(runtime, trace_id("t")))["models"] == ("graded", {"helpful": "fail"})


async def test_a_session_is_judged_once_and_whole_and_later_turns_start_an_episode(
    configured, feed, model_server
):
    runtime = await configured("{m: {scope: session, graders: [no-apology, helpful]}}")

    def turn(name, clock, output):
        when = f"2026-01-01T{clock}:00Z"
        return {"trace_id": name, "session_id": "s", "time": when, "input": f"ask {name}", "output": output}

    turns = [
        turn("second", "10:20", "done"),
        turn("first", "10:00", "one moment"),
        turn("later", "12:00", "sorry"),
    ]
    await feed(runtime, [*turns, {"trace_id": "alone", "output": "x"}], own_time=True)
    assert len(model_server.requests) == 2
    [prompt] = [r.prompt for r in model_server.requests if "ask first" in r.prompt]
    assert "user: ask first\n\nassistant: one moment\n\nuser: ask second" in prompt
    assert "ask later" not in prompt
    assert await decisions(runtime, "first") == {"m": ("graded", {"no-apology": "pass", "helpful": "pass"})}
    assert await decisions(runtime, "later") == {"m": ("graded", {"no-apology": "fail", "helpful": "pass"})}
    assert await decisions(runtime, "alone") == {"m": ("filtered", {})}


async def test_a_name_from_a_later_turn_leaves_the_whole_session(configured, feed, model_server):
    runtime = await configured("{m: {scope: session, graders: [helpful]}}")
    found = [{"name": "find", "result": {"nachname": "Pfefferkorn"}}]
    first = {"session_id": "s", "input": "Hier ist Frau Pfefferkorn.", "output": "Einen Moment."}
    await feed(runtime, [first, {"session_id": "s", "input": "Und?", "output": "Da.", "tool_calls": found}])
    [judged] = model_server.requests
    kept = await runtime.db.fetchval("SELECT string_agg(content::text, '') FROM samples")
    assert "Hier ist Frau" in judged.prompt and "Pfefferkorn" not in judged.prompt + kept


async def test_only_sampled_sessions_keep_their_turns(configured, feed):
    runtime = await configured("{m: {scope: session, graders: [helpful], sampling: {rate: 0.2}}}")
    await feed(runtime, [{"session_id": f"s{n % 200}", "input": f"q{n}", "output": "a"} for n in range(600)])
    seen, sampled, passed, *_ = (await counts(runtime))["m", "helpful"]
    assert (seen, passed) == (200, sampled)
    assert 20 < sampled < 60
    assert await runtime.db.fetchval("SELECT count(*) FROM samples WHERE scope = 'trace'") == 3 * sampled


async def test_a_fenced_owner_writes_nothing(configured, tmp_path):
    runtime = await configured("{m: {graders: [no-apology]}}")
    (path := tmp_path / "spans.pb").write_bytes(request(agent_spans("t")))
    stale = await claim(runtime.db, "spans:0")
    await claim(runtime.db, "spans:0")
    recorder = Recorder(runtime)
    batches = (await recorder.pipeline()).evaluate(assemble_files([path], runtime.config, refuse))
    with pytest.raises(Fenced):
        await recorder.record(batches, [], [stale], [stale])
    assert await all_rows(runtime.db) == await all_rows(runtime.db, llm_work=False) == []


async def test_a_trace_that_lost_a_span_to_the_dead_letters_is_unknown(configured, feed):
    runtime = await configured("{m: {graders: [no-apology]}}")
    last_call = span("t", 4, 1, {"openinference.span.kind": "LLM", "output.value": "sorry" * 2_000_000})
    assert await feed(runtime, request([*agent_spans("t"), last_call])) == Ingested(1, 0, 1)
    assert await decisions(runtime, trace_id("t")) == {"m": ("incomplete", {"no-apology": "unknown"})}


async def test_sessions_close_on_the_consumers_clock_and_never_without_one(configured, tmp_path):
    runtime = await configured("{m: {scope: session, graders: [no-apology]}}")
    (path := tmp_path / "turn.jsonl").write_text('{"session_id": "s", "time": 1700000000, "output": "hello"}')
    recorder = Recorder(runtime, own_time_until=math.inf)
    await recorder.record(
        (await recorder.pipeline()).evaluate(assemble_files([path], runtime.config, refuse)), []
    )

    checkpoint = await claim(runtime.db, "spans:0")
    for clock, jobs in ((-math.inf, 0), (1700001799, 0), (1700001800, 1)):
        await save_checkpoints(runtime.db, [replace(checkpoint, clock=clock)])
        await close_sessions(runtime)
        assert await runtime.db.fetchval("SELECT count(*) FROM jobs") == jobs
