"""Grades one answer. Code graders see it raw; what is stored, and all that a judge sees, is redacted."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from tracegrade.adapters.store.datasets import Case, CaseRow
from tracegrade.adapters.store.run_results import Mark, Owner, Result
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import CodeGrader, Grader, JudgeGrader
from tracegrade.core.grading.values import as_text
from tracegrade.core.grading.verdict import Outcome
from tracegrade.core.reading.records.record import trace_from_record
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.model import Message, Trace
from tracegrade.features.datasets.cases import case_trace
from tracegrade.features.datasets.files import Record
from tracegrade.features.runs.targets import Answer

if TYPE_CHECKING:
    from tracegrade.adapters.llm.judge import Judge

_ONLY_OUTPUT = frozenset({"id", "output"})
_CONTEXT = ("input", "messages", "documents", "tool_calls")
_WORST_FIRST: tuple[Outcome, ...] = ("fail", "error", "unknown")


def overall_outcome(marks: Collection[Mark]) -> Outcome:
    """A case passes when every one of its graders passes it."""
    verdicts = {mark.verdict for mark in marks}
    for outcome in _WORST_FIRST:
        if outcome in verdicts:
            return outcome
    return "pass" if verdicts else "unknown"


class CaseGrader:
    def __init__(self, graders: Mapping[str, Grader], for_all_cases: bool, redactor: Redactor) -> None:
        self._graders = graders
        self._common = list(graders.values()) if for_all_cases else None
        self._redactor = redactor

    def mark(self, row: CaseRow, case: Case, answer: Answer) -> tuple[Result, Owner]:
        """Run the code graders. The result has no outcome while it needs a judge."""
        graders, problem = self._graders_of(case), answer.problem
        owner = row.trace_id, row.user_key, row.session_key
        try:
            own = None if problem else _own_trace(answer.record)
        except BadInput as error:
            problem = f"the target's trace cannot be read: {error}"
        if problem:
            marks = {grader.name: Mark("error", None, problem) for grader in graders}
            stored = {
                "error": True,
                "error_message": self._redactor.value(answer.record.get("error_message")),
            }
        else:
            stored = self._stored(answer.record, own)
            owner = owner[0], owner[1] or stored.get("user_id"), owner[2] or stored.get("session_id")
            trace = _answered(case, answer.record, own, for_judge=False)
            marks = {g.name: self._code_mark(g, trace) for g in graders if isinstance(g, CodeGrader)}
        outcome = overall_outcome(marks.values()) if len(marks) == len(graders) else None
        cost = answer.call.cost_usd if answer.call else None
        return Result(row.id, row.digest, row.category, outcome, marks, cost, stored), owner

    async def judge(self, judge: "Judge", case: Case, result: Result) -> Result:
        record = result.answer or {}
        trace = self._redactor.trace(_answered(case, record, _own_trace(record), for_judge=True))
        graders = [grader for grader in self._graders_of(case) if isinstance(grader, JudgeGrader)]
        judgements = await asyncio.gather(*(judge.grade(grader, trace) for grader in graders))
        for grader, judged in zip(graders, judgements, strict=True):
            samples = [grader.conclude([call]).verdict for call in judged.calls]
            votes = samples.count("pass"), samples.count("pass") + samples.count("fail")
            result.marks[grader.name] = Mark(
                judged.verdict,
                judged.score,
                judged.explanation,
                tuple(judged.calls),
                votes if votes[1] > 1 else None,
            )
        result.outcome = overall_outcome(result.marks.values())
        return result

    def _graders_of(self, case: Case) -> Sequence[Grader]:
        return self._common or [self._graders[name] for name in dict.fromkeys(case.get("graders") or ())]

    def _code_mark(self, grader: CodeGrader, trace: Trace) -> Mark:
        verdict = grader.grade(trace)
        explanation = (
            self._redactor.text(verdict.explanation) if grader.quotes_content else verdict.explanation
        )
        return Mark(verdict.verdict, verdict.score, explanation)

    def _stored(self, record: Record, own: Trace | None) -> Record:
        if own is None:
            return {"output": self._redactor.value(record["output"])}
        redacted = msgspec.to_builtins(self._redactor.trace(own))
        blank = msgspec.to_builtins(Trace(trace_id=own.trace_id, kind=own.kind))
        return {
            key: redacted[key] for key in blank if redacted[key] != blank[key] or key in ("output", *record)
        }


def _own_trace(record: Record) -> Trace | None:
    """None when the target gave only an output."""
    return (
        None if record.keys() <= _ONLY_OUTPUT else trace_from_record({**record, "trace_id": "", "id": "case"})
    )


def _answered(case: Case, record: Record, own: Trace | None, for_judge: bool) -> Trace:
    """The target's trace, with the case supplying whatever context it leaves out."""
    given = case_trace(case)
    if given.tool_calls and not for_judge:
        # They are what an earlier version did: context for a judge, but no evidence about this version.
        given.tool_calls, given.gaps = [], {"tool_calls": "the target did not report its tool calls"}
    given.output = record.get("output") if own is None else own.output
    if given.input is not None and not (given.messages and given.messages[-1].role == "user"):
        given.messages.append(Message("user", as_text(given.input)))
    if given.output is not None:
        given.messages.append(Message("assistant", as_text(given.output)))
    if own is None:
        return given

    borrowed = {key: getattr(given, key) for key in _CONTEXT if not getattr(own, key) and key not in record}
    return msgspec.structs.replace(
        own,
        trace_id=given.trace_id,
        expected=given.expected,
        attributes=given.attributes | own.attributes,
        gaps=(given.gaps if "tool_calls" in borrowed else {}) | own.gaps,
        **borrowed,
    )
