import json
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.recorded import recorded_cases
from tests.support.spans import agent_spans, model_call, request, span, trace_id
from tracegrade.core.config.pipeline import AssemblyConfig
from tracegrade.core.pipeline.assembly import Arrival, Assembler
from tracegrade.core.pipeline.open_trace import UNNAMED_LOSS
from tracegrade.core.pipeline.parking import bring_back, reopen
from tracegrade.core.reading.otlp.requests import decode_otlp
from tracegrade.core.reading.payload import decode_payload
from tracegrade.core.traces.limits import MAX_TRACE_SPANS
from tracegrade.core.traces.model import Encoding, Fragment


def piece(trace, number, size=1):
    """Span 0 is the root."""
    parent = b"" if number == 0 else bytes(8)
    return Fragment(str(trace), number.to_bytes(8), parent, Encoding.SPAN_PROTOBUF, b"x" * size, b"")


def at(time, *fragments, offset=0):
    return Arrival(time, offset, list(fragments), sum(len(fragment.data) for fragment in fragments))


def summary(closed):
    return sorted((t.trace_id, t.closed, t.time, sorted(t.fragments)) for t in closed)


def assembler(**rules):
    return Assembler(AssemblyConfig(**rules))


def test_a_trace_closes_once_it_has_a_root_and_has_been_quiet():
    a = assembler()
    assert a.step([at(0, piece("t", 1)), at(5, piece("t", 0)), at(14, piece("t", 2))], 23.9) == []
    [trace] = a.step([], 100)
    assert (trace.closed, trace.time, len(trace.fragments)) == ("complete", 24, 3)
    assert a.size == 0


def test_without_a_root_it_waits_and_a_slow_root_still_joins():
    a = assembler()
    assert a.step([at(0, piece("slow", 1), piece("lost", 1)), at(100, piece("slow", 0))], 109) == []
    assert [(t.trace_id, t.closed, t.time) for t in a.step([], 5000)] == [
        ("slow", "complete", 110),
        ("lost", "rootless", 1800),
    ]


def test_a_repeated_span_does_not_keep_its_trace_open():
    [trace] = assembler().step([at(0, piece("t", 0)), at(9, piece("t", 0))], 10)
    assert trace.time == 10


def test_only_an_entry_span_stands_in_for_a_root():
    def arrival(name, service):
        return at(
            0, *decode_otlp(request(agent_spans(name, parent=99), service), "traces", "protobuf").fragments
        )

    a = assembler(entry={"service": "support-bot"})
    closed = a.step([arrival("ours", "support-bot"), arrival("theirs", "tool-service")], 10)
    assert [(t.trace_id, t.closed) for t in closed] == [(trace_id("ours"), "complete")]


def test_an_entry_match_whose_parent_is_present_is_no_root():
    spans = decode_otlp(request([span("t", 2, 3), span("t", 3, 99)]), "traces", "protobuf").fragments
    assert assembler(entry={"name": "span 2"}).step([at(0, *spans)], 60) == []


LOCAL, REMOTE, SERVER = {"flags": 0x101}, {"flags": 0x301}, {"kind": 2}
AGENT = {"openinference.span.kind": "AGENT"}
HALF_A_DAY = 12 * 3600


def sent(time, *spans, offset=0):
    return at(time, *decode_otlp(request(spans), "traces", "protobuf").fragments, offset=offset)


