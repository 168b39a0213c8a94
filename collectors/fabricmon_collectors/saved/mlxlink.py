"""Parses `mlxlink` as JSON or text. The port's name comes from the command line."""

import math
import re
from typing import Any

from fabricmon.model.errors import InputError
from fabricmon.model.reading import PortReading, PortState, Values
from fabricmon.model.saved import Parsed
from fabricmon_collectors.ib_fabric.topology import link_bps
from fabricmon_collectors.optics.mlxlink import (
    Fields,
    MlxlinkError,
    document_fields,
    port_from_fields,
)
from fabricmon_collectors.saved.lines import PortNamer, undated, walk_mixed

_PCIE = "PCIe Operational (Enabled) Info"
_PCIE_LINK = "Depth, pcie index, node"
_SECTIONS = (
    rf"Operational Info|{re.escape(_PCIE)}|Troubleshooting Info|Module Info"
    "|Physical Counters and BER Info|Histogram of FEC Errors"
)
# These rows name the tool even where grep has removed the titles.
_OWN_ROW = re.compile(r"(Link (Speed|Width) Active \(Enabled\)|(Status|Group) Opcode) +:")
_SIGNATURE = re.compile(
    rf'^[ \t]*(({_SECTIONS})[ \t]*$|{_OWN_ROW.pattern})|"({_SECTIONS})"\s*:', re.MULTILINE
)
_FAILURE = re.compile(r'"status"\s*:\s*\{\s*"code"\s*:\s*-?[1-9]\d{0,9}\s*,\s*"message"')
_TITLE = re.compile(rf"{_SECTIONS}|Supported Info|Tool Information|Management PCIe [\w ]+ Info")
_COMMAND = re.compile(r"(?:^|[\s/])(?:mlx|mst)link +-", re.MULTILINE)
_DEVICE = re.compile(r" (?:-d|--device)[ =]+(\S{1,200})")
_PORT = re.compile(r" (?:-p|--port)[ =]+([\d/]{1,12})")
_STATES: dict[str, PortState] = {
    "Active": "up",
    "Physical LinkUp": "init",
    "Disable": "admin_down",
}
_PCIE_SPEED = re.compile(r"(\d{1,3}(?:\.\d)?)G")  # twice in `8G-Gen 3 (32G-Gen 5)`
_PCIE_WIDTH = re.compile(r"(\d{1,2})[Xx]")  # twice in `4X (16X)`


def recognise(text: str) -> bool:
    return any(sign.search(text) for sign in (_SIGNATURE, _FAILURE, _COMMAND))


def parse(text: str) -> Parsed:
    parser = _Parser()
    skipped = walk_mixed(text, parser.take, parser.take_json)
    ports = [_describe(name, fields) for name, fields in _samples(parser.calls)]
    if not ports and (parser.failures or _SIGNATURE.search(text)):
        raise InputError(parser.failures[0] if parser.failures else "mlxlink's output is cut short")
    return Parsed(undated("mlxlink", ports), skipped, unread=parser.failures)


def _samples(calls: list[tuple[str, Fields]]) -> list[tuple[str, Fields]]:
    """Add up a port's calls with different options. One that repeats its counters is a new sample.

    Of a card's several PCIe links, keep the one that has lost the most.
    """
    samples: list[tuple[str, Fields]] = []
    latest: dict[str, Fields] = {}
    for name, fields in (call for call in calls if call[1]):
        known = latest.get(name)
        if known is None or "Effective Physical Errors" in known.keys() & fields.keys():
            known = latest[name] = {}
            samples.append((name, known))
        links = {each[_PCIE_LINK] for each in (known, fields) if _PCIE_LINK in each}
        if len(links) < 2 or _pcie_share(fields) < _pcie_share(known):
            known.update(fields)
    return samples


