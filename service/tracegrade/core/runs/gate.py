"""May this version go live? Missing evidence is `unknown`, and never a pass."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from tracegrade.core.config.datasets import GateConfig, Limits
from tracegrade.core.formats import counted, moment
from tracegrade.core.runs.comparison import Comparison, Flips
from tracegrade.core.runs.model import Figure, Release, RunState
from tracegrade.core.stats.trials import ALPHA


class Finding(NamedTuple):
    ok: bool | None  # None when the evidence is missing
    detail: str


def with_limits(config: GateConfig, asked: Limits, baseline_named: bool) -> GateConfig:
    """`asked` overrides the configuration. With no bar and no named baseline, every case must pass."""
    config = config.model_copy(update=asked.model_dump(exclude_none=True))
    if not baseline_named and all(each.min_pass_rate is None for each in (config, *config.graders.values())):
        return config.model_copy(update={"min_pass_rate": 1.0})
    return config


def why_unusable(
    run: RunState,
    config: GateConfig,
    grader_versions: Mapping[str, str],
    untested: int,
    cases: int,
    now: datetime,
) -> str | None:
    """`untested` of the dataset's present `cases` were added or edited after the run."""
    if run.summary is None or run.finished_at is None:
        return f"{run.id} is {run.status}, not completed"
    if (now - run.finished_at).total_seconds() > config.max_age:
        finished = moment(run.finished_at, seconds=True)
        return f"{run.id} is stale: it finished at {finished}, longer ago than gate.max_age"
    for name, frozen in run.settings.graders.items():
        if grader_versions.get(name, frozen.version) != frozen.version:
            return f"{run.id} is stale: the grader {name} has changed since"
    if cases and untested / cases > config.max_untested:
        return f"{run.id} is stale: {untested} of the dataset's {cases} cases were added or edited since"
    for figure in (run.summary.overall, *run.summary.graders.values()):
        if figure.rated and _is_too_incomplete(figure, config):
            missing = figure.errors + figure.unknown
            return f"{missing} of {counted(figure.total + missing, 'case')} ended as an error or unknown"
    return None


def _is_too_incomplete(figure: Figure, config: GateConfig) -> bool:
    missing = figure.errors + figure.unknown
    return not figure.total or missing / (figure.total + missing) > config.max_missing


def quality(run: RunState, config: GateConfig) -> Finding:
    assert run.summary
    findings = [_against_bar("", run.summary.overall, config.min_pass_rate)]
    for name, limits in config.graders.items():
        if limits.min_pass_rate is not None and name in run.summary.graders:
            findings.append(_against_bar(f"{name}: ", run.summary.graders[name], limits.min_pass_rate))
        elif limits.min_pass_rate is not None:
            findings.append(Finding(None, f"{name} has a bar, but did not grade this run"))
    return _worst(findings)


def _against_bar(prefix: str, figure: Figure, bar: float | None) -> Finding:
    caption = prefix + figure.caption
    if bar is None:
        return Finding(True, f"{caption}; no bar is set")
    if not figure.rated:
        return Finding(None, f"{caption}; it has a bar, but no pass rate")
    if figure.passed / figure.total < bar:
        return Finding(False, f"{caption}; below the bar of {bar * 100:g}%")
    if figure.passed / (figure.total + figure.errors + figure.unknown) < bar:
        return Finding(None, f"{caption}; the undecided cases could put it below the bar of {bar * 100:g}%")
    return Finding(True, f"{caption}; meets the bar of {bar * 100:g}%")


def regression(before: RunState, after: RunState, comparison: Comparison, config: GateConfig) -> Finding:
    if before.id == after.id:
        return Finding(None, f"{after.id} cannot be its own baseline")
    findings = [
        Finding(None, f"{name} graded the baseline, but not this run") for name in comparison.dropped_graders
    ]
    shared = after.cases - len(comparison.added)
    if before.dataset != after.dataset:  # both may number their cases from 1
        shared -= len(comparison.edited)
    if 2 * shared < min(before.cases, after.cases):
        findings.append(Finding(None, f"the baseline shares only {shared} of {counted(after.cases, 'case')}"))
    since = before.version
    for name, flips in comparison.graders.items():
        own = config.graders.get(name, Limits()).max_broke
        limit = (config.max_broke or 0) if own is None else own
        detail = f"{name}: {len(flips.broke)} broke (limit {limit}), {len(flips.fixed)} fixed since {since}"
        assert before.summary
        earlier = before.summary.graders.get(name)
        if len(flips.broke) > limit:
            findings.append(Finding(False, detail))
        elif comparison.repeated and (fall := _fall_in_rate(flips, limit)):
            findings.append(Finding(False, f"{detail}, but {fall}"))
        elif not flips.paired or not earlier:
            findings.append(Finding(None, f"{name}: no case was decided in both runs"))
        elif _is_too_incomplete(earlier, config):
            findings.append(Finding(None, f"{name}: the baseline has too many errors or unknowns"))
        elif len(flips.broke) + len(flips.lost) > limit:
            findings.append(Finding(None, f"{detail}, and {len(flips.lost)} that passed gave no verdict"))
        elif len(flips.broke) + len(flips.lost) + len(flips.unsure) > limit:
            doubt = f"{len(flips.unsure)} went from always passing to never, which may be noise"
            findings.append(Finding(None, f"{detail}, and {doubt}; run more trials"))
        else:
            findings.append(Finding(True, detail))
    return _worst(findings)