@pytest.mark.parametrize("parked", [False, True])
@pytest.mark.parametrize(
    ("spans", "closing", "time"),
    [
        ([model_call("t", 2, "Done.", **REMOTE)], "rootless", 120),
        ([model_call("t", 2, "Done.", **LOCAL), span("t", 1, 99, **REMOTE)], "rootless", 120),
        ([model_call("t", 2, "Done."), span("t", 1, 99, **SERVER)], "rootless", 120),
        ([model_call("t", 2, "Done."), span("t", 1, 99, **SERVER, **LOCAL)], "rootless", 1800),
        ([span("t", 2, 1)], "rootless", 120),
        ([span("t", 2, 1, **LOCAL)], "rootless", 1800),
        ([model_call("t", 2, "Done?")], "rootless", 1800),
        ([model_call("t", 2, "Done?", **REMOTE), model_call("t", 3, "Done?")], "rootless", 1800),
        ([model_call("t", 2, "Testing.", asks_for_tool=True, **REMOTE)], "rootless", 1800),
        ([model_call("t", 2, "", asks_for_tool=True), span("t", 1, 99, AGENT)], "rootless", 1800),
        ([model_call("t", 2, "", asks_for_tool=True), model_call("t", 3, "Done?")], "rootless", 1800),
        ([model_call("t", 2, "Testing.", asks_for_tool=True)], "unfinished", HALF_A_DAY),
        ([model_call("t", 2, "Testing.", **LOCAL)], "unfinished", HALF_A_DAY),
        ([span("t", 1), model_call("t", 2, "Its parent was dropped.", parent=7)], "complete", 10),
        ([span("t", 1, end_time_unix_nano=5), model_call("t", 2, "In the background.", 7)], "complete", 1800),
        ([span("t", 1, end_time_unix_nano=5), model_call("t", 2, "", 7, True)], "unfinished", HALF_A_DAY),
    ],
)
def test_the_spans_decide_how_long_a_trace_waits(spans, closing, time, parked):
    a = assembler()
    a.step([sent(0, *spans)], 0)
    if parked:
        parts, a = a.park([trace_id("t")]), assembler()
        a.restore(reopen(parts))
    assert [(t.closed, t.time) for t in a.step([], 1e6)] == [(closing, time)]


def test_flags_and_kinds_are_read_from_json_too():
    def closing_time(**fields):
        work = [{"key": "openinference.span.kind", "value": {"stringValue": "LLM"}}]
        one = {"traceId": "ab" * 16, "spanId": "cd" * 8, "parentSpanId": "ef" * 8, "attributes": work}
        payload = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [one | fields]}]}]}).encode()
        return assembler().step([at(0, *decode_otlp(payload, "traces", "json").fragments)], 1e6)[0].time

    assert (
        closing_time(flags=769) == closing_time(flags="769") == closing_time(kind="SPAN_KIND_SERVER") == 120
    )
    assert closing_time(flags=[], kind={}) == 1800


def test_every_recorded_trace_is_graded_within_two_minutes():
    for case in recorded_cases():
        fragments = [each for payload in case.requests for each in decode_payload(payload, None).fragments]
        closed = assembler().step([at(0, *fragments)], 120)
        assert [trace.closed for trace in closed] in (["complete"], ["rootless"]), case.expected["meta"]


def test_with_parents_filtered_an_absent_local_parent_is_no_evidence():
    [trace] = assembler(parents_filtered=True).step([sent(0, model_call("t", 2, "Done.", **LOCAL))], 1e6)
    assert (trace.closed, trace.time) == ("rootless", 1800)


def test_a_file_that_ends_in_mid_run_gives_no_whole_trace():
    a = assembler()
    a.gather(sent(0, model_call("cut", 2, "Testing.", asks_for_tool=True), model_call("whole", 2, "Done.")))
    assert [t.closed for t in a.finish()] == ["unfinished", "rootless"]


def test_two_hours_of_work_take_little_memory_and_come_back_whole():
    a, parts = assembler(), []
    for n in range(2, 242):
        assert a.step([sent(30 * n, model_call("t", n, "x" * 50_000), offset=n)], 30 * n) == []
        parts += a.park(a.due_for_parking())
        assert a.size < 200_000
        assert min(a.needed_offsets(), default=n) >= n - 1
    [trace] = a.step([sent(7300, span("t", 1))], 7310)
    bring_back(trace, dict(enumerate(parts)))
    assert (trace.closed, len(trace.fragments)) == ("complete", 241)


