"""Closes the sessions that have gone idle, and queues the sampled ones for grading."""

import asyncio
import time
from collections.abc import Sequence

from tracegrade.adapters.store.checkpoints import pipeline_clock
from tracegrade.adapters.store.commit import write_effects
from tracegrade.adapters.store.samples import load_samples
from tracegrade.adapters.store.sessions import close_turns, due_sessions, lock_open_turns, rewrite_turns
from tracegrade.adapters.store.versions import register_versions
from tracegrade.core.pipeline.backlog import HISTORY_AGE
from tracegrade.core.pipeline.outcome import Effects
from tracegrade.core.pipeline.policy import Policy
from tracegrade.core.pipeline.sessions import MAX_TURNS, add_episode, episodes_by_session, redacted_together
from tracegrade.features.runtime import Runtime

_BATCH = 50


async def close_sessions(runtime: Runtime) -> None:
    for name, monitor in runtime.config.monitors.items():
        if monitor.scope == "session":
            if not (clock := await pipeline_clock(runtime.db)):
                return  # no consumer is reading, so later turns may be waiting in the log
            due = await due_sessions(runtime.db, name, monitor.session_idle, clock, limit=400 * _BATCH)
            await close_episodes(runtime, name, due, clock, finish=False)


async def close_episodes(
    runtime: Runtime, monitor: str, session_keys: Sequence[str], clock: float, *, finish: bool
) -> None:
    graders = runtime.graders
    policy = Policy(monitor, runtime.config.monitors[monitor], graders)
    if session_keys:
        await register_versions(runtime.db, graders)
    for start in range(0, len(session_keys), _BATCH):
        async with runtime.db.transaction() as tx:
            turns = await lock_open_turns(tx, monitor, session_keys[start : start + _BATCH])
            episodes = list(episodes_by_session(turns, policy.config.session_idle, clock, finish=finish))
            kept = await load_samples(
                tx,
                [
                    turn.trace_id
                    for e in episodes
                    if e.sampled and len(e.turns) <= MAX_TURNS
                    for turn in e.turns
                ],
            )
            changed = await asyncio.to_thread(redacted_together, episodes, kept, runtime.redactor)
            await rewrite_turns(tx, changed)
            kept |= changed
            effects = Effects()
            await close_turns(tx, monitor, [(e, add_episode(effects, e, policy, kept)) for e in episodes])
            for job in effects.jobs:
                for attribution in job.attributions:
                    attribution.backlog = (
                        bool(policy.judges) and not finish and clock < time.time() - HISTORY_AGE
                    )
            await write_effects(tx, effects, runtime.config.event_sinks)
