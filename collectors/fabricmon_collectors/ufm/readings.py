"""Turns UFM's table into readings of switches and hosts. Invalid cells are left out."""

import contextlib
import math
import re
from collections.abc import Mapping
from typing import Literal

from fabricmon.model.reading import PortReading, PortState, Reading, Values
from fabricmon.model.signals import DARK_DBM
from fabricmon_collectors.ib_fabric.naming import name_nodes
from fabricmon_collectors.ib_fabric.subnet import DOWN
from fabricmon_collectors.ib_fabric.topology import (
    IbNode,
    IbPort,
    NodeKind,
    describe_port,
    group_by_device,
)
from fabricmon_collectors.optics.limits import Quantity
from fabricmon_collectors.optics.module import Module, clean_info
from fabricmon_collectors.ufm.codes import FecMode, parse_fec, parse_speed, parse_width
from fabricmon_collectors.ufm.data_unit import BYTES_IN, DEFAULT_UNIT, DataUnit, find_data_unit
from fabricmon_collectors.ufm.table import UfmRow, UfmTable, parse_guid, parse_port_number

SOURCE = "ufm"
_FIRST_SWITCH_CHIP, _AGGREGATION_CHIP = 0xBD00, 0xCF09  # PCI device ids; adapters' are lower
_MEASUREMENT = re.compile(r"([-+]?\d{1,12}(?:\.\d{1,20})?(?:[eE][-+]?\d{1,3})?|-inf)\s*([a-zA-Z]*)")
_UNITS_PER_VOLT = (1, 1e3, 1e4, 1e6)  # 1e4: a module's own register counts 100 µV
_STATES: dict[str, PortState] = {
    **dict.fromkeys(("1", "down"), "down"),
    **dict.fromkeys(("2", "3", "init", "initialize", "arm", "armed"), "init"),
    **dict.fromkeys(("4", "5", "active", "act"), "up"),
}


def sample_time(row: UfmRow) -> float | None:
    """Return the row's Unix time. UFM uses microseconds, and sometimes milliseconds or seconds."""
    with contextlib.suppress(ValueError):
        stamp = float(row.text("time"))
        return next(
            (stamp / unit for unit in (1, 1e3, 1e6, 1e9) if 1e9 < stamp / unit < 1e10), None
        )
    return None


def to_readings(
    table: UfmTable, names: Mapping[int, str], dbm: bool, now: float, unit: DataUnit = DEFAULT_UNIT
) -> list[Reading]:
    """Build a reading for each device, with the time of its newest row, or else `now`."""
    nodes = _nodes(table)
    name_nodes(nodes.values(), names)
    ports: list[tuple[IbNode, PortReading]] = []
    times: dict[str, float] = {}
    for (guid, number), row in table.rows.items():
        node = nodes[guid]
        if node.kind != "aggregation":
            reading = describe_port(node.ports[number], _state(row))
            _add_values(reading, row, dbm, unit)
            ports.append((node, reading))
            times[node.device] = max(times.get(node.device, 0), sample_time(row) or 0)
    readings = group_by_device(ports, SOURCE, now)
    for each in readings:
        each.time = times[each.device] or now
    return readings


def _nodes(table: UfmTable) -> dict[int, IbNode]:
    nodes: dict[int, IbNode] = {}
    for (guid, number), row in table.rows.items():
        port = _port(nodes, guid, number, row.text("description"))
        port.guid = parse_guid(row.text("port_guid")) or guid
        port.speed, port.width = parse_speed(row.text("speed")), parse_width(row.text("width"))
        port.lid = _integer(row.text("lid"))
        port.node.device_id = port.node.device_id or _integer(row.text("device_id"))
    for (guid, number), row in table.rows.items():
        far_guid = parse_guid(row.text("far_guid"))
        far_number = parse_port_number(row.text("far_number"))
        if far_guid and far_number:
            far = _port(nodes, far_guid, far_number, row.text("far_description"))
            nodes[guid].ports[number].far = far
    for node in nodes.values():
        node.kind = _kind(node)
    return nodes


def _port(nodes: dict[int, IbNode], guid: int, number: int, description: str) -> IbPort:
    node = nodes.get(guid) or nodes.setdefault(guid, IbNode("adapter", guid, ""))
    node.description = node.description or description
    return node.port(number)


