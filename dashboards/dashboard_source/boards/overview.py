"""For a wall: healthy or not, who is to blame, and whether the data is fresh."""

from dashboard_source import style
from dashboard_source.board import Board
from dashboard_source.boards import shared
from dashboard_source.panels import alert_list, by_fabric, chart, figure
from dashboard_source.queries import alerts, by, metric

_VERDICTS = {
    "0": ("Healthy", style.GOOD),
    "1": ("Warning", style.WARN),
    "2": ("Unknown", style.UNKNOWN),
    "3": ("Critical", style.BAD),
}


def _stale_share() -> str:
    stale = by("fabric", "fabric_ports", 'state="stale"')
    return f"{stale} / sum by (fabric) ({by('fabric, state', 'fabric_ports')})"


def _verdict() -> str:
    """Rate each fabric by the first case that holds. One whose hub has gone stays for a day."""
    critical, warning = (by("fabric", "alerts", f'severity="{s}"') for s in ("critical", "warning"))
    known = f"last_over_time({metric('fabric_last_reading_timestamp_seconds')}[1d])"
    return " or ".join(
        (
            f"3 * sgn({critical} > 0)",
            f"2 * sgn({_stale_share()} >= 0.1)",
            f"sgn({warning} > 0)",
            f"0 * {by('fabric', 'fabric_ports')}",
            f"2 * group by (fabric) ({known})",
        )
    )


def board() -> Board:
    board = Board("overview", "Is the fabric healthy, and is the data fresh?")
    board.mark_alerts()
    rails = style.to_dashboard("Rails", "rails", fabric="${__field.labels.fabric:percentencode}")
    last_reading = by("fabric", "fabric_last_reading_timestamp_seconds")
    board.row(
        5,
        figure(
            "Fabric",
            "By its worst alert. Unknown when its hub is gone, or a tenth of its ports are stale.",
            _verdict(),
            "none",
            legend="{{fabric}}",
            names=_VERDICTS,
        ).data_links([rails]),
        figure(
            "Critical", "Alerts that page.", alerts('severity="critical"'), scale=style.ANY_IS_BAD
        ),
        figure(
            "Warnings", "Alerts for a ticket.", alerts('severity="warning"'), scale=style.ANY_WARNS
        ),
        shared.ports_down(),
        figure(
            "Ports not heard",
            "The share of ports that are no longer read, in the fabric with the most.",
            f"max({_stale_share()})",
            "percentunit",
            (style.GOOD, (0.0001, style.UNKNOWN)),
        ),
        figure(
            "Age of data",
            "Time since the last reading, in the fabric that has waited longest. "
            "Minutes are normal for a slow source. If it is overdue, its ports count as not heard.",
            f"time() - min({last_reading})",
            "s",
        ).data_links([style.to_dashboard("fabricmon's health", "health")]),
        widths=(9, 3, 3, 3, 3, 3),
    )
    board.row(8, alert_list("Firing alerts", "One row for each fault, with its culprit."))
    board.row(6, shared.switches_in_trouble(), shared.uplinks_in_trouble(), widths=(9, 15))
    board.row(8, shared.flapping(), shared.links_with_errors(), shared.stalled())
    board.row(
        7,
        chart(
            "Traffic",
            "Sent by all ports, so a packet counts at each hop.",
            {"{{fabric}}": f"8 * {by('fabric', 'fabric_tx_bytes_per_second')}"},
            "bps",
        ),
        by_fabric(
            "Worst stall",
            "The share of time for which the worst port was held back, "
            "by PFC or for want of credit.",
            "max_stalled_ratio",
            "percentunit",
        ),
        chart(
            "Alerts",
            "Firing alerts by severity.",
            {"{{severity}}": f"sum by (severity) ({by('fabric, kind, severity', 'alerts')})"},
        ),
    )
    return board
