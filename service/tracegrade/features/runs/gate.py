"""The gate: gathers the evidence on a run or a version, and decides with the other lanes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.datasets import untested_cases
from tracegrade.adapters.store.evidence import LaneEvidence, record_evidence
from tracegrade.adapters.store.releases import list_releases
from tracegrade.adapters.store.runs import find_run, list_runs
from tracegrade.core.config.datasets import GateConfig, Limits
from tracegrade.core.errors import NotFound
from tracegrade.core.grading.grader import Grader
from tracegrade.core.runs.comparison import Incomparable
from tracegrade.core.runs.gate import (
    Finding,
    baseline_of,
    deciding_runs,
    hidden_by_namesakes,
    quality,
    regression,
    release_before,
    renews_baseline,
    runs_beside,
    unanswered_failures,
    why_unusable,
    with_limits,
)
from tracegrade.core.runs.model import GateState, Release, RunState
from tracegrade.features.lanes.states import Lane, evaluate_lanes, overall
from tracegrade.features.runs.history import compare_runs
from tracegrade.features.runtime import Runtime

NO_DATASET = "(none)"  # the scope of a lane with no run


class GateDecision(Struct):
    state: GateState
    version: str
    findings: list[str]
    lanes: list[Lane]
    override: Release | None = None  # the version's latest release, if the gate had refused it

    def __bool__(self) -> bool:
        """So that `assert gate(...)` holds only for a pass."""
        return self.state == "pass"


class Assessment(Struct):
    """A run, weighed before any baseline is looked at."""

    run: RunState
    config: GateConfig  # with the limits that were asked for
    unusable: str | None
    needs_baseline: bool

    def evidence(self, compared: Finding | None) -> list[LaneEvidence]:
        """For the lanes `offline_quality` and `regression`. `compared` is None if there is no baseline."""
        run, unusable = self.run, self.unusable
        findings = {"offline_quality": Finding(None, unusable) if unusable else quality(run, self.config)}
        if compared:
            findings["regression"] = Finding(None, unusable) if unusable else compared
        elif self.needs_baseline:
            findings["regression"] = Finding(None, "there is no baseline; name one with --baseline")

        scope = run.dataset if run.category is None else f"{run.dataset}/{run.category}"
        time = run.finished_at or run.started_at
        return [
            LaneEvidence(scope=scope, kind=lane, id=run.version, time=time, ok=ok, detail=detail)
            for lane, (ok, detail) in findings.items()
        ]


def weigh(
    config: GateConfig,
    graders: Mapping[str, Grader],
    run: RunState,
    asked: Limits,
    baseline_named: bool,
    untested: int,
    cases: int,
) -> Assessment:
    config = with_limits(config, asked, baseline_named)
    versions = {name: grader.version for name, grader in graders.items()}
    unusable = why_unusable(run, config, versions, untested, cases, datetime.now(UTC))
    return Assessment(run, config, unusable, asked.max_broke is not None)


async def gate_run(
    runtime: Runtime, reference: str, baseline: str | None = None, limits: Limits | None = None
) -> GateDecision:
    """`limits` override the configuration's. The default baseline is the active release's run.

    A version stands for its latest run on every dataset, and an id for that run alone.
    """
    db, required = runtime.db, runtime.config.gate.datasets
    try:
        run = await find_run(db, reference)
    except NotFound:
        return await _decide(runtime, [no_run(reference)])
    evidence, absent = await assess(runtime, run, baseline, limits), []
    if run.id != reference.strip():
        runs = await list_runs(db, version=run.version, own=True)
        others = runs_beside(run, runs, required)
        for other in others:
            named = baseline if baseline and await _has_run_on(db, baseline, other.dataset) else None
            evidence += on_its_dataset(await assess(runtime, other, named, limits))
        absent = not_run_on(required, run.version, [run, *others]) + left_out(runs, required, runtime.graders)
    if baseline is None and limits in (None, Limits()):  # `status` shows only what the configuration decides
        await record_evidence(db, evidence)
    return await _decide(runtime, [*evidence, *absent])


async def _has_run_on(db: Database, reference: str, dataset: str) -> bool:
    return any(reference.strip() in (run.id, run.version) for run in await list_runs(db, dataset))


async def gate_version(
    runtime: Runtime, version: str, *, record: bool = False
) -> tuple[GateDecision, list[RunState]]:
    """The decision on the version's latest run on each dataset, and those runs."""
    version, required = version.strip(), runtime.config.gate.datasets
    every = await list_runs(runtime.db, version=version, own=True)
    runs = deciding_runs(every, required)
    evidence = [item for run in runs for item in await assess(runtime, run)]
    if record:
        await record_evidence(runtime.db, evidence)
    evidence += not_run_on(required, version, runs)
    evidence += left_out(every, required, runtime.graders)
    return await _decide(runtime, evidence or [no_run(version)]), runs