def test_past_the_parking_limit_long_runs_are_evicted_last():
    a = assembler(parked="1MiB")
    spans = [model_call("run", 2, "x" * 400_000, asks_for_tool=True)]
    a.step([sent(0, *spans, *(model_call(n, 2, "x" * 400_000) for n in range(2)))], 200)
    a.park(a.due_for_parking())
    [evicted] = a.step([], 201)
    assert evicted.closed == "evicted"
    assert evicted.trace_id != trace_id("run")


def test_a_source_added_with_history_is_assembled_on_its_own_time():
    a = assembler()
    a.step([at(10_000, piece("live", 0))], 10_001)
    a.rewind()
    closed = a.step([at(100 * n, piece(n, 0)) for n in range(3)], 300)
    assert [(t.closed, t.time) for t in closed] == [("complete", 10), ("complete", 110), ("complete", 210)]
    [live] = a.step([at(10_002, piece("live", 1))], 11_000)
    assert (live.closed, live.time, len(live.fragments)) == ("complete", 10_012, 2)


@pytest.mark.parametrize(
    ("replayed", "rest", "closing"),
    [
        ([], [], ("complete", 110)),
        ([], [span("t", 2, parent=1)], ("complete", 115)),
        ([UNNAMED_LOSS], [], ("damaged", 110)),
    ],
)
def test_a_replay_from_before_a_rewind_closes_none_of_the_history(replayed, rest, closing):
    first, second = assembler(), assembler()
    first.step([sent(100, span("t", 1))], 101)
    second.restore(reopen(first.park([trace_id("t")])))
    second.begin_replay()
    assert second.step([at(10_000, *replayed)], 10_001) == []
    second.rewind()
    second.end_replay()
    assert closings(second, [sent(105, *rest)] if rest else [], 1000) == [closing]


def test_a_trace_that_never_rests_closes_as_too_old():
    closed = assembler(max_age="30m").step([at(5 * n, piece("t", n)) for n in range(361)], 1800)
    assert [(t.closed, t.time) for t in closed] == [("too_old", 1800)]


def test_past_the_span_limit_a_trace_stops_growing_and_is_too_large():
    [trace] = assembler().step([at(0, *(piece("t", n) for n in range(MAX_TRACE_SPANS + 50, -1, -1)))], 10)
    assert (trace.closed, len(trace.fragments)) == ("too_large", MAX_TRACE_SPANS)


def test_a_flood_of_rootless_traces_is_parked_and_then_evicts_its_own_kind_first():
    a, closed = assembler(buffer="1MiB"), []
    for second in range(100):
        flood = [piece(f"flood {second} {n}", 1, 1000) for n in range(30)]
        closed += a.step([at(second, *flood, piece(f"real {second}", 0, 1000))], second)
        a.park(a.due_for_parking())
        assert a.size <= 2**20
    closed += a.step([], 10_000)
    assert {t.closed for t in closed if t.trace_id.startswith("real")} == {"complete"}
    assert {t.closed for t in closed if t.trace_id.startswith("flood")} == {"evicted", "rootless"}
    assert len(closed) == 3100


def test_what_closes_without_the_slowest_source_is_not_called_complete():
    a = assembler(buffer="1MiB")
    closed = a.step([at(n, piece(n, 0, 10_000)) for n in range(200)], -math.inf)
    assert closed
    assert {t.closed for t in closed} == {"evicted"}
    assert a.size <= 2**20


def test_after_an_outage_roots_are_waited_for():
    a = assembler()
    a.expect_stragglers(605)
    assert a.step([at(0, piece("t", 1))], 610) == []
    [trace] = a.step([at(611, piece("t", 0))], 700)
    assert (trace.closed, len(trace.fragments)) == ("complete", 2)


def test_a_backlog_that_is_history_closes_soon_after_its_end_is_reached():
    a = assembler()
    a.expect_backlog(10_000)
    assert a.step([at(0, piece("t", 1))], 10_029) == []
    assert [(t.closed, t.time) for t in a.step([], 11_000)] == [("rootless", 10_059)]


