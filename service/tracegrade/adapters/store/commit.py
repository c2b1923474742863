"""Writes a batch of outcomes inside the caller's transaction."""

import contextlib
from collections.abc import Iterable, Sequence

from msgspec import Struct

from tracegrade.adapters.store.database import Executor, insert_rows, storable, to_json
from tracegrade.adapters.store.deltas import append_deltas
from tracegrade.adapters.store.jobs import insert_jobs
from tracegrade.adapters.store.ledger import enter
from tracegrade.adapters.store.outbox import append_events
from tracegrade.adapters.store.samples import insert_samples
from tracegrade.adapters.store.sessions import insert_turns
from tracegrade.adapters.store.verdicts import insert_verdicts
from tracegrade.core.config.events import SinkName
from tracegrade.core.pipeline.outcome import Effects, TraceOutcome
from tracegrade.core.pipeline.policy import Policy


class Written(Struct):
    new: list[TraceOutcome]
    repeated: list[TraceOutcome]


async def write_outcomes(
    tx: Executor, outcomes: Sequence[TraceOutcome], sinks: Sequence[SinkName]
) -> Written:
    """Only traces that are new to the ledger have any effect."""
    first: dict[str, TraceOutcome] = {}
    for outcome in outcomes:
        earlier = first.setdefault(outcome.assembly.trace_id, outcome)
        if earlier is not outcome and earlier.provisional and not outcome.provisional:
            first[outcome.assembly.trace_id] = outcome
    for trace_id in await enter(tx, list(first.values())):
        del first[trace_id]
    new = list(first.values())

    if turns := [turn for outcome in new for turn in outcome.turns]:
        sampled = await insert_turns(tx, turns)
        for turn in turns:
            reading = first[turn.trace_id].reading
            if reading and not turn.incomplete and (turn.monitor, turn.session_key) in sampled:
                with contextlib.suppress(Exception):  # then its session is `unknown`, and nothing stalls
                    reading.keep()
    if sinks:
        for outcome in new:
            outcome.name_subjects()
    await write_effects(tx, Effects.of(new), sinks)
    return Written(
        new, [outcome for outcome in outcomes if first.get(outcome.assembly.trace_id) is not outcome]
    )


async def write_effects(tx: Executor, effects: Effects, sinks: Sequence[SinkName]) -> None:
    if effects.samples:
        await insert_samples(tx, effects.samples)
        await insert_verdicts(tx, effects.verdicts)
        await insert_jobs(tx, effects.jobs)
    await append_deltas(tx, effects.deltas)
    await append_events(tx, sinks, effects.events)


async def register_policies(db: Executor, policies: Iterable[Policy]) -> None:
    columns = {"version": "text", "monitor": "text", "spec": "json"}
    rows = ((policy.version, policy.monitor, to_json(policy.spec)) for policy in policies)
    await insert_rows(db, "policies", columns, rows, "ON CONFLICT DO NOTHING")


async def record_gaps(db: Executor, gaps: Iterable[tuple[str, str]]) -> None:
    rows = sorted({(storable(service[:200]), reason[:1000]) for service, reason in gaps})
    tail = "ON CONFLICT (service, reason) DO UPDATE SET last_seen = now()"
    await insert_rows(db, "gaps", {"service": "text", "reason": "text"}, rows, tail)
