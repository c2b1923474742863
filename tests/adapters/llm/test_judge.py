import asyncio
import functools
import logging
import socket
import time
from email.utils import formatdate

import anthropic
import pytest

from tests.support.graders import ask, trace
from tests.support.model_server import MARKER, Reply
from tests.support.process import free_port
from tracegrade.adapters.llm.failures import Outage

GOOD, BAD = trace(input="q", output="private words"), trace(input="q", output=MARKER)
OPENAI = {"provider": "openai", "model": "gpt-5-mini"}
both_formats = pytest.mark.parametrize("provider", [{}, OPENAI], ids=["anthropic", "openai"])


def first(count, reply):
    return lambda request: reply if request.number < count else Reply()


async def test_a_call_asks_for_structured_output_behind_a_cached_rubric(judging, model_server):
    model_server.script = lambda request: Reply(input_tokens=1000, cached_tokens=600, output_tokens=100)
    async with judging(parameters={"output_config": {"effort": "low"}}) as (judge, grader):
        good, bad = await ask(judge, grader, GOOD), await ask(judge, grader, BAD)
    assert (good.verdict, good.score, good.judge_model, bad.verdict) == ("pass", 0.9, grader.model, "fail")
    (call,), body = good.calls, model_server.requests[0].body
    assert (call.input_tokens, call.output_tokens) == (1000, 100)
    assert call.cost_usd == pytest.approx((400 * 0.1 + 600 * 0.01 + 100 * 0.5) / 1e6)
    assert body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert body["output_config"]["format"]["type"] == "json_schema"
    assert body["output_config"]["effort"] == "low"
    assert "temperature" not in body


async def test_an_openai_compatible_server_needs_no_key_and_takes_a_price(judging, model_server):
    model_server.script = lambda request: Reply(input_tokens=1000, output_tokens=100)
    local = {"provider": "openai", "model": "home-made", "parameters": {"max_completion_tokens": None}}
    async with judging(**local) as (judge, grader):
        assert (await ask(judge, grader, BAD)).calls[0].cost_usd is None
    async with judging(**local, prices={"home-made": {"input": 1, "output": 10}}) as (judge, grader):
        assert (await ask(judge, grader, BAD)).calls[0].cost_usd == pytest.approx(0.002)
    request = model_server.requests[0]
    assert (request.path, request.body["response_format"]["type"]) == ("/v1/chat/completions", "json_schema")
    assert "Authorization" not in request.headers
    assert "max_completion_tokens" not in request.body


async def test_bedrock_and_vertex(judging, model_server, monkeypatch):
    bedrock = functools.partial(anthropic.AsyncAnthropicBedrock, api_key="dummy", aws_region="us-east-1")
    vertex = functools.partial(
        anthropic.AsyncAnthropicVertex, access_token="dummy", region="eu", project_id="p"
    )
    monkeypatch.setattr(anthropic, "AsyncAnthropicBedrock", bedrock)
    monkeypatch.setattr(anthropic, "AsyncAnthropicVertex", vertex)
    for provider, model in [("bedrock", "global.anthropic.claude-haiku-5-5"), ("vertex", "claude-haiku-5-5")]:
        async with judging(provider=provider, model=model) as (judge, grader):
            verdict = await ask(judge, grader, BAD)
        assert verdict.verdict == "fail"
        assert verdict.calls[0].cost_usd > 0
    assert [request.path for request in model_server.requests] == [
        "/model/global.anthropic.claude-haiku-5-5/invoke",
        "/projects/p/locations/eu/publishers/anthropic/models/claude-haiku-5-5:rawPredict",
    ]


