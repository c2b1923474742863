"""The trace that graders see in a run. What an earlier version did is no evidence about this one."""

from msgspec.structs import replace

from tracegrade.core.cases.model import Case, any_one_of, as_asked, case_trace, origin, right_answers
from tracegrade.core.grading.grader import Grader
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.runs.answers import TURN_UNREPORTED, AnswerRecord, reports_tool_calls
from tracegrade.core.runs.model import CaseResult
from tracegrade.core.traces.embedded_json import as_text
from tracegrade.core.traces.model import Message, Trace

_CONTEXT = ("input", "messages", "documents")


class CaseEvidence:
    """The target's trace, with the case's context where it has none, and what the run itself measured."""

    __slots__ = ("_case", "_had_tool_calls", "_other_answers", "_record", "_reported", "_trace")

    def __init__(
        self,
        case: Case,
        record: AnswerRecord,
        reported: Trace | None,
        result: CaseResult,
        redactor: Redactor | None = None,
    ) -> None:
        case = as_asked(case)
        self._case, self._record, self._reported = case, record, reported
        trace = case_trace(case)
        self._other_answers = right_answers(case)[1:]  # beside the trace's `expected`
        if redactor and self._other_answers:
            self._other_answers = redactor.value(self._other_answers)
        self._had_tool_calls, trace.tool_calls = bool(trace.tool_calls), []
        trace.output = record.get("output") if reported is None else reported.output
        if trace.input is not None and not (trace.messages and trace.messages[-1].role == "user"):
            trace.messages.append(Message("user", as_text(trace.input)))
        if trace.output is not None:
            trace.messages.append(Message("assistant", as_text(trace.output)))
        if reported is not None:
            context = (key for key in _CONTEXT if not getattr(reported, key) and key not in record)
            trace = replace(
                reported,
                trace_id=trace.trace_id,
                expected=trace.expected,
                attributes=trace.attributes | reported.attributes,
                **{key: getattr(trace, key) for key in context},
            )
        if trace.duration_ms is None:
            trace.duration_ms = result.latency_ms
        if result.cost_usd is not None:
            trace.cost_usd = result.cost_usd
        self._trace = redactor.trace(trace) if redactor else trace

    def for_grader(self, grader: Grader) -> list[Trace]:
        """One for each right answer. A judge with a rubric can be told of them all at once."""
        trace = self._with_gaps(grader) if grader.details else self._trace
        if not self._other_answers:
            return [trace]
        if grader.model:
            return [replace(trace, expected=any_one_of([trace.expected, *self._other_answers]))]
        return [trace, *(replace(trace, expected=each) for each in self._other_answers)]

    def _with_gaps(self, grader: Grader) -> Trace:
        """With a gap wherever the grader would take what was not reported for what did not happen."""
        trace = self._trace
        gaps = {name: why for name, why in trace.gaps.items() if why != TURN_UNREPORTED}
        # A judge is not shown an empty list, so it is misled only if the task is known to take tools.
        takes_tools = self._had_tool_calls or trace.tool_calls
        if not reports_tool_calls(self._record) and (takes_tools or not grader.is_judge):
            gaps["tool_calls"] = "the target did not report its tool calls"
        if not trace.documents and self._record.get("documents") is None and not grader.is_judge:
            gaps["documents"] = "the target did not report its documents"
        attributes = trace.attributes
        if origin(self._case) and str(grader.spec.get("of")).removeprefix("$.").startswith("attributes"):
            # Those of the original trace are context, but cannot be the thing that is graded.
            own = self._reported.attributes.keys() if self._reported else set()
            inherited = self._case.get("attributes") or {}
            attributes = {
                key: value for key, value in attributes.items() if key in own or key not in inherited
            }
        return replace(trace, gaps=gaps, attributes=attributes)
