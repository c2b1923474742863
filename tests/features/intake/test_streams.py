"""Long runs through a consumer and a real database, on the log's clock."""

import json
import time

import pytest
from prometheus_client import REGISTRY

from tests.support.spans import agent_spans, model_call, request, span, trace_id
from tracegrade.adapters.store import dead_letters
from tracegrade.adapters.store.balances import load_balances
from tracegrade.adapters.store.checkpoints import claim, forget_checkpoints
from tracegrade.adapters.store.intake_health import dead_letter_summary
from tracegrade.core.actor import Actor
from tracegrade.core.errors import NotFound, Unavailable
from tracegrade.core.pipeline.assembly import Arrival, Assembler
from tracegrade.core.pipeline.fragment_batch import pack
from tracegrade.core.reading.payload import decode_payload
from tracegrade.core.traces.model import Rejection
from tracegrade.features.intake.inbox import InboxTransport
from tracegrade.features.intake.progress import StreamProgress
from tracegrade.features.intake.recorder import Recorder
from tracegrade.features.intake.streams import Reading, Streams
from tracegrade.features.privacy.erasure import erase_content
from tracegrade.features.reports.explain import explain
from tracegrade.features.reports.status import status

CONFIG = """
graders: {no-apology: {type: contains, text: sorry, negate: true}}
monitors: {support: {graders: [no-apology]}}
"""
START = time.time() - 86400
ADMIN = Actor("admin")


class Partition:
    """A log and its consumer, which checkpoints on every turn."""

    def __init__(self, runtime, name="spans:0"):
        self.runtime, self.name, self.log, self.progress = runtime, name, [], None

    async def restart(self):
        self.streams = Streams(self.runtime, Recorder(self.runtime))
        self.progress = StreamProgress(await claim(self.runtime.db, self.name), self.runtime.config.assembly)
        await self.progress.restore(self.runtime.db)
        self.position = self.progress.checkpoint.resume or 0

    async def at(self, seconds, *payloads):
        if self.progress is None:
            await self.restart()
        self.log += [(START + seconds, payload) for payload in payloads]
        arrivals, rejections = [], []
        for offset, (arrived, payload) in list(enumerate(self.log))[self.position :]:
            decoded = decode_payload(payload, None)
            arrivals.append(
                Arrival(arrived, offset, decoded.fragments, 0, offset < self.progress.read_before)
            )
            rejections += decoded.rejections
        self.position = len(self.log)
        self.streams._checkpointing.__init__(0)
        await self.streams.advance(
            [Reading(self.progress, arrivals, rejections, START + seconds, self.position, True)]
        )


@pytest.fixture
async def runtime(make_runtime):
    return await make_runtime(CONFIG)


async def verdict(runtime, name):
    found = await explain(runtime.db, trace_id(name))
    return found.closed, found.spans, found.monitors[0].verdicts[0].verdict


async def why_not(runtime, given):
    with pytest.raises(NotFound) as raised:
        await explain(runtime.db, given)
    return str(raised.value)


async def gaps(runtime):
    return [balance.gap for balance in await load_balances(runtime.db)]


async def test_a_paused_agent_leaves_memory_survives_restarts_and_gets_its_final_verdict(runtime):
    log = Partition(runtime)
    await log.at(0, request([model_call("run", 2, "Let me run the tests.")]))
    assert "still being assembled" in await why_not(runtime, trace_id("run").upper())
    await log.at(40, request(agent_spans("short")))
    await log.at(60)
    assert log.progress.checkpoint.resume == 2
    assert log.progress.assembler.fragments_in_memory() == 0
    assert "it has 1 or more spans" in await why_not(runtime, trace_id("run"))

    await log.restart()
    await log.at(
        1200,
        request(
            [
                model_call("run", 2, "Let me run the tests."),
                model_call("run", 3, "I am sorry, I could not fix it."),
            ]
        ),
    )
    await log.restart()
    await log.at(1201, request([span("run", 1)]), b"\x0a\xff")
    await log.at(1220)

    assert await verdict(runtime, "run") == ("complete", 3, "fail")
    assert await runtime.db.fetchval("SELECT count(*) FROM parked") == 0
    [balance] = (await status(runtime)).audit
    assert (balance.open, balance.finished, balance.dead_letters, balance.gap) == (0, 6, 1, 0)


