"""What a version of the application is asked, and what it answers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict, cast

from msgspec import Struct

from tracegrade.core.cases.model import Case, case_trace
from tracegrade.core.grading.prompt import render_evidence
from tracegrade.core.grading.values import as_text
from tracegrade.core.traces.embedded_json import parse_json
from tracegrade.core.traces.limits import too_deep


class AnswerRecord(TypedDict, total=False):
    """An output, and any other field of a trace record."""

    id: str  # of the case, in a file of recorded outputs
    trial: Any
    output: Any
    messages: Any
    error: Any
    error_message: Any
    user_id: Any
    session_id: Any
    model: Any
    input_tokens: Any
    output_tokens: Any


class Answer(Struct, gc=False):
    record: AnswerRecord
    problem: str | None = None  # why there is nothing to grade; quotes no content
    cost_usd: float | None = None  # of a model with a known price
    latency_ms: float | None = None


class ModelRequest(NamedTuple):
    system: str
    turns: list[dict[str, str]]


Outputs = dict[str, AnswerRecord]  # recorded answers, by case id
Target = Callable[[Case], Awaitable[Answer]]


def output_key(case_id: str, trial: int) -> str:
    """No id holds NUL."""
    return case_id if trial == 1 else f"{case_id}\x00{trial}"


def recorded_answer(outputs: Outputs, case: Case) -> Answer:
    record = outputs.get(case["id"], {})
    if "output" in record or "messages" in record:
        return Answer(record)
    if failed := record.get("error"):
        return Answer({"error_message": record.get("error_message", failed)}, "the target failed")
    return Answer({}, "no output was recorded")


def read_answer(body: bytes, is_json: bool) -> Answer:
    """A JSON object with `output` is a trace. Anything else is the output itself."""
    text = body.decode(errors="replace")
    with suppress(ValueError):
        value = parse_json(text)
        if isinstance(value, dict) and "output" in value and not too_deep(value):
            return Answer(cast(AnswerRecord, value))
        if is_json and not too_deep(value):
            return Answer({"output": value})
    return Answer({"output": text})


def model_request(case: Case, system_prompt: str | None) -> ModelRequest | None:
    """The conversation, the documents and the tool results, and never `expected`. None if nothing is asked."""
    trace = case_trace(case)
    turns = [
        {"role": m.role, "content": m.content}
        for m in trace.messages
        if m.role in ("user", "assistant") and m.content
    ]
    if not turns or turns[-1]["role"] != "user":
        if trace.input is None:
            return None
        turns.append({"role": "user", "content": as_text(trace.input)})
    if context := {key: value for key in ("documents", "tool_calls") if (value := getattr(trace, key))}:
        turns[-1]["content"] = f"{render_evidence(context)}\n\n{turns[-1]['content']}"
    return ModelRequest(
        system_prompt or "\n\n".join(m.content for m in trace.messages if m.role == "system"), turns
    )
