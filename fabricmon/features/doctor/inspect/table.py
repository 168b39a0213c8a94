"""The table of ports. It is plain text, so a terminal, a pipe and a ticket show the same."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

from fabricmon.fabric.health.limits import LinkLimits
from fabricmon.fabric.reported_ports import ReportedPort, join_ports
from fabricmon.features.doctor.inspect.problems import Problem, find_problems, worst_first
from fabricmon.model.reading import Reading
from fabricmon.model.signals import SIGNALS
from fabricmon.util.text import counted, link_text, number_text, printable, signal_texts

_HEADINGS = ("DEVICE", "PORT", "STATE", "LINK", "PEER")
_WIDEST_COLUMN = 24  # a longer cell pushes its own row along
_NARROWEST_DEVICE_COLUMN = 20
_MODULE = ("medium", "module_type", "module_vendor", "module_part", "module_serial")
_ALWAYS_SHOWN = (
    "rx_bytes",
    "tx_bytes",
    "rx_packets",
    "tx_packets",
    "raw_ber",
    "effective_ber",
    "symbol_ber",
    "optic_temperature_celsius",
    "optic_rx_dbm",
    "optic_tx_dbm",
    "optic_bias_amperes",
)
_SHOWN_UNLESS_ZERO = (
    *(name for name, signal in SIGNALS.items() if signal.topic == "congestion"),
    "fec_bit_errors",
    "fec_corrected_blocks",
    "fec_retried_blocks",
    "fec_lane_errors",
    "fec_codewords",
)


def print_ports(readings: Sequence[Reading], limits: LinkLimits | None = None) -> None:
    """Print every port to standard output, with those that look wrong first."""
    width = max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else 80
    encoding = sys.stdout.encoding or "utf-8"
    for line in table_lines(readings, width, limits):
        print(line.encode(encoding, "backslashreplace").decode(encoding))


def table_lines(
    readings: Sequence[Reading], width: int, limits: LinkLimits | None = None
) -> Iterator[str]:
    rows = join_ports(readings)
    suspects = find_problems(rows, limits or LinkLimits())
    yield _summary(rows, len(suspects))
    others = [row for row in rows if row not in suspects]
    sections = {
        "Looks wrong": worst_first(suspects),
        "Down, perhaps unused": [row for row in others if row.port.state == "down"],
        "Other ports": [row for row in others if row.port.state != "down"],
    }
    name_fabrics = len({row.fabric for row in rows}) > 1
    for title, section in sections.items():
        if not section:
            continue
        cells = [_cells(row, name_fabrics) for row in section]
        widths = _column_widths(cells, width)
        yield from ("", f"{title}:", *_row_lines(_HEADINGS, widths, width))
        above = ""
        for row, (device, *rest) in zip(section, cells, strict=True):
            # A name is never cut. One too long for its column stands above its ports.
            too_long = len(device) > widths[0]
            if too_long and device != above:
                yield device
            above = device
            yield from _row_lines(("" if too_long else device, *rest), widths, width)
            yield from _detail_lines(row, suspects.get(row, []), width)


def _column_widths(cells: Sequence[Sequence[str]], width: int) -> list[int]:
    devices, *others = zip(_HEADINGS, *cells, strict=True)
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in others]
    room = max(width - sum(widths) - 2 * len(widths), _NARROWEST_DEVICE_COLUMN)
    return [max(len(device) for device in devices if len(device) <= room), *widths]


def _summary(rows: Sequence[ReportedPort], wrong: int) -> str:
    if not rows:
        return "No ports to show."
    devices = counted(len({(row.fabric, row.device) for row in rows}), "device")
    verdict = {0: "none looks", 1: "1 looks"}.get(wrong, f"{wrong:,} look")
    return f"{counted(len(rows), 'port')} on {devices}: {verdict} wrong."


def _cells(row: ReportedPort, name_fabric: bool) -> tuple[str, ...]:
    port = row.port
    link = "" if port.state in ("down", "admin_down") else link_text(port)
    peer = f"{port.peer.device} {port.peer.port}" if port.peer else port.info.get("role", "")
    device = f"{row.fabric}:{row.device}" if name_fabric else row.device
    return tuple(printable(text or "-") for text in (device, port.name, port.state, link, peer))


def _row_lines(cells: Sequence[str], widths: Sequence[int], width: int) -> Iterator[str]:
    """Cells that would pass the edge go on to an indented line."""
    line = cells[0].ljust(widths[0])
    for cell, column in zip(cells[1:], widths[1:], strict=True):
        if len(line) + 2 + len(cell) > width:
            yield line.rstrip()
            line = "    "
        line += "  " + cell.ljust(column)
    yield line.rstrip()


def _detail_lines(row: ReportedPort, suspicions: Sequence[Problem], width: int) -> Iterator[str]:
    module = " ".join(str(row.port.info[key]) for key in _MODULE if key in row.port.info)
    lines = [("  ! ", suspicion.text) for suspicion in suspicions]
    lines += [("    ", module and f"module: {module}"), ("    ", " ".join(_value_texts(row)))]
    for mark, text in lines:
        if text:
            yield from textwrap.wrap(
                printable(text),
                width,
                initial_indent=mark,
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )


def _value_texts(row: ReportedPort) -> Iterator[str]:
    """Errors that are not zero already stand among the suspicions."""
    values = row.port.values
    for signal in _ALWAYS_SHOWN:
        if signal in values:
            lanes = row.lanes(signal)
            last = max((int(lane) for lane in lanes if lane), default=0)
            keys = [str(lane) for lane in range(1, last + 1)] or [""]
            yield f"{signal}=" + ",".join(
                number_text(lanes[k]) if k in lanes else "-" for k in keys
            )
    for signal in _SHOWN_UNLESS_ZERO:
        if signal in values and signal not in row.port.saturated:
            yield from signal_texts(signal, row.lanes(signal))