def test_once_one_run_of_a_backlog_goes_on_the_others_get_their_whole_pause():
    a = assembler()
    a.expect_backlog(10_000)
    assert a.step([at(0, piece("busy", 1), piece("paused", 1), piece("lost", 1))], 10_000) == []
    closed = a.step([at(10_005, piece("busy", 0)), at(11_200, piece("paused", 0))], 20_000)
    assert [(t.trace_id, t.closed, t.time) for t in closed] == [
        ("busy", "complete", 10_015),
        ("paused", "complete", 11_210),
        ("lost", "rootless", 11_800),
    ]


def test_a_change_of_owner_lengthens_no_wait():
    first = assembler()
    first.step([at(0, piece("paused", 1), piece("lost", 1))], 1000)
    second = assembler()
    second.restore(reopen(first.park(first.due_for_parking())))
    second.expect_stragglers(1000)
    closed = second.step([at(1000, piece("new", 0)), at(1005, piece("paused", 0))], 5000)
    assert (closed[-1].trace_id, closed[-1].time) == ("lost", 1800)


def test_files_larger_than_the_buffer_give_whole_traces():
    a, closed = assembler(buffer="1MiB"), []
    for n in range(500):
        closed += a.gather(at(0, piece(n, 1, 5000), piece(n - 1, 0, 5000)))
    closed += a.gather(at(0, piece(499, 0))) + a.finish()
    assert {(t.closed, len(t.fragments)) for t in closed if t.trace_id != "-1"} == {("complete", 2)}


logs = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 5), st.integers(0, 4)), max_size=60)


def arrivals_of(log):
    time, arrivals = 0, []
    for offset, (gap, trace, number) in enumerate(log):
        time += gap + 0.001
        arrivals.append(at(time, piece(trace, number), offset=offset))
    return arrivals


@given(logs, st.integers())
def test_a_skewed_backlog_gives_the_traces_that_live_running_gave(log, seed):
    arrivals, chance = arrivals_of(log), random.Random(seed)
    live = assembler(max_age="300s")
    expected = [t for arrival in arrivals for t in live.step([arrival], arrival.time)] + live.step([], 1e6)

    sources = [[], [], []]
    for arrival in arrivals:
        chance.choice(sources).append(arrival)
    backlog, closed = assembler(max_age="300s"), []
    while any(sources):
        source = chance.choice([source for source in sources if source])
        batch = [source.pop(0) for _ in range(chance.randint(1, len(source)))]
        closed += backlog.step(batch, min((s[0].time - 1e-6 for s in sources if s), default=1e6))
    assert summary(closed) == summary(expected)
    assert {(f.trace_id, f.id) for t in closed for f in t.fragments.values()} == {
        (a.fragments[0].trace_id, a.fragments[0].id) for a in arrivals
    }


@given(logs, st.integers(0, 60))
def test_a_replay_from_the_checkpoint_enters_the_same_traces_in_the_ledger(log, crash_at):
    def enter(ledger, closed):
        for trace in closed:
            ledger.setdefault(trace.trace_id, trace)
        return ledger

    arrivals = arrivals_of(log)
    read = arrivals[:crash_at]
    first = assembler()
    ledger = enter({}, first.step(read, read[-1].time if read else 0))
    resume = min(first.needed_offsets(), default=len(read))
    enter(ledger, assembler().step(arrivals[resume:], 1e6))
    assert summary(ledger.values()) == summary(enter({}, assembler().step(arrivals, 1e6)).values())


def after_history(rooted, rootless=0, service="support-bot"):
    """An assembler that has seen so many traces of the service, and then the first step of one more."""
    spans = [each for n in range(rooted) for each in agent_spans(n)]
    spans += [model_call(f"rootless {n}", 2, "Done.") for n in range(rootless)]
    a = assembler()
    a.step([Arrival(0, 0, decode_otlp(request(spans, service), "traces", "protobuf").fragments)], 60)
    a.step([sent(60, model_call("t", 2, "Let me think."))], 60)
    return a