@pytest.mark.parametrize("heir_parks", [False, True])
async def test_a_run_that_moves_to_another_partition_is_graded_whole(runtime, heir_parks):
    old, new = Partition(runtime), Partition(runtime, "spans:1")
    await old.at(0, request([model_call("run", 2, "Working.")]))
    await old.at(60)
    await new.at(1000, request([model_call("run", 3, "I am sorry, I could not fix it.")]))
    if heir_parks:
        await new.at(1100)
        await old.at(2000)
    await new.at(2000 if heir_parks else 1001, request([span("run", 1)]))
    await new.at(3000)
    await old.at(3000)
    assert await verdict(runtime, "run") == ("complete", 3, "fail")
    assert await gaps(runtime) == [0, 0]


async def test_what_a_deleted_topic_had_parked_is_finished_by_another(runtime):
    gone, heir = Partition(runtime), Partition(runtime, "other:0")
    await gone.at(0, request([model_call("run", 2, "I am sorry, I could not fix it.")]))
    await gone.at(60)
    await forget_checkpoints(runtime.db, [gone.name])
    await heir.at(100)
    await heir.at(2000)
    assert await verdict(runtime, "run") == ("rootless", 1, "fail")
    assert await gaps(runtime) == [0, 0]


async def test_late_spans_of_a_graded_trace_are_not_parked(runtime):
    log = Partition(runtime)
    await log.at(0, request(agent_spans("t")))
    await log.at(20, request([model_call("t", 9, "late")]))
    await log.at(60)
    [balance] = await load_balances(runtime.db)
    assert (balance.open, balance.finished, balance.repeats) == (0, 3, 1)


@pytest.mark.parametrize(("flags", "pause"), [(0x301, 1200), (0, 3600)], ids=["remote parents", "no flags"])
async def test_a_verdict_on_a_part_is_owned_up_to_and_its_sender_is_then_waited_for(runtime, flags, pause):
    def first(name):
        return request([model_call(name, 2, "Let me think.", flags=flags)])

    def last(name):
        return request([model_call(name, 3, "I am sorry, I could not fix it.", flags=flags)])

    log, counted = Partition(runtime), REGISTRY.get_sample_value("tracegrade_partial_verdicts_total")
    await log.at(0, first("cut"), first("repeated"))
    await log.at(pause, last("cut"), first("repeated"))
    await log.at(pause + 60)
    await log.at(pause + 70, last("cut"))
    await log.at(pause + 200)
    assert await verdict(runtime, "cut") == ("rootless", 1, "pass")
    continued_at = (await explain(runtime.db, trace_id("cut"))).continued_at
    assert continued_at.timestamp() == pytest.approx(START + pause, abs=1)
    assert (await explain(runtime.db, trace_id("repeated"))).continued_at is None
    assert REGISTRY.get_sample_value("tracegrade_partial_verdicts_total") == counted + 1

    elsewhere = Partition(runtime, "spans:1")
    await elsewhere.at(10_000, first("next"))
    await elsewhere.at(10_060)
    await elsewhere.restart()
    await elsewhere.at(10_000 + 1.4 * pause, last("next"))
    await elsewhere.at(30_000)
    assert await verdict(runtime, "next") == ("rootless", 2, "fail")
    assert await gaps(runtime) == [0, 0]


async def test_a_trace_that_goes_on_after_max_age_is_flagged_but_delays_no_other(runtime):
    def step(name, number):
        return request([model_call(name, number, "Here it is.", flags=0x301)])

    log, later = Partition(runtime), runtime.config.assembly.max_age + 3600
    await log.at(0, step("redelivered", 2))
    await log.at(later, step("redelivered", 3))
    await log.at(later + 200)
    assert (await explain(runtime.db, trace_id("redelivered"))).continued_at

    elsewhere = Partition(runtime, "spans:1")
    await elsewhere.at(later + 300, step("next", 2))
    await elsewhere.at(later + 500)
    assert await verdict(runtime, "next") == ("rootless", 1, "pass")


@pytest.mark.parametrize("loss", ["checkpoint", "parked row", "closed trace"])
async def test_the_audit_shows_a_loss(runtime, monkeypatch, loss):
    log = Partition(runtime)
    if loss == "checkpoint":
        monkeypatch.setattr(Assembler, "needed_offsets", lambda self: ())
    await log.at(0, request(agent_spans("t")[:2]))
    assert await gaps(runtime) == [0]
    if loss == "checkpoint":
        await log.restart()
    elif loss == "parked row":
        await log.at(60)
        await runtime.db.execute("DELETE FROM parked")
    else:
        monkeypatch.setattr(Assembler, "_take_closed", lambda self: [])
    await log.at(5000)
    assert await gaps(runtime) == [2]


