"""Lay out the table of ports that `inspect` and `snapshot` print."""

from collections.abc import Iterator, Sequence

from fabricmon.fabric.health.limits import LinkLimits
from fabricmon.fabric.health.single_reading import link_state, unused_ports
from fabricmon.fabric.reported_ports import ReportedPort, join_ports
from fabricmon.features.doctor.inspect.problems import (
    LimitsOf,
    PortProblem,
    find_problems,
    worst_first,
)
from fabricmon.model.reading import Reading
from fabricmon.model.signals import SIGNALS
from fabricmon.util.text import counted, link_text, number_text, signal_texts
from fabricmon.web.terminal import Line, Styled, table

_HEADINGS = ("DEVICE", "PORT", "STATE", "LINK", "PEER")
_MODULE = ("medium", "module_type", "module_vendor", "module_part", "module_serial")
_ALWAYS_SHOWN = [
    s.name
    for s in sorted(SIGNALS.values(), key=lambda s: s.index is not None)
    if (s.topic, s.unit) == ("fec", "ratio")
    or (s.topic in ("traffic", "optic") and s.summarised and s.index in (None, "lane"))
]
_SHOWN_UNLESS_ZERO = [
    s.name for s in SIGNALS.values() if s.topic in ("congestion", "fec") and s.kind == "counter"
]


def table_lines(readings: Sequence[Reading], limits_of: LimitsOf | None = None) -> Iterator[Line]:
    """List every port, with those that look wrong first."""
    rows = join_ports(readings)
    usual = LinkLimits()
    problems = find_problems(rows, limits_of or (lambda end: usual))
    yield Line(_summary(rows, len(problems)))
    others = [row for row in rows if row not in problems]
    unused = unused_ports(rows)
    sections = {
        "Looks wrong": worst_first(problems),
        "Down, perhaps unused": [row for row in others if row in unused],
        "Other ports": [row for row in others if row not in unused],
    }
    name_fabrics = len({row.fabric for row in rows}) > 1
    for title, section in sections.items():
        if section:
            cells = [_cells(row, name_fabrics) for row in section]
            notes = [_detail_lines(row, problems.get(row, [])) for row in section]
            yield from (Line(), Line(f"{title}:"), *table(_HEADINGS, cells, notes))


def _summary(rows: Sequence[ReportedPort], wrong: int) -> str:
    if not rows:
        return "No ports to show."
    devices = counted(len({(row.fabric, row.device) for row in rows}), "device")
    verdict = {0: "none looks", 1: "1 looks"}.get(wrong, f"{wrong:,} look")
    return f"{counted(len(rows), 'port')} on {devices}: {verdict} wrong."


def _cells(row: ReportedPort, name_fabric: bool) -> tuple[str, ...]:
    port = row.port
    state = "admin_down" if link_state(row) == "admin_down" else port.state
    link = "" if port.state in ("down", "admin_down") else link_text(port)
    peer = f"{port.peer.device} {port.peer.port}" if port.peer else port.info.get("role", "")
    device = f"{row.fabric}:{row.device}" if name_fabric else row.device
    return tuple(text or "-" for text in (device, port.name, state, link, peer))


def _detail_lines(row: ReportedPort, problems: Sequence[PortProblem]) -> Iterator[Line]:
    yield from (Line(Styled("  ! ", "bold red"), problem.text) for problem in problems)
    if module := " ".join(str(row.port.info[key]) for key in _MODULE if key in row.port.info):
        yield Line("    ", f"module: {module}")
    if values := " ".join(_value_texts(row)):
        yield Line("    ", values)


def _value_texts(row: ReportedPort) -> Iterator[str]:
    """Yield the values to show. Errors are left out, as they are listed among the problems."""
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