class _Parser:
    def __init__(self) -> None:
        self.calls: list[tuple[str, Fields]] = []
        self.failures: list[str] = []
        self._namer = PortNamer()
        self._fields: Fields | None = None
        self._after_command = False

    def take(self, line: str) -> bool:
        if _COMMAND.search(line):
            self._namer.announce(map(_port_name, _COMMAND.split(line)[1:]), line)
            self._fields, self._after_command = None, True
            return True
        if line == _PCIE and self._fields and _PCIE_LINK in self._fields:
            self._start(self.calls[-1][0])  # one call lists each PCIe link of the card
        elif line in (_PCIE, "Operational Info") or (self._fields is None and self._opens(line)):
            self._start(self._namer.next_name())
        self._after_command = False
        if _TITLE.fullmatch(line):
            return True
        label, colon, value = line.partition(":")
        # mlxlink pads its labels. A label that repeats with a new value is from another tool.
        if self._fields is not None and colon and label.endswith((" ", "]")):
            return self._fields.setdefault(label.strip(), value.strip()) == value.strip()
        return self._fields is not None and not line.strip("-")

    def _opens(self, line: str) -> bool:
        """Return whether the line begins an output, which grep may have left without titles."""
        follows_command = self._after_command and " : " in line
        return bool(follows_command or _TITLE.fullmatch(line) or _OWN_ROW.match(line))

    def _start(self, name: str) -> None:
        self._fields = {}
        self.calls.append((name, self._fields))

    def take_json(self, document: Any) -> bool:
        if not (isinstance(document, dict) and document.keys() & {"result", "status"}):
            return False
        name, self._fields, self._after_command = self._namer.next_name(), None, False
        try:
            fields = document_fields(document)
        except MlxlinkError as error:
            self.failures.append(str(error))
        else:
            self.calls.append((name, fields))
        return True


def _port_name(arguments: str) -> str:
    device, port = _DEVICE.search(f" -{arguments}"), _PORT.search(f" -{arguments}")
    if not device or "$" in device[1]:
        return ""
    return f"{device[1].rsplit('/', 1)[-1].rstrip(';')}/{port[1] if port else 1}"


def _pcie(fields: Fields) -> Values:
    speeds = _PCIE_SPEED.findall(fields.get("Link Speed Active (Enabled)", ""))
    widths = _PCIE_WIDTH.findall(fields.get("Link Width Active (Enabled)", ""))
    values: Values = {}
    for prefix, speed in zip(("pcie", "pcie_max"), speeds, strict=False):
        values[f"{prefix}_transfers_per_second"] = float(speed) * 1e9
    for prefix, width in zip(("pcie", "pcie_max"), widths, strict=False):
        values[f"{prefix}_lanes"] = int(width)
    errors = [fields.get(label, "") for label in ("RX Errors", "TX Errors")]
    if values and all(re.fullmatch(r"[0-9]{1,18}", count) for count in errors):
        values["pcie_errors"] = sum(map(int, errors))
    return values


def _pcie_share(fields: Fields) -> float:
    """Return the share of its full rate that a PCIe link runs at."""
    values = _pcie(fields)
    return math.prod(
        values[f"pcie_{name}"] / best
        for name in ("lanes", "transfers_per_second")
        if (best := values.get(f"pcie_max_{name}"))
    )


def _describe(name: str, fields: Fields) -> PortReading:
    port = port_from_fields(fields, name)
    port.values |= _pcie(fields)
    if fields.get("State", "N/A") != "N/A":
        port.state = _STATES.get(fields["State"], "down")
    speed, width = fields.get("Speed", ""), re.fullmatch(r"(\d)x", fields.get("Width", ""))
    if port.state in ("down", "admin_down"):
        return port
    port.width = int(width[1]) if width else None
    if speed.startswith("IB-"):
        port.link_layer, port.speed_bps = "infiniband", link_bps(speed[3:], port.width)
    elif rate := re.match(r"(\d{1,4}(?:\.\d)?)G", speed):
        port.link_layer, port.speed_bps = "ethernet", float(rate[1]) * 1e9
    return port
