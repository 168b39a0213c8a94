"""Panels that are on more than one dashboard, or that differ only in their subject."""

from dashboard_source import style
from dashboard_source.panels import Panel, figure, listing
from dashboard_source.queries import LINK, alerts, by, or_none, worst, zero_by_fabric


def ports_down() -> Panel:
    down = by("fabric, state", "fabric_ports", 'state=~"down|init"')
    about = "Ports that should carry traffic and do not. Unused and shut ports are left out."
    return figure("Ports down", about, f"sum({down})", scale=style.ANY_WARNS)


def alerts_of(title: str, *kinds: str) -> Panel:
    count = alerts(f'kind=~"{"|".join(kinds)}"')
    return figure(title, f"Firing alerts: {', '.join(kinds)}.", count, scale=style.ANY_WARNS)


def _trouble(title: str, about: str, name: str, place: str) -> Panel:
    labels = f"{place}, reason"
    rows = or_none(by(labels, name), zero_by_fabric())
    return listing(title, about, rows, columns=labels.split(", "))


def switches_in_trouble() -> Panel:
    about = "Switches that are down, or that an alert finds at fault as a whole or by a port."
    return _trouble("Switches down or at fault", about, "switch_trouble", "fabric, device")


def uplinks_in_trouble() -> Panel:
    about = "Links between two switches that are down, or that an alert finds at fault."
    return _trouble("Uplinks down or at fault", about, "uplink_trouble", LINK)


def flapping() -> Panel:
    return listing(
        "Flapping links",
        "Link downs in the last 24 hours that no shutdown or restart explains.",
        worst("recent_flaps", by("fabric", "fabric_recent_flaps")),
        "Downs",
        "short",
        (style.GOOD, (1, "yellow"), (2, style.WARN), (10, style.BAD)),
    )


def links_with_errors() -> Panel:
    return listing(
        "Links with errors",
        "Symbol, CRC or uncorrectable FEC errors that the port received in the last 10 minutes.",
        worst("recent_errors", by("fabric", "fabric_recent_errors")),
        "Errors",
        "short",
        style.ERRORS,
    )


def stalled() -> Panel:
    return listing(
        "Ports held back",
        "The share of time for which the far end paused the port, or gave it no credit. "
        "These ports suffer; they are seldom the cause.",
        worst("stalled_ratio", by("fabric", "fabric_max_stalled_ratio")),
        "Held back",
        "percentunit",
        style.STALL,
    )