def not_run_on(required: Collection[str], version: str, runs: Sequence[RunState]) -> list[LaneEvidence]:
    """One category cannot stand for its dataset. With none `required`, each that the version was run on is."""
    datasets = required or dict.fromkeys(run.dataset for run in runs)
    covered = {run.dataset for run in runs if run.category is None}
    return [no_run(version, dataset) for dataset in datasets if dataset not in covered]


def left_out(
    runs: Sequence[RunState], datasets: Collection[str], graders: Collection[str]
) -> list[LaneEvidence]:
    """Running a version again without the grader or the file that failed it proves nothing."""
    doubts = [
        (run, name, f"{name} failed cases in {run.id}, and later runs of {run.version} left it out")
        for run, name in unanswered_failures(runs, graders)
    ]
    doubts += (
        (run, run.id, f"not every case passed in {run.id}, of another {run.dataset}; rename one of the files")
        for run in hidden_by_namesakes(runs)
    )
    return [
        LaneEvidence(
            scope=f"{run.dataset}:{part}",
            kind="offline_quality",
            id=run.version,
            time=datetime.now(UTC),
            ok=None,
            detail=detail,
        )
        for run, part, detail in doubts
        if not datasets or run.dataset in datasets
    ]


def on_its_dataset(evidence: Iterable[LaneEvidence]) -> list[LaneEvidence]:
    """For a run other than the latest, whose findings would otherwise be taken for the latest's."""
    return [replace(item, detail=f"on {item.scope}: {item.detail}") for item in evidence]


async def assess(
    runtime: Runtime, run: RunState, baseline: str | None = None, limits: Limits | None = None
) -> list[LaneEvidence]:
    """The run's evidence for the lanes `offline_quality` and `regression`."""
    db, asked = runtime.db, limits or Limits()
    untested, cases = await untested_cases(db, run.selection)
    assessment = weigh(
        runtime.config.gate, runtime.graders, run, asked, baseline is not None, untested, cases
    )
    baseline = await _find_baseline(db, run, baseline)
    return assessment.evidence(await _regression(db, run, baseline, assessment.config) if baseline else None)


async def _find_baseline(db: Database, run: RunState, named: str | None) -> str | None:
    """A run's id. A name that is no version with runs on this dataset is returned as it is."""
    releases = await list_releases(db, None)
    if named is None:
        release = release_before(run, releases)
    else:
        named = named.strip()
        release = next((each for each in releases if each.version == named), None)
    version = release.version if release else named
    runs = await list_runs(db, run.dataset, version, own=True) if version else []
    if release is None and runs and runs[0].status != "completed":
        return runs[0].id  # an older run must not quietly stand in for it
    found = baseline_of(run, release, runs)
    if found and named is None and renews_baseline(run, release, found):
        return None
    return found.id if found else named


async def _regression(db: Database, run: RunState, baseline: str, config: GateConfig) -> Finding:
    try:
        before = await find_run(db, baseline)
        return regression(before, run, await compare_runs(db, before.id, run.id), config)
    except (NotFound, Incomparable) as error:
        return Finding(None, str(error))


async def _decide(runtime: Runtime, evidence: Sequence[LaneEvidence]) -> GateDecision:
    lanes = await evaluate_lanes(runtime, release=evidence)
    if all(item.kind != "regression" for item in evidence):  # what is stored is about some other run
        lanes = [_uncompared(lane) if lane.lane == "regression" else lane for lane in lanes]
    version = evidence[0].id
    release = next((each for each in await list_releases(runtime.db, None) if each.version == version), None)
    override = release if release and release.override_reason else None
    return GateDecision(overall(lanes), version, [item.detail for item in evidence], lanes, override)


def _uncompared(lane: Lane) -> Lane:
    missing = ["comparison with a baseline"] if lane.expected else []
    return Lane(lane=lane.lane, scope=lane.scope, state="unknown", expected=lane.expected, missing=missing)


def no_run(version: str, dataset: str = NO_DATASET) -> LaneEvidence:
    detail = f"there is no run of {version}" + ("" if dataset == NO_DATASET else f" on all of {dataset}")
    return LaneEvidence(
        scope=dataset, kind="offline_quality", id=version, time=datetime.now(UTC), ok=None, detail=detail
    )
