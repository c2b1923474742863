"""The review queue: a random sample of a judge's verdicts, and the ones that it was unsure of."""

from math import ceil

from msgspec import Struct

from tracegrade.adapters.store import review as store
from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.buckets import SeriesKey
from tracegrade.adapters.store.labels import Label, list_labels
from tracegrade.adapters.store.samples import load_samples
from tracegrade.adapters.store.verdicts import StoredVerdict, verdicts_of
from tracegrade.core.actor import Actor
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import Grader
from tracegrade.core.traces.model import Trace
from tracegrade.core.window import Window, start_of
from tracegrade.features.calibration.labels import choose_grader
from tracegrade.features.runtime import Runtime

MAX_DRAW = 10_000

_SHARE_OF_FAILS = 0.3
_DOUBTFUL_PER_DRAWN = 0.2
_ONE_FOR_TWO_IN = 10
_HOLD_SECONDS = 1800


class Draw(Struct):
    """How many samples joined the queue."""

    random: int = 0
    doubtful: int = 0  # the judge's repeated samples disagreed, or it said `unknown`


class ReviewItem(Struct):
    """It leaves out the judge's verdict, which would sway the reviewer."""

    unit_id: str
    grader: str
    monitor: str
    reason: str
    probability: float | None  # of being drawn; None unless the reason is `random`
    trace: Trace


class JudgeQueue(Struct):
    grader: str
    rubric: str
    live: bool  # in some monitor, so that there are verdicts to draw from
    shadows: list[str]  # the live graders that it runs beside, whose labels it is compared with
    waiting: int


class ReviewStep(Struct):
    """The next sample to label, and how the one before it went."""

    item: ReviewItem | None
    queue: JudgeQueue
    label: Label | None  # the reviewer's own, on the sample before
    verdict: StoredVerdict | None  # the judge's on that sample, which can no longer sway the label


def judged_series(config: Config, grader: Grader, monitor: str | None) -> list[SeriesKey]:
    """Where the grader is a live judge. A code grader's kept samples are no random sample of the traffic."""
    return [
        SeriesKey(name, grader.name, grader.version)
        for name, settings in config.monitors.items()
        if monitor in (None, name) and grader.name in settings.graders and grader.is_judge and grader.rated
    ]


def shadowed_by(config: Config, name: str) -> list[str]:
    return sorted({monitor.shadow[name] for monitor in config.monitors.values() if name in monitor.shadow})


async def draw_for_review(
    runtime: Runtime,
    name: str | None,
    count: int,
    window: Window | None,
    actor: Actor,
    monitor: str | None = None,
) -> Draw:
    """Queues `count` more units at random for each of the judge's monitors."""
    grader, since, draw = choose_grader(runtime, name), start_of(window), Draw()
    if not grader.rated:
        raise BadInput(
            f"{grader.name} neither passes nor fails, so there is nothing to review; give it `failing`"
        )
    if not (all_series := judged_series(runtime.config, grader, monitor)):
        where = f"monitor {monitor!r}" if monitor else "any monitor"
        instead = "".join(
            f"; it is compared with the labels of {live}" for live in shadowed_by(runtime.config, grader.name)
        )
        raise BadInput(
            f"{grader.name} is not a live judge of {where}, so there are no verdicts to draw from{instead}"
        )
    async with runtime.db.transaction() as tx:
        await store.lock_queue(tx)
        for series in all_series:
            left = await store.undrawn_counts(tx, series, since)
            # The usual share of fails, or more if passes run short, but no more than there are.
            fails = min(max(ceil(count * _SHARE_OF_FAILS), count - left.get("pass", 0)), left.get("fail", 0))
            for verdict, size in ("fail", fails), ("pass", count - fails):
                if size:
                    draw.random += await store.draw_at_random(tx, series, since, verdict, size)
            draw.doubtful += await store.queue_doubtful(tx, series, since, ceil(count * _DOUBTFUL_PER_DRAWN))
        await store.choose_for_two(tx, grader.name, grader.version, _ONE_FOR_TWO_IN)
        await record_change(tx, actor, "review.draw", grader.name, random=draw.random, doubtful=draw.doubtful)
    return draw


async def review_queue(
    runtime: Runtime, name: str | None, limit: int, offset: int = 0, reviewer: Actor | None = None
) -> list[ReviewItem]:
    """What awaits a label, in a random order. A named reviewer holds what they get, so others get the rest."""
    grader, person = choose_grader(runtime, name), _person(reviewer)
    async with runtime.db.transaction() as tx:
        if person:
            await store.lock_queue(tx)
        queued = await store.awaiting_review(tx, grader.name, grader.version, person, limit, offset)
        if person:
            unit_ids = [item.unit_id for item in queued]
            await store.hold_for_reviewer(tx, grader.name, grader.version, person, unit_ids, _HOLD_SECONDS)
    traces = await load_samples(runtime.db, [item.unit_id for item in queued])
    return [
        ReviewItem(
            item.unit_id, grader.name, item.monitor, item.reason, item.probability, traces[item.unit_id]
        )
        for item in queued
        if item.unit_id in traces
    ]


async def judge_queues(runtime: Runtime, reviewer: Actor | None) -> list[JudgeQueue]:
    return [await _queue(runtime, grader, reviewer) for grader in runtime.graders.values() if grader.rubric]


async def next_to_review(
    runtime: Runtime, name: str, reviewer: Actor | None, skipped: int = 0, just_labelled: str | None = None
) -> ReviewStep:
    """Without a reviewer, it only looks."""
    db, grader = runtime.db, choose_grader(runtime, name)
    labels = await list_labels(db, grader.name, just_labelled) if just_labelled else []
    own = next((label for label in labels if reviewer and label.labelled_by == reviewer.name), None)
    verdicts = await verdicts_of(db, [own.unit_id]) if own else []
    return ReviewStep(
        item=next(iter(await review_queue(runtime, name, 1, skipped, reviewer)), None),
        queue=await _queue(runtime, grader, reviewer),
        label=own,
        verdict=next((v for v in verdicts if v.grader_version == grader.version), None),
    )


async def _queue(runtime: Runtime, grader: Grader, reviewer: Actor | None) -> JudgeQueue:
    return JudgeQueue(
        grader.name,
        grader.rubric or "",
        live=bool(judged_series(runtime.config, grader, None)),
        shadows=shadowed_by(runtime.config, grader.name),
        waiting=await store.count_awaiting(runtime.db, grader.name, grader.version, _person(reviewer)),
    )


def _person(reviewer: Actor | None) -> str | None:
    """A role's name may stand for many people, so nothing is held for it."""
    return reviewer.name if reviewer and reviewer.is_named else None
