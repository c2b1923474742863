"""What particular model servers do, in the shapes that their documentation and source give."""

import asyncio
import json

import pytest

from tests.adapters.llm.test_judge import BAD, GOOD, OPENAI, both_formats, first
from tests.support.graders import ask, trace
from tests.support.model_server import ModelServer, Reply
from tracegrade.adapters.llm.failures import Outage
from tracegrade.adapters.llm.judge import Judge
from tracegrade.adapters.llm.wire import read_completion
from tracegrade.core.config.judge import JudgeConfig
from tracegrade.core.grading.prices import Price, Rates, Usage

PASS = json.dumps({"explanation": "Fine.", "verdict": "pass", "score": 0.9})
LONG = trace(input="q", output="The parcel left the depot on Monday and came a day later. " * 1700)


def completion(content=PASS, **usage):
    choice = {"finish_reason": "stop", "message": {"content": content}}
    return json.dumps({"choices": [choice], "usage": usage or None}).encode()


def refusal(status, **error):
    return Reply(status=status, raw=json.dumps({"error": error}).encode())


@both_formats
async def test_a_cut_prompt_is_an_error_that_names_the_setting(judging, model_server, provider):
    async with judging(**provider) as (judge, grader):
        assert (await ask(judge, grader, LONG)).verdict == "pass"
        model_server.script = lambda request: Reply(input_tokens=2051)
        verdict = await ask(judge, grader, LONG)
        answer = await judge.complete("m", [{"role": "user", "content": LONG.output}])
    assert (verdict.verdict, verdict.calls[0].input_tokens) == ("error", 2051)
    assert "OLLAMA_CONTEXT_LENGTH" in verdict.explanation
    assert "cut the prompt" in answer.problem


def of_length(sentences):
    return trace(input="q", output="Internationalisation notwithstanding, parcels arrive. " * sentences)


