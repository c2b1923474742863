"""End users' thumbs and scores: taken early or late, then counted and offered to harvest."""

import time
from collections.abc import Collection
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tracegrade.adapters.store.database import Executor, storable
from tracegrade.adapters.store.deltas import append_deltas
from tracegrade.adapters.store.feedback import (
    Feedback,
    claim_feedback,
    save_feedback,
    waiting_feedback,
    withdraw_verdicts,
)
from tracegrade.adapters.store.ledger import ledger_rows
from tracegrade.adapters.store.verdicts import insert_verdicts, verdicts_of
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.verdict import Outcome, Verdict
from tracegrade.core.pipeline.dimensions import Dimensions, segment_of, unnamed
from tracegrade.core.pipeline.effects import (
    FEEDBACK,
    FEEDBACK_VERSION,
    Deltas,
    KeptVerdict,
    SeriesAttribution,
)
from tracegrade.core.pipeline.parsed_trace import span_unit_id
from tracegrade.core.reading.records.fields import trace_identifier
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.schema import Fraction, Section
from tracegrade.core.traces.model import Trace
from tracegrade.features.monitoring.submissions import Receipt, read_submissions
from tracegrade.features.runtime import Runtime

GOOD_SCORE = 0.5
_BATCH = 1000

# The monitors that matched a trace, with their policy versions, and the units that they saw, by id.
_Watchers = dict[tuple[str, str], dict[str, Dimensions]]


class FeedbackSubmission(Section):
    trace_id: str
    thumbs: Literal["up", "down"] | None = None
    score: Fraction | None = None
    comment: str | None = Field(None, max_length=10_000)
    user_id: str | None = None
    session_id: str | None = None

    _check_trace_id = field_validator("trace_id")(trace_identifier)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.thumbs is None and self.score is None:
            raise ValueError('give `thumbs` ("up" or "down") or a `score` from 0 to 1')
        return self


def _read(item: dict[str, Any], redactor: Redactor) -> Feedback:
    if item.keys() - FeedbackSubmission.model_fields.keys():  # pydantic's message would quote the key
        raise BadInput(f"it has an unknown key; the keys are {', '.join(FeedbackSubmission.model_fields)}")
    sent = FeedbackSubmission.model_validate(item)
    score = float(sent.thumbs == "up") if sent.score is None else sent.score
    good = score >= GOOD_SCORE if sent.thumbs is None else sent.thumbs == "up"
    said = redactor.trace(
        Trace(trace_id=sent.trace_id, user_id=sent.user_id, session_id=sent.session_id, input=sent.comment)
    )
    return Feedback(sent.trace_id, said.user_id, said.session_id, good, score, storable(said.input or ""))


async def accept_feedback(runtime: Runtime, payload: bytes) -> Receipt:
    """Takes one JSON object, an array or JSON Lines. Raises BadInput if none of it can be used."""
    accepted, receipt = read_submissions(payload, "feedback", lambda item: _read(item, runtime.redactor))
    await save_feedback(runtime.db, accepted)
    trace_ids = [item.trace_id for item in accepted]
    for start in range(0, len(trace_ids), _BATCH):
        await _attach_known(runtime, trace_ids[start : start + _BATCH])
    return receipt


async def attach_feedback(runtime: Runtime) -> None:
    """The chore that picks up feedback which came before its trace."""
    last = ""
    while trace_ids := await waiting_feedback(runtime.db, last, _BATCH):
        await _attach_known(runtime, trace_ids)
        last = trace_ids[-1]


async def _attach_known(runtime: Runtime, trace_ids: Collection[str]) -> None:
    async with runtime.db.transaction() as tx:
        if batch := await claim_feedback(tx, trace_ids):
            await _attach(runtime, tx, batch)


async def _attach(runtime: Runtime, tx: Executor, batch: list[tuple[Feedback, bool]]) -> None:
    watchers = await _watchers(tx, [feedback.trace_id for feedback, _ in batch])
    monitors, deltas, verdicts = runtime.config.monitors, Deltas(), []
    for feedback, counted in batch:
        outcome: Outcome = "pass" if feedback.good else "fail"
        verdict = Verdict(verdict=outcome, score=feedback.score, explanation=feedback.comment)
        for (monitor, policy_version), units in watchers[feedback.trace_id].items():
            dimensions = units[min(units)]  # it counts once, however many of the trace's spans matched
            attribution = SeriesAttribution(
                monitor=monitor,
                grader=FEEDBACK,
                grader_version=FEEDBACK_VERSION,
                policy_version=policy_version,
                time=time.time(),  # the detector has long left the trace's own minute
                segment=segment_of(dimensions),
                dimensions=dimensions,
            )
            verdicts += [KeptVerdict(unit_id, attribution, verdict, 0.0) for unit_id in units]
            if not counted and monitor in monitors and monitors[monitor].feedback:
                tally = deltas.of(attribution).tally
                tally.seen += 1
                tally.sampled += 1
                tally.max_weight = 1.0
                deltas.post(attribution, verdict)
    await withdraw_verdicts(tx, FEEDBACK, [(kept.unit_id, kept.verdict.verdict) for kept in verdicts])
    await insert_verdicts(tx, verdicts)
    await append_deltas(tx, deltas)


async def _watchers(tx: Executor, trace_ids: list[str]) -> dict[str, _Watchers]:
    """By trace."""
    watchers: dict[str, _Watchers] = {trace_id: {} for trace_id in trace_ids}
    rows = await ledger_rows(tx, trace_ids)
    for trace_id, (_, row) in rows.items():
        for entry in row.entries:
            if entry.decision != "filtered":
                units = watchers[trace_id].setdefault((entry.monitor, entry.policy_version), {})
                units[span_unit_id(trace_id, entry.span_id)] = entry.dimensions
    # Samples outlive the ledger.
    for verdict in await verdicts_of(tx, watchers.keys() - rows.keys()):
        if verdict.origin == "live":
            dimensions = tuple(verdict.dimensions.items()) or unnamed(verdict.segment)
            watchers[verdict.unit_id][verdict.monitor, verdict.policy_version] = {verdict.unit_id: dimensions}
    return watchers
