"""Writes what a batch of traces leads to, inside the caller's transaction."""

from collections.abc import Iterable, Sequence

from tracegrade.adapters.store.database import Executor, insert_rows, storable, to_json
from tracegrade.adapters.store.deltas import append_deltas
from tracegrade.adapters.store.jobs import insert_jobs
from tracegrade.adapters.store.outbox import append_events
from tracegrade.adapters.store.samples import insert_samples
from tracegrade.adapters.store.topics import insert_requests
from tracegrade.adapters.store.verdicts import insert_verdicts
from tracegrade.core.config.events import SinkName
from tracegrade.core.pipeline.outcome import Effects
from tracegrade.core.pipeline.policy import Policy


async def write_effects(tx: Executor, effects: Effects, sinks: Sequence[SinkName]) -> None:
    if effects.samples:
        await insert_samples(tx, effects.samples)
        await insert_verdicts(tx, effects.verdicts)
        await insert_jobs(tx, effects.jobs)
    await insert_requests(tx, effects.requests)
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
