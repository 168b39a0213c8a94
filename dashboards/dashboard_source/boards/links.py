"""Flaps, degraded links and bit errors."""

from dashboard_source import style
from dashboard_source.board import Board
from dashboard_source.boards import shared
from dashboard_source.panels import alert_list, by_fabric, chart, figure, listing
from dashboard_source.queries import by, worst, worst_switches


def board() -> Board:
    board = Board("links", "Which cables need attention?")
    board.mark_alerts()
    board.row(
        4,
        shared.alerts_of("Flapping", "link_flap"),
        shared.alerts_of("Down", "link_down", "device_down", "port_init"),
        shared.alerts_of("Degraded", "link_degraded"),
        shared.alerts_of("Corrupting", "link_errors"),
        shared.ports_down(),
        figure(
            "Saturated ports",
            "Ports with a counter at its ceiling. Their errors are unknown until it is cleared.",
            f"sum({by('fabric', 'fabric_saturated_ports')})",
            scale=(style.GOOD, (1, style.UNKNOWN)),
        ),
    )
    kinds = 'kind=~"link_.*|device_down|port_init|miscabled"'
    board.row(6, alert_list("Link alerts", "One row for each link or device at fault.", kinds))
    board.row(
        8,
        shared.flapping(),
        listing(
            "Degraded links",
            "Speed, as a share of the best that the link has had or that the plan gives it.",
            worst(
                "speed_ratio",
                "sgn(" + by("fabric", "fabric_ports", 'state="up"') + " > 0)",
                "bottomk",
            ),
            *("Speed", "percentunit", (style.BAD, (0.9, style.GOOD))),
            lowest_first=True,
        ),
    )
    board.row(
        8,
        shared.links_with_errors(),
        listing(
            "Highest raw bit error ratios",
            "Before FEC. RS(544) loses frames from about 2e-4; weaker codes do sooner.",
            worst("raw_ber"),
            *("Raw BER", "sci", style.BER),
        ),
    )
    not_up = by("fabric, state", "fabric_ports", 'state=~"down|init|admin_down|stale"')
    board.row(
        8,
        chart(
            "Ports not up",
            "By state. Ports that have never had a link are left out.",
            {"{{state}}": f"sum by (state) ({not_up})"},
        ),
        by_fabric(
            "Errors", "Received by all ports in the 10 minutes before each point.", "recent_errors"
        ),
        by_fabric(
            "Worst raw bit error ratio",
            "Of each fabric's worst port, before FEC.",
            "max_raw_ber",
            "sci",
        ),
        listing(
            "Errors by switch",
            "In the last 10 minutes. Many bad links on one switch point to the switch.",
            worst_switches("recent_errors"),
            *("Errors", "short", style.ERRORS),
            columns=("fabric", "device"),
        ),
    )
    return board
