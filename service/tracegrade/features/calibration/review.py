"""The review queue: a random sample of a judge's verdicts, and the ones that it was unsure of."""

from datetime import datetime
from math import ceil

from msgspec import Struct

from tracegrade.adapters.store import review as store
from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.buckets import SeriesKey
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import Grader, JudgeGrader
from tracegrade.core.traces.model import Trace
from tracegrade.features.calibration.labels import choose_grader
from tracegrade.features.runtime import Runtime

MAX_DRAW = 10_000

_SHARE_OF_FAILS = 0.3
_DOUBTFUL_PER_DRAWN = 0.2


class Draw(Struct):
    random: int = 0
    doubtful: int = 0


class ReviewItem(Struct):
    """It leaves out the judge's verdict, which would sway the reviewer."""

    unit_id: str
    grader: str
    monitor: str
    reason: str
    probability: float | None  # of being drawn; None unless the reason is `random`
    trace: Trace


def judged_series(runtime: Runtime, grader: Grader, monitor: str | None) -> list[SeriesKey]:
    """Where the grader is a live judge. A code grader's kept samples are no random sample of the traffic."""
    return [
        SeriesKey(name, grader.name, grader.version)
        for name, settings in runtime.config.monitors.items()
        if monitor in (None, name) and grader.name in settings.graders and isinstance(grader, JudgeGrader)
    ]


async def draw_for_review(
    runtime: Runtime, name: str | None, count: int, since: datetime, actor: str, monitor: str | None = None
) -> Draw:
    """Queues `count` more units at random for each of the judge's monitors."""
    grader, draw = choose_grader(runtime, name), Draw()
    if not (all_series := judged_series(runtime, grader, monitor)):
        where = f"monitor {monitor!r}" if monitor else "any monitor"
        raise BadInput(f"{grader.name} is not a live judge of {where}, so there are no verdicts to draw from")
    async with runtime.db.transaction() as tx:
        await store.lock_queue(tx)
        for series in all_series:
            left = await store.undrawn_counts(tx, series, since)
            fails = min(max(ceil(count * _SHARE_OF_FAILS), count - left.get("pass", 0)), left.get("fail", 0))
            for verdict, size in ("fail", fails), ("pass", count - fails):
                if size:
                    draw.random += await store.draw_at_random(tx, series, since, verdict, size)
            draw.doubtful += await store.queue_doubtful(tx, series, since, ceil(count * _DOUBTFUL_PER_DRAWN))
        await record_change(tx, actor, "review.draw", grader.name, random=draw.random, doubtful=draw.doubtful)
    return draw


async def review_queue(runtime: Runtime, name: str | None, limit: int, offset: int = 0) -> list[ReviewItem]:
    """What awaits a label, shuffled once and for all."""
    grader = choose_grader(runtime, name)
    queued = await store.awaiting_review(runtime.db, grader.name, grader.version, limit, offset)
    traces = await load_samples(runtime.db, [item.unit_id for item in queued])
    return [
        ReviewItem(
            item.unit_id, grader.name, item.monitor, item.reason, item.probability, traces[item.unit_id]
        )
        for item in queued
        if item.unit_id in traces
    ]
