"""Feeds finished minutes to the detectors, and keeps their state and incidents."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from prometheus_client import Counter

from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.buckets import SeriesKey
from tracegrade.adapters.store.checkpoints import pipeline_clock
from tracegrade.adapters.store.database import Database, Executor, timestamp
from tracegrade.adapters.store.deltas import newest_delta, unfolded_through
from tracegrade.adapters.store.incidents import Incident, example_traces, save_incidents
from tracegrade.adapters.store.jobs import unfinished_since
from tracegrade.adapters.store.watches import (
    earlier_verdicts,
    lock_watch,
    oldest_unwatched,
    save_watch,
    seed_verdicts,
    take_unwatched,
)
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.pipeline.effects import FEEDBACK, Deltas
from tracegrade.core.stats.tally import Tally
from tracegrade.features.calibration.judge_drift import accept_judge
from tracegrade.features.monitoring.detection import EXAMPLES, SeriesWatch, by_minute, example_outcomes
from tracegrade.features.monitoring.fold import fold_oldest
from tracegrade.features.monitoring.rates import live_series
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

LATE = Counter(
    "tracegrade_late_verdicts",
    "Verdicts that reached the detector after it had left their minute.",
    ["monitor"],
)

_BATCH = 500
_LATEST_MINUTES = 60  # verdicts that come later than this are history, and say nothing of the present


async def watch(runtime: Runtime) -> None:
    """Folds the deltas, and runs each configured series' detector up to its first unfinished minute."""
    db, config = runtime.db, runtime.config
    configured = live_series(config, runtime.graders)
    # In this order: whatever the clock has passed is by then a job or a delta, and a finished job a delta.
    clock, now = await pipeline_clock(db), time.time()
    unfinished = await unfinished_since(db)
    newest = await newest_delta(db)
    # With no consumer running, nothing more is coming for the present minute either.
    closed = now + 60 if clock is None else clock
    ends = {}
    for series in configured:
        limit = now if series.grader == FEEDBACK and clock is not None else closed
        ends[series] = int(min(limit, unfinished.get(series.grader_version, limit)) // 60)
    # Deltas that come meanwhile wait for the next call, and the detectors run after each bounded fold.
    folding = True
    while folding:
        if newest is not None:
            await fold_oldest(db)
        folding, unfolded = await unfolded_through(db, newest)
        waiting = await oldest_unwatched(db)
        for series, end in ends.items():
            before = end if unfolded is None else min(end, unfolded)
            if waiting.get(series[:2], before) < before:
                await _catch_up(db, series, before, config.monitors[series.monitor].objective)


async def _catch_up(db: Database, series: SeriesKey, before: int, objective: float | None) -> None:
    more = True
    while more:
        async with db.transaction() as tx, _locked(tx, series.monitor, series.grader) as state:
            deltas = await take_unwatched(tx, series.monitor, series.grader, before, _BATCH)
            await _advance(tx, state, deltas, series.grader_version, objective)
        more = bool(deltas) and max(key.minute for key in deltas) < before - 1


@asynccontextmanager
async def _locked(tx: Executor, monitor: str, grader: str) -> AsyncIterator[SeriesWatch]:
    """The state is read afresh under a row lock, so two leaders can only take turns."""
    saved = await lock_watch(tx, monitor, grader)
    state = msgspec.msgpack.decode(saved, type=SeriesWatch) if saved else SeriesWatch(monitor, grader)
    yield state
    await save_watch(tx, monitor, grader, msgspec.msgpack.encode(state), state.summary())


async def _advance(
    tx: Executor, state: SeriesWatch, deltas: Deltas, configured: str, objective: float | None
) -> None:
    changed = {incident.id: incident for incident in state.open.values()}
    if deltas and state.version and state.may_seed:  # a regrade may have come since the version went live
        state.seed(await seed_verdicts(tx, state.monitor, state.version))
    late_since = None
    for minute, versions in by_minute(deltas).items():
        if minute < state.cursor:
            late = Tally.total(delta.tally for segments in versions.values() for delta in segments.values())
            LATE.labels(state.monitor).inc(late.verdicts)
            if minute < state.cursor - _LATEST_MINUTES:
                continue
            late_since = late_since or timestamp(minute * 60)
        for version in sorted(
            versions, key=lambda version: (version != state.version, version == configured)
        ):
            if state.should_follow(version, minute, configured):
                series = SeriesKey(state.monitor, state.grader, version)
                seeds = await seed_verdicts(tx, state.monitor, version)
                state.follow(version, Deltas(seeds | await earlier_verdicts(tx, series, minute)))
            if version != state.version:
                continue
            for incident in state.take(minute, versions[version], objective):
                changed[incident.id] = incident
                if incident.resolved_at is None:
                    since = min(incident.started_at, late_since or incident.started_at)
                    incident.trace_ids = await example_traces(
                        tx, incident, example_outcomes(incident), since, EXAMPLES
                    )
                _log(incident)
    await save_incidents(tx, changed.values())


def _log(incident: Incident) -> None:
    fields = {
        "incident": incident.id,
        "monitor": incident.monitor,
        "grader": incident.grader,
        "kind": incident.kind,
    }
    logger.info("alert resolved" if incident.resolved_at else "alert fired", extra=fields)


class AcceptedBaseline(msgspec.Struct):
    resolved: list[Incident]  # the incidents that it ended


async def accept_baseline(
    runtime: Runtime, monitor: str, grader: str | None, actor: Actor, reason: str
) -> AcceptedBaseline:
    """Takes the present rate as normal, and records who said so."""
    known = [series[:2] for series in live_series(runtime.config, runtime.graders)]
    meant = [pair for pair in known if pair[0] == monitor and grader in (None, pair[1])]
    if len(meant) != 1:
        choices = ", ".join(f"`{' '.join(pair)}`" for pair in meant or known) or "none is configured"
        raise (BadInput if meant else NotFound)(f"name a monitor and one of its graders: {choices}")
    grader = meant[0][1]
    await watch(runtime)
    async with runtime.db.transaction() as tx, _locked(tx, monitor, grader) as state:
        if not state.version:
            raise BadInput(f"{monitor}/{grader} has no verdicts yet, so there is no rate to accept")
        was = state.detector.baseline_rate
        ended = state.accept_baseline(time.time())
        await save_incidents(tx, ended)
        ended += await accept_judge(tx, grader)
        await record_change(
            tx,
            actor,
            "baseline.accept",
            f"{monitor}/{grader}",
            reason=reason,
            grader_version=state.version,
            baseline_before=was,
            incidents=[incident.id for incident in ended],
        )
    return AcceptedBaseline(ended)
