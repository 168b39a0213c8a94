"""One link, with its two ends side by side."""

from dashboard_source import style
from dashboard_source.board import Board, variable
from dashboard_source.panels import Panel, chart, figure, listing
from dashboard_source.queries import by, metric

_NEAR = 'device="$device",port="$port"'
_FAR = 'device="$peer_device",port="$peer_port"'
_PARTS = ("module_vendor", "module_part", "module_serial", "model", "firmware", "rack", "unit")
_ERRORS = ("link_downs", "symbol_errors", "crc_errors", "rx_errors", "fec_uncorrectable_blocks")
_DROPS = ("rx_discards", "tx_discards")
_UNREAD = "Not read at this end, or not exported"


class _End:
    def __init__(self, title: str, matchers: str) -> None:
        self.title, self._matchers = title, matchers

    def gauge(self, name: str, labels: str = "") -> str:
        return by(labels, f"port_{name}", self._matchers)

    def counter(self, name: str, labels: str = "") -> str:
        """Select a counter's rate. For a slow source, only the daemon can work it out."""
        slow, counter = (
            metric(f"port_{name}_{suffix}", self._matchers) + "[$__rate_interval]"
            for suffix in ("per_second", "total")
        )
        return f"max by ({labels}) (avg_over_time({slow}) or rate({counter}))"

    def chart(self, title: str, about: str, lines: dict[str, str], unit: str) -> Panel:
        return chart(f"{title}: {self.title}", about, lines, unit, empty=_UNREAD)

    def status(self) -> list[Panel]:
        states = {"0": ("Not up", style.BAD), "1": ("Up", style.GOOD)}
        about = "Unknown if this end is not watched, is stale, or is left out by `metrics.detail`."
        return [
            figure(self.title, about, self.gauge("up"), "none", names=states),
            figure("Speed", "The line rate.", f"8 * {self.gauge('speed_bytes_per_second')}", "bps"),
            figure("Lanes", "The link's width.", self.gauge("width_lanes")),
        ]

    def parts(self) -> Panel:
        facts = self.gauge("info", ", ".join(_PARTS))
        return listing(f"Parts: {self.title}", "What is fitted, and where.", facts, columns=_PARTS)

    def charts(self) -> list[Panel]:
        speed = f"8 * {self.gauge('speed_bytes_per_second')}"
        ways = (("sent", "tx"), ("received", "rx"))
        traffic = {name: f"8 * {self.counter(f'{way}_bytes')}" for name, way in ways}
        held = {
            "paused by the peer, priority {{priority}}": self.counter("pfc_rx_seconds", "priority"),
            "pausing the peer, priority {{priority}}": self.counter("pfc_tx_seconds", "priority"),
            "waiting for credit": f"64 * {self.counter('xmit_wait_ticks')} / ({speed})",
        }
        frames = {
            f"{name}, priority {{{{priority}}}}": self.counter(f"pfc_{way}_frames", "priority")
            for name, way in ways
        }
        errors = {name.replace("_", " "): self.counter(name) for name in (*_ERRORS, *_DROPS)}
        ber = f"{self.counter('fec_bit_errors')} / ({speed}) or {self.gauge('raw_ber')}"
        light = {
            f"{name}, lane {{{{lane}}}}": self.gauge(f"optic_{way}_dbm", "lane")
            for name, way in ways
        }
        light["low alarm"] = self.gauge("optic_rx_low_alarm_dbm")
        heat = {"module": self.gauge("optic_temperature_celsius")}
        return [
            self.chart("Traffic", "RDMA included.", traffic, "bps"),
            self.chart(
                "Held back",
                "The share of time. A tick is taken as 64 bit times.",
                held,
                "percentunit",
            ),
            self.chart("Errors", "Link downs, errors and drops a second.", errors, "cps"),
            self.chart(
                "Raw BER", "Bit errors that FEC corrected, for each bit.", {"raw BER": ber}, "sci"
            ),
            self.chart("Light", "What one end sends, the other should receive.", light, "dBm"),
            self.chart("Temperature", "Of the module.", heat, "celsius"),
            self.chart(
                "State", "1 is up. A gap is time unwatched.", {"up": self.gauge("up")}, "short"
            ),
            self.chart("PFC frames", "Only RoCE has these.", frames, "pps"),
        ]


def board() -> Board:
    path = "/".join(f"${{{name}:percentencode}}" for name in ("fabric", "device", "port"))
    about = "What do the two ends of this link see?"
    board = Board(
        "link", about, one_fabric=True, page=f"ports/{path}?from=${{__from}}&to=${{__to}}"
    )
    at_far_end = 'peer_device="$device",peer_port="$port"'
    alerts = [metric("alert_firing", each) for each in (_NEAR, at_far_end)]
    board.mark_alerts(" or ".join(alerts), "Alerts of this link")
    for each in (
        variable("device", "Device", metric("port_info")),
        variable("port", "Port", metric("port_info", 'device="$device"')),
        variable("peer_device", "Far device", metric("port_info", _NEAR)),
        variable("peer_port", "Far port", metric("port_info", _NEAR, 'peer_device="$peer_device"')),
    ):
        board.dashboard.with_variable(each)

    near, far = _End("$device $port", _NEAR), _End("$peer_device $peer_port", _FAR)
    board.row(4, *near.status(), *far.status(), widths=(6, 3, 3) * 2)
    board.row(4, near.parts(), far.parts())
    for pair in zip(near.charts(), far.charts(), strict=True):
        board.row(7, *pair)
    return board
