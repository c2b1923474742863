"""What the three dashboards share."""

import json
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    statushistory,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models

DATASOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")
CONSOLE = "http://localhost:4318"
GREEN, RED, GREY = "green", "red", "#8e8e8e"

Queries = Mapping[str, str]  # legend -> PromQL
States = Mapping[int, tuple[str, str]]  # value -> text, colour
Panel = TypeVar("Panel", timeseries.Panel, stat.Panel, statushistory.Panel, statetimeline.Panel)


def metric(name: str, *matchers: str) -> str:
    return f"tracegrade_{name}" + "{" + ", ".join(['job="$job"', *matchers]) + "}"


def stored_rate(name: str, *matchers: str, by: str = "") -> str:
    """Of a counter kept in PostgreSQL, which two leaders both report in a window that holds a handover."""
    rate = f"rate({metric(name, *matchers)}[$__rate_interval])"
    return f"sum by ({by}) (max without (instance, pod, role) ({rate}))"


def variable(name: str, source: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .datasource(DATASOURCE)
        .query(f"label_values({source}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def traces_link(*filters: str, title: str = "Traces") -> dashboard.DashboardLink:
    """To the console, for the dashboard's time range."""
    query = "&".join([*filters, "since=${__from}", "until=${__to}"])
    return dashboard.DashboardLink(title).url(f"${{console:raw}}/traces?{query}").target_blank(True)


def of_series(parameter: str, label: str) -> str:
    """A filter by a label of the series that was clicked."""
    return f"{parameter}${{__field.labels.{label}:percentencode}}"


def board(title: str, since: str, panels: Sequence[Any], *filters: str) -> dashboard.Dashboard:
    """Every panel links to the traces that `filters` select."""
    siblings = dashboard.DashboardLink("tracegrade").type(models.DashboardLinkType.DASHBOARDS)
    made = (
        dashboard.Dashboard(f"tracegrade / {title}")
        .uid(f"tracegrade-{title.lower()}")
        .tags(["tracegrade"])
        .link(siblings.tags(["tracegrade"]).keep_time(True).include_vars(True))
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(variable("job", "tracegrade_build_info"))
        .with_variable(
            dashboard.TextBoxVariable("console")
            .label("console address")
            .default_value(CONSOLE)
            .current(models.VariableOption(text=CONSOLE, value=CONSOLE))
        )
    )
    for number, panel in enumerate(panels, 1):
        made.with_panel(panel.id(number).links([traces_link(*filters)]))
    return made


def graph(title: str, description: str, unit: str, queries: Queries, span: int = 12) -> timeseries.Panel:
    return _fill(timeseries.Panel(), title, description, queries, span).unit(unit).legend(_legend())


def figures(title: str, description: str, unit: str, queries: Queries, span: int = 8) -> stat.Panel:
    """One number for each series, as of now: a value that has gone is not carried forward."""
    return (
        _fill(stat.Panel(), title, description, queries, span, instant=True)
        .unit(unit)
        .no_value("unknown")
        .text_mode(kinds.BigValueTextMode.VALUE_AND_NAME)
        .color_mode(kinds.BigValueColorMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
    )


def history(title: str, description: str, queries: Queries, states: States) -> statushistory.Panel:
    results = {str(value): models.ValueMappingResult(*look) for value, look in states.items()}
    return (
        _fill(statushistory.Panel(), title, description, queries, span=24)
        .mappings([models.ValueMap(options=results)])
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color(GREY))
        .show_value(kinds.VisibilityMode.NEVER)
        .max_data_points(96)
        .interval("1m")
        .legend(_legend())
    )


def spells(title: str, description: str, queries: Queries, colour: str) -> statetimeline.Panel:
    """A bar for as long as each series exists."""
    return (
        _fill(statetimeline.Panel(), title, description, queries, span=12)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color(colour))
        .show_value(kinds.VisibilityMode.NEVER)
        .no_value("none")
        .legend(common.VizLegendOptions().show_legend(False))
    )


def to_json(built: models.Dashboard) -> str:
    return json.dumps(built, cls=JSONEncoder, indent=1, sort_keys=True) + "\n"


def _fill(
    panel: Panel, title: str, description: str, queries: Queries, span: int, instant: bool = False
) -> Panel:
    for letter, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel.title(title).description(description).datasource(DATASOURCE).span(span).height(8)


def _legend() -> common.VizLegendOptions:
    return common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
