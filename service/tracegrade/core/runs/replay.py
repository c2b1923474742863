"""What a target is sent for a case. It never holds the reference or an earlier version's answer."""

import secrets
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, cast

from msgspec import UNSET, to_builtins

from tracegrade.core.cases.columns import DOCUMENT_NAMES, REQUEST_NAMES, holds_an_answer, is_named, plain_name
from tracegrade.core.cases.conversation import Json, messages_in, openai_messages
from tracegrade.core.cases.model import (
    Case,
    as_asked,
    case_trace,
    expected_of,
    origin,
    right_answers,
    session_turns,
)
from tracegrade.core.cases.withholding import Answers, described_without, own_keys_without, unidentified_keys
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

_WITHHELD = frozenset({"source", "tool_calls", "turns", "send"})
_DESCRIPTIVE = ("attributes", "metadata")
_AS_GIVEN = frozenset({"id", "enabled", "pending", "graders", "input", "messages", "documents", "tools"})
_ABOUT_THE_CASE = ("id", "attributes", "category", "count", "control", "user_id", "session_id")
_KNOWN = _AS_GIVEN | _WITHHELD | {*_ABOUT_THE_CASE}
_OTHER_ANSWERS = frozenset({"actualoutput", "response", "answer", "completion", "solution"})
MOST_UNSENT, LONGEST_UNSENT = 20, 200  # keys that a run lists, and characters of each


def replaying(application: Application, recordings: bool = False) -> Target:
    """With `recordings`, a request also holds the case's `tool_calls`, with their results."""
    return partial(_replay, application, partial(target_request, recordings=recordings))


def replaying_agent(agent: Application) -> Target:
    """For our own agent. It shows its model a recorded call only once the model has made it, so it gets all."""

    def request_of(case: Case) -> Json:
        return target_request(case) | _recording(as_asked(case)) | {"send": _for_a_model(case)}

    return partial(_replay, agent, request_of)


def _for_a_model(case: Case) -> list[str]:
    """Which of our keys it is shown. The model in production never saw its trace's attributes."""
    unasked = () if origin(case) else ("attributes",)
    return [key for key in _ABOUT_THE_CASE if key in unasked or is_named(key, case)]


def target_request(given: Case, recordings: bool = False) -> Json:
    case = as_asked(given)
    request: Json = {
        key: value for key, value in case.items() if key not in _WITHHELD and not holds_an_answer(key)
    }
    if not request.keys() <= _AS_GIVEN:
        request = _without_answers(case, request, _written_answers(given, case))
    if _has_unpaired_calls(request.get("messages")):
        request["messages"] = openai_messages(parse_turns(request["messages"]), case_trace(case).tool_calls)
    if recordings:  # a structured reference may list the very calls that the target is to make
        request |= _recording(
            case, Answers(each for each in _written_answers(given, case) if isinstance(each, str))
        )
    return request


def unsent_keys(cases: Sequence[Case], by_model: bool = False) -> list[str]:
    """The keys that a target might miss: they are withheld only because nothing says what they hold."""
    asked = (as_asked(case) for case in cases if not case.keys() <= _KNOWN)
    keys = {key[:LONGEST_UNSENT] for case in asked for key in _unidentified(case)}
    if by_model and any(case.get("attributes") and "attributes" not in _for_a_model(case) for case in cases):
        keys.add("attributes")
    return sorted(keys)[:MOST_UNSENT]


def unsent_advice(keys: Iterable[str], receiver: str) -> str:
    """Whatever reads a key with a default would never notice that it is missing."""
    how = "name any that are needed in a case's `send`, or map send=KEY,KEY when you load the cases"
    return f"not sent to {receiver}: {', '.join(keys)}; {how}"


def further_inputs(request: Json) -> Json:
    """Of our agent's request: the user's own keys and those in `send`, unless they repeat its input or documents."""
    repeated = {*map(plain_name, (*REQUEST_NAMES, *DOCUMENT_NAMES)), "context"}
    known = (_KNOWN | {"turn", "answer_tool"}).difference(request.get("send", ()))
    asked, documents = request.get("input"), request.get("documents")

    def is_repeat(key: str, value: Any) -> bool:
        is_copy = documents in (value, [value]) or as_text(asked).startswith(as_text(value))
        return is_copy and plain_name(key) in repeated

    return {key: value for key, value in request.items() if key not in known and not is_repeat(key, value)}


def _unidentified(case: Case) -> list[str]:
    own = [key for key in case if key not in _KNOWN and not holds_an_answer(key)]
    if "category" in case and expected_of(case) is UNSET and not origin(case):
        own.append("category")  # it may be the label that a grader compares with
    return unidentified_keys(case, own)


def _without_answers(case: Case, request: Json, references: list[Any]) -> Json:
    old = _old_answers(case)
    for key in _unidentified(case):
        del request[key]
    kept = {key: value for key, value in request.items() if key in _AS_GIVEN or key in REQUEST_NAMES}
    for key in _DESCRIPTIVE:
        if key in request:
            kept[key] = described_without(request[key], Answers(old), Answers(references), _said(case))
    own = {key: value for key, value in request.items() if key not in kept}
    kept |= own_keys_without(own, Answers([*old, *references]), _said(case))
    return {key: kept[key] for key in request if key in kept}


def _recording(case: Case, withheld: Answers | None = None) -> Json:
    """With `withheld`, it is for a target's eyes, and lacks the calls that give one of those or an old answer."""
    calls, old_answer = case_trace(case).tool_calls, origin(case).get("output")
    # Some frameworks take the final answer as the arguments of a tool. In a session, every turn's went that way.
    answering = {call.name for call in calls if old_answer and _gives(call, old_answer)}
    answer_tool = next((call.name for call in reversed(calls) if call.name in answering), None)
    calls = [call for call in calls if call.name not in answering]
    if withheld:
        old, said = Answers(_old_answers(case)), _said(case)
        calls = [
            call
            for call in calls
            if not old.quoted_in(call.arguments, said) and not withheld.restated_in(call.arguments, said)
        ]
    return {"tool_calls": to_builtins(calls)} | ({"answer_tool": answer_tool} if answer_tool else {})


def _old_answers(case: Case) -> list[Any]:
    source = origin(case)
    earlier = source.get("earlier_outputs")
    return [source.get("output"), case.get("output"), *(earlier if isinstance(earlier, list) else ())]


def _written_answers(given: Case, asked: Case) -> list[Any]:
    """The references, other tools' columns of answers, and the replies that were cut from the conversation."""
    answers = right_answers(asked) or [expected_of(asked)]
    answers += (value for key, value in asked.items() if plain_name(key) in _OTHER_ANSWERS)
    for key in ("messages", "turns", "input"):
        if given.get(key) != asked.get(key):
            cut = (messages_in(given.get(key)) or [])[len(messages_in(asked.get(key)) or ()) :]
            answers += (turn.text for turn in parse_turns(cut) if turn.role == "assistant")
    return answers


def _said(case: Case) -> str:
    return "\n".join(session_turns(case) or [as_text(case.get("input"))])


async def _replay(application: Application, request_of: Callable[[Case], Json], case: Case) -> Answer:
    request = request_of(case)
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