@both_formats
async def test_a_spoiled_reply_is_a_final_error(judging, model_server, provider):
    spoiled = [
        Reply(stop_reason="refusal"),
        Reply(text="Looks fine to me: pass"),
        Reply(score=1.5),
        Reply(raw=b"<html>pass</html>"),
        Reply(input_tokens=-5),
        Reply(raw=b'{"choices": [], "content": "\xff"}'),
    ]
    model_server.script = lambda request: spoiled[request.number]
    async with judging(**provider) as (judge, grader):
        calls = [await judge.call(grader.prepare(GOOD)) for _ in spoiled]
    assert {(call.verdict, call.score) for call in calls} == {("error", None)}
    assert all(call.cost_usd > 0 for call in calls[:3])
    assert {call.cost_usd for call in calls[3:]} == {None}


async def test_a_reply_off_the_schema_is_resent_and_both_are_charged(judging, model_server):
    model_server.script = first(1, Reply(stop_reason="schema_enforcement_failed"))
    async with judging() as (judge, grader):
        verdict = await ask(judge, grader, GOOD)
    assert (verdict.verdict, verdict.calls[0].output_tokens) == ("pass", 80)


async def test_each_sample_is_a_call_and_missing_evidence_is_none(judging, model_server):
    model_server.script = first(1, Reply(verdict="fail"))
    async with judging(samples=3) as (judge, grader):
        verdict = await ask(judge, grader, GOOD)
        assert (await ask(judge, grader, trace(input="q"))).verdict == "unknown"
    assert (verdict.verdict, verdict.disagreement, model_server.count) == ("pass", True, 3)


@both_formats
async def test_retry_after_holds_back_every_judge_in_the_process(judging, model_server, provider):
    model_server.script = first(1, Reply(status=429, retry_after=0.6))
    async with judging(**provider) as (live, grader), judging(**provider) as (offline, _):
        throttled = asyncio.create_task(live.call(grader.prepare(GOOD), share="support"))
        while not offline.paused_for and not throttled.done():
            await asyncio.sleep(0.01)
        assert {(await ask(offline, grader, GOOD)).verdict, (await throttled).verdict} == {"pass"}
    refused, *later = model_server.requests
    assert min(request.time for request in later) - refused.time >= 0.59


@pytest.mark.parametrize("as_date", [False, True])
async def test_a_wait_past_the_deadline_is_not_waited_for(judging, model_server, as_date):
    wait = formatdate(time.time() + 86400, usegmt=True) if as_date else 86400
    model_server.script = lambda request: Reply(status=529, retry_after=wait)
    async with judging() as (judge, grader):
        with pytest.raises(Outage) as raised:
            await judge.call(grader.prepare(GOOD))
        assert (await ask(judge, grader, GOOD)).verdict == "error"
    assert raised.value.retry_after == 3600
    assert model_server.count == 1


async def test_a_hang_is_retried_until_the_deadline(judging, model_server):
    async with judging(timeout="500ms") as (judge, grader):
        await judge.probe()
        model_server.script = first(1, Reply(hang=True))
        assert (await ask(judge, grader, GOOD)).verdict == "pass"
        model_server.script = lambda request: Reply(hang=True)
        verdict = await ask(judge, grader, GOOD, deadline=0.2)
    assert verdict.verdict == "error"
    assert "did not answer" in verdict.explanation


async def test_no_reply_in_a_storm_becomes_a_wrong_verdict(judging, model_server):
    weather = [Reply(status=429), Reply(status=529), Reply(status=500), Reply(text="pass"), *[Reply()] * 7]
    model_server.script = lambda request: weather[request.number % len(weather)]
    async with judging() as (judge, grader):
        verdicts = await asyncio.gather(*(ask(judge, grader, BAD) for _ in range(100)))
    verdicts = [verdict.verdict for verdict in verdicts]
    assert set(verdicts) == {"fail", "error"}
    assert verdicts.count("fail") == sum(number % len(weather) >= 4 for number in range(model_server.count))


async def test_the_breaker_saves_attempts_and_closes_again(judging, model_server):
    model_server.script = lambda request: Reply(status=500)
    async with judging(max_concurrency=4) as (judge, grader):
        await judge.probe()
        failed = await asyncio.gather(*(ask(judge, grader, GOOD, deadline=1.5) for _ in range(200)))
        assert {verdict.verdict for verdict in failed} == {"error"}
        assert model_server.count < 20
        model_server.script = lambda request: Reply()
        assert (await ask(judge, grader, GOOD)).verdict == "pass"
        assert judge.paused_for == 0


