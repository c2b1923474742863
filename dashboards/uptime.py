"""Is each monitor and lane passing, and for how much of the time? Unknown time never counts as up."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.parts import GREEN, GREY, RED, board, figures, graph, history, metric, of_series, traces_link

PASS, FAIL, UNKNOWN = 1, 0, -1
_STATES = {PASS: ("pass", GREEN), FAIL: ("fail", RED), UNKNOWN: ("unknown", GREY)}
_LEGEND = "{{scope}} {{lane}}"


def _state(state: str, *matchers: str) -> str:
    return metric("lane_state", f'state="{state}"', *matchers)


def _known(*matchers: str) -> str:
    """1 at every step for each lane seen in the range, even at steps when tracegrade reported nothing."""
    return f"group by (lane, scope) (last_over_time({_state('pass', *matchers)}[$__range] @ end()))"


def _status(*matchers: str) -> str:
    """Red if it failed at all within the cell. Green only if it was reported as passing throughout."""
    passing = f"max by (lane, scope) ({_state('pass', *matchers)}) or {_known(*matchers)} * 0"
    failed = f"max by (lane, scope) (max_over_time({_state('fail', *matchers)}[$__interval])) == 1"
    passed = f"min_over_time(({passing})[$__interval:]) == 1"
    return f"({failed}) * {FAIL} or ({passed}) * {PASS} or {_known(*matchers)} * {UNKNOWN}"


def _share(state: str) -> str:
    """Out of the whole range, not only of the time for which there are samples."""
    moments = f"sum_over_time((max by (lane, scope) ({_state(state)}))[$__range:])"
    return f"({moments} or {_known()} * 0) / scalar(count_over_time(vector(1)[$__range:]))"


def dashboard() -> Dashboard:
    failing = f"1 - max by (monitor, grader) ({metric('pass_rate')})"
    allowed = f"1 - max by (monitor) ({metric('objective_ratio')}) > 0"
    cells = "Red: it failed at some time in the cell. Green: it passed throughout. Grey: not known."
    return board(
        "Uptime",
        "24h",
        [
            history("Monitors", cells, {"{{scope}}": _status('lane="live_quality"')}, _STATES).data_links(
                [traces_link(of_series("monitor=", "scope"), "verdict=fail", title="Failures")]
            ),
            history("Other lanes", cells, {_LEGEND: _status('lane!="live_quality"')}, _STATES),
            figures("Time passing", "A share of the whole range.", "percentunit", {_LEGEND: _share("pass")}),
            figures("Time failing", "A share of the whole range.", "percentunit", {_LEGEND: _share("fail")}),
            figures(
                "Time unknown",
                "Evidence was stale or missing, or tracegrade was down or not yet installed.",
                "percentunit",
                {_LEGEND: f"clamp_min(1 - {_share('pass')} - {_share('fail')}, 0)"},
            ),
            graph(
                "Error-budget burn",
                "Failures over the monitor's window, against those that its objective allows.",
                "short",
                {"{{monitor}} {{grader}}": f"({failing}) / on (monitor) group_left () ({allowed})"},
                span=24,
            ).data_links(
                [
                    traces_link(
                        of_series("monitor=", "monitor"),
                        of_series("grader=", "grader"),
                        "verdict=fail",
                        title="Failures",
                    )
                ]
            ),
        ],
    )
