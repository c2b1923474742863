"""Other programs' log rows as plain records: Bedrock's, Langfuse's, ShareGPT, Alpaca and logged API calls."""

import re
from typing import Any

from tracegrade.core.reading.dialects.usage import usage_tokens
from tracegrade.core.reading.records.chat_rows import alpaca_messages, respelled
from tracegrade.core.reading.records.envelopes import Opened, open_request, open_response, usage_of
from tracegrade.core.reading.span import as_count
from tracegrade.core.traces.embedded_json import maybe_json
from tracegrade.core.traces.messages import read_conversation

Record = dict[str, Any]

UNREAD_ENVELOPE = (
    "unread: the log holds a request or response in an unknown shape; point `mapping` at its text"
)
KEPT_APART = "not recorded: the log leaves the body out, as Bedrock does with one that it puts in S3"

_CAPITAL = re.compile("[A-Z]")
_MARKS = frozenset({"conversations", "conversation", "instruction", "timestamp", "schemaType"})
_BEDROCK_NAMES = {"requestId": "trace_id", "timestamp": "time", "modelId": "model", "errorCode": "error"}
_BEDROCK_INPUT_COUNTS = ("inputTokenCount", "cacheReadInputTokenCount", "cacheWriteInputTokenCount")
_LANGFUSE_KEYS = frozenset(
    {"projectId", "htmlPath", "bookmarked", "observations", "tags", "sessionId", "userId"}
)
_LANGFUSE_NAMES = {"timestamp": "time", "sessionId": "session_id", "userId": "user_id"}
_CONTENT_KEYS = frozenset(
    {"messages", "contents", "input", "prompt", "inputText", "message", "role", "content", "parts", "tools"}
    | {"system", "systemInstruction", "instructions", "toolConfig", "chat_history", "model"}
)


def plain_record(row: Record) -> Record:
    if not _MARKS.isdisjoint(row):
        if _is_bedrock(row):
            return _from_bedrock(row)
        row = _from_known_row(row)
    asked, answered = row.get("input"), row.get("output")
    # What `inspect` prints has been opened already.
    if not (_may_be_envelope(asked) or _may_be_envelope(answered)) or ("gaps" in row and "kind" in row):
        return row
    return _with_exchange(row, open_request(asked), open_response(answered))


def _may_be_envelope(value: Any) -> bool:
    return value.startswith(("{", "[")) if type(value) is str else isinstance(value, dict | list)


def _from_known_row(row: Record) -> Record:
    if "messages" not in row:
        for key in ("conversations", "conversation"):  # ShareGPT
            listed = maybe_json(row.get(key))
            if isinstance(listed, list) and listed and _has_role(listed[0]):
                return _renamed(row, {key: "messages"})
        if _is_alpaca(row):
            rest = {
                key: value for key, value in row.items() if key not in ("instruction", "input", "history")
            }
            messages = alpaca_messages(row)
            if isinstance(answer := row["output"], str):
                messages.append({"role": "assistant", "content": answer})
            return rest | {"messages": messages}
    if "id" in row and "timestamp" in row and _has_langfuses_keys(row):
        return _from_langfuse(row)
    return row


def _has_role(message: Any) -> bool:
    return isinstance(message, dict) and "role" in respelled(message)


def _is_alpaca(row: Record) -> bool:
    return (
        isinstance(row.get("instruction"), str)
        and "output" in row
        and isinstance(row.get("input") or "", str)
    )


def _has_langfuses_keys(row: Record) -> bool:
    """Many a team's own log has `sessionId` and `userId`, so those two do not suffice."""
    found = _LANGFUSE_KEYS.intersection(row)
    return len(found) >= 2 and found != {"sessionId", "userId"}


def _from_langfuse(row: Record) -> Record:
    """A row of the traces table. It has none of the trace's steps."""
    record = _renamed(row, _LANGFUSE_NAMES)
    if isinstance(seconds := row.get("latency"), int | float) and "htmlPath" in row and seconds >= 0:
        record.setdefault("duration_ms", seconds * 1000)
    if not row.keys().isdisjoint(("projectId", "htmlPath", "bookmarked")):
        for side in ("input", "output"):
            if side in record:
                record[side] = maybe_json(record[side], '{["')  # exports encode even a text as JSON
        if "tool_calls" not in record:
            record.setdefault("gaps", {"tool_calls": "not recorded: the export has no observations"})
    return record


