"""What a case is: checking one, editing one, and reading one as a trace."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, Required, TypedDict, cast

from msgspec import UNSET

from tracegrade.core.errors import BadInput
from tracegrade.core.reading.records.record import trace_from_record
from tracegrade.core.traces.model import Trace
from tracegrade.core.versions import content_version

MAX_ID_LENGTH = 500

_CONTEXT = ("messages", "documents", "tool_calls", "user_id", "session_id", "attributes")
_OWN_KEYS = frozenset(
    {"id", "input", "output", "expected", "category", "enabled", "pending", "graders", "source", *_CONTEXT}
)
_FIELD_PREFIX = "expected_"


Fields = Mapping[str, Any]  # of a case, as a person gave them and before they are checked
CaseState = Literal["enabled", "disabled", "pending"]


class Case(TypedDict, total=False):
    """One request to replay, and what is expected of the answer. It may also hold keys of the user's own."""

    # A mapping and not a struct, because a case's digest covers exactly the keys that it was given.
    id: Required[str]
    enabled: Required[bool]
    pending: bool | None  # it waits for review
    input: Any
    expected: Any
    category: str | int | bool | None
    graders: list[str] | None
    # These take any shape that a trace record's do.
    messages: Any
    documents: Any
    tool_calls: Any
    # Harvesting writes an object, a number and a flag here; an imported case may hold anything.
    source: Any
    count: Any
    control: Any


def checked_case(fields: Fields) -> Case:
    """The fields as given, with an `id` and `enabled`. Without an id, the content makes one."""
    if not any(key in ("input", "messages", "source") or key.startswith("expected") for key in fields):
        raise BadInput("a case needs `input`, `messages` or `expected`")
    enabled, pending, graders = fields.get("enabled"), fields.get("pending"), fields.get("graders")
    if not isinstance(enabled, bool | None) or not isinstance(pending, bool | None):
        raise BadInput("`enabled` and `pending` are true or false")
    if enabled and pending:
        raise BadInput("a case that is `pending` review cannot be `enabled`")
    if graders is not None and not (isinstance(graders, list) and all(isinstance(g, str) for g in graders)):
        raise BadInput("`graders` is a list of grader names")
    if not isinstance(fields.get("category"), str | int | None):
        raise BadInput("`category` is text")
    case = cast(Case, {"id": None, **fields, "enabled": not pending if enabled is None else enabled})
    case["id"] = content_version(fields) if fields.get("id") is None else case_id(fields["id"])
    case_trace(case)  # raises if the messages, documents or tool calls cannot be read
    return case


def edited_case(case: Case, changes: Fields, unset: Collection[str] = ()) -> Case:
    """Setting `enabled` either way ends a case's wait for review."""
    if fixed := {"id", "source"} & {*changes, *unset}:
        raise BadInput(f"a case's `{min(fixed)}` cannot be edited")
    dropped = {*unset, *(["pending"] if "enabled" in changes else [])}
    return checked_case({**{key: value for key, value in case.items() if key not in dropped}, **changes})


def case_id(value: object) -> str:
    if (
        not isinstance(value, str | int)
        or isinstance(value, bool)
        or not 0 < len(str(value)) <= MAX_ID_LENGTH
    ):
        raise BadInput(f"`id` is a whole number, or text of 1 to {MAX_ID_LENGTH} characters")
    return as_key(value)


def as_key(value: object) -> str:
    """Text to look a case up by. PostgreSQL cannot hold NUL."""
    return str(value).replace("\x00", "\ufffd")


def case_trace(case: Case) -> Trace:
    """The case as graders see it, before a target answers. Keys of the user's own become attributes."""
    if context := {key: value for key in _CONTEXT if (value := case.get(key))}:
        asked = {"input": case["input"]} if "input" in case else {}
        trace = trace_from_record({"trace_id": "case", "output": "", **asked, **context})
        trace.trace_id, trace.output = case["id"], None
    else:
        trace = Trace(trace_id=case["id"], input=case.get("input"))
    trace.expected = case["expected"] if "expected" in case else _expected_by_field(case)
    trace.attributes |= {
        key: value for key, value in case.items() if key not in _OWN_KEYS or key == "category"
    }
    return trace


def _expected_by_field(case: Fields) -> Any:
    """`expected_output` is the answer; `expected_city` and `expected_date` are fields of it."""
    fields = {key.removeprefix(_FIELD_PREFIX): case[key] for key in case if key.startswith(_FIELD_PREFIX)}
    return fields.get("output", fields or UNSET)
