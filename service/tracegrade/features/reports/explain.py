"""Why a trace was or was not graded."""

from datetime import datetime
from itertools import groupby

from msgspec import Struct

from tracegrade.adapters.store.database import Executor, storable, timestamp
from tracegrade.adapters.store.dead_letters import dead_letter_of
from tracegrade.adapters.store.inbox import is_in_inbox
from tracegrade.adapters.store.jobs import pending_jobs
from tracegrade.adapters.store.ledger import graded_traces, ledger_rows
from tracegrade.adapters.store.open_traces import find_parts, streams_holding
from tracegrade.adapters.store.pauses import continued_at
from tracegrade.adapters.store.samples import units_of_trace
from tracegrade.adapters.store.sessions import TurnState, turn_states
from tracegrade.adapters.store.verdicts import StoredVerdict, verdicts_of
from tracegrade.core.errors import NotFound
from tracegrade.core.formats import moment
from tracegrade.core.grading.verdict import JudgeCall, Outcome
from tracegrade.core.pipeline.assembly import Closing
from tracegrade.core.pipeline.ledger import Decision, LedgerEntry
from tracegrade.core.pipeline.parsed_trace import span_unit_id
from tracegrade.features.reports.trace_ids import spellings

# Of a monitor's decisions on a trace's spans, the first of these stands for the trace.
_PRECEDENCE: list[Decision] = ["incomplete", "pending", "graded", "not_sampled", "filtered"]
_ARRIVED = "the trace {!r} has arrived and is still being assembled; ask again shortly"


class ExplainedVerdict(Struct):
    grader: str
    grader_version: str
    verdict: Outcome
    score: float | None
    explanation: str
    unit_id: str
    origin: str = "live"
    judge_model: str | None = None
    calls: list[JudgeCall] = []
    disagreement: bool = False
    value: float | None = None
    label: str | None = None


class MonitorDecision(Struct):
    monitor: str
    decision: Decision
    probability: float | None
    policy_version: str
    reason: str
    verdicts: list[ExplainedVerdict]
    other_verdicts: list[ExplainedVerdict]  # shadow and regraded


class Explanation(Struct):
    trace_id: str
    time: datetime
    closed: Closing | None  # None once the ledger row has expired
    spans: int | None
    kept_units: list[str]
    monitors: list[MonitorDecision]
    continued_at: datetime | None = None  # it went on then, after its verdicts: they are of a part


async def explain(db: Executor, trace_id: str) -> Explanation:
    candidates = await spellings(db, trace_id)
    given, trace_id = storable(trace_id.strip()), candidates[0]
    rows = await ledger_rows(db, [trace_id])
    # A row without LLM work gives way to the rest of its trace.
    provisional = trace_id in rows and not await graded_traces(db, [trace_id])
    if provisional and (reason := await _still_open(db, given, candidates)):
        raise NotFound(reason)
    turns = await turn_states(db, trace_id)
    kept = await units_of_trace(db, trace_id)
    units = [*kept, *(turn.unit_id for turn in turns.values() if turn.unit_id)]
    # Jobs first: one that finishes in between then shows as pending, never as lost.
    waiting = {
        (job.unit_id, p.monitor)
        for job in await pending_jobs(db, units)
        for p in job.attributions
        if p.origin == "live"
    }
    stored = await verdicts_of(db, units)
    if trace_id in rows:
        time, row = rows[trace_id]
        closed, spans, entries = row.closed, row.spans, row.entries
    elif stored:
        time, closed, spans = stored[0].time, None, None
        policies = {verdict.monitor: verdict.policy_version for verdict in stored}
        entries = [LedgerEntry(monitor, version, "graded") for monitor, version in policies.items()]
    else:
        raise NotFound(await _still_open(db, given, candidates) or await _why_absent(db, given, candidates))
    monitors = [
        _decision(
            trace_id, list(own), turns.get(monitor), [v for v in stored if v.monitor == monitor], waiting
        )
        for monitor, own in groupby(entries, key=lambda entry: entry.monitor)
    ]
    return Explanation(trace_id, time, closed, spans, kept, monitors, await continued_at(db, trace_id))


async def _still_open(db: Executor, given: str, candidates: list[str]) -> str | None:
    for trace_id in candidates:
        if parts := await find_parts(db, [trace_id]):
            spans, latest = sum(part.spans for part in parts), timestamp(max(part.time for part in parts))
            return (
                f"the trace {given!r} is still being assembled: it has {spans} or more spans, one as late as "
                f"{moment(latest, seconds=True)}, and is graded when its run has ended"
            )
        if (await streams_holding(db, [trace_id]))[trace_id]:
            return _ARRIVED.format(given)
    return None


async def _why_absent(db: Executor, given: str, candidates: list[str]) -> str:
    for trace_id in candidates:
        if await is_in_inbox(db, trace_id):
            return _ARRIVED.format(given)
        if letter := await dead_letter_of(db, trace_id):
            when = moment(letter.stored_at, seconds=True)
            return f"the trace {given!r} was rejected at {when} ({letter.position}): {letter.reason}"
    return (
        f"no record of the trace {given!r}: if that is its whole id, it has not arrived, "
        "is not yet read from Kafka, "
        "or is older than retention.ledger (a 24th of that, if it held no LLM work or no monitor existed)"
    )


def _decision(
    trace_id: str,
    entries: list[LedgerEntry],
    turn: TurnState | None,
    stored: list[StoredVerdict],
    waiting: set[tuple[str, str]],
) -> MonitorDecision:
    verdicts = {}
    for entry in entries:
        unit_id = span_unit_id(trace_id, entry.span_id)
        if entry.decision == "pending":
            _settle(entry, turn, (turn.unit_id if turn else unit_id, entry.monitor) in waiting)
        for v in entry.verdicts:
            if v.verdict is not None:
                why = v.explanation or entry.reason
                verdicts[unit_id, v.grader] = ExplainedVerdict(
                    v.grader, v.grader_version, v.verdict, v.score, why, unit_id, value=v.value, label=v.label
                )
    explained = [
        ExplainedVerdict(*(getattr(v, name) for name in ExplainedVerdict.__struct_fields__)) for v in stored
    ]
    verdicts |= {(v.unit_id, v.grader): v for v in explained if v.origin == "live"}
    lead = min(entries, key=lambda entry: _PRECEDENCE.index(entry.decision))
    return MonitorDecision(
        lead.monitor,
        lead.decision,
        lead.probability,
        lead.policy_version,
        lead.reason,
        list(verdicts.values()),
        [v for v in explained if v.origin != "live"],
    )


def _settle(entry: LedgerEntry, turn: TurnState | None, waiting: bool) -> None:
    """Bring a pending entry up to date: it was written before the judge answered, or the session ended."""
    if turn and turn.unit_id is None:
        entry.reason = "its session has not ended"
        return
    if turn:
        entry.probability = turn.probability
    if turn and not turn.sampled:
        entry.decision = "not_sampled"
    elif turn and turn.incomplete:
        entry.decision, entry.reason = "incomplete", "a turn of its session is incomplete"
    elif waiting:
        entry.reason = "waiting for the judge"
    else:
        entry.decision = "graded"
