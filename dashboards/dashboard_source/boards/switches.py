"""Switches, and the links between them."""

from dashboard_source import style
from dashboard_source.board import Board
from dashboard_source.boards import shared
from dashboard_source.panels import Panel, chart, figure, listing
from dashboard_source.queries import LINK, by, worst_switches, zero_by_fabric


def _ranking(
    title: str, about: str, query: str, value: str, unit: str, scale: style.Scale
) -> Panel:
    return listing(title, about, query, value, unit, scale, columns=("fabric", "device"))


def _count(labels: str, name: str) -> str:
    return f"count by (fabric) ({by(labels, name)}) or {zero_by_fabric()}"


def board() -> Board:
    board = Board(
        "switches", "Which switches and uplinks are in trouble?", page="devices?kind=switch"
    )
    board.mark_alerts()
    down = by("fabric", "fabric_devices", 'device_kind="switch"', 'health="down"')
    troubled, uplinks = _count("fabric, device", "switch_trouble"), _count(LINK, "uplink_trouble")
    board.row(
        4,
        figure(
            "Switches down",
            "Switches that have lost their links. They show here before their alert does.",
            f"sum({down})",
            scale=style.ANY_IS_BAD,
        ),
        figure(
            "Switches in trouble",
            "Down, or at fault as a whole or by a port.",
            f"sum({troubled})",
            scale=style.ANY_WARNS,
        ),
        figure(
            "Uplinks in trouble",
            "Links between switches that are down or at fault, up to 500 in each fabric.",
            f"sum({uplinks})",
            scale=style.ANY_WARNS,
        ),
        shared.ports_down(),
    )
    board.row(9, shared.switches_in_trouble(), shared.uplinks_in_trouble(), widths=(9, 15))
    lost = by("fabric, device, state", "switch_ports", 'state=~"down|init"')
    board.row(
        8,
        _ranking(
            "Ports down by switch",
            "Unused and shut ports are left out.",
            f"topk(20, sum by (fabric, device) ({lost}))",
            *("Down", "short", style.ANY_WARNS),
        ),
        _ranking(
            "Held back by switch",
            "The share of time for which the switch's worst port was held back.",
            worst_switches("max_stalled_ratio"),
            *("Held back", "percentunit", style.STALL),
        ),
        _ranking(
            "Flaps by switch",
            "Link downs in the last 24 hours that no shutdown or restart explains.",
            worst_switches("recent_flaps"),
            *("Downs", "short", style.ANY_WARNS),
        ),
    )
    board.row(
        7,
        chart("Switches down over time", "By fabric.", {"{{fabric}}": down}),
        chart("Uplinks in trouble over time", "By fabric.", {"{{fabric}}": uplinks}),
    )
    return board
