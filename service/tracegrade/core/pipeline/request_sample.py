"""Draws the sample of requests from which a monitor's topics are learned."""

from tracegrade.core.cases.similarity import request_text
from tracegrade.core.meaning.requests import Request
from tracegrade.core.meaning.terms import clip
from tracegrade.core.pipeline.keeping import Pace
from tracegrade.core.pipeline.outcome import GradedUnit, TraceOutcome
from tracegrade.core.pipeline.parsed_trace import ParsedTrace, span_unit_id
from tracegrade.core.pipeline.sampling import draw
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.model import Trace

_PER_MINUTE, _BURST_MINUTES = 30, 300


class RequestSampler:
    def __init__(self, monitor: str, redactor: Redactor) -> None:
        self._monitor = monitor
        self._redactor = redactor
        self._pace = Pace(_PER_MINUTE, _BURST_MINUTES)

    def offer(
        self, parsed: ParsedTrace, span_id: str | None, graded: GradedUnit | None, outcome: TraceOutcome
    ) -> None:
        chance = self._pace.chance(parsed.time)
        if parsed.keep_draw(span_id) >= chance:
            return
        unit, trace = parsed.whole(span_id), parsed.trace
        asked = Trace(
            trace_id=trace.trace_id,
            user_id=unit.user_id or trace.user_id,
            session_id=unit.session_id or trace.session_id,
            input=unit.input,
            messages=[message for message in unit.messages if message.role == "user"],
        )
        if not asked.input and not asked.messages:
            return
        redacted, unit_id = self._redactor.trace(asked, parsed.known), span_unit_id(trace.trace_id, span_id)
        outcome.requests.append(
            Request(
                monitor=self._monitor,
                unit_id=unit_id,
                trace_id=trace.trace_id,
                time=parsed.time,
                user_key=redacted.user_id,
                session_key=redacted.session_id,
                text=clip(request_text(redacted)),
                weight=1 / (chance * trace.upstream_probability),
                draw=draw(f"topics/{unit_id}"),
                passed={
                    count.attribution.grader: count.verdict.verdict == "pass"
                    for count in (graded.counts() if graded else ())
                    if count.verdict and count.verdict.verdict in ("pass", "fail")
                    if count.attribution.origin == "live" and count.attribution.rated
                },
            )
        )