async def test_erasure_reaches_parked_traces_and_their_rest_is_unknown(runtime):
    log = Partition(runtime)
    steps = [model_call("run", 2, "jane's secret"), span("run", 3, 1, {"user.id": "jane"})]
    await log.at(0, request([steps[0], model_call("other", 2, "fine")]))
    await log.at(60, request([steps[1]]))
    await log.at(120)
    receipt = await erase_content(runtime.db, runtime.redactor, ADMIN, user="jane")
    assert receipt.removed["waiting_spans"] == 2
    await log.at(130, request([model_call("run", 4, "jane's second secret")]))
    await log.at(200)
    assert await runtime.db.fetchval("SELECT array_agg(trace_id) FROM parked WHERE content IS NOT NULL") == [
        trace_id("other")
    ]
    await log.at(300, request([model_call("run", 5, "Done."), span("run", 1)]))
    await log.at(400)
    assert await verdict(runtime, "run") == ("damaged", 5, "unknown")
    assert await gaps(runtime) == [0]


@pytest.mark.parametrize(
    ("whom", "spans"),
    [({"user": "jane"}, 4), ({"session": "chat"}, 4), ({"trace": f" {trace_id('hers').upper()} "}, 3)],
)
async def test_erasure_reaches_the_inbox_and_leaves_other_users_whole(runtime, whom, spans):
    hers = agent_spans("hers", question="jane@corp.example", user_id="jane", session_id="chat")
    turn = json.dumps({"session_id": "chat", "output": "no user here"}).encode()
    inbox = InboxTransport(runtime)
    for payload in request([*hers[:2], *agent_spans("his", "sorry", user_id="joe")]), request(hers[2:]), turn:
        await inbox.accept(pack(decode_payload(payload, None)))
    assert "has arrived" in await why_not(runtime, trace_id("his"))

    receipt = await erase_content(runtime.db, runtime.redactor, ADMIN, **whom)
    assert receipt.removed["waiting_spans"] == spans
    raw = await runtime.db.fetchval("SELECT string_agg(parcel, '') FROM inbox")
    assert b"jane" not in raw
    assert b"sorry" in raw


async def test_a_full_inbox_refuses_for_now(make_runtime):
    inbox = InboxTransport(await make_runtime("assembly: {inbox: 1MiB}"))
    await inbox.accept([bytes(2**20)])
    with pytest.raises(Unavailable, match="inbox is full"):
        await inbox.accept([b"more"])


async def test_the_oldest_dead_letters_make_room(db, monkeypatch):
    monkeypatch.setattr(dead_letters, "MAX_DEAD_LETTERS", 5)
    for wave in range(3):
        await dead_letters.insert_dead_letters(db, [Rejection(f"{wave} {n}", "é" * 900) for n in range(4)])
    kept = await dead_letters.recent_dead_letters(db, 100)
    assert [letter.position[0] for letter in kept] == list("22221")
    assert {letter.reason for letter in kept} == {"é" * 250}
    assert (await dead_letter_summary(db)).count == 5


async def test_explain_looks_past_a_root_that_closed_without_its_llm_work(runtime):
    log = Partition(runtime)
    await log.at(0, request([span("t", 1)]))
    await log.at(20)
    assert (await explain(runtime.db, trace_id("t"))).monitors[0].decision == "filtered"
    await log.at(30, request([model_call("t", 2, "Working.")]))
    assert "still being assembled" in await why_not(runtime, trace_id("t"))


async def test_explain_gives_the_reason_of_a_rejected_record(runtime):
    await Partition(runtime).at(0, b'{"trace_id": "Order-7", "output": "hi", "time": "soonish"}')
    assert "was rejected" in (reason := await why_not(runtime, "Order-7"))
    assert "time" in reason.partition("):")[2]
    assert "if that is its whole id, it has not arrived" in await why_not(runtime, "Order-8")


@pytest.mark.parametrize("span_id", ["xyz", "", "00" * 8, "abcd", 7])
async def test_a_span_with_a_malformed_id_makes_its_trace_incomplete(runtime, span_id):
    bad = {"traceId": trace_id("t"), "spanId": span_id, "parentSpanId": "00" * 7 + "01"}
    log = Partition(runtime)
    payload = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [bad]}]}]}).encode()
    await log.at(0, request(agent_spans("t")), payload)
    await log.at(20)
    assert await verdict(runtime, "t") == ("damaged", 4, "unknown")


async def test_a_trace_sent_before_any_monitor_and_again_after_gets_a_verdict(make_runtime):
    for config in "{}", CONFIG:
        log = Partition(await make_runtime(config), config)
        await log.at(0, request(agent_spans("t", "sorry")))
        await log.at(20)
    assert await verdict(log.runtime, "t") == ("complete", 3, "fail")
