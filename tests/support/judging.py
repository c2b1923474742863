"""Putting units on the judge queue, as the consumer does."""

import time

import msgspec

from tracegrade.adapters.store.jobs import insert_jobs
from tracegrade.adapters.store.samples import insert_samples
from tracegrade.adapters.store.versions import register_versions
from tracegrade.core.pipeline.blocks import MINUTE_BLOCKS, unpack
from tracegrade.core.pipeline.effects import Deltas, Job, Sample, SeriesAttribution
from tracegrade.core.stats.tally import OUTCOMES, Tally
from tracegrade.core.traces.model import Trace


async def enqueue(runtime, outputs, monitor="support", grader="good", weight=1.0, at=None):
    """`outputs` maps unit ids to answers."""
    at = at or time.time()
    version = runtime.graders[grader].version
    attribution = SeriesAttribution(
        monitor=monitor, grader=grader, grader_version=version, policy_version="p", time=at, weight=weight
    )
    samples = [
        Sample(
            unit_id=unit,
            trace_id=unit,
            scope="trace",
            time=at,
            user_key=None,
            session_key=None,
            content=msgspec.json.encode(Trace(trace_id=unit, input="Where is my order?", output=output)),
        )
        for unit, output in outputs.items()
    ]
    async with runtime.db.transaction() as tx:
        await register_versions(tx, runtime.graders)
        await insert_samples(tx, samples)
        await insert_jobs(
            tx, [Job(unit_id=unit, grader_version=version, attributions=[attribution]) for unit in outputs]
        )


def answers(count, prefix="t", wrong_every=None):
    """Distinct answers, so that no verdict is reused."""
    return {
        f"{prefix}{n}": f"Answer {prefix}{n}{' is WRONG' if wrong_every and n % wrong_every == 0 else ''}."
        for n in range(count)
    }


async def outcomes(db, origin="live"):
    rows = await db.fetch("SELECT verdict, count(*) FROM verdicts WHERE origin = $1 GROUP BY 1", origin)
    return dict(rows)


async def unfolded(db, keep=lambda key: True):
    """What the deltas add up to, of the keys that `keep` accepts."""
    deltas = Deltas()
    for (packed,) in await db.fetch("SELECT blocks FROM series_deltas"):
        for block in unpack(packed, MINUTE_BLOCKS):
            block.add_to(deltas)
    return Tally.total(delta.tally for key, delta in deltas.items() if keep(key))


async def counted(db, origin="live"):
    """The verdicts in the deltas, without the zeros."""
    tally = await unfolded(db, lambda key: key.origin == origin)
    counts = zip(OUTCOMES, (tally.passed, tally.failed, tally.unknown, tally.errors), strict=True)
    return {outcome: count for outcome, count in counts if count}
