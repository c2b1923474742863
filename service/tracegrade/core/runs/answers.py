"""What a version of the application is asked, and what it answers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from math import inf
from typing import Any, TypedDict, cast

from msgspec import Struct

from tracegrade.core.cases.model import Case
from tracegrade.core.reading.records.record import trace_from_record
from tracegrade.core.traces.embedded_json import parse_json
from tracegrade.core.traces.limits import too_deep
from tracegrade.core.traces.model import Trace

TURN_UNREPORTED = "not recorded: a turn did not report its tool calls"

_ONLY_OUTPUT = frozenset({"id", "trial", "output"})


class AnswerRecord(TypedDict, total=False):
    """An output, and any other field of a trace record."""

    id: str  # of the case, in a file of recorded outputs
    trial: Any
    latency_ms: Any  # there too: as it was measured when the output was recorded
    output: Any
    messages: Any
    tool_calls: Any
    documents: Any
    gaps: Any
    duration_ms: Any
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
    undecided: bool = False  # the problem is the case's, so the verdicts are `unknown` and not `error`


Outputs = dict[str, AnswerRecord]  # recorded answers, by `output_key`
Target = Callable[[Case], Awaitable[Answer]]


def output_key(case_id: str, trial: int) -> str:
    """No id holds NUL."""
    return case_id if trial == 1 else f"{case_id}\x00{trial}"


def recorded_trials(outputs: Outputs) -> int:
    """The most that any case has."""
    return max((int(key.partition("\x00")[2]) for key in outputs if "\x00" in key), default=1)


def recorded_answer(outputs: Outputs, case_id: str, trial: int) -> Answer:
    record, latency_ms = outputs.get(output_key(case_id, trial), {}), None
    if "latency_ms" in record:
        record = record.copy()
        with suppress(TypeError, ValueError, OverflowError):
            measured = float(record.pop("latency_ms"))
            latency_ms = measured if 0 <= measured < inf else None
    if "output" in record or "messages" in record:
        return Answer(record, None, None, latency_ms)
    if failed := record.get("error"):
        return Answer(
            {"error_message": record.get("error_message", failed)}, "the target failed", None, latency_ms
        )
    return Answer({}, "no output was recorded")


def as_recorded(answer: Answer, case_id: str, trial: int) -> AnswerRecord:
    """The row of recorded outputs from which `recorded_answer` gives this answer again."""
    record = answer.record
    if answer.problem:
        record = {"error": True, "error_message": record.get("error_message", answer.problem)}
    return {**record, "id": case_id, "trial": trial, "latency_ms": answer.latency_ms}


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


def reported_trace(record: AnswerRecord) -> Trace | None:
    """None when the target gave only an output. Raises BadInput."""
    if record.keys() <= _ONLY_OUTPUT:
        return None
    return trace_from_record({**record, "trace_id": "", "id": "case"})


def reports_tool_calls(record: AnswerRecord) -> bool:
    """Whether no calls in its trace means that none were made."""
    gaps = record.get("gaps")
    if isinstance(gaps, dict) and gaps.get("tool_calls") == TURN_UNREPORTED:
        return False
    return record.get("tool_calls") not in (None, "") or bool(record.get("messages"))
