"""May this version go live? Missing evidence is `unknown`, and never a pass."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

from tracegrade.adapters.store.datasets import untested_cases
from tracegrade.adapters.store.evidence import Evidence, record_evidence
from tracegrade.adapters.store.releases import active_version
from tracegrade.adapters.store.runs import Figure, Run, find_run, list_runs
from tracegrade.core.config.datasets import GateConfig, Limits
from tracegrade.core.errors import NotFound
from tracegrade.features.lanes.states import Lane, evaluate_lanes, overall
from tracegrade.features.monitoring.rates import State
from tracegrade.features.runs.compare import Incomparable, compare
from tracegrade.features.runs.summary import counted
from tracegrade.features.runtime import Runtime

NO_DATASET = "(none)"  # the scope of a lane with no run


class Decision(Struct):
    state: State
    version: str
    findings: list[str]
    lanes: list[Lane]


class _Finding(NamedTuple):
    ok: bool | None
    detail: str


async def gate(
    runtime: Runtime, reference: str, baseline: str | None = None, limits: Limits | None = None
) -> Decision:
    """`limits` override the configuration's. Without `baseline`, the active version is the baseline."""
    try:
        run = await find_run(runtime.db, reference)
    except NotFound:
        return await decide(runtime, [no_run(reference)])
    return await decide(runtime, await assess(runtime, run, baseline, limits))


async def decide(runtime: Runtime, evidence: Sequence[Evidence]) -> Decision:
    lanes = await evaluate_lanes(runtime, release=evidence)
    if all(item.kind != "regression" for item in evidence):  # what is stored is about some other run
        lanes = [_uncompared(lane) if lane.lane == "regression" else lane for lane in lanes]
    return Decision(overall(lanes), evidence[0].id, [item.detail for item in evidence], lanes)


def _uncompared(lane: Lane) -> Lane:
    missing = ["comparison with a baseline"] if lane.expected else []
    return Lane(lane=lane.lane, scope=lane.scope, state="unknown", expected=lane.expected, missing=missing)


def no_run(version: str, dataset: str = NO_DATASET) -> Evidence:
    detail = f"there is no run of {version}" + ("" if dataset == NO_DATASET else f" on all of {dataset}")
    return Evidence(
        scope=dataset, kind="offline_quality", id=version, time=datetime.now(UTC), ok=None, detail=detail
    )


async def assess(
    runtime: Runtime,
    run: Run,
    baseline: str | None = None,
    limits: Limits | None = None,
    *,
    record: bool = True,
) -> list[Evidence]:
    """The run's evidence for its two lanes. Once recorded, `status` and the metrics show it too."""
    asked = limits or Limits()
    config = runtime.config.gate.model_copy(update=asked.model_dump(exclude_none=True))
    if baseline is None and all(each.min_pass_rate is None for each in (config, *config.graders.values())):
        config = config.model_copy(update={"min_pass_rate": 1.0})

    unusable = await _why_unusable(runtime, run, config)
    findings = {"offline_quality": _Finding(None, unusable) if unusable else _quality(run, config)}
    baseline = baseline or await _default_baseline(runtime, run)
    if baseline:
        findings["regression"] = (
            _Finding(None, unusable) if unusable else await _regression(runtime, run, baseline, config)
        )
    elif asked.max_broke is not None:
        findings["regression"] = _Finding(None, "there is no baseline; name one with --baseline")

    scope = run.dataset if run.category is None else f"{run.dataset}/{run.category}"
    evidence = [
        Evidence(
            scope=scope,
            kind=lane,
            id=run.version,
            time=run.finished_at or run.started_at,
            ok=ok,
            detail=detail,
        )
        for lane, (ok, detail) in findings.items()
    ]
    if record:
        await record_evidence(runtime.db, evidence)
    return evidence


