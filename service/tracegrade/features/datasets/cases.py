"""What a case is: checking one, making one from a live unit, and reading one as a trace."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from tracegrade.adapters.store.database import storable, to_json
from tracegrade.adapters.store.datasets import Case, CaseRow
from tracegrade.adapters.store.harvest import KeptUnit
from tracegrade.adapters.store.verdicts import StoredVerdict
from tracegrade.core.errors import BadInput
from tracegrade.core.reading.records.record import trace_from_record
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.model import Trace
from tracegrade.core.versions import content_version

MAX_ID_LENGTH = 500

_CONTEXT = ("messages", "documents", "tool_calls", "user_id", "session_id", "attributes")
_OWN_KEYS = frozenset(
    {"id", "input", "output", "expected", "category", "enabled", "pending", "graders", "source", *_CONTEXT}
)
_FIELD_PREFIX = "expected_"
_VERDICT_KEYS = (
    "grader",
    "grader_version",
    "verdict",
    "score",
    "explanation",
    "judge_model",
    "policy_version",
)


def checked_case(fields: Case) -> Case:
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
    case = {"id": None, **fields, "enabled": not pending if enabled is None else enabled}
    case["id"] = content_version(fields) if fields.get("id") is None else case_id(fields["id"])
    case_trace(case)
    return case


def case_id(value: object) -> str:
    if (
        not isinstance(value, str | int)
        or isinstance(value, bool)
        or not 0 < len(str(value)) <= MAX_ID_LENGTH
    ):
        raise BadInput(f"`id` is a whole number, or text of 1 to {MAX_ID_LENGTH} characters")
    return storable(str(value))


def case_row(case: Case, redactor: Redactor) -> CaseRow:
    """A case keeps its link to a trace through export and import, so that erasure still finds it."""
    source = case["source"] if isinstance(case.get("source"), dict) else {}
    trace_id, user_id, session_id = (
        source.get(key) or case.get(key) for key in ("trace_id", "user_id", "session_id")
    )
    category = case.get("category")
    return CaseRow(
        id=case["id"],
        digest=content_version(case),
        category=None if category is None else storable(str(category)),
        enabled=case["enabled"],
        pending=bool(case.get("pending")),
        trace_id=storable(str(trace_id))[:MAX_ID_LENGTH] if trace_id else None,
        user_key=redactor.pseudonym(str(user_id)) if user_id else None,
        session_key=redactor.pseudonym(str(session_id)) if session_id else None,
        content=to_json(case),
    )


def case_from_unit(
    unit: KeptUnit, verdicts: Sequence[StoredVerdict], graders: Sequence[str], reason: str
) -> Case:
    """The conversation up to the last request. The answer that was given goes only in `source`."""
    trace = unit.trace
    prompts = [index for index, message in enumerate(trace.messages) if message.role == "user"] or [
        index for index, message in enumerate(trace.messages) if message.role == "system"
    ]
    monitor = verdicts[0].monitor if verdicts else None
    case: Case = msgspec.to_builtins(
        {
            "id": unit.unit_id,
            "input": trace.input,
            "category": next((verdict.segment for verdict in verdicts if verdict.segment), monitor),
            "enabled": True,
            "graders": list(graders),
            "messages": trace.messages[: max(prompts, default=-1) + 1],
            "documents": trace.documents,
            "tool_calls": trace.tool_calls,
            "source": {
                "trace_id": unit.trace_id,
                "reason": reason,
                "monitor": monitor,
                "time": trace.time,
                "service": trace.service,
                "model": trace.model,
                "user_id": unit.user_key,
                "session_id": unit.session_key,
                "output": trace.output,
                "verdicts": [{key: getattr(verdict, key) for key in _VERDICT_KEYS} for verdict in verdicts],
            },
        }
    )
    return case


def case_trace(case: Case) -> Trace:
    """The case as graders see it, before a target answers. Keys of the user's own become attributes."""
    if context := {key: case[key] for key in _CONTEXT if case.get(key)}:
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


def _expected_by_field(case: Case) -> Any:
    """`expected_output` is the answer; `expected_city` and `expected_date` are fields of it."""
    fields = {key.removeprefix(_FIELD_PREFIX): case[key] for key in case if key.startswith(_FIELD_PREFIX)}
    return fields.get("output", fields or UNSET)