@pytest.mark.parametrize(("status", "advice"), [(401, "ANTHROPIC_API_KEY"), (404, "judge.model")])
async def test_misconfiguration_is_an_outage_with_advice(judging, model_server, status, advice):
    model_server.script = model_server.probe_script = lambda request: Reply(status=status)
    async with judging() as (judge, grader):
        with pytest.raises(Outage, match=advice):
            await judge.call(grader.prepare(GOOD))
        with pytest.raises(Outage, match=advice):
            await judge.probe()
    assert model_server.count == 1


async def test_a_rejection_is_final_unless_every_request_is_rejected(judging, model_server):
    model_server.script = lambda request: Reply(status=400, explanation=request.prompt)
    async with judging() as (judge, grader):
        call = await judge.call(grader.prepare(GOOD))
    assert call.verdict == "error"
    assert "private" not in call.explanation
    model_server.probe_script = lambda request: Reply(
        status=400, explanation="Your credit balance is too low"
    )
    async with judging() as (judge, grader):
        with pytest.raises(Outage, match="credit balance"):
            await judge.call(grader.prepare(GOOD))


async def test_the_probe_notices_a_server_that_ignores_the_schema(judging, model_server):
    model_server.probe_script = lambda request: Reply(text="Sure! It is ready.")
    async with judging() as (judge, _):
        with pytest.raises(Outage, match="structured output"):
            await judge.probe()


@both_formats
async def test_a_server_that_is_not_there(judging, provider):
    async with judging(base_url=f"http://127.0.0.1:{free_port()}", **provider) as (judge, grader):
        assert "cannot reach" in (await ask(judge, grader, GOOD)).explanation


async def test_a_missing_key_is_named(judging, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("HOME", str(tmp_path))
    async with judging() as (judge, grader):
        assert "set ANTHROPIC_API_KEY" in (await ask(judge, grader, GOOD)).explanation


async def test_logs_warn_once_of_own_answers_and_hold_no_content(judging, caplog):
    caplog.set_level(logging.DEBUG)
    async with judging() as (judge, grader):
        for _ in range(2):
            await ask(judge, grader, trace(input="q", output="private words", model=grader.model))
    assert caplog.text.count("wrote the answers") == 1
    assert "private words" not in caplog.text


@both_formats
async def test_a_plain_completion(judging, model_server, provider):
    model_server.script = lambda request: Reply(text="Paris")
    async with judging(**provider) as (judge, _):
        reply = await judge.complete("m", [{"role": "user", "content": "Capital?"}], "Be brief.")
    assert (reply.text, reply.problem) == ("Paris", None)
    assert model_server.requests[0].prompt.split() == ["Be", "brief.", "Capital?"]


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="needs Linux")
async def test_a_request_dropped_by_a_full_listen_queue_is_not_waited_for(judging):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server:
        address = server.getsockname()
        with socket.create_connection(address):  # fills the queue
            async with judging(base_url=f"http://127.0.0.1:{address[1]}", timeout="4s") as (judge, grader):
                verdict = await ask(judge, grader, GOOD)
    assert verdict.verdict == "error"
    assert "cannot reach" in verdict.explanation


@pytest.mark.parametrize("stop_reason", [None, "stop_sequence"])
async def test_a_whole_verdict_counts_however_the_server_says_it_ended(judging, model_server, stop_reason):
    replies = [Reply(stop_reason=stop_reason), Reply(stop_reason=stop_reason, text='{"verdict": "pass", "sc')]
    model_server.script = lambda request: replies[request.number]
    async with judging() as (judge, grader):
        assert [(await ask(judge, grader, GOOD)).verdict for _ in replies] == ["pass", "error"]
