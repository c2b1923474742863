"""Regrades a fixed labelled set on a schedule. Its answers are fixed, so any change is the judge's."""

import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from tracegrade.adapters.store import judge_checks as store
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.incidents import Incident, find_incidents, save_incidents
from tracegrade.adapters.store.judge_checks import JudgeCheck as JudgeCheck
from tracegrade.adapters.store.judge_checks import ReferenceCase
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import Grader
from tracegrade.core.stats.paired import mcnemar
from tracegrade.core.stats.rates import MAX_MISSING_SHARE
from tracegrade.core.traces.model import Trace
from tracegrade.core.versions import content_version
from tracegrade.features.calibration.labels import choose_grader
from tracegrade.features.judging.grading import Grading
from tracegrade.features.monitoring.causes import EXAMPLES
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

KIND = "judge_drift"
MIN_REFERENCES = 10  # with fewer, not even a reversal of every verdict would be significant

# For each of two tests. With a check a day, that is at most about one false alarm a year.
_SIGNIFICANCE = 0.002
_SIGNIFICANCE_WHILE_FIRING = 0.05  # looser, so that a judge near the line does not page every other day
_RETRY = timedelta(hours=1)
_DECIDED = ("pass", "fail")


async def check_judges(runtime: Runtime) -> None:
    """Checks each live judge that is due. A new `drift` incident makes it due: either may have changed."""
    config, now = runtime.config, datetime.now(UTC)
    every = timedelta(seconds=config.calibration.regrade_every)
    incidents = await find_incidents(runtime.db, open_only=True)
    for name in dict.fromkeys(name for monitor in config.monitors.values() for name in monitor.graders):
        grader = runtime.graders.get(name)
        if not (grader and grader.is_judge) or len(await _references(runtime, grader)) < MIN_REFERENCES:
            continue
        drifts = [min(i.fired_at, now) for i in incidents if i.grader == name and i.kind == "drift"]
        due_since = max([now - every, *drifts])
        if await store.claim_check(
            runtime.db, name, grader.version, now, due_since, now - min(every, _RETRY)
        ):
            try:
                await _check(runtime, grader, now)
            except BadInput as error:
                logger.warning("a judge's check is put off", extra={"grader": name, "reason": str(error)})


async def check_now(runtime: Runtime, name: str | None) -> JudgeCheck:
    grader = choose_grader(runtime, name)
    if not grader.is_judge:
        raise BadInput(f"{grader.name} is a code grader, which cannot drift")
    return await _check(runtime, grader, datetime.now(UTC))


async def _check(runtime: Runtime, grader: Grader, now: datetime) -> JudgeCheck:
    references = await _references(runtime, grader)
    if len(references) < MIN_REFERENCES:
        raise BadInput(
            f"a check needs {MIN_REFERENCES} labelled samples, and {grader.name} has {len(references)} "
            "within calibration.reference_size; add some with `tracegrade label`"
        )
    traces = await load_samples(runtime.db, [reference.unit_id for reference in references])
    verdicts = await _regrade(runtime, grader, traces)
    first = {
        r.unit_id: verdicts[r.unit_id] for r in references if not r.first_verdict and r.unit_id in verdicts
    }
    monitors = [name for name, monitor in runtime.config.monitors.items() if grader.name in monitor.graders]
    async with runtime.db.transaction() as tx:
        await store.lock_checks(tx)
        firing = await _open_incidents(tx, grader.name)
        check = compare(references, verdicts, now, _SIGNIFICANCE_WHILE_FIRING if firing else _SIGNIFICANCE)
        await store.save_first_verdicts(tx, grader.name, grader.version, first)
        last_sound = await store.last_sound_check(tx, grader.name, grader.version)
        await store.save_check(tx, grader.name, grader.version, check)
        if check.drifted is False:
            await _resolve(tx, firing, "recovered")
        elif check.drifted:
            flipped = (
                r.unit_id for r in references if r.first_verdict not in (None, verdicts.get(r.unit_id))
            )
            examples = [traces[unit_id].trace_id for unit_id in flipped if unit_id in verdicts][:EXAMPLES]
            opened = (
                Incident(
                    id=content_version([monitor, grader.name, KIND, now]),
                    monitor=monitor,
                    grader=grader.name,
                    grader_version=grader.version,
                    kind=KIND,
                    started_at=last_sound or now,
                    fired_at=now,
                    rate_before=check.first_agreement,
                    rate_after=check.agreement,
                    trace_ids=examples,
                )
                for monitor in monitors
                if all(incident.monitor != monitor for incident in firing)
            )
            await save_incidents(tx, opened)
    return check


def compare(
    references: Sequence[ReferenceCase], verdicts: Mapping[str, str], now: datetime, significance: float
) -> JudgeCheck:
    """A judge has drifted if its verdicts moved one way, or moved away from the labels."""
    decided = [reference for reference in references if reference.unit_id in verdicts]
    # A sample that is new to the set is its own first verdict.
    triples = [(r.label, r.first_verdict or verdicts[r.unit_id], verdicts[r.unit_id]) for r in decided]
    flips = [(label, verdict) for label, first, verdict in triples if first != verdict]
    now_passing = sum(verdict == "pass" for _, verdict in flips)
    fixed = sum(label == verdict for label, verdict in flips)
    now_failing, broke = len(flips) - now_passing, len(flips) - fixed
    p_value = min(mcnemar(now_failing, now_passing), mcnemar(broke, fixed) if broke > fixed else 1.0)
    # Only samples that it once decided, and now cannot, suggest an outage.
    lost = sum(r.first_verdict is not None and r.unit_id not in verdicts for r in references)
    conclusive = bool(decided) and lost <= MAX_MISSING_SHARE * len(references)
    return JudgeCheck(
        time=now,
        compared=len(decided),
        undecided=len(references) - len(decided),
        agreement=sum(label == verdict for label, _, verdict in triples) / len(triples) if triples else None,
        first_agreement=sum(label == first for label, first, _ in triples) / len(triples)
        if triples
        else None,
        now_passing=now_passing,
        now_failing=now_failing,
        drifted=True if p_value <= significance else False if conclusive else None,
    )


async def accept_judge(tx: Executor, grader: str) -> list[Incident]:
    """Takes a drifted judge's present verdicts as normal. Returns the incidents that this ends."""
    await store.lock_checks(tx)
    if firing := await _open_incidents(tx, grader):
        await store.forget_checks(tx, grader)
        await _resolve(tx, firing, "baseline accepted")
    return firing


async def _references(runtime: Runtime, grader: Grader) -> list[ReferenceCase]:
    return await store.reference_set(
        runtime.db, grader.name, grader.version, runtime.config.calibration.reference_size
    )


async def _regrade(runtime: Runtime, grader: Grader, traces: Mapping[str, Trace]) -> dict[str, str]:
    """The decided verdicts, from real calls: the cache would hide any change."""
    async with Grading(runtime.config.judge, runtime.redactor, runtime.db) as grading:
        work = [(grader, trace) for trace in traces.values()]
        verdicts = await grading.grade(work, redacted=True, fresh=True)
    return {unit: one.verdict for unit, one in zip(traces, verdicts, strict=True) if one.verdict in _DECIDED}


async def _open_incidents(tx: Executor, grader: str) -> list[Incident]:
    return [i for i in await find_incidents(tx, grader=grader, open_only=True) if i.kind == KIND]


async def _resolve(tx: Executor, incidents: Sequence[Incident], resolution: str) -> None:
    for incident in incidents:
        incident.resolved_at, incident.resolution = datetime.now(UTC), resolution
    await save_incidents(tx, incidents)