def _is_bedrock(row: Record) -> bool:
    asked = row.get("input")
    has_body = isinstance(asked, dict) and ("inputBodyJson" in asked or "inputContentType" in asked)
    return has_body or row.get("schemaType") == "ModelInvocationLog"


def _from_bedrock(row: Record) -> Record:
    """A side that `mapping` has already replaced is no longer Bedrock's wrapper, and stays as it is."""
    record = {"input": None} | _renamed(row, _BEDROCK_NAMES)
    gaps: dict[str, str] = {}
    opened = {}
    for side, open_body, counts in (
        ("input", open_request, _BEDROCK_INPUT_COUNTS),
        ("output", open_response, ("outputTokenCount",)),
    ):
        wrapper = row.get(side)
        if not isinstance(wrapper, dict) or not all(key.startswith((side, "cache")) for key in wrapper):
            continue
        record[side] = None
        if counts[0] in wrapper:
            record.setdefault(f"{side}_tokens", sum(as_count(wrapper.get(key)) or 0 for key in counts))
        if body := wrapper.get(f"{side}BodyJson"):
            opened[side] = open_body(body, certain=True)
        elif not record.get("error"):
            gaps |= dict.fromkeys((side, "messages", "tool_calls"), KEPT_APART)
    if "embed" in str(record.get("model")):
        record.setdefault("kind", "embedding")
    return _with_exchange({"gaps": gaps} | record, opened.get("input"), opened.get("output"))


def _with_exchange(row: Record, request: Opened | None, response: Opened | None) -> Record:
    """The record, with the text of each envelope in the envelope's place."""
    if not (request or response):
        return row
    record, gaps = dict(row), {}
    asked = request.messages if request else []
    if request:
        record["input"] = read_conversation(asked).input
        if not asked:
            gaps["input"] = UNREAD_ENVELOPE
        if settings := {key: value for key, value in request.body.items() if key not in _CONTENT_KEYS}:
            record.setdefault("request", settings)
    elif isinstance(row.get("input"), str):
        asked = [{"role": "user", "content": row["input"]}]

    answer = response.messages if response else []
    if response:
        record["output"] = read_conversation(answer).output
        _add_usage(record, response)
        if response.error:
            record["error"] = record.get("error") or response.error
        elif not answer:
            gaps |= dict.fromkeys(("output", "tool_calls"), UNREAD_ENVELOPE)
    elif isinstance(row.get("output"), str):
        answer = [{"role": "assistant", "content": row["output"]}]

    models = (side.body.get("model") for side in (response, request) if side)
    record["model"] = record.get("model") or next((name for name in models if isinstance(name, str)), None)
    if not record.get("messages"):
        record["messages"] = _conversation(asked, answer, answered=record.get("output") is not None)
    elif isinstance(own := maybe_json(record["messages"]), list) and response:
        record["messages"] = own if own[-len(answer) :] == answer else own + answer
    if gaps and isinstance(stated := maybe_json(record.get("gaps") or {}), dict):
        record["gaps"] = gaps | stated
    return record


def _conversation(asked: list[Any], answer: list[Any], *, answered: bool) -> list[Any]:
    """An agent may return the whole conversation. A prompt's last turn must never pass for the answer."""
    if read_conversation(answer).input is not None:
        return answer
    if not (answer or answered) and read_conversation(asked).output is not None:
        return [*asked, {"role": "assistant", "content": None}]
    return asked + answer


def _add_usage(record: Record, response: Opened) -> None:
    if not isinstance(usage := usage_of(response.body), dict):
        return
    counts = usage_tokens({_CAPITAL.sub(r"_\g<0>", name).lower(): count for name, count in usage.items()})
    for key, count in zip(("input_tokens", "output_tokens"), counts, strict=True):
        if record.get(key) is None:
            record[key] = count


def _renamed(row: Record, names: dict[str, str]) -> Record:
    """A key of the plain record's that is already there wins."""
    return {
        names[key] if key in names and names[key] not in row else key: value for key, value in row.items()
    }
