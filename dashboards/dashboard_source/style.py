"""Colours and links, which mean the same on every dashboard."""

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import DataSourceRef

DATASOURCE = DataSourceRef("prometheus", "${datasource}")
GOOD, WARN, BAD, PLAIN, UNKNOWN = "green", "orange", "red", "text", "purple"

Scale = tuple[str, *tuple[tuple[float, str], ...]]
"""The colour of the lowest values, then each limit with the colour from there on."""

NEUTRAL: Scale = (PLAIN,)
ANY_IS_BAD: Scale = (GOOD, (1, BAD))
ANY_WARNS: Scale = (GOOD, (1, WARN))
STALL: Scale = (GOOD, (0.05, "yellow"), (0.2, WARN), (0.5, BAD))
LOAD: Scale = ("super-light-blue", (0.1, "light-blue"), (0.4, "blue"), (0.7, "dark-blue"))
ERRORS: Scale = (GOOD, (1, WARN), (100, BAD))
BER: Scale = (GOOD, (1e-5, WARN), (2e-4, BAD))  # RS(544) gives up at about 2.4e-4
MARGIN: Scale = (BAD, (0, WARN), (2, GOOD))
HEAT: Scale = (GOOD, (65, WARN), (70, BAD))

Names = dict[str, tuple[str, str]]  # a value, and its text and colour
SEVERITIES: Names = {
    "critical": ("critical", BAD),
    "warning": ("warning", WARN),
    "info": ("info", "blue"),
}


def thresholds(scale: Scale) -> build.ThresholdsConfig:
    lowest, *steps = scale
    limits = [model.Threshold(None, lowest), *(model.Threshold(*step) for step in steps)]
    return build.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(limits)


def mappings(names: Names | None = None) -> list[model.ValueMapping]:
    """Map values to text. No data gets its own colour, or it would look like the lowest value."""
    absent = model.DashboardSpecialValueMapOptions(
        model.SpecialValueMatch.NULL_AND_NAN, model.ValueMappingResult("unknown", UNKNOWN)
    )
    results = {value: model.ValueMappingResult(*shown) for value, shown in (names or {}).items()}
    return [*([model.ValueMap(results)] if results else []), model.SpecialValueMap(absent)]


def cell(column: str) -> str:
    """Return the placeholder, in a table's link, for the row's value in this column."""
    return f"${{__data.fields.{column}:percentencode}}"


def to_dashboard(title: str, name: str, **variables: str) -> build.DashboardLink:
    kept = "${__url_time_range}&${datasource:queryparam}&${job:queryparam}&${instance:queryparam}"
    query = "".join(f"&var-{key}={value}" for key, value in variables.items())
    return build.DashboardLink(title).url(f"/d/fabricmon-{name}?{kept}{query}")


def to_daemon(title: str, path: str) -> build.DashboardLink:
    return build.DashboardLink(title).url(f"${{daemon:raw}}{path}").target_blank(True)


def to_screen(title: str, screen: str, *columns: str) -> build.DashboardLink:
    """Link a table's row to a screen of the daemon's page."""
    return to_daemon(title, "/".join(("/#", screen, *map(cell, columns))))


def to_link() -> build.DashboardLink:
    ends = {name: cell(name) for name in ("fabric", "device", "port")}
    return to_dashboard("Both ends of this link", "link", **ends)