def _integer(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        return 0


def _kind(node: IbNode) -> NodeKind:
    """Infer the node's kind, which most endpoints omit. A switch's many ports share its GUID."""
    if node.device_id == _AGGREGATION_CHIP or "Aggregation Node" in node.description:
        return "aggregation"
    if node.device_id >= _FIRST_SWITCH_CHIP or node.description.startswith("MF0;"):
        return "switch"
    shared = len(node.ports) > 1 and all(port.guid == node.guid for port in node.ports.values())
    return "switch" if not node.device_id and (shared or max(node.ports) > 2) else "adapter"


def _state(row: UfmRow) -> PortState | None:
    physical = row.text("physical_state").lower()
    if physical in ("3", "disabled"):
        return "admin_down"
    if state := _STATES.get(row.text("state").lower()):
        return state
    return "down" if physical in ("2", "polling") else None


def shown_data_unit(table: UfmTable) -> DataUnit | None:
    """Return the unit of the 64-bit data counters, if the table has packet counts that show it."""
    return find_data_unit(
        (_count(row.cells[data]) or 0, _count(row.cells[packets]) or 0)
        for row in table.rows.values()
        for data, packets in row.header.data.items()
        if packets is not None
    )


def shows_dbm(row: UfmRow) -> bool:
    """Return whether a light level is negative, which is possible in dBm but not in mW."""
    return any(cell[0] == "-" for key in ("rx", "tx") for cell in row.series(key).values())


def _add_values(port: PortReading, row: UfmRow, dbm: bool, unit: DataUnit) -> None:
    fec = parse_fec(row.text("fec"))
    if fec.name == "none" and port.state in DOWN:  # it has no link, so it has not chosen one
        fec = FecMode()
    values, port.saturated = _counters(row, fec, unit)
    module = _module(row, port.state == "up", dbm)
    port.values = values | _series(row, values, port.width) | _ratios(row) | module.values()
    facts = {key: row.text(key) for key in ("module_part", "module_serial")}
    for key in ("module_type", "module_vendor"):  # some endpoints give a code for these
        facts[key] = "" if row.text(key).isdigit() else row.text(key)
    port.info |= clean_info(medium=module.medium, fec=fec.name, **facts)


def _count(cell: str) -> int | None:
    """Parse a counter. All ones, or a negative number, means that the port does not have it."""
    digits = cell.removesuffix(".0")
    if digits.isascii() and digits.isdigit() and len(digits) <= 20 and int(digits) < 2**64 - 1:
        return int(digits)
    return None


def _counters(row: UfmRow, fec: FecMode, unit: DataUnit) -> tuple[Values, tuple[str, ...]]:
    values: Values = {}
    saturated = []
    for place, (signal, factor, ceiling) in row.header.counters:
        if place in row.header.data:
            factor = BYTES_IN[unit]
        if fec.loses_blocks and signal == "fec_retried_blocks":
            signal = "fec_uncorrectable_blocks"
        if signal not in values and (count := _count(row.cells[place])) is not None:
            values[signal] = count * factor % 2**64
            if count == ceiling:
                saturated.append(signal)
    site = row.header.site.values(lambda place: _count(row.cells[place]))
    return site | values, tuple(saturated)


def _series(row: UfmRow, counters: Values, width: int | None) -> Values:
    values: Values = {}
    if bins := _counts(row.series("histogram"), 0):
        values["fec_codewords"] = bins
    cells = row.series("lane_errors")
    if lanes := _counts({lane: cell for lane, cell in cells.items() if lane < (width or 16)}, 1):
        values["fec_lane_errors"] = lanes
        # A sum that lacks a lane would look like a reset.
        complete = len(lanes) == (width or len(row.header.series["lane_errors"]))
        if complete and "fec_bit_errors" not in counters:
            values["fec_bit_errors"] = sum(lanes.values()) % 2**64
    return values


def _counts(cells: dict[int, str], first: int) -> dict[str, int]:
    counts = {str(index + first): _count(cell) for index, cell in cells.items()}
    return {index: count for index, count in counts.items() if count is not None}


def _measurement(cell: str) -> tuple[float, str] | None:
    match = _MEASUREMENT.fullmatch(cell)
    if not match or float(match[1]) > 1e12:
        return None
    return max(float(match[1]), -1e12), match[2].lower()


def _ratios(row: UfmRow) -> Values:
    values: Values = {}
    for signal in ("raw_ber", "effective_ber", "symbol_ber"):
        if (found := _measurement(row.text(signal))) and 0 <= found[0] <= 1:
            values[signal] = 0.0 if found[0] < 1e-200 else found[0]  # 15E-255 means no errors
    return values


def _module(row: UfmRow, link_up: bool, dbm: bool) -> Module:
    module = Module(medium=_medium(row.text("cable_type").lower()), link_up=link_up)
    quantity: Quantity
    for quantity in ("rx", "tx", "bias"):
        found = {
            lane + 1: m for lane, cell in row.series(quantity).items() if (m := _measurement(cell))
        }
        if any(value for value, _ in found.values()) or not dbm:  # all at 0 dBm: nothing was read
            module.lanes[quantity] = {
                lane: _amperes(*pair) if quantity == "bias" else _dbm(*pair, dbm)
                for lane, pair in found.items()
            }
    # UFM gives 0 C for a cable with no sensor.
    if (temperature := _measurement(row.text("temperature"))) and 0 < abs(temperature[0]) < 128:
        module.temperature = temperature[0]
    if supply := _measurement(row.text("volts")):
        module.volts = _volts(supply[0])
    return module


def _volts(value: float) -> float | None:
    """Convert to volts. The unit differs between releases, so take the one that is near 3.3 V."""
    return next((value / unit for unit in _UNITS_PER_VOLT if 1 <= value / unit < 6.554), None)


def _dbm(value: float, unit: str, dbm: bool) -> float:
    if unit == "dbm" or (dbm and not unit):
        return max(value, DARK_DBM)
    milliwatts = value / 1000 if unit == "uw" else value
    return max(round(10 * math.log10(milliwatts), 3), DARK_DBM) if milliwatts > 0 else DARK_DBM


def _amperes(value: float, unit: str) -> float:
    return round(max(value, 0) / (1e6 if unit == "ua" else 1e3), 9)


def _medium(cable_type: str) -> Literal["optical", "copper"] | None:
    """Return optical or copper, or None for an active cable, whose type names both."""
    optical, copper = "optic" in cable_type, "copper" in cable_type
    return None if optical == copper else "optical" if optical else "copper"
