"""May this version go live? Missing evidence is `unknown`, and never a pass."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from tracegrade.core.config.datasets import GateConfig, Limits
from tracegrade.core.formats import counted, moment
from tracegrade.core.runs.comparison import Comparison
from tracegrade.core.runs.model import Figure, Run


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
    run: Run, config: GateConfig, grader_versions: Mapping[str, str], untested: int, cases: int, now: datetime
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
        if _is_too_incomplete(figure, config):
            missing = figure.errors + figure.unknown
            return f"{missing} of {counted(figure.total + missing, 'case')} ended as an error or unknown"
    return None


def _is_too_incomplete(figure: Figure, config: GateConfig) -> bool:
    missing = figure.errors + figure.unknown
    return not figure.total or missing / (figure.total + missing) > config.max_missing


def quality(run: Run, config: GateConfig) -> Finding:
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
    if figure.passed / figure.total < bar:
        return Finding(False, f"{caption}; below the bar of {bar * 100:g}%")
    if figure.passed / (figure.total + figure.errors + figure.unknown) < bar:
        return Finding(None, f"{caption}; the undecided cases could put it below the bar of {bar * 100:g}%")
    return Finding(True, f"{caption}; meets the bar of {bar * 100:g}%")


def regression(before: Run, comparison: Comparison, config: GateConfig) -> Finding:
    findings = [
        Finding(None, f"{name} graded the baseline, but not this run") for name in comparison.dropped_graders
    ]
    since = before.version
    for name, flips in comparison.graders.items():
        own = config.graders.get(name, Limits()).max_broke
        limit = (config.max_broke or 0) if own is None else own
        detail = f"{name}: {len(flips.broke)} broke (limit {limit}), {len(flips.fixed)} fixed since {since}"
        assert before.summary
        earlier = before.summary.graders.get(name)
        if len(flips.broke) > limit:
            findings.append(Finding(False, detail))
        elif not flips.paired or not earlier:
            findings.append(Finding(None, f"{name}: no case was decided in both runs"))
        elif _is_too_incomplete(earlier, config):
            findings.append(Finding(None, f"{name}: the baseline has too many errors or unknowns"))
        elif len(flips.broke) + len(flips.lost) > limit:
            findings.append(Finding(None, f"{detail}, and {len(flips.lost)} that passed gave no verdict"))
        else:
            findings.append(Finding(True, detail))
    return _worst(findings)


def default_baseline(run: Run, active_runs: Iterable[Run]) -> Run | None:
    """Of the active version's runs, newest first, the latest on these cases. For that version, the one before."""
    for other in active_runs:
        is_earlier = other.version != run.version or other.number < run.number
        if other.status == "completed" and other.category in (None, run.category) and is_earlier:
            return other
    return None


def deciding_runs(runs: Iterable[Run], datasets: Collection[str]) -> list[Run]:
    """Of a version's runs, newest first, the latest on each dataset: a good run cannot hide a bad one."""
    latest: dict[tuple[str, str | None], Run] = {}
    for run in runs:
        # A later run of one category counts too, but cannot stand for the whole dataset.
        if (run.dataset, None) not in latest and (not datasets or run.dataset in datasets):
            latest.setdefault((run.dataset, run.category), run)
    return list(latest.values())


def _worst(findings: Sequence[Finding]) -> Finding:
    ok = next(ok for ok in (False, None, True) if any(finding.ok is ok for finding in findings))
    return Finding(ok, "; ".join(finding.detail for finding in findings if finding.ok is ok))