async def _why_unusable(runtime: Runtime, run: Run, config: GateConfig) -> str | None:
    if run.summary is None or run.finished_at is None:
        return f"{run.id} is {run.status}, not completed"
    if (datetime.now(UTC) - run.finished_at).total_seconds() > config.max_age:
        return f"{run.id} is stale: it finished at {run.finished_at:%F %T}Z, longer ago than gate.max_age"
    for name, frozen in run.settings.graders.items():
        if name in runtime.graders and runtime.graders[name].version != frozen.version:
            return f"{run.id} is stale: the grader {name} has changed since"
    untested, cases = await untested_cases(runtime.db, run.selection)
    if cases and untested / cases > config.max_untested:
        return f"{run.id} is stale: {untested} of the dataset's {cases} cases were added or edited since"
    for figure in (run.summary.overall, *run.summary.graders.values()):
        if _is_too_incomplete(figure, config):
            missing = figure.errors + figure.unknown
            return f"{missing} of {counted(figure.total + missing, 'case')} ended as an error or unknown"
    return None


def _is_too_incomplete(figure: Figure, config: GateConfig) -> bool:
    missing = figure.errors + figure.unknown
    return not figure.total or missing / (figure.total + missing) > config.max_missing


def _quality(run: Run, config: GateConfig) -> _Finding:
    assert run.summary
    findings = [_against_bar("", run.summary.overall, config.min_pass_rate)]
    for name, limits in config.graders.items():
        if limits.min_pass_rate is not None and name in run.summary.graders:
            findings.append(_against_bar(f"{name}: ", run.summary.graders[name], limits.min_pass_rate))
        elif limits.min_pass_rate is not None:
            findings.append(_Finding(None, f"{name} has a bar, but did not grade this run"))
    return _worst(findings)


def _against_bar(prefix: str, figure: Figure, bar: float | None) -> _Finding:
    caption = prefix + figure.caption
    if bar is None:
        return _Finding(True, f"{caption}; no bar is set")
    if figure.passed / figure.total < bar:
        return _Finding(False, f"{caption}; below the bar of {bar * 100:g}%")
    if figure.passed / (figure.total + figure.errors + figure.unknown) < bar:
        return _Finding(None, f"{caption}; the undecided cases could put it below the bar of {bar * 100:g}%")
    return _Finding(True, f"{caption}; meets the bar of {bar * 100:g}%")


async def _regression(runtime: Runtime, run: Run, baseline: str, config: GateConfig) -> _Finding:
    try:
        before = await find_run(runtime.db, baseline)
        comparison = await compare(runtime.db, before, run)
    except (NotFound, Incomparable) as error:
        return _Finding(None, str(error))
    findings = [
        _Finding(None, f"{name} graded the baseline, but not this run") for name in comparison.dropped_graders
    ]
    since = before.version
    for name, flips in comparison.graders.items():
        own = config.graders.get(name, Limits()).max_broke
        limit = (config.max_broke or 0) if own is None else own
        detail = f"{name}: {len(flips.broke)} broke (limit {limit}), {len(flips.fixed)} fixed since {since}"
        assert before.summary
        earlier = before.summary.graders.get(name)
        if len(flips.broke) > limit:
            findings.append(_Finding(False, detail))
        elif not flips.paired or not earlier:
            findings.append(_Finding(None, f"{name}: no case was decided in both runs"))
        elif _is_too_incomplete(earlier, config):
            findings.append(_Finding(None, f"{name}: the baseline has too many errors or unknowns"))
        elif len(flips.broke) + len(flips.lost) > limit:
            findings.append(_Finding(None, f"{detail}, and {len(flips.lost)} that passed gave no verdict"))
        else:
            findings.append(_Finding(True, detail))
    return _worst(findings)


async def _default_baseline(runtime: Runtime, run: Run) -> str | None:
    """The active version's latest run on these cases. For the active version itself, its run before."""
    active = await active_version(runtime.db)
    for other in await list_runs(runtime.db, run.dataset, active) if active else ():
        is_earlier = other.version != run.version or other.number < run.number
        if other.status == "completed" and other.category in (None, run.category) and is_earlier:
            return other.id
    return None


def _worst(findings: Sequence[_Finding]) -> _Finding:
    ok = next(ok for ok in (False, None, True) if any(finding.ok is ok for finding in findings))
    return _Finding(ok, "; ".join(finding.detail for finding in findings if finding.ok is ok))
