"""Plain records: a trace as one JSON object or CSV row."""

import hashlib
from collections.abc import Callable
from typing import Any

import msgspec

from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.files.framing import parse_frame, payload_frames
from tracegrade.core.reading.records.fields import READERS, error_state, json_list
from tracegrade.core.reading.records.mapping import RecordMapping
from tracegrade.core.traces.limits import MAX_FRAGMENT_BYTES, MIB
from tracegrade.core.traces.messages import message_list, read_conversation
from tracegrade.core.traces.model import Decoded, Encoding, Fragment, Message, Rejection, ReplayNotes, Trace
from tracegrade.core.traces.replay import call_ids

COLUMNS = frozenset({"id", *Trace.__struct_fields__}) - {"replay", "cost_usd"}

_AS_GIVEN = frozenset({"input", "output", "expected"})
_DERIVED = frozenset({"input", "output", "tool_calls"})
_QUESTION_MARKS = frozenset("?？؟")
_encode = msgspec.json.Encoder().encode


def decode_records(payload: bytes, mapping: RecordMapping | None) -> Decoded:
    """One JSON object, an array or JSON Lines. A bad record is a rejection, and its neighbours survive."""
    decoded = Decoded()
    for frame in payload_frames(payload):
        if isinstance(frame, Rejection):
            decoded.rejections.append(frame)
            continue
        position, data = frame
        record = {}
        try:
            record = parse_frame(data)
            decoded.fragments.append(record_fragment(record, mapping))
        except BadInput as error:
            decoded.rejections.append(Rejection(position, str(error), stated_id(record, mapping)))
    return decoded


def stated_id(record: dict[str, Any], mapping: RecordMapping | None) -> str:
    """The id of a record that was rejected, if it has a usable one."""
    try:
        fields = mapping.apply(record) if mapping else record
        return str(READERS["trace_id"](fields.get("trace_id") or fields.get("id") or ""))
    except (BadInput, ValueError):
        return ""


def record_fragment(record: dict[str, Any], mapping: RecordMapping | None) -> Fragment:
    trace = trace_from_record(record, mapping)
    data = _encode(trace)
    if len(data) > MAX_FRAGMENT_BYTES:
        raise TooLarge(f"a record is at most {MAX_FRAGMENT_BYTES // MIB} MiB")
    return Fragment(trace.trace_id, hashlib.sha256(data).digest()[:8], b"", Encoding.RECORD, data, b"")


def trace_from_record(record: dict[str, Any], mapping: RecordMapping | None = None) -> Trace:
    """Raises BadInput, with a reason that quotes no content."""
    if mapping is not None:
        record = mapping.apply(record)
    trace = Trace(trace_id="")
    extras = {}
    for key, value in record.items():
        if key in _AS_GIVEN:
            setattr(trace, key, value)
        elif read := READERS.get(key):
            if value is not None and value != "":
                setattr(trace, key, _read(key, read, value))
        elif key == "replay" and (notes := _printed_notes(value)):
            trace.replay = notes
        elif key != "error" and key != "messages":
            extras[key.removeprefix("attributes.")] = value

    if "error" in record:
        trace.error, message = error_state(record["error"])
        trace.error_message = trace.error_message or message
    if messages := _read("messages", json_list, record.get("messages") or []):
        if record.keys() >= _DERIVED and (printed := _as_printed(messages)):
            trace.messages = printed
        else:
            _add_conversation(trace, messages, extras.pop("system", None))
            # With a place for the answer, or an error, a last user message is a request that went unanswered.
            if not (trace.error or "output" in record or "input" in record or mapping):
                _skip_sign_off(trace)
    if "input" not in record and "output" not in record and not trace.messages:
        fix = "check the paths under `mapping`" if mapping else "for other names, set `mapping`"
        raise BadInput(f"the record has no `input`, `output` or `messages`; {fix}")
    if not trace.trace_id and extras.get("id") not in (None, ""):
        trace.trace_id = _read("id", READERS["trace_id"], extras.pop("id"))
    if extras:
        trace.attributes = extras | trace.attributes
    trace.kind = trace.kind or "llm"
    if not trace.trace_id:
        content = msgspec.structs.replace(trace, replay=msgspec.UNSET)  # which earlier ids did not cover
        trace.trace_id = hashlib.sha256(msgspec.json.encode(content, order="deterministic")).hexdigest()[:32]
    return trace


def _read(key: str, read: Callable[[Any], Any], value: Any) -> Any:
    try:
        return read(value)
    except ValueError as error:
        raise BadInput(f"`{key}` {error}") from None


def _as_printed(messages: list[Any]) -> list[Message] | None:
    """Messages in exactly the shape that `inspect` prints need no interpreting."""
    try:
        typed = msgspec.convert(messages, list[Message])
    except msgspec.ValidationError:
        return None
    return typed if msgspec.to_builtins(typed) == messages else None


def _printed_notes(value: Any) -> ReplayNotes | None:
    """None unless `inspect` printed it: a log may have a key of its own by that name."""
    try:
        notes = msgspec.convert(value, ReplayNotes, str_keys=True, strict=False)
    except msgspec.ValidationError:
        return None
    return notes if notes != ReplayNotes() else None


def _add_conversation(trace: Trace, messages: list[Any], system: Any) -> None:
    """What the record states outright wins over what its messages imply."""
    if message_list(messages) is None:
        raise BadInput("`messages` must each have a `role` and `content`")
    conversation = read_conversation(messages, system)
    trace.messages = conversation.messages
    trace.input = conversation.input if trace.input is None else trace.input
    trace.output = conversation.output if trace.output is None else trace.output
    trace.tool_calls = trace.tool_calls or conversation.tool_calls
    if conversation.tool_calls and (ids := call_ids(conversation.turns)):
        trace.replay = ReplayNotes(call_ids=ids)


def _skip_sign_off(trace: Trace) -> None:
    """Logged conversations often end on the user's "thanks". The exchange to grade is the one before it."""
    said = trace.messages
    signed_off = len(said) > 2 and said[-1].role == "user" and _QUESTION_MARKS.isdisjoint(said[-1].content)
    if signed_off and said[-2].role == "assistant" and said[-2].content:
        trace.input = next((each.content for each in reversed(said[:-2]) if each.role == "user"), None)
        trace.output = said[-2].content
