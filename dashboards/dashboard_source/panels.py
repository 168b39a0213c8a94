"""The kinds of panel. Each takes a title, a description, its queries and a unit."""

from collections.abc import Sequence
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import common, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import DashboardLink, FieldColor
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import (
    DataTransformerConfig,
    DynamicConfigValue,
    FieldColorModeId,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dashboard_source import queries, style

Panel = stat.Panel | table.Panel | timeseries.Panel
P = TypeVar("P", stat.Panel, table.Panel, timeseries.Panel)

_HEADINGS = {
    "device": "Device",
    "port": "Port",
    "peer_device": "Far device",
    "peer_port": "Far port",
    "alert_id": "Alert",
    "action": "Next step",
    "job_id": "Job",
}
_FILLED = options.TableColoredBackgroundCellOptions(options.TableCellBackgroundDisplayMode.BASIC)


def _start(panel: P, title: str, about: str, unit: str) -> P:
    return panel.title(title).description(about).datasource(style.DATASOURCE).unit(unit)


def _query(expression: str, number: int = 0) -> prometheus.Dataquery:
    query = prometheus.Dataquery().datasource(style.DATASOURCE).expr(expression)
    return query.ref_id(chr(ord("A") + number))


def _set(name: str, value: Any) -> DynamicConfigValue:
    return DynamicConfigValue(name, value)


def _transform(name: str, **settings: Any) -> DataTransformerConfig:
    return DataTransformerConfig(name, options=settings)


def figure(
    title: str,
    about: str,
    expression: str,
    unit: str = "short",
    scale: style.Scale = style.NEUTRAL,
    *,
    legend: str = "",
    names: style.Names | None = None,
) -> stat.Panel:
    """Show the current value. A range query would keep the last one after the data stops."""
    plain = scale == style.NEUTRAL and not names
    text = options.BigValueTextMode.VALUE_AND_NAME if legend else options.BigValueTextMode.VALUE
    return (
        _start(stat.Panel(), title, about, unit)
        .with_target(_query(expression).instant().legend_format(legend or title))
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_mode(options.BigValueColorMode["VALUE" if plain else "BACKGROUND_SOLID"])
        .text_mode(text)
        .color_scheme(FieldColor().mode(FieldColorModeId.THRESHOLDS))
        .thresholds(style.thresholds(scale))
        .mappings(style.mappings(names))
        .no_value("unknown")
    )


def chart(
    title: str, about: str, lines: dict[str, str], unit: str = "short", *, empty: str = "No data"
) -> timeseries.Panel:
    """Show a time series. `lines` maps the legend of each query to its expression."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    panel = (
        _start(timeseries.Panel(), title, about, unit)
        .legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(tooltip.sort(options.SortOrder.DESCENDING))
        .show_points(options.VisibilityMode.NEVER)
        .no_value(empty)
    )
    for number, (name, expression) in enumerate(lines.items()):
        panel.with_target(_query(expression, number).range().legend_format(name))
    if unit == "sci":
        log = common.ScaleDistributionConfig().type(options.ScaleDistribution.LOG).log(10)
        return panel.scale_distribution(log)
    return panel if unit in ("dBm", "celsius") else panel.axis_soft_min(0)


def by_fabric(title: str, about: str, summary: str, unit: str = "short") -> timeseries.Panel:
    """Chart one summary, with a line for each fabric."""
    return chart(title, about, {"{{fabric}}": queries.by("fabric", f"fabric_{summary}")}, unit)


def _table(title: str, about: str, expression: str, unit: str, empty: str) -> table.Panel:
    return (
        _start(table.Panel(), title, about, unit)
        .with_target(_query(expression).instant().format(PromQueryFormat.TABLE))
        .color_scheme(FieldColor().mode(FieldColorModeId.THRESHOLDS))
        .min_width(70)
        .no_value(empty)
    )


def _coloured(scale: style.Scale, names: style.Names | None = None) -> list[DynamicConfigValue]:
    return [
        _set("custom.cellOptions", _FILLED),
        _set("thresholds", style.thresholds(scale).build()),
        _set("mappings", style.mappings(names)),
    ]


def _links(*links: DashboardLink) -> list[DynamicConfigValue]:
    return [_set("links", [link.build() for link in links])]


def listing(
    title: str,
    about: str,
    expression: str,
    value: str | None = None,
    unit: str = "short",
    scale: style.Scale | None = None,
    *,
    columns: Sequence[str] = tuple(queries.LINK.split(", ")),
    lowest_first: bool = False,
) -> table.Panel:
    """Show a row for each series: its labels in `columns`, then its value, headed `value`."""
    headings = {name: _HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in columns}
    organise = _transform(
        "organize",
        excludeByName={"Time": True, "Value": value is None},
        indexByName={name: place for place, name in enumerate((*columns, "Value"))},
        renameByName=headings | {"Value": value or ""},
    )
    order = _transform("sortBy", sort=[{"field": "Value", "desc": not lowest_first}])
    panel = _table(title, about, expression, unit, "None known").transformations([order, organise])
    # Grafana would show a port named 1024 as 1.02 K.
    panel.override_by_field_type("string", [_set("unit", "string"), _set("noValue", "-")])
    if value and scale:
        panel.override_by_name(value, _coloured(scale))
    device_screen = style.to_screen("This device in fabricmon", "devices", "fabric", "device")
    if "job_id" in columns:
        panel.override_by_name(
            "Job", _links(style.to_screen("Was it the network?", "job", "job_id"))
        )
    if {"fabric", "device", "port"} <= set(columns):
        panel.override_by_name("Device", _links(style.to_link(), device_screen))
        port_screen = style.to_screen("This link in fabricmon", "ports", "fabric", "device", "port")
        panel.override_by_name("Port", _links(style.to_link(), port_screen))
    elif {"fabric", "device"} <= set(columns):
        device = {name: style.cell(name) for name in ("fabric", "device")}
        its_links = style.to_dashboard("Its links", "link", **device)
        panel.override_by_name("Device", _links(its_links, device_screen))
    return panel


def alert_list(title: str, about: str, *matchers: str, among: str = "") -> table.Panel:
    """List firing alerts. `among` keeps only those whose ids it selects."""
    columns = ("severity", "kind", "fabric", "device", "port", "summary", "action", "alert_id")
    page = style.to_screen("Evidence, acknowledge and silence", "alerts", "alert_id")
    firing = queries.firing(*matchers) + (among and f" and on (fabric, alert_id) {among}")
    runbook = style.to_daemon("Runbook", f"/runbooks/{style.cell('kind')}")
    panel = (
        listing(title, about, firing, "Began", "dateTimeFromNow", columns=columns)
        .sort_by([common.TableSortByFieldState().display_name("Severity").desc(False)])
        .inspect(True)
        .override_by_name("Severity", _coloured(style.NEUTRAL, style.SEVERITIES))
        .override_by_name("Kind", _links(runbook))
        .override_by_name("Alert", _links(page))
    )
    for name in ("Severity", "Kind", "Fabric", "Device", "Port", "Alert", "Began"):
        panel.override_by_name(name, [_set("custom.width", 120)])
    return panel


def matrix(
    title: str,
    about: str,
    expression: str,
    rows: str,
    columns: str,
    unit: str,
    scale: style.Scale,
    link: DashboardLink,
) -> table.Panel:
    """Show a coloured cell for each pair of two labels. A row's name opens `link`."""
    corner = f"{rows}\\{columns}"  # Grafana's name for the first column
    pivot = {"rowField": rows, "columnField": columns, "valueField": "Value", "emptyValue": "null"}
    steps = [
        _transform("sortBy", sort=[{"field": columns}]),
        _transform("groupingToMatrix", **pivot),
        _transform("sortBy", sort=[{"field": corner}]),
    ]
    return (
        _table(title, about, expression, unit, "unknown")
        .transformations(steps)
        .min_width(50)
        .override_by_field_type("number", _coloured(scale))
        .override_by_name(
            corner, [_set("unit", "string"), _set("custom.width", 130), *_links(link)]
        )
    )
