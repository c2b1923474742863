"""Runs whose spans all have remote parents, and so look finished whenever they pause."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.core.pipeline.test_assembly import REMOTE, after_history, assembler, at, closings, sent
from tests.support.spans import model_call, request, span, trace_id
from tracegrade.core.reading.otlp.requests import decode_otlp


def step(number, name="t"):
    return model_call(name, number, "Done?", **REMOTE)


def from_pod(pod="a", service="support-bot"):
    export = ExportTraceServiceRequest.FromString(request([step(2)], service))
    export.resource_spans[0].resource.attributes.add(key="k8s.pod.name").value.string_value = pod
    return at(0, *decode_otlp(export.SerializeToString(), "traces", "protobuf").fragments)


def sender(arrival=None):
    [trace] = assembler().step([arrival or sent(0, step(2))], 10**6)
    return trace.sender


def test_a_caller_that_has_come_back_once_may_pause_for_twenty_minutes():
    a = assembler()
    [trace] = a.step([sent(0, step(2)), sent(5, step(3)), sent(1205, step(4))], 10**6)
    assert (trace.closed, trace.time, len(trace.fragments)) == ("rootless", 1205 + 1800, 3)
    assert a.patience.take_noted() == {sender(): 1200}
    assert not a.patience.lingering


def test_so_may_one_whose_roots_are_known_to_report():
    a = after_history(rooted=40)
    closed = a.step([sent(100, step(2, "r")), sent(1300, step(3, "r"), span("r", 1))], 2000)
    assert [(t.trace_id, t.closed, len(t.fragments)) for t in closed] == [(trace_id("r"), "complete", 3)]


@pytest.mark.parametrize(("pause", "wait"), [(130, 1800), (3600, 7200), (10**6, 12 * 3600)])
def test_a_sender_that_has_paused_is_waited_for_and_still_graded(pause, wait):
    a = assembler()
    a.patience.learn({sender(): pause})
    assert closings(a, [sent(0, step(2))], 10**6) == [("rootless", wait)]


def test_a_new_pod_of_that_service_waits_too_but_not_for_hours():
    a = assembler()
    a.patience.learn({sender(from_pod("old")): 4 * 3600})
    assert closings(a, [from_pod("new")], 10**6) == [("rootless", 1800)]


@pytest.mark.parametrize(("second_has_llm_work", "wait"), [(False, 120), (True, 1800)])
def test_a_gateway_that_also_calls_a_plain_service_has_not_come_back(second_has_llm_work, wait):
    first = [span("t", 10, 1, **REMOTE), model_call("t", 11, "Hi", 10), model_call("t", 12, "Done", 10)]
    inner = model_call("t", 21, "Done", 20) if second_has_llm_work else span("t", 21, 20)
    arrival = sent(0, *first, span("t", 20, 1, **REMOTE), inner)
    assert closings(assembler(), [arrival], 10**6) == [("rootless", wait)]


def test_other_senders_and_traces_without_llm_work_wait_no_longer():
    a = assembler()
    a.patience.learn({sender(from_pod(service="billing")): 3600})
    assert closings(a, [sent(0, step(2))], 1000) == [("rootless", 120)]
    a.patience.learn({sender(): 3600})
    assert closings(a, [sent(1000, span("t", 2, 1, **REMOTE))], 10**6) == [("rootless", 1120)]


def test_when_room_runs_out_that_wait_ends_and_no_trace_loses_its_verdict():
    a = assembler()
    a.capacity = 30_000
    a.patience.learn({sender(): 3600})
    closed = []
    for n in range(100):
        closed += a.step([sent(30 * n, step(2, n))], 30 * n)
        a.park(a.due_for_parking())
    assert len(closed) > 50
    assert {trace.closed for trace in closed} == {"rootless"}