@both_formats
@pytest.mark.parametrize(
    ("context", "kept"), [(4096, 4096), (2048, 1027), (3000, 3000), (2500, 1252), (3333, 3333), (3333, 1669)]
)
@pytest.mark.parametrize("earlier", [0, 1, 5])
async def test_a_mild_cut_is_an_error(judging, model_server, provider, context, kept, earlier):
    def count(request):
        whole = len(request.prompt) // 4
        return Reply(input_tokens=whole if whole <= context else kept)

    model_server.script = count
    async with judging(**provider) as (judge, grader):
        for sentences in range(1, earlier + 1):
            assert (await ask(judge, grader, of_length(sentences))).verdict == "pass"
        verdict = await ask(judge, grader, of_length(context * 4 // 54))
    assert (verdict.verdict, "OLLAMA_CONTEXT_LENGTH" in verdict.explanation) == ("error", True)


@pytest.mark.parametrize(
    "later", [[Reply(input_tokens=4200)], [Reply(input_tokens=4096)] * 2, [refusal(400)]]
)
async def test_a_whole_prompt_that_counts_as_a_limit_passes(judging, model_server, later):
    """The server counts higher when it is sent more, or never counts, or refuses what is too long."""
    replies = [Reply(input_tokens=4096), *later]
    model_server.script = lambda request: replies[request.number]
    async with judging(**OPENAI) as (judge, grader):
        verdict = await ask(judge, grader, of_length(280))
    billed = sum(reply.input_tokens or 0 for reply in replies)
    assert (verdict.verdict, verdict.calls[0].input_tokens) == ("pass", billed)


async def test_a_server_that_cuts_every_prompt_at_an_odd_limit_is_found_out(judging, model_server):
    model_server.script = lambda request: Reply(input_tokens=min(3333, len(request.prompt) // 4))
    async with judging(**OPENAI) as (judge, grader):
        verdicts = [(await ask(judge, grader, of_length(n))).verdict for n in (250, 260, 270)]
    assert verdicts == ["error"] * 3


async def test_of_prompts_sent_together_few_are_checked_and_all_the_cut_ones_fail(judging, model_server):
    model_server.script = lambda request: Reply(input_tokens=min(3333, len(request.prompt) // 4))
    async with judging(**OPENAI) as (judge, grader):
        whole = await asyncio.gather(*(ask(judge, grader, of_length(150 + n % 5)) for n in range(40)))
        assert ({verdict.verdict for verdict in whole}, len(model_server.requests)) == ({"pass"}, 41)
        cut = await asyncio.gather(*(ask(judge, grader, of_length(250 + n)) for n in range(10)))
    assert {verdict.verdict for verdict in cut} == {"error"}


async def test_replies_that_come_shortest_first_are_not_checked_one_after_another(judging, model_server):
    model_server.script = lambda request: Reply(latency=0.5 + len(request.prompt) / 100_000)
    async with judging(**OPENAI) as (judge, grader):
        verdicts = await asyncio.gather(*(ask(judge, grader, of_length(n)) for n in range(100, 500, 25)))
    assert {verdict.verdict for verdict in verdicts} == {"pass"}
    assert len(model_server.requests) <= len(verdicts) + 4


@pytest.mark.parametrize(("padded", "expected"), [(620, "pass"), (513, "error")])
async def test_a_count_that_may_leave_out_the_cached_rubric_is_checked(
    judging, model_server, padded, expected
):
    counts = [513, padded]
    model_server.script = lambda request: Reply(input_tokens=counts[request.number])
    async with judging(**OPENAI) as (judge, grader):
        assert (await ask(judge, grader, of_length(65))).verdict == expected


async def test_a_thrifty_tokenizer_that_lands_on_a_limit_passes(judging, model_server):
    model_server.script = lambda request: Reply(input_tokens=[1024, 1130][request.number])
    async with judging(**OPENAI) as (judge, grader):
        answer = trace(input="q", output="お荷物は倉庫から発送されております。" * 130)
        assert (await ask(judge, grader, answer)).verdict == "pass"


async def test_a_gateway_that_does_not_count_is_checked_once(judging, model_server):
    model_server.script = lambda request: Reply(input_tokens=4096)
    async with judging(**OPENAI) as (judge, grader):
        verdicts = [(await ask(judge, grader, of_length(n))).verdict for n in (280, 285, 290)]
    assert (verdicts, len(model_server.requests)) == (["pass"] * 3, 5)


@pytest.mark.parametrize("first_reply", [Reply(input_tokens=150_000, stop_reason="max_tokens"), None])
async def test_two_calls_are_each_priced_by_their_own_length(judging, model_server, monkeypatch, first_reply):
    """The second is a longer try, or else the check of a suspicious count."""
    tiers = [Rates(2, 0, 2, 2, above=200_000), Rates(1, 0, 1, 1)]
    monkeypatch.setattr("tracegrade.adapters.llm.judge.price_of", lambda *_: Price(tiers))
    replies = [first_reply or Reply(input_tokens=102_400), Reply(input_tokens=150_000)]
    model_server.script = lambda request: replies[request.number]
    async with judging(**OPENAI) as (judge, grader):
        [call] = (await ask(judge, grader, GOOD if first_reply else of_length(2000))).calls
    assert call.input_tokens == sum(reply.input_tokens for reply in replies)
    assert call.cost_usd == pytest.approx(call.input_tokens / 1e6)


async def test_a_reply_that_an_outage_left_unconfirmed_is_still_charged(judging, model_server):
    replies = [Reply(input_tokens=4096), Reply(status=401), Reply(input_tokens=30), Reply(input_tokens=30)]
    model_server.script = lambda request: replies[request.number]
    async with judging(**OPENAI) as (judge, grader):
        with pytest.raises(Outage):
            await judge.call(grader.prepare(of_length(280)))
        later = [await judge.call(grader.prepare(GOOD)) for _ in range(2)]
    assert [(call.verdict, call.input_tokens) for call in later] == [("pass", 4126), ("pass", 30)]


async def test_content_may_be_a_list_of_chunks(judging, model_server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": '{"verdict": "fail"}'}]}
    model_server.script = lambda request: Reply(raw=completion([thinking, {"type": "text", "text": PASS}]))
    async with judging(**OPENAI) as (judge, grader):
        assert (await ask(judge, grader, LONG)).verdict == "pass"


@pytest.mark.parametrize(
    ("usage", "billed"),
    [
        ({"total_tokens": 1060, "completion_tokens_details": {"reasoning_tokens": 40}}, (1000, 60, 0, 0)),
        ({"total_tokens": 1960, "completion_tokens_details": {"reasoning_tokens": 900}}, (1000, 960, 0, 0)),
        ({"completion_tokens_details": {"reasoning_tokens": 900}}, (1000, 960, 0, 0)),
        ({"total_tokens": 1100}, (1000, 100, 0, 0)),
        ({"prompt_tokens_details": {"cached_tokens": 500, "cache_write_tokens": 400}}, (1000, 60, 500, 400)),
        ({"cache_read_input_tokens": 5000}, (6000, 60, 5000, 0)),
        ({"total_tokens": 1560, "prompt_tokens_details": {"cached_tokens": 500}}, (1500, 60, 500, 0)),
        ({"prompt_tokens": None, "completion_tokens": None}, (0, 0, 0, 0)),
    ],
)
def test_every_billed_token_is_counted_once(usage, billed):
    body = completion(**{"prompt_tokens": 1000, "completion_tokens": 60} | usage)
    assert read_completion(body).usage == Usage(*billed)


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        (OPENAI, refusal(429, code="insufficient_quota", message="Top up now")),
        ({}, refusal(429, details={"error_code": "enforced_spend_limit_reached"}, message="Top up now")),
        ({}, refusal(400, message="You have reached your specified API usage limits. Top up now")),
        (OPENAI, refusal(402, message="Top up now")),
    ],
)
async def test_an_empty_account_is_not_retried_and_the_probe_quotes_it(
    judging, model_server, provider, reply
):
    model_server.script = model_server.probe_script = lambda request: reply
    async with judging(**provider) as (judge, grader):
        with pytest.raises(Outage, match="add credit") as raised:
            await judge.call(grader.prepare(GOOD))
        with pytest.raises(Outage, match="Top up now"):
            await judge.probe()
    assert (raised.value.kind, model_server.count) == ("misconfigured", 1)


async def test_a_rejection_names_its_own_cause(judging, model_server):
    replies = [
        refusal(400, code="content_filter", message="The prompt triggered a policy."),
        refusal(400, type="exceed_context_size_error", message="It exceeds the available context size."),
        refusal(400, code="invalid_value", message="Something else."),
    ]
    model_server.script = lambda request: replies[request.number]
    async with judging(**OPENAI) as (judge, grader):
        filtered, long, other = [(await ask(judge, grader, GOOD)).explanation for _ in replies]
    assert "content filter" in filtered
    assert "--ctx-size" in long
    assert "invalid_value: Something else." in other
    assert "too long" not in filtered + other


@pytest.mark.parametrize(
    "message",
    [
        "output_config.format: Extra inputs are not permitted",
        "constraints/vertexai.allowedPartnerModelFeatures violated: disallowed feature structured_outputs",
    ],
)
async def test_a_model_that_takes_no_schema_is_asked_without(judging, model_server, caplog, message):
    model_server.script = lambda request: (
        refusal(400, message=message) if "format" in request.body["output_config"] else Reply()
    )
    async with judging(parameters={"output_config": {"effort": "low"}}) as (judge, grader):
        assert [(await ask(judge, grader, each)).verdict for each in (GOOD, BAD)] == ["pass", "fail"]
    assert model_server.count == 3
    assert caplog.text.count("allowedPartnerModelFeatures") == 1


async def test_only_the_first_reply_may_outlast_the_default_timeout(judging, model_server):
    model_server.script = lambda request: Reply(latency=0.3)
    async with judging() as (_, grader):
        config = JudgeConfig.model_construct({"base_url"}, base_url=model_server.url, timeout=0.05)
        async with Judge(config) as judge:
            assert (await ask(judge, grader, GOOD)).verdict == "pass"
            assert "did not answer" in (await ask(judge, grader, GOOD, deadline=0.2)).explanation


@pytest.mark.parametrize(
    ("provider", "given", "path"),
    [
        (OPENAI, "/openai/deployments/d", "/openai/deployments/d/chat/completions"),
        (OPENAI, "/openai/deployments/d/chat/completions", "/openai/deployments/d/chat/completions"),
        ({}, "/v1", "/v1/messages"),
    ],
)
async def test_a_query_stays_at_the_end(judging, model_server, monkeypatch, provider, given, path):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    async with judging(**provider, base_url=f"{model_server.url}{given}?api-version=1") as (judge, grader):
        assert (await ask(judge, grader, GOOD)).verdict == "pass"
    [request] = model_server.requests
    assert (request.path, request.query) == (path, "api-version=1")
    assert request.headers.get("api-key") == ("dummy" if provider else None)


@both_formats
async def test_a_cut_off_reply_gets_one_longer_try(judging, model_server, provider):
    model_server.script = first(3, Reply(stop_reason="max_tokens"))
    async with judging(**provider) as (judge, grader):
        hopeless, saved = await ask(judge, grader, GOOD), await ask(judge, grader, GOOD)
    limits = [r.body.get("max_tokens") or r.body["max_completion_tokens"] for r in model_server.requests]
    assert limits == [2048, 8192, 2048, 8192]
    assert "judge.max_tokens" in hopeless.explanation
    assert (saved.verdict, saved.calls[0].output_tokens) == ("pass", 80)


async def test_new_work_is_not_failed_by_an_outage_that_is_over(judging, model_server):
    model_server.script = lambda request: Reply(status=500)
    async with judging() as (earlier, grader):
        await asyncio.gather(*(ask(earlier, grader, GOOD, deadline=0.3) for _ in range(12)))
        breaker = earlier._endpoint.breakers[grader.model]
        breaker._failing_since -= 600  # as after ten minutes of it
        breaker._trial_at += 10
        model_server.script = lambda request: Reply(latency=0.05)
        async with judging() as (resumed, _):
            verdicts = await asyncio.gather(*(ask(resumed, grader, GOOD) for _ in range(20)))
    assert {verdict.verdict for verdict in verdicts} == {"pass"}


async def test_a_plain_key_sends_what_the_sdk_would(judging, model_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model_server.url)
    for variable in "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN":  # only the SDK reads the second
        monkeypatch.setenv(variable, "dummy")
        async with judging(base_url=None) as (judge, grader):
            assert (await ask(judge, grader, GOOD)).verdict == "pass"
        monkeypatch.delenv(variable)
    direct, through_sdk = model_server.requests
    assert (direct.path, direct.body) == (through_sdk.path, through_sdk.body)
    ours, theirs = ({name.lower(): value for name, value in r.headers.items()} for r in model_server.requests)
    assert "x-stainless-lang" in theirs.keys() - ours.keys()
    for name in "authorization", "anthropic-version", "content-type":
        assert ours[name] == theirs[name]


async def test_custom_headers_are_sent_beside_a_plain_key(judging, model_server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-team: search")
    async with judging() as (judge, grader):
        await ask(judge, grader, GOOD)
    assert model_server.requests[0].headers["x-team"] == "search"


@pytest.mark.parametrize(("no_proxy", "proxied"), [("", 1), ("127.0.0.0/8", 0)])
async def test_a_proxy_is_taken_from_the_environment(judging, model_server, monkeypatch, no_proxy, proxied):
    with ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", no_proxy)
        async with judging() as (judge, grader):
            assert (await ask(judge, grader, GOOD)).verdict == "pass"
    assert (len(proxy.requests), len(model_server.requests)) == (proxied, 1 - proxied)


async def test_a_password_in_the_url_takes_the_place_of_the_key(judging, model_server):
    async with judging(base_url=model_server.url.replace("//", "//ann:secret@")) as (judge, grader):
        assert (await ask(judge, grader, GOOD)).verdict == "pass"
    assert model_server.requests[0].headers["Authorization"] == "Basic YW5uOnNlY3JldA=="
