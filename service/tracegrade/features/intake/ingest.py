"""Files through the pipeline and into the database."""

import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from tracegrade.adapters.store.budget import refused_jobs
from tracegrade.adapters.store.jobs import database_time
from tracegrade.core.traces.model import Rejection
from tracegrade.features.datasets.harvest import harvest
from tracegrade.features.events.sender import deliver_waiting
from tracegrade.features.intake.recorder import Recorder
from tracegrade.features.intake.replay import OnRejection, assemble_files
from tracegrade.features.intake.sessions import close_episodes
from tracegrade.features.judging.worker import finish_jobs
from tracegrade.features.meaning.notices import catch_up_on_topics
from tracegrade.features.monitoring.feedback import attach_feedback
from tracegrade.features.monitoring.watch import watch
from tracegrade.features.runtime import Runtime


class Ingested(Struct):
    traces: int = 0
    duplicates: int = 0
    rejected: int = 0
    over_budget: int = 0  # judge verdicts that are errors because the budget was spent
    thinned: bool = False  # the budget made judges sample less than is configured


async def ingest(
    runtime: Runtime, paths: Iterable[Path], on_rejection: OnRejection, *, own_time: bool
) -> Ingested:
    """Returns when the traces' verdicts are stored, watched and harvested."""
    started, ingested = await database_time(runtime.db), Ingested()
    refused_before = await refused_jobs(runtime.db)
    rejections: list[Rejection] = []
    sessions: defaultdict[str, set[str]] = defaultdict(set)

    def reject(rejection: Rejection) -> None:
        ingested.rejected += 1
        rejections.append(rejection)
        on_rejection(rejection)

    recorder = Recorder(
        runtime,
        paces_backlog=False,
        keep_every_failure=True,
        own_time_until=time.time() if own_time else None,
    )
    pipeline = await recorder.pipeline()
    for batch in pipeline.evaluate(assemble_files(paths, runtime.config, reject)):
        new, repeated = await recorder.record([batch], rejections)
        rejections.clear()
        ingested.thinned |= bool(new) and any(
            m.budget_factor < 1 for m in pipeline.monitors if m.policy.judges
        )
        ingested.traces += new
        ingested.duplicates += repeated
        for outcome in batch:
            for turn in outcome.turns:
                sessions[turn.monitor].add(turn.session_key)
        await recorder.pipeline()  # follows the budget
    await recorder.record([], rejections)
    await recorder.report_gaps()
    for monitor, keys in sessions.items():
        await close_episodes(runtime, monitor, sorted(keys), time.time(), finish=True)
    await finish_jobs(runtime, started)
    ingested.over_budget = await refused_jobs(runtime.db) - refused_before
    await attach_feedback(runtime)
    await watch(runtime)
    await catch_up_on_topics(runtime)
    await harvest(runtime)
    await deliver_waiting(runtime)
    return ingested
