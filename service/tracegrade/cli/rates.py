"""The tables of series and alerts, which `status` and `backtest` share."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tracegrade.cli.shell import print_table
from tracegrade.core.formats import moment, percent, spread
from tracegrade.core.stats.measures import describe

if TYPE_CHECKING:
    from tracegrade.features.monitoring.rates import Figures, Series
    from tracegrade.features.reports.listings import Incident

_MAX_SEGMENTS = 10


def print_series(series: Sequence["Series"]) -> None:
    if not series:
        print("No monitors are configured. `tracegrade init` writes a starter configuration.")
        return
    headers = ["series", "pass rate", "95% CI", "seen", "pass", "fail", "unknown", "error", "notes"]
    print_table(headers, (row for one in series for row in _rows(one)), "Rates")


def _rows(series: "Series") -> Iterator[list[object]]:
    name = f"{series.monitor}/{series.grader}@{series.grader_version}"
    yield [name, *_cells(series), "; ".join(_notes(series))]
    for segment, figures in list(series.segments.items())[:_MAX_SEGMENTS]:
        yield [f"  {segment}", *_cells(figures), describe(figures.values, figures.shares)]
    if (more := len(series.segments) - _MAX_SEGMENTS) > 0:
        yield [f"  and {more} more in --json", *[""] * 8]


def _cells(figures: "Figures") -> list[object]:
    def with_share(count: int, share: float | None) -> str:
        return f"{count} ({percent(share)})" if count else "0"

    return [
        percent(figures.pass_rate),
        spread(figures.interval),
        figures.seen,
        figures.passed if figures.rated else "-",
        figures.failed if figures.rated else "-",
        with_share(figures.unknown, figures.unknown_share),
        with_share(figures.errors, figures.error_share),
    ]


def _notes(series: "Series") -> Iterator[str]:
    if described := describe(series.values, series.shares):
        yield f"score {described}" if series.rated and series.values else described
    if not series.current:
        yield "not the configured version"
    elif series.reason:
        yield f"{series.state}: {series.reason}"
    if not series.rated:
        yield from ["shift is warming up"] * (series.current and series.warming_up)
        return
    if series.missing_share:
        yield f"{spread(series.bounds)} counting unknowns and errors"
    if series.current and series.warming_up:
        yield "drift is warming up"
    elif series.current and series.detectable_drop is not None:
        yield f"detects a drop of {series.detectable_drop * 100:.1f} points"
    elif series.current:
        yield "too few verdicts to detect a drop within a day"


def print_alerts(alerts: Sequence["Incident"]) -> None:
    if not alerts:
        print("No alerts.")
        return
    rows = (
        (
            f"{alert.monitor}/{alert.grader}",
            alert.kind,
            moment(alert.started_at),
            moment(alert.fired_at),
            moment(alert.resolved_at)
            if alert.resolved_at
            else "in a backlog"
            if alert.in_backlog
            else "firing",
            _change(alert),
            "\n".join(_cause(alert)),
            "\n".join(alert.trace_ids[:3]),
        )
        for alert in alerts
    )
    print_table(["series", "kind", "began", "fired", "resolved", "rate", "cause", "traces"], rows, "Alerts")


def _change(alert: "Incident") -> str:
    change = _from_to(alert.rate_before, alert.rate_after, alert)
    if alert.shift:
        return f"{alert.shift.subject}\n{change}"
    if alert.rate_now is None or percent(alert.rate_now) == percent(alert.rate_after):
        return change
    return f"{change}\nnow {percent(alert.rate_now)}"


def _from_to(before: float | None, after: float | None, alert: "Incident") -> str:
    from tracegrade.features.monitoring.kinds import figure_of

    return f"{figure_of(before, alert)} -> {figure_of(after, alert)}"


def _cause(alert: "Incident") -> Iterator[str]:
    if alert.cause:
        yield from (f"{field}={value}" for field, value in alert.cause.items())
    elif alert.kind == "new_topic":
        yield alert.who_asked
    elif alert.kind != "judge_drift":
        yield alert.segment or ("being searched for" if alert.cause_pending else "none stands out")
    if detail := alert.cause_detail:
        yield _from_to(detail.rate_before, detail.rate_after, alert)
        yield f"{detail.share_of_excess:.0%} of the excess"
        if detail.grew_from is not None:
            yield f"the mix moved: {detail.grew_from:.0%} -> {detail.share_of_traffic:.0%}"
    yield from (f"new: {new.field}={new.value}" for new in alert.new_values)
