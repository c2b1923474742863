"""One grader on one monitor: its rate with the interval, its segments, incidents and versions."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard
from grafana_foundation_sdk.builders.timeseries import Panel
from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from dashboards.parts import (
    DATASOURCE,
    RED,
    board,
    figures,
    graph,
    metric,
    of_series,
    spells,
    stored_rate,
    traces_link,
    variable,
)

_MONITOR, _GRADER = 'monitor="$monitor"', 'grader="$grader"'
_SERIES = "monitor=${monitor:percentencode}", "grader=${grader:percentencode}"
_SEGMENT = of_series("where=", "field") + of_series("%3D", "segment")


def _series(name: str) -> str:
    return metric(name, _MONITOR, _GRADER)


def _value(name: str, by: str = "") -> str:
    """Rates are reported for one version at a time, so this only drops the leader's identity."""
    return f"max by ({by}) ({_series(name)})"


def _by_segment(name: str) -> str:
    """The first field's series name no field. `segment` is the console's word for that one."""
    return f'label_replace({_value(name, "field, segment")}, "field", "segment", "field", "")'


def _pass_rate() -> Panel:
    references = {
        "baseline": _value("baseline_pass_rate"),
        "objective": f"max({metric('objective_ratio', _MONITOR)})",
    }
    description = "Weighted, over the monitor's window, with its 95% interval. A gap is unknown."
    return _rate_with_interval("Pass rate", description, "pass_rate", references)


def _rate_with_interval(title: str, description: str, rate: str, references: dict[str, str]) -> Panel:
    queries = {"pass rate": _value(rate), "upper": _value(f"{rate}_upper"), "lower": _value(f"{rate}_lower")}
    queries |= references
    edge = {"custom.lineWidth": 0, "custom.hideFrom": {"legend": True, "tooltip": False, "viz": False}}
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}
    looks = {
        "pass rate": ("blue", {"custom.lineWidth": 2}),
        "upper": ("blue", edge | {"custom.fillBelowTo": "lower", "custom.fillOpacity": 20}),
        "lower": ("blue", edge),
        "baseline": ("text", dashed),
        "objective": (RED, dashed),
    }
    panel = graph(title, description, "percentunit", queries, span=24)
    for name in queries:
        colour, look = looks[name]
        properties = {"color": {"mode": "fixed", "fixedColor": colour}} | look
        panel.override_by_name(name, [DynamicConfigValue(*pair) for pair in properties.items()])
    return panel.data_links([traces_link(*_SERIES, "verdict=fail", title="Failures"), traces_link(*_SERIES)])


def _annotation(name: str, expression: str, title: str, colour: str) -> AnnotationQuery:
    query = AnnotationQuery().name(name).datasource(DATASOURCE).enable(True).icon_color(colour)
    return query.expr(expression).title_format(title)


def dashboard() -> Dashboard:
    incidents = f"group by (kind, incident) ({_series('incident_start_timestamp_seconds')})"
    versions = f"group by (grader_version) ({_series('grader_info')})"
    earlier = f"last_over_time({_series('grader_info')}[1h] offset 2m)"
    panels = [
        _pass_rate(),
        _rate_with_interval(
            "Corrected pass rate",
            "A judge's rate, corrected by people's labels. Absent until random draws of its verdicts are labelled.",
            "corrected_pass_rate",
            {},
        ),
        graph(
            "Pass rate by segment",
            "The values of the monitor's segment_by.",
            "percentunit",
            {"{{segment}}": _by_segment("segment_pass_rate")},
        ).data_links([traces_link(*_SERIES, _SEGMENT)]),
        graph(
            "Missing verdicts",
            "These enter no rate, and failures can hide among them.",
            "percentunit",
            {"unknown": _value("unknown_ratio"), "error": _value("error_ratio")},
        ).data_links(
            [
                traces_link(*_SERIES, f"verdict={one}", title=f"Traces with {one}")
                for one in ("unknown", "error")
            ]
        ),
        graph(
            "Numbers",
            "A grader's measurements or a judge's scores. Weighted, over the monitor's window.",
            "short",
            {name: _value(f"value_{name}") for name in ("mean", "p50", "p95")},
            span=8,
        ),
        graph(
            "Mean by segment",
            "Of measurements, by the values of the monitor's segment_by.",
            "short",
            {"{{segment}}": _by_segment("segment_value_mean")},
            span=8,
        ).data_links([traces_link(*_SERIES, _SEGMENT)]),
        graph(
            "Label shares",
            "Of the twenty commonest labels. Weighted, over the monitor's window.",
            "percentunit",
            {"{{label}}": _value("label_share", "label")},
            span=8,
        ).data_links([traces_link(*_SERIES, of_series("label=", "label"))]),
        spells("Incidents", "While each was open.", {"{{kind}} {{incident}}": incidents}, RED),
        spells(
            "Grader versions",
            "Rates are never pooled across these.",
            {"{{grader_version}}": versions},
            "blue",
        ).data_links([traces_link(*_SERIES, of_series("version=", "grader_version"))]),
        graph(
            "Verdicts",
            "Plain counts of the sample, without weights.",
            "ops",
            {"{{verdict}}": stored_rate("verdicts_total", _MONITOR, _GRADER, by="verdict")},
            span=16,
        ).data_links([traces_link(*_SERIES, of_series("verdict=", "verdict"))]),
        figures(
            "Smallest detectable drop",
            "What drift detection would catch within a day at this traffic. Unknown while it warms up.",
            "percentunit",
            {"drop": _value("detectable_drop_ratio")},
        ),
        graph(
            "Canaries",
            "How much worse each watched candidate is. It is worse once the lower limit is above zero, "
            "and cleared once the upper one is below the margin.",
            "percentunit",
            {
                "{{canary}}": _value("canary_difference", "canary"),
                "{{canary}} upper": _value("canary_difference_upper", "canary"),
                "{{canary}} lower": _value("canary_difference_lower", "canary"),
                "{{canary}} margin": _value("canary_margin", "canary"),
            },
            span=24,
        ),
    ]
    changed = f"{versions} and on () {earlier} unless on (grader_version) {earlier}"
    return (
        board("Quality", "7d", panels, *_SERIES)
        .with_variable(variable("monitor", metric("grader_info")))
        .with_variable(variable("grader", metric("grader_info", _MONITOR)))
        .annotation(_annotation("Incidents", incidents, "{{kind}} incident {{incident}}", RED))
        .annotation(_annotation("Version changes", changed, "version {{grader_version}}", "blue"))
    )
