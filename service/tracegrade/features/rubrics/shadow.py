"""How a candidate's verdicts differ from a live grader's, on the units that both graded."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.regrade import (
    Flip,
    LiveSeries,
    PairCount,
    Pairing,
    flips,
    pair_counts,
    start_of_latest,
)
from tracegrade.adapters.store.versions import Version
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import Grader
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
            reports.append(_report(version, series, pairing.since, counts, listed))
    return ShadowReports(reports)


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
