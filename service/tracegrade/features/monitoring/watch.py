"""Feeds finished minutes to the detectors, and keeps their state and incidents."""

import logging
import math
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import msgspec
from prometheus_client import Counter

from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.buckets import SeriesKey
from tracegrade.adapters.store.checkpoints import pipeline_clock
from tracegrade.adapters.store.database import Database, Executor, timestamp
from tracegrade.adapters.store.deltas import newest_delta, unfolded_through
from tracegrade.adapters.store.incidents import (
    Incident,
    find_incidents,
    next_pending_cause,
    require_incident,
    save_incidents,
)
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
from tracegrade.core.config.monitor import MonitorConfig
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.meaning.names import TOPICS
from tracegrade.core.pipeline.effects import FEEDBACK, Deltas
from tracegrade.core.stats.tally import Tally
from tracegrade.features.calibration.judge_drift import accept_judge
from tracegrade.features.monitoring.causes import StoredEvidence
from tracegrade.features.monitoring.detection import SeriesWatch, by_minute
from tracegrade.features.monitoring.fold import fold_oldest
from tracegrade.features.monitoring.kinds import KINDS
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
_BACKLOG_SECONDS = 600  # a detector this far behind is reading history
_BACKLOG_PATIENCE = (
    900  # a backlog that has not shrunk for this long is the present, as far as anyone will know
)
_PENDING_SECONDS = 20  # of searching in one call of `find_causes`


class _SearchTime(msgspec.Struct):
    left: float  # seconds


async def watch(runtime: Runtime, search_seconds: float = math.inf) -> None:
    """Folds the deltas, and runs each configured series' detector up to its first unfinished minute.

    After `search_seconds` of looking for causes, the rest are left to `find_causes`, so that no alert waits.
    """
    db, config, searching = runtime.db, runtime.config, _SearchTime(search_seconds)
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
                await _catch_up(db, series, before, config.monitors[series.monitor], searching)
    held = {(one.monitor, one.grader) for one in await find_incidents(db, open_only=True) if one.in_backlog}
    for series, end in ends.items():
        if series[:2] in held:
            await _release(db, series, config.monitors[series.monitor], now, behind=now - end * 60)


async def find_causes(runtime: Runtime) -> None:
    """Runs the searches that `watch` had no time for."""
    deadline = time.monotonic() + _PENDING_SECONDS
    while time.monotonic() < deadline and (waiting := await next_pending_cause(runtime.db)):
        settings = runtime.config.monitors.get(waiting.monitor)
        series = SeriesKey(waiting.monitor, waiting.grader, waiting.grader_version)
        fields = settings.dimension_fields if settings else ()
        async with runtime.db.transaction() as tx, _locked(tx, *series[:2], fields) as state:
            firing = {incident.id: incident for incident in state.open.values()}
            incident = firing.get(waiting.id) or await require_incident(tx, waiting.id)
            await state.explain([incident], StoredEvidence(tx, series))
            await save_incidents(tx, [incident])


async def _catch_up(
    db: Database, series: SeriesKey, before: int, settings: MonitorConfig, searching: _SearchTime
) -> None:
    more = True
    while more:
        async with db.transaction() as tx, _locked(tx, *series[:2], settings.dimension_fields) as state:
            deltas = await take_unwatched(tx, series.monitor, series.grader, before, _BATCH)
            await _advance(tx, state, deltas, series.grader_version, settings.objective, searching)
        more = bool(deltas) and max(key.minute for key in deltas) < before - 1


async def _release(
    db: Database, series: SeriesKey, settings: MonitorConfig, now: float, behind: float
) -> None:
    """Lets the incidents found in a backlog page, once it has been read or has stopped shrinking."""
    async with db.transaction() as tx, _locked(tx, *series[:2], settings.dimension_fields) as state:
        if state.backlog is None or behind < state.backlog[1] - _BACKLOG_SECONDS:
            state.backlog = now, behind
        if behind <= _BACKLOG_SECONDS or now - state.backlog[0] >= _BACKLOG_PATIENCE:
            state.backlog = None
            for incident in state.open.values():
                incident.in_backlog = False
            await save_incidents(tx, state.open.values())


@asynccontextmanager
async def _locked(
    tx: Executor, monitor: str, grader: str, fields: Sequence[str]
) -> AsyncIterator[SeriesWatch]:
    """The state is read afresh under a row lock, so two leaders can only take turns."""
    saved = await lock_watch(tx, monitor, grader)
    state = msgspec.msgpack.decode(saved, type=SeriesWatch) if saved else SeriesWatch(monitor, grader)
    state.split_by(fields)
    yield state
    await save_watch(tx, monitor, grader, msgspec.msgpack.encode(state), state.summary())


