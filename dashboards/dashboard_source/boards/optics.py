"""Margins and trends of all modules, then the lanes of one device."""

from dashboard_source import style
from dashboard_source.board import Board, variable
from dashboard_source.boards import shared
from dashboard_source.panels import Panel, chart, figure, listing, matrix
from dashboard_source.queries import by, metric, worst

_DEVICE = 'device="$device"'
_NO_OPTICS = "No source reads these modules"


def _lanes(title: str, about: str, expression: str, unit: str, scale: style.Scale) -> Panel:
    chosen = {name: f"${{{name}:percentencode}}" for name in ("fabric", "device")}
    link = style.to_dashboard("This link", "link", **chosen, port="${__value.raw:percentencode}")
    return matrix(title, about, expression, "port", "lane", unit, scale, link).decimals(1)


def _trend(title: str, about: str, summary: str, unit: str) -> Panel:
    lines = {
        "all ports": by("fabric", f"fabric_{summary}"),
        "NICs of rail {{rail}}": by("rail", f"rail_{summary}"),
    }
    return chart(title, about, lines, unit, empty=_NO_OPTICS)


def board() -> Board:
    board = Board("optics", "Which module or fibre will fail next?", one_fabric=True)
    board.mark_alerts()
    board.dashboard.time("now-24h", "now").refresh("5m")
    board.dashboard.with_variable(variable("device", "Device", metric("port_optic_rx_dbm")))
    margin, fade, heat = "optic_margin_db", "optic_fade_db", "optic_temperature_celsius"
    above_alarm = "The dimmest lane's received light, above its module's own low alarm."
    below_usual = "How far a lane's received light lies below its own past."
    fading: style.Scale = (style.GOOD, (1, "yellow"), (2, style.WARN))
    board.row(
        4,
        shared.alerts_of("Optics at fault", "optic_degraded"),
        figure("Least margin", above_alarm, by("", f"fabric_min_{margin}"), "dB", style.MARGIN),
        figure("Deepest fade", below_usual, by("", f"fabric_max_{fade}"), "dB", fading),
        figure(
            "Hottest", "Module temperature.", by("", f"fabric_max_{heat}"), "celsius", style.HEAT
        ),
    )
    board.row(
        9,
        listing(
            *("Least margin by link", above_alarm, worst(margin, pick="bottomk")),
            *("Margin", "dB", style.MARGIN),
            lowest_first=True,
        ),
        listing(
            *("Fading links", below_usual, worst(fade, by("fabric", f"fabric_max_{fade}"))),
            *("Fade", "dB", fading),
        ),
        listing("Hottest modules", "By port.", worst(heat), "Temperature", "celsius", style.HEAT),
    )
    board.row(
        8,
        _trend("Margin over time", above_alarm, f"min_{margin}", "dB"),
        _trend("Fade over time", below_usual, f"max_{fade}", "dB"),
        _trend("Heat over time", "The hottest module.", f"max_{heat}", "celsius"),
    )

    board.heading("Lanes of $device")
    received = by("port, lane", "port_optic_rx_dbm", _DEVICE)
    alarm = by("port", "port_optic_rx_low_alarm_dbm", _DEVICE)
    lit: style.Scale = (style.BAD, (-30, "light-blue"))
    board.row(
        12,
        _lanes("Received", "Light on each lane. A dark lane is -40.", received, "dBm", lit),
        _lanes(
            "Margin",
            "Received light above the module's low alarm.",
            f"{received} - on (port) group_left () {alarm}",
            *("dB", style.MARGIN),
        ),
        _lanes(
            "Sent",
            "If a lane is dim at the far end but bright here, suspect the fibre.",
            by("port, lane", "port_optic_tx_dbm", _DEVICE),
            *("dBm", lit),
        ),
        _lanes(
            "Laser bias",
            "A laser draws more as it ages.",
            by("port, lane", "port_optic_bias_amperes", _DEVICE),
            *("amp", ("light-blue",)),
        ),
    )
    board.row(
        8,
        chart(
            "Received light over time",
            "The dimmest lane of each port.",
            {"{{port}}": f"min by (port) ({metric('port_optic_rx_dbm', _DEVICE)})"},
            "dBm",
            empty=_NO_OPTICS,
        ),
    )
    return board
