"""Who holds traffic back, and who suffers."""

from dashboard_source import style
from dashboard_source.board import Board
from dashboard_source.boards import shared
from dashboard_source.panels import Panel, alert_list, by_fabric, chart, listing
from dashboard_source.queries import by, worst, worst_switches

_KINDS = 'kind=~"pause_storm|pfc_deadlock|credit_stall|congestion|rail_asymmetry"'
_NO_ROCE = "None here: only RoCE has this"


def _pfc(title: str, about: str, summary: str, unit: str) -> Panel:
    lines = {
        f"{{{{fabric}}}} priority {{{{priority}}}} {words}": by(
            "fabric, priority", f"fabric_{summary}", f'direction="{direction}"'
        )
        for direction, words in (("rx", "received"), ("tx", "sent"))
    }
    return chart(title, about, lines, unit, empty=_NO_ROCE)


def _rates(title: str, about: str, lines: dict[str, str]) -> Panel:
    rates = {
        f"{{{{fabric}}}} {k}": by("fabric", f"fabric_{v}_per_second") for k, v in lines.items()
    }
    return chart(title, about, rates, "pps", empty=_NO_ROCE)


def board() -> Board:
    board = Board("congestion", "Who holds traffic back, and who suffers?")
    board.mark_alerts()
    board.heading("Sources")
    board.row(6, alert_list("Sources", "Where fabricmon has traced back-pressure to.", _KINDS))
    board.row(
        8,
        listing(
            "Ports holding their peer back",
            "The share of time. A switch port may only pass on what it suffers itself; "
            "a NIC here is a source.",
            worst("stalling_ratio", by("fabric", "fabric_max_stalling_ratio")),
            *("Holding back", "percentunit", style.STALL),
        ),
        listing(
            "Switches held back",
            "The mean share of time over the switch's ports. Back-pressure spreads from the top.",
            worst_switches("stalled_ratio"),
            *("Held back", "percentunit", style.STALL),
            columns=("fabric", "device"),
        ),
        widths=(15, 9),
    )
    board.heading("Victims")
    board.row(
        8,
        listing(
            "Victims",
            "Ports that suffer from the sources above, up to 50 of each. Do not drain these.",
            by("fabric, device, port, kind, alert_id", "alert_victim", _KINDS),
            columns=("fabric", "device", "port", "kind", "alert_id"),
        ),
        shared.stalled(),
    )
    board.row(
        8,
        listing(
            "Ports dropping packets",
            "Good packets dropped in the last 10 minutes. A lossless priority should drop none.",
            worst("recent_discards", by("fabric", "fabric_recent_discards")),
            *("Dropped", "short", style.ERRORS),
        ),
        by_fabric(
            "RDMA resends",
            "Retransmissions, timeouts or sequence errors on NICs: what the jobs feel.",
            "resends_per_second",
            "ops",
        ),
    )
    board.heading("RoCE")
    board.row(
        8,
        _pfc(
            "Time paused", "On the worst port, for each priority.", "max_pfc_ratio", "percentunit"
        ),
        _pfc("PFC frames", "On all ports, for each priority.", "pfc_frames_per_second", "pps"),
    )
    board.row(
        8,
        _rates(
            "ECN marks",
            "Marks should come before pauses. Pauses with no marks mean that ECN is off or late.",
            {"by switches": "ecn_marked_tx_packets", "at NICs": "ecn_marked_rx_packets"},
        ),
        _rates(
            "Congestion notifications",
            "Sent by receivers, and handled by senders. A gap means that senders do not slow down.",
            {"sent": "cnp_sent", "handled": "cnp_handled"},
        ),
    )
    board.heading("InfiniBand")
    board.row(
        8,
        *(
            chart(
                title,
                "The share of time that the worst port had data to send and no credit.",
                {legend: by(labels, f"{scope}_max_xmit_wait_ratio")},
                "percentunit",
                empty="None here: only InfiniBand has this",
            )
            for title, scope, labels, legend in (
                ("XmitWait", "fabric", "fabric", "{{fabric}}"),
                ("XmitWait of NICs", "rail", "fabric, rail", "{{fabric}} rail {{rail}}"),
            )
        ),
    )
    return board
