"""Host by rail: a bad NIC is a cell, a bad host a row, and a bad leaf a part of a column."""

from grafana_foundation_sdk.builders.dashboard import CustomVariable
from grafana_foundation_sdk.models.dashboard import VariableOption

from dashboard_source import style
from dashboard_source.board import Board
from dashboard_source.panels import Panel, chart, matrix
from dashboard_source.queries import by, metric


def _grid(title: str, about: str, gauge: str, unit: str, scale: style.Scale, rank: str) -> Panel:
    cells = f"{by('device, rail', gauge)} and on (device) topk($hosts, {rank})"
    host = {"fabric": "${fabric:percentencode}", "device": "${__value.raw:percentencode}"}
    link = style.to_dashboard("This host's links", "link", **host)
    return matrix(title, about, cells, "device", "rail", unit, scale, link).decimals(0)


def _by_rail(title: str, about: str, summary: str, unit: str) -> Panel:
    return chart(title, about, {"rail {{rail}}": by("rail", f"rail_{summary}")}, unit)


def board() -> Board:
    about = "Which host or rail differs from the others?"
    board = Board("rails", about, one_fabric=True, page="fabrics/${fabric:percentencode}")
    board.mark_alerts()
    board.dashboard.refresh("1m")  # it alone reads a series of every NIC
    shown = CustomVariable("hosts").label("Hosts shown").values("32,64,128,256")
    board.dashboard.with_variable(shown.current(VariableOption(True, "32", "32")))
    board.row(
        7,
        _by_rail("Traffic by rail", "The mean of its NICs' load.", "load_ratio", "percentunit"),
        _by_rail("Stall by rail", "The mean time held back.", "stalled_ratio", "percentunit"),
        _by_rail("Errors by rail", "Received by its NICs in 10 minutes.", "recent_errors", "short"),
    )
    load, stall, errors = "nic_load_ratio", "nic_stalled_ratio", "nic_recent_errors"
    board.row(
        22,
        _grid(
            "Traffic",
            "Sent, as a share of the line rate. It shows the hosts whose rails differ most.",
            *(load, "percentunit", style.LOAD),
            rank=f"{by('device', load)} - min by (device) ({metric(load)})",
        ),
        _grid(
            "Stall",
            "The share of time that the NIC was held back, on the worst hosts.",
            *(stall, "percentunit", style.STALL),
            rank=by("device", stall),
        ),
        _grid(
            "Errors",
            "At either end of the NIC's link in the last 10 minutes, on the worst hosts.",
            *(errors, "short", style.ERRORS),
            rank=by("device", errors),
        ),
    )
    return board