async def _advance(
    tx: Executor,
    state: SeriesWatch,
    deltas: Deltas,
    configured: str,
    objective: float | None,
    searching: _SearchTime,
) -> None:
    changed = {incident.id: incident for incident in state.open.values()}
    if deltas and state.version and state.may_seed:  # a regrade may have come since the version went live
        state.seed(await seed_verdicts(tx, state.monitor, state.version))
    late_since = None
    for minute, versions in by_minute(deltas, state.fields).items():
        if minute < state.cursor:
            late = Tally.total(delta.tally for segments in versions.values() for delta in segments.values())
            LATE.labels(state.monitor).inc(late.verdicts)
            if minute < state.cursor - _LATEST_MINUTES:
                continue
            late_since = late_since or minute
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
                    incident.in_backlog = time.time() - incident.fired_at.timestamp() > _BACKLOG_SECONDS
                _log(incident)
    if not any(incident.in_backlog for incident in state.open.values()):
        state.backlog = None
    for incident in [incident for incident in changed.values() if state.needs_search(incident)]:
        if searching.left <= 0:
            incident.cause_pending = True
            continue
        series, began = SeriesKey(state.monitor, state.grader, incident.grader_version), time.monotonic()
        await state.explain([incident], StoredEvidence(tx, series, late_since))
        searching.left -= time.monotonic() - began
    await save_incidents(tx, changed.values())


def _log(incident: Incident) -> None:
    fields = {
        "incident": incident.id,
        "monitor": incident.monitor,
        "grader": incident.grader,
        "kind": incident.kind,
    }
    logger.info("alert resolved" if incident.resolved_at else "alert fired", extra=fields)


async def end_orphaned_incidents(runtime: Runtime) -> None:
    """Nothing watches a series that has left the configuration, so nothing else would end its incidents.

    Only the monitor role does this unasked: a command may have been given another configuration.
    """
    configured = {series[:2] for series in live_series(runtime.config, runtime.graders)}
    configured |= {(name, TOPICS) for name, monitor in runtime.config.monitors.items() if monitor.topics}
    firing = {(one.monitor, one.grader) for one in await find_incidents(runtime.db, open_only=True)}
    for monitor, grader in sorted(firing - configured):
        async with runtime.db.transaction() as tx:
            await _dismiss(tx, monitor, grader)


async def _dismiss(tx: Executor, monitor: str, grader: str) -> list[Incident]:
    now, resolution = time.time(), "no longer configured"
    async with _locked(tx, monitor, grader, ()) as state:
        ended = state.dismiss(now, resolution)
        await save_incidents(tx, ended)
    others = await find_incidents(tx, monitor, grader, open_only=True)  # those that no detector opened
    for incident in others:
        incident.resolved_at, incident.resolution = max(timestamp(now), incident.fired_at), resolution
    await save_incidents(tx, others)
    return ended + others


class AcceptedBaseline(msgspec.Struct):
    resolved: list[Incident]  # the incidents that it ended
    baseline: float | None = None  # the pass rate that is normal from now on


async def accept_baseline(
    runtime: Runtime, monitor: str, grader: str | None, actor: Actor, reason: str, kind: str | None = None
) -> AcceptedBaseline:
    """Takes the present rate as normal, and records who said so. `kind` limits that to one open incident.

    The incidents of a series that is no longer configured are dismissed.
    """
    acceptable = [name for name, each in KINDS.items() if each.can_be_accepted]
    known = [series[:2] for series in live_series(runtime.config, runtime.graders)]
    firing = [(one.monitor, one.grader) for one in await find_incidents(runtime.db, monitor, open_only=True)]
    meant = [pair for pair in known if pair[0] == monitor and grader in (None, pair[1])]
    meant = meant or sorted({pair for pair in firing if grader in (None, pair[1])})
    if len(meant) != 1:
        choices = ", ".join(f"`{' '.join(pair)}`" for pair in meant or known) or "none is configured"
        raise (BadInput if meant else NotFound)(f"name a monitor and one of its graders: {choices}")
    grader = meant[0][1]
    if meant[0] in known and kind not in (None, *acceptable):
        raise BadInput(f"the kinds of alert that can be accepted are {', '.join(acceptable)}")
    await watch(runtime)
    async with runtime.db.transaction() as tx:
        if meant[0] in known:
            accepted, detail = await _accept(tx, runtime.config.monitors[monitor], monitor, grader, kind)
        else:
            accepted, detail = AcceptedBaseline(await _dismiss(tx, monitor, grader)), {}
        ids = [incident.id for incident in accepted.resolved]
        await record_change(
            tx, actor, "baseline.accept", f"{monitor}/{grader}", reason=reason, incidents=ids, **detail
        )
    return accepted


async def _accept(
    tx: Executor, settings: MonitorConfig, monitor: str, grader: str, kind: str | None
) -> tuple[AcceptedBaseline, dict[str, object]]:
    """Also returns what the audit log should say."""
    async with _locked(tx, monitor, grader, settings.dimension_fields) as state:
        if kind and all(
            one.kind != kind for one in await find_incidents(tx, monitor, grader, open_only=True)
        ):
            raise BadInput(f"{monitor}/{grader} has no `{kind}` alert firing, so nothing was changed")
        if not state.version and not kind:
            raise BadInput(f"{monitor}/{grader} has no verdicts yet, so there is no rate to accept")
        was = state.detector.baseline_rate
        ended = [] if kind == "judge_drift" else state.accept_baseline(time.time(), kind)
        await save_incidents(tx, ended)
        if kind in (None, "judge_drift"):
            ended += await accept_judge(tx, grader)
        failing = state.detector.drift.usual_rate() if state.shifts.rated else None
    accepted = AcceptedBaseline(ended, None if failing is None else 1 - failing)
    return accepted, {"grader_version": state.version, "baseline_before": was}