def closings(a, arrivals, clock):
    return [(t.closed, t.time) for t in a.step(arrivals, clock) if t.trace_id == trace_id("t")]


def test_where_a_senders_roots_do_report_a_run_may_pause_for_hours():
    ending = sent(9000, model_call("t", 3, "Done."), span("t", 1))
    assert closings(after_history(rooted=20), [ending], 10**6) == [("complete", 9010)]
    assert closings(after_history(rooted=1000), [], 10**6) == [("unfinished", 60 + 12 * 3600)]
    assert closings(after_history(rooted=20), [], 10**6) == [("rootless", 60 + 12 * 3600)]


@pytest.mark.parametrize(
    "history", [{"rooted": 0}, {"rooted": 100, "rootless": 10}, {"rooted": 100, "service": "another"}]
)
def test_where_they_may_not_a_rootless_trace_is_still_graded(history):
    assert closings(after_history(**history), [], 10**6) == [("rootless", 1860)]


def test_so_are_the_few_that_a_sender_keeps_sending_among_its_rooted_ones():
    others = [sent(3600 * n, model_call(n, 2, "Done.")) for n in (1.5, 2.5)]
    closed = after_history(rooted=1000).step(others, 10**6)
    assert [trace.closed for trace in closed] == ["rootless"] * 3


def test_runs_that_one_crash_ended_are_no_such_habit_nor_is_a_long_pause():
    crashed = sent(70, *(model_call(f"crashed {n}", 2, "Let me think.") for n in range(20)))
    paused = [sent(5000, model_call("p", 2, "Let me think.")), sent(9000, span("p", 1))]
    closed = after_history(rooted=1000).step([crashed, *paused], 10**6)
    assert [trace.closed for trace in closed] == ["complete"] + ["unfinished"] * 21


def test_a_new_owner_waits_for_a_root_as_the_last_would_have():
    first, second = after_history(rooted=20), assembler()
    second.restore(reopen(first.park([trace_id("t")])))
    ending = sent(9000, model_call("t", 3, "Done."), span("t", 1))
    assert closings(second, [ending], 10**6) == [("complete", 9010)]


def test_so_is_one_whose_spans_are_all_under_one():
    a = after_history(rooted=100)
    assert closings(a, [sent(60, span("t", 1, parent=99))], 10**6) == [("rootless", 1860)]


def test_a_jump_of_the_clock_is_worked_through_in_slices():
    arrivals = [at(n / 1000, piece(n, 0)) for n in range(5000)]
    slices = list(assembler().steps(arrivals, 100))
    assert max(map(len, slices)) < 500
    assert sum(map(len, slices)) == 5000


def test_a_record_whose_time_is_in_doubt_for_hours_holds_its_trace_and_does_not_age_it():
    first, late = sent(0, *agent_spans("t")[1:]), sent(7000, agent_spans("t")[0])
    first.until = 8000
    assert closings(assembler(), [first, late], 10**6) == [("complete", 8010)]
    rootless = sent(0, model_call("t", 2, "Done."))
    rootless.until = HALF_A_DAY
    assert closings(assembler(), [rootless], 10**6) == [("rootless", HALF_A_DAY + 1800)]


def test_a_loss_that_names_no_trace_damages_those_that_were_open_about_then():
    def whole(time, name):
        return at(time, piece(name, 0))

    a = assembler()
    closed = a.step([whole(0, "before"), at(0, piece("parked", 1))], 50)
    parts = a.park(["parked"])
    loss = at(100, UNNAMED_LOSS, offset=7)
    closed += a.step([whole(95, "open"), loss, whole(105, "just after"), whole(111, "after")], 200)
    assert {trace.trace_id: trace.closed for trace in closed} == {
        "before": "complete",
        "open": "damaged",
        "just after": "damaged",
        "after": "complete",
    }
    assert list(a.needed_offsets()) == [7]
    [reopened] = reopen(parts + a.park(a.due_for_parking()))
    assert reopened.flaw == "damaged"
