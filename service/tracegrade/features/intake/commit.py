"""Stores a batch of outcomes inside the caller's transaction, each trace's effects once."""

import contextlib
from collections.abc import Sequence

from msgspec import Struct

from tracegrade.adapters.store.commit import write_effects
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.ledger import enter
from tracegrade.adapters.store.sessions import insert_turns
from tracegrade.core.config.events import SinkName
from tracegrade.core.pipeline.ledger import DatedRow, LedgerRow
from tracegrade.core.pipeline.outcome import Effects, TraceOutcome
from tracegrade.core.pipeline.patience import Rootless


class Written(Struct):
    new: list[TraceOutcome]
    repeated: list[TraceOutcome]


async def write_outcomes(
    tx: Executor, outcomes: Sequence[TraceOutcome], sinks: Sequence[SinkName]
) -> Written:
    """Only traces that are new to the ledger have any effect."""
    by_id = _one_for_each_trace(outcomes)
    for trace_id in await enter(tx, *_ledger_rows(by_id)):
        del by_id[trace_id]
    new = list(by_id.values())
    await _add_to_sessions(tx, by_id)
    if sinks:
        for outcome in new:
            outcome.name_subjects()
    await write_effects(tx, Effects.of(new), sinks)
    return Written(new, [each for each in outcomes if by_id.get(each.assembly.trace_id) is not each])


def _one_for_each_trace(outcomes: Sequence[TraceOutcome]) -> dict[str, TraceOutcome]:
    """The first stands, unless it holds no LLM work and a later one does."""
    by_id: dict[str, TraceOutcome] = {}
    for outcome in outcomes:
        earlier = by_id.setdefault(outcome.assembly.trace_id, outcome)
        if earlier is not outcome and earlier.provisional and not outcome.provisional:
            by_id[outcome.assembly.trace_id] = outcome
    return by_id


def _ledger_rows(by_id: dict[str, TraceOutcome]) -> tuple[dict[str, DatedRow], dict[str, DatedRow]]:
    """Those of traces with LLM work, and those of traces without."""
    with_llm_work: dict[str, DatedRow] = {}
    without: dict[str, DatedRow] = {}
    for trace_id, outcome in by_id.items():
        trace = outcome.assembly
        row = LedgerRow(trace.closed, len(trace.fragments), outcome.entries)
        if trace.closed == "rootless" and not outcome.provisional:
            row.rootless = Rootless.of(trace)
        (without if outcome.provisional else with_llm_work)[trace_id] = DatedRow(trace.time, row)
    return with_llm_work, without


async def _add_to_sessions(tx: Executor, by_id: dict[str, TraceOutcome]) -> None:
    """A turn's content is kept only if its session is sampled, which an earlier turn may have decided."""
    turns = [turn for outcome in by_id.values() for turn in outcome.turns]
    if not turns:
        return
    sampled = await insert_turns(tx, turns)
    for turn in turns:
        parsed = by_id[turn.trace_id].parsed
        if parsed and not turn.incomplete and (turn.monitor, turn.session_key) in sampled:
            with contextlib.suppress(Exception):  # then its session is `unknown`, and nothing stalls
                parsed.keep()
