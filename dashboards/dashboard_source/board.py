"""What every dashboard has: variables, annotations, links to the others, and rows of panels."""

import json
from collections.abc import Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from dashboard_source import queries, style
from dashboard_source.panels import Panel

TITLES = {
    "overview": "Overview",
    "switches": "Switches",
    "rails": "Rails",
    "jobs": "Jobs",
    "congestion": "Congestion",
    "links": "Links and errors",
    "optics": "Optics",
    "link": "One link",
    "health": "Own health",
}
_WIDTH = 24
# The SDK writes defaults for these, which Grafana's schema does not have.
_OUTDATED = {"footer", "auto", "auto_min", "auto_count"}
# The SDK also sets this on every link, and Grafana then hides the link in a menu.
_IN_MENU = ("placement", "inControlsMenu")


def _without_wrong_defaults(node: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in node.items() if k not in _OUTDATED and (k, v) != _IN_MENU}


def variable(name: str, label: str, series: str, of: str | None = None) -> build.QueryVariable:
    """Build a variable that picks a value of the label `of`, by default the label `name`."""
    query = f"label_values({series}, {of or name})"
    return (
        build.QueryVariable(name)
        .label(label)
        .datasource(style.DATASOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )


def several(one: build.QueryVariable) -> build.QueryVariable:
    """Let a variable take several values, and at first all."""
    everything = model.VariableOption(True, "All", "$__all")
    return one.multi(True).include_all(True).all_value(".+").current(everything)


class Board:
    def __init__(self, name: str, about: str, *, one_fabric: bool = False, page: str = "") -> None:
        """`page` is the address, after `#/`, of the same view on the daemon's page."""
        self.uid = f"fabricmon-{name}"
        self._one_fabric = one_fabric
        self._top = self._panels = 0
        fabric = variable("fabric", "Fabric", queries.hub("fabric_devices"))
        daemon = variable("daemon", "Daemon", queries.hub("build_info"), "external_url")
        self.dashboard = (
            build.Dashboard(f"fabricmon / {TITLES[name]}")
            .uid(self.uid)
            .description(about)
            .tags(["fabricmon"])
            .readonly()
            .refresh("30s")
            .time("now-1h", "now")
            .tooltip(model.DashboardCursorSync.CROSSHAIR)
            .with_variable(
                build.DatasourceVariable("datasource").label("Data source").type("prometheus")
            )
            .with_variable(several(variable("job", "Scrape job", "fabricmon_build_info")))
            .with_variable(
                several(variable("instance", "Instance", 'fabricmon_build_info{job=~"$job"}'))
            )
            .with_variable(daemon.hide(model.VariableHide.HIDE_VARIABLE))
            .with_variable(fabric if one_fabric else several(fabric))
        )
        # Grafana's own menu of dashboards would pass "All" on to those that show one fabric.
        for other, title in TITLES.items():
            if other != name:
                link = style.to_dashboard(title, other).icon("dashboard")
                self.dashboard.link(link.type(model.DashboardLinkType.LINK))
        to_page = style.to_daemon("Open in fabricmon", f"/#/{page}").icon("external link")
        self.dashboard.link(to_page.type(model.DashboardLinkType.LINK))

    def mark_alerts(self, expression: str | None = None, name: str = "Critical alerts") -> None:
        firing = expression or queries.metric("alert_firing", 'severity="critical"')
        self.dashboard.annotation(
            build.AnnotationQuery()
            .name(name)
            .datasource(style.DATASOURCE)
            .icon_color(style.BAD)
            .expr(f"max by (fabric, alert_id, kind, severity, device, port) ({firing})")
            .step("30s")
            .title_format("{{kind}}")
            .text_format("{{device}} {{port}}")
            .tag_keys("fabric,severity")
        )

    def heading(self, title: str) -> None:
        self._panels += 1
        place = model.GridPos(h=1, w=_WIDTH, x=0, y=self._top)
        self.dashboard.with_row(build.Row(title).id(self._panels).grid_pos(place))
        self._top += 1

    def row(self, height: int, *panels: Panel, widths: Sequence[int] = ()) -> None:
        """Add panels side by side, by default equally wide."""
        left = 0
        for panel, width in zip(
            panels, widths or [_WIDTH // len(panels)] * len(panels), strict=True
        ):
            self._panels += 1
            place = model.GridPos(h=height, w=width, x=left, y=self._top)
            self.dashboard.with_panel(panel.id(self._panels).grid_pos(place))
            left += width
        self._top += height

    def json(self) -> str:
        encoded = JSONEncoder().encode(self.dashboard.build())
        built = json.loads(encoded, object_hook=_without_wrong_defaults)
        text = json.dumps(built, sort_keys=True, indent=2) + "\n"
        # Grafana escapes a variable for use in a pattern only if it can have several values.
        return text.replace('fabric=~\\"', 'fabric=\\"') if self._one_fabric else text
