"""How a candidate's verdicts differ from a live grader's, on the units that both graded."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.regrade import (
    Flip,
    LiveSeries,
    MeasuredPair,
    PairCount,
    Pairing,
    flips,
    measured_pairs,
    pair_counts,
    start_of_latest,
)
from tracegrade.adapters.store.versions import Version
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import Grader
from tracegrade.core.stats.measures import Measures, Values, describe
from tracegrade.core.stats.paired import mcnemar
from tracegrade.core.window import parse_window, start_of
from tracegrade.features.rubrics.versions import resolve_version

_DECIDED = ("pass", "fail")


class ShadowReport(msgspec.Struct, kw_only=True):
    """Rates are weighted, and cover the units that both decided. Two code graders have none."""

    monitor: str
    candidate: str
    candidate_version: str
    live: str
    live_version: str
    since: datetime | None
    compared: int
    agreed: int
    pass_to_fail: int
    fail_to_pass: int
    undecided: int  # either verdict is unknown or error
    live_pass_rate: float | None
    candidate_pass_rate: float | None
    p_value: float  # that flips would lean this far one way by chance
    counts: list[PairCount]
    flips: list[Flip]
    relabelled: int = 0  # units that the two labelled differently, which have not `agreed`
    live_values: Values | None = None
    candidate_values: Values | None = None
    live_shares: dict[str, float] | None = None
    candidate_shares: dict[str, float] | None = None

    @property
    def measured(self) -> str:
        """Both graders' numbers or labels in a line, or nothing."""
        live = describe(self.live_values, self.live_shares)
        candidate = describe(self.candidate_values, self.candidate_shares)
        return f"live: {live or '-'}; candidate: {candidate or '-'}" if live or candidate else ""


class ShadowReports(msgspec.Struct):
    reports: list[ShadowReport]


async def shadow_reports(
    db: Executor,
    config: Config,
    graders: Mapping[str, Grader],
    candidate: str | None = None,
    against: str | None = None,
    window: str | None = None,
    limit: int = 20,
    offset: int = 0,
    latest: int | None = None,
) -> ShadowReports:
    """One for each monitor, candidate and live version. A regraded version is a candidate too.

    `latest` narrows the window to about that many of a candidate's verdicts, which bounds the work.
    """
    since = None if window is None else start_of(parse_window(window))
    live = against and (await resolve_version(db, graders, against)).name
    monitors = config.monitors.values()
    references = (
        [candidate] if candidate else sorted({name for monitor in monitors for name in monitor.shadow})
    )
    if not references:
        raise BadInput("no monitor has a `shadow`; add one, or name a grader that was regraded")
    reports = []
    for reference in references:
        version = await resolve_version(db, graders, reference)
        pairing = Pairing(version.version, live, since)
        if latest and (start := await start_of_latest(db, pairing, latest)):
            pairing.since = start
        for series, counts in (await pair_counts(db, pairing)).items():
            listed = await flips(db, pairing, series, limit, offset)
            report = _report(version, series, pairing.since, counts, listed)
            _add_measures(report, await measured_pairs(db, pairing, series))
            live_version = await resolve_version(db, graders, f"{series.grader}@{series.version}")
            if not _is_rated(live_version):
                report.live_pass_rate = None
            if not _is_rated(version):
                report.candidate_pass_rate = None
            reports.append(report)
    return ShadowReports(reports)


def _is_rated(version: Version) -> bool:
    """From the stored form, since an old Python grader may no longer load."""
    spec = version.spec
    records = spec["type"] in ("measure", "category") or "choices" in spec or "returns" in spec
    return not records or "failing" in spec


def _add_measures(report: ShadowReport, pairs: list[MeasuredPair]) -> None:
    live, candidate = sides = Measures(), Measures()
    for pair in pairs:
        for side, number, label in zip(sides, pair.numbers, pair.labels, strict=True):
            side.add(number, label, pair.weight)
        if None not in pair.labels and len(set(pair.labels)) > 1:
            report.relabelled += pair.units
            report.agreed -= pair.units * pair.same_verdict
    report.live_values, report.live_shares = live.values(), live.shares() or None
    report.candidate_values, report.candidate_shares = candidate.values(), candidate.shares() or None


def _report(
    candidate: Version, live: LiveSeries, since: datetime | None, counts: list[PairCount], listed: list[Flip]
) -> ShadowReport:
    decided = [cell for cell in counts if cell.live in _DECIDED and cell.candidate in _DECIDED]
    cells = {(cell.live, cell.candidate): cell.count for cell in decided}
    broke, fixed = cells.get(("pass", "fail"), 0), cells.get(("fail", "pass"), 0)
    compared, weight = sum(cell.count for cell in counts), sum(cell.weight for cell in decided)

    def pass_rate(side: str) -> float | None:
        return (
            sum(cell.weight for cell in decided if getattr(cell, side) == "pass") / weight if weight else None
        )

    return ShadowReport(
        monitor=live.monitor,
        candidate=candidate.name,
        candidate_version=candidate.version,
        live=live.grader,
        live_version=live.version,
        since=since,
        compared=compared,
        agreed=sum(cells.values()) - broke - fixed,
        pass_to_fail=broke,
        fail_to_pass=fixed,
        undecided=compared - sum(cells.values()),
        live_pass_rate=pass_rate("live"),
        candidate_pass_rate=pass_rate("candidate"),
        p_value=mcnemar(broke, fixed),
        counts=counts,
        flips=listed,
    )
