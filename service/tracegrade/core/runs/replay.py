"""What a target is sent for a case. It never holds the reference or an earlier version's answer."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, cast

from msgspec import to_builtins

from tracegrade.core.cases.columns import holds_an_answer
from tracegrade.core.cases.conversation import Json, openai_messages
from tracegrade.core.cases.model import Case, as_asked, case_trace, origin, session_turns
from tracegrade.core.errors import BadInput
from tracegrade.core.pipeline.sessions import merge_turns
from tracegrade.core.runs.answers import (
    TURN_UNREPORTED,
    Answer,
    AnswerRecord,
    Target,
    reported_trace,
    reports_tool_calls,
)
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.messages import parse_turns
from tracegrade.core.traces.model import ToolCall, Trace
from tracegrade.core.traces.paths import opened
from tracegrade.core.traces.turns import ToolRequest, Turn

Application = Callable[[Json], Awaitable[Answer]]  # it answers one request

_WITHHELD = frozenset({"source", "tool_calls", "turns"})
_DESCRIPTIVE = ("attributes", "metadata")
_DISTINCTIVE_LENGTH = 20  # a shorter answer may be part of another text by chance


def replaying(application: Application, recordings: bool = False) -> Target:
    """With `recordings`, a request also holds the case's `tool_calls`, with their results."""
    return partial(_replay, application, recordings)


def target_request(case: Case, recordings: bool = False) -> Json:
    case = as_asked(case)
    old_answer = origin(case).get("output")
    request: Json = {
        key: value for key, value in case.items() if key not in _WITHHELD and not holds_an_answer(key)
    }
    for key in _DESCRIPTIVE:
        if key in request:
            request[key] = _without_answers(request[key], old_answer)
    if _has_unpaired_calls(request.get("messages")):
        request["messages"] = openai_messages(parse_turns(request["messages"]), case_trace(case).tool_calls)
    if recordings:
        calls = case_trace(case).tool_calls
        # Some frameworks take the final answer as the arguments of a tool.
        answering = [call for call in calls if old_answer and _gives(call, old_answer)]
        request["tool_calls"] = to_builtins([call for call in calls if call not in answering])
        if answering:
            request["answer_tool"] = answering[-1].name
    return request


async def _replay(application: Application, recordings: bool, case: Case) -> Answer:
    request = target_request(case, recordings)
    if turns := session_turns(as_asked(case)):
        return await _converse(application, request, turns)
    return await application(request)


async def _converse(application: Application, request: Json, turns: list[str]) -> Answer:
    """Each turn is asked after this version's own answers to those before it."""
    history = parse_turns(request.get("messages") or ())
    session_id = f"replay-{secrets.token_hex(8)}"  # an application that keeps sessions must start a new one
    answers: list[Answer] = []
    traces: list[Trace] = []
    for number, said in enumerate(turns, 1):
        history.append(Turn("user", said))
        asked = {
            "input": said,
            "messages": openai_messages(history),
            "session_id": session_id,
            "turn": number,
        }
        answers.append(answer := await application(request | asked))
        try:
            trace = None if answer.problem else reported_trace(answer.record)
        except BadInput as error:
            trace, answer.problem = None, f"the target's trace cannot be read: {error}"
        if answer.problem:
            answer.problem = f"turn {number}: {answer.problem}"
            return _with_totals(answer, answers)
        trace = trace or Trace(trace_id="", output=answer.record["output"])
        trace.input, trace.time = said, None
        traces.append(trace)
        history += (Turn("assistant", None, (ToolRequest(None, call),)) for call in trace.tool_calls)
        history.append(Turn("assistant", None if trace.output is None else as_text(trace.output)))

    session = to_builtins(merge_turns(traces))
    record = {key: value for key, value in session.items() if value or key in ("input", "output")}
    if all(reports_tool_calls(answer.record) for answer in answers):
        record["tool_calls"] = session["tool_calls"]
    else:
        record["gaps"] = session["gaps"] | {"tool_calls": TURN_UNREPORTED}
    return _with_totals(Answer(cast(AnswerRecord, record)), answers)


def _with_totals(answer: Answer, turns: list[Answer]) -> Answer:
    costs = [turn.cost_usd for turn in turns if turn.cost_usd is not None]
    answer.latency_ms = sum(turn.latency_ms or 0 for turn in turns)
    answer.cost_usd = sum(costs) if costs else None
    return answer


def _has_unpaired_calls(messages: Any) -> bool:
    """Version 0.1.0 stored calls and results without ids, which no SDK accepts."""
    turns = parse_turns(messages) if isinstance(messages, list) else []
    return any(not call.id for turn in turns for call in ([turn.answers] if turn.answers else turn.requests))


def _gives(call: ToolCall, answer: Any) -> bool:
    arguments = opened(call.arguments)
    if arguments == opened(answer):
        return True
    return "final" in call.name.lower() and isinstance(arguments, dict) and answer in arguments.values()


def _without_answers(value: Any, old_answer: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _without_answers(member, old_answer)
        for key, member in value.items()
        if not holds_an_answer(key.rpartition(".")[2]) and not _quotes(member, old_answer)
    }


def _quotes(value: Any, answer: Any) -> bool:
    if not answer or isinstance(value, dict):
        return bool(answer) and value == answer
    text = as_text(answer)
    if len(text) < _DISTINCTIVE_LENGTH:
        return as_text(value) == text
    return text in as_text(value) or as_text([text])[2:-2] in as_text(value)  # also inside JSON text
