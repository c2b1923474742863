"""A case's conversation: where it ends, and how it is written for an SDK."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.messages import attach_results, is_question, message_list, parse_turns
from tracegrade.core.traces.model import ToolCall
from tracegrade.core.traces.turns import ToolRequest, Turn

Json = dict[str, Any]

_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # what both OpenAI and Anthropic accept
_DISTINCTIVE_LENGTH = 12  # a shorter request may be part of another message by chance


def messages_in(request: Any) -> list[Any] | None:
    """The conversation, if a case's `input` is one."""
    listed = message_list(request)
    return listed if listed and _questions(listed) else None


def up_to_request(
    messages: list[Any], request: Any = None, old_answer: Any = None, expected: Any = None
) -> list[Any]:
    """The messages, ending with the request. What followed it is the answer under test, or leads to it.

    `request` is the case's `input`. It wins over the messages, unless they hold it inside a template.
    """
    questions = _questions(messages)
    text = request.strip() if isinstance(request, str) else None
    asking = [] if request is None else [{"role": "user", "content": as_text(request)}]
    if not questions:
        return [*takewhile(lambda message: _last_turn(message).role == "system", messages), *asking]
    last, final = max(questions), _last_turn(messages[-1])
    # In a written history, an earlier "yes" is not this one.
    candidates = list(questions) if old_answer is not None else list(questions)[-1 - is_question(final) :]
    for index in reversed(candidates):
        if questions[index].strip() == text:
            return messages[: index + 1]
    if request is None:
        return messages[: last + 1]

    in_template = text is not None and text in questions[last]
    if final.role == "assistant" and not final.requests:
        is_its_answer = final.text == old_answer or (
            (in_template or text is None) and final.text == as_text(expected)
        )
        if not is_its_answer and not (in_template and len(text or "") >= _DISTINCTIVE_LENGTH):
            return [*messages, *asking]
    elif (
        text and old_answer and not in_template and last and _last_turn(messages[last - 1]).text == old_answer
    ):
        return up_to_request(messages[:last], request, old_answer)  # the user had signed off
    return messages[: last + 1] if in_template or text is None else [*messages[:last], *asking]


def before_session(messages: list[Any], first_turn: str) -> list[Any]:
    """What precedes a session's turns. The rest holds answers that the replay must give itself."""
    asked = (index for index, text in _questions(messages).items() if text.strip() == first_turn.strip())
    return messages[: next(asked, None)]


def with_new_request(messages: list[Any], old: Any, new: Any) -> list[Any]:
    """`messages` end with the old request. A template around it is kept."""
    before, after = _texts(old), _texts(new)
    said = _last_turn(messages[-1]).text or ""
    changes = [(before[key], after[key]) for key in before if key in after and before[key] != after[key]]
    if before.keys() == after.keys() and all(was and was in said for was, _ in changes):
        for was, now in changes:
            said = now.join(said.rsplit(was, 1))
    else:
        said = as_text(new)
    return [*messages[:-1], {"role": "user", "content": said}]


def openai_messages(turns: list[Turn], recorded: Sequence[ToolCall] = ()) -> list[Json]:
    """As Chat Completions requires: each call has an id of its own, and its result follows it.

    A result that the turns lack is looked up in `recorded`. A call with no result at all is left out.
    """
    attach_results(turns)
    messages: list[Json] = []
    ids: set[str] = set()
    awaits_results = False
    for turn in turns:
        if turn.role == "tool":
            if not awaits_results and turn.text:
                messages.append({"role": "user", "content": f"Observation: {turn.text}"})
            continue
        awaits_results = bool(turn.requests)
        calls, results = [], []
        for request in turn.requests:
            if (result := _result_of(request.call, recorded)) is not None:
                call_id = _unique_id(request, ids)
                function = {"name": request.call.name, "arguments": as_text(request.call.arguments or {})}
                calls.append({"id": call_id, "type": "function", "function": function})
                results.append({"role": "tool", "tool_call_id": call_id, "content": as_text(result)})
        if calls:
            messages += [{"role": "assistant", "content": turn.text or None, "tool_calls": calls}, *results]
        elif turn.text:
            role = turn.role if turn.role in ("system", "assistant") else "user"
            messages.append({"role": role, "content": turn.text})
    return messages


def _result_of(call: ToolCall, recorded: Sequence[ToolCall]) -> Any:
    same = (each.result for each in recorded if (each.name, each.arguments) == (call.name, call.arguments))
    return next(same, None) if call.result is None else call.result


def _unique_id(request: ToolRequest, taken: set[str]) -> str:
    call_id, number = request.id or "", len(taken)
    while call_id in taken or not _VALID_ID.fullmatch(call_id):
        number += 1
        call_id = f"call_{number}"
    taken.add(call_id)
    return call_id


def _questions(messages: list[Any]) -> dict[int, str]:
    turns = enumerate(map(_last_turn, messages))
    return {index: turn.text or "" for index, turn in turns if is_question(turn)}


def _last_turn(message: Any) -> Turn:
    return next(reversed(parse_turns([message])), Turn("other"))


def _texts(request: Any) -> dict[str, str]:
    fields = request if isinstance(request, dict) else {"": request}
    return {key: as_text(value) for key, value in fields.items()}
