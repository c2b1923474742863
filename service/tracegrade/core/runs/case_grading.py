"""Grades one answer. Code graders see it raw; what is stored, and all that a judge sees, is redacted."""

from collections.abc import Collection, Mapping, Sequence
from typing import cast

import msgspec

from tracegrade.core.cases.datasets import CaseRow
from tracegrade.core.cases.model import Case, case_trace
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.values import as_text
from tracegrade.core.grading.verdict import Outcome, Verdict
from tracegrade.core.reading.records.record import trace_from_record
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.runs.answers import Answer, AnswerRecord
from tracegrade.core.runs.model import CaseResult, ErasureKeys
from tracegrade.core.traces.model import Message, Trace

_ONLY_OUTPUT = frozenset({"id", "output"})
_CONTEXT = ("input", "messages", "documents", "tool_calls")
_WORST_FIRST: tuple[Outcome, ...] = ("fail", "error", "unknown")


def overall_outcome(verdicts: Collection[Verdict]) -> Outcome:
    """A case passes when every one of its graders passes it."""
    outcomes = {each.verdict for each in verdicts}
    for outcome in _WORST_FIRST:
        if outcome in outcomes:
            return outcome
    return "pass" if outcomes else "unknown"


class CaseGrader:
    def __init__(self, graders: Mapping[str, Grader], for_all_cases: bool, redactor: Redactor) -> None:
        self._graders = graders
        self._common = list(graders.values()) if for_all_cases else None
        self._redactor = redactor

    def grade_by_code(self, row: CaseRow, case: Case, answer: Answer) -> tuple[CaseResult, ErasureKeys]:
        """The result has no outcome while it needs a judge."""
        graders, problem = self._graders_of(case), answer.problem
        user_key, session_key = row.user_key, row.session_key
        try:
            reported = None if problem else _reported_trace(answer.record)
        except BadInput as error:
            problem = f"the target's trace cannot be read: {error}"
        stored: AnswerRecord
        if problem:
            verdicts = {grader.name: Verdict("error", None, problem) for grader in graders}
            stored = {
                "error": True,
                "error_message": self._redactor.value(answer.record.get("error_message")),
            }
        else:
            stored = self._redacted(answer.record, reported)
            user_key, session_key = user_key or stored.get("user_id"), session_key or stored.get("session_id")
            trace = _trace_to_grade(case, answer.record, reported, for_judge=False)
            verdicts = {g.name: self._code_verdict(g, trace) for g in graders if not g.is_judge}
        outcome = overall_outcome(verdicts.values()) if len(verdicts) == len(graders) else None
        result = CaseResult(
            row.id,
            row.digest,
            row.category,
            outcome,
            verdicts,
            answer.cost_usd,
            stored,
            latency_ms=answer.latency_ms,
        )
        return result, ErasureKeys(row.trace_id, user_key, session_key)

    def work_for_judges(self, case: Case, result: CaseResult) -> list[tuple[Grader, Trace]]:
        """Each of the case's judges, with the redacted trace of the stored answer."""
        record = result.answer or {}
        trace = self._redactor.trace(_trace_to_grade(case, record, _reported_trace(record), for_judge=True))
        return [(grader, trace) for grader in self._graders_of(case) if grader.is_judge]

    def _graders_of(self, case: Case) -> Sequence[Grader]:
        return self._common or [self._graders[name] for name in dict.fromkeys(case.get("graders") or ())]

    def _code_verdict(self, grader: Grader, trace: Trace) -> Verdict:
        verdict = grader.prepare(trace)
        assert isinstance(verdict, Verdict)  # only a judge has anything left to ask
        if grader.quotes_content:
            return msgspec.structs.replace(verdict, explanation=self._redactor.text(verdict.explanation))
        return verdict

    def _redacted(self, record: AnswerRecord, reported: Trace | None) -> AnswerRecord:
        """Only the fields that the target gave, or that were derived from them."""
        if reported is None:
            return {"output": self._redactor.value(record["output"])}
        redacted = msgspec.to_builtins(self._redactor.trace(reported))
        blank = msgspec.to_builtins(Trace(trace_id=reported.trace_id, kind=reported.kind))
        kept = (key for key in blank if redacted[key] != blank[key] or key in ("output", *record))
        return cast(AnswerRecord, {key: redacted[key] for key in kept})


def _reported_trace(record: AnswerRecord) -> Trace | None:
    """None when the target gave only an output."""
    return (
        None if record.keys() <= _ONLY_OUTPUT else trace_from_record({**record, "trace_id": "", "id": "case"})
    )


def _trace_to_grade(case: Case, record: AnswerRecord, reported: Trace | None, for_judge: bool) -> Trace:
    """The target's trace, with the case supplying whatever context it leaves out."""
    given = case_trace(case)
    if given.tool_calls and not for_judge:
        # They are what an earlier version did: context for a judge, but no evidence about this version.
        given.tool_calls, given.gaps = [], {"tool_calls": "the target did not report its tool calls"}
    given.output = record.get("output") if reported is None else reported.output
    if given.input is not None and not (given.messages and given.messages[-1].role == "user"):
        given.messages.append(Message("user", as_text(given.input)))
    if given.output is not None:
        given.messages.append(Message("assistant", as_text(given.output)))
    if reported is None:
        return given

    borrowed = {
        key: getattr(given, key) for key in _CONTEXT if not getattr(reported, key) and key not in record
    }
    return msgspec.structs.replace(
        reported,
        trace_id=given.trace_id,
        expected=given.expected,
        attributes=given.attributes | reported.attributes,
        gaps=(given.gaps if "tool_calls" in borrowed else {}) | reported.gaps,
        **borrowed,
    )