def _fall_in_rate(flips: Flips, limit: int) -> str | None:
    """Many cases may each pass a little less often, with none of them shown to have broken."""
    if flips.difference is None or flips.p_value is None:
        return None
    if flips.p_value > ALPHA or -flips.difference * flips.paired <= limit:
        return None
    return f"the pass rate fell by {-flips.difference * 100:.1f} points (p = {flips.p_value:.2g})"


def release_before(run: RunState, releases: Iterable[Release]) -> Release | None:
    """Of the releases, newest first, the active one; or, for a run that it was activated on, the one before."""
    return next((release for release in releases if run.id not in release.runs), None)


def baseline_of(run: RunState, release: Release | None, version_runs: Iterable[RunState]) -> RunState | None:
    """Of a version's own runs on the dataset, newest first, the one that stands for it.

    That is the run that it was released on, whatever was run later. Only if that cannot be compared with
    `run` does the earliest that can take its place. A version that was never released has its latest.
    """
    usable = [
        other
        for other in version_runs
        if other.status == "completed"
        and other.category in (None, run.category)
        and (other.version != run.version or other.number < run.number)
    ]
    if release is None:
        return next(iter(usable), None)
    released = [other for other in usable if other.id in release.runs]
    later = [other for other in reversed(usable) if other.started_at > release.time]
    candidates = [*released, *later] or usable
    return next((other for other in candidates if _graded_alike(other, run)), next(iter(candidates), None))


def renews_baseline(run: RunState, release: Release | None, baseline: RunState) -> bool:
    """Whether this is the released version's own first run since a grader changed, which others are held to."""
    old, new = baseline.settings.graders, run.settings.graders
    changed = any(old[name].version != new[name].version for name in old.keys() & new.keys())
    return changed and release is not None and run.version == release.version and not run.schedule


def _graded_alike(before: RunState, after: RunState) -> bool:
    old, new = before.settings.graders, after.settings.graders
    shared = old.keys() & new.keys()
    return bool(shared) and all(old[name].version == new[name].version for name in shared)


def deciding_runs(runs: Iterable[RunState], datasets: Collection[str]) -> list[RunState]:
    """Of a version's runs, newest first, the latest on each dataset: a good run cannot hide a bad one."""
    latest: dict[tuple[str, str | None], RunState] = {}
    for run in runs:
        # A later run of one category counts too, but cannot stand for the whole dataset.
        if (run.dataset, None) not in latest and (not datasets or run.dataset in datasets):
            latest.setdefault((run.dataset, run.category), run)
    return list(latest.values())


def runs_beside(latest: RunState, runs: Iterable[RunState], datasets: Collection[str]) -> list[RunState]:
    """The other runs that a gate on a version must read, so that its latest run cannot hide them."""
    return [run for run in deciding_runs(runs, datasets) if run.id != latest.id]


def unanswered_failures(runs: Sequence[RunState], graders: Collection[str]) -> Iterator[tuple[RunState, str]]:
    """Of a version's runs, newest first: each grader that failed cases, and was left out of the later runs."""
    deciding = {run.id for run in deciding_runs(runs, ())}
    settled: set[tuple[str, str | None, str]] = set()
    for run in runs:
        for name in filter(graders.__contains__, run.settings.graders):
            if settled.isdisjoint((run.dataset, category, name) for category in (None, run.category)):
                figure = run.summary.graders.get(name) if run.summary else None
                if figure and figure.failed and run.id not in deciding:
                    yield run, name
                if figure:
                    settled.add((run.dataset, run.category, name))


def hidden_by_namesakes(runs: Sequence[RunState]) -> Iterator[RunState]:
    """Of a version's runs, newest first: each that did not pass, and gave way to another file of its name."""
    later: dict[str, set[str]] = {}
    for run in runs:
        if marks := run.settings.file_marks:
            seen = later.setdefault(run.dataset, set())
            figure = run.summary.overall if run.summary else None
            in_doubt = figure is None or figure.failed or figure.errors or figure.unknown
            if in_doubt and seen and seen.isdisjoint(marks):
                yield run
            seen.update(marks)


def _worst(findings: Sequence[Finding]) -> Finding:
    ok = next(ok for ok in (False, None, True) if any(finding.ok is ok for finding in findings))
    return Finding(ok, "; ".join(finding.detail for finding in findings if finding.ok is ok))
