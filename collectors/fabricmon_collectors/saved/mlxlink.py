"""Parses `mlxlink` as JSON or text. The port's name comes from the command line."""

import re
from typing import Any

from fabricmon.model.errors import InputError
from fabricmon.model.reading import PortReading, PortState
from fabricmon.model.saved import Parsed
from fabricmon_collectors.ib_fabric.topology import link_bps
from fabricmon_collectors.optics.mlxlink import (
    Fields,
    MlxlinkError,
    document_fields,
    port_from_fields,
)
from fabricmon_collectors.saved.lines import PortNamer, undated, walk_mixed

_SECTIONS = "Operational Info|Module Info|Physical Counters and BER Info|Histogram of FEC Errors"
_SIGNATURE = re.compile(rf'^[ \t]*({_SECTIONS})[ \t]*$|"({_SECTIONS})"\s*:', re.MULTILINE)
_FAILURE = re.compile(r'"status"\s*:\s*\{\s*"code"\s*:\s*-?[1-9]\d{0,9}\s*,\s*"message"')
_TITLE = re.compile(rf"{_SECTIONS}|(Supported|Troubleshooting) Info|Tool Information")
_COMMAND = re.compile(r"(?:^|[\s/])(?:mlx|mst)link +-")
_DEVICE = re.compile(r" (?:-d|--device)[ =]+(\S{1,200})")
_PORT = re.compile(r" (?:-p|--port)[ =]+([\d/]{1,12})")
_STATES: dict[str, PortState] = {
    "Active": "up",
    "Physical LinkUp": "init",
    "Disable": "admin_down",
}


def recognise(text: str) -> bool:
    return bool(_SIGNATURE.search(text) or _FAILURE.search(text))


def parse(text: str) -> Parsed:
    parser = _Parser()
    skipped = walk_mixed(text, parser.take, parser.take_json)
    named: dict[str, Fields] = {}
    for name, fields in parser.calls:  # calls with different options add up
        if fields:
            named.setdefault(name, {}).update(fields)
    if not named:
        raise InputError(parser.failures[0] if parser.failures else "mlxlink's output is cut short")
    ports = [_describe(name, fields) for name, fields in named.items()]
    advice = [
        f"{name}: mlxlink says: {fields['Recommendation'][:200]}"
        for name, fields in named.items()
        if fields.get("Status Opcode", "0") != "0" and "Recommendation" in fields
    ]
    return Parsed(undated("mlxlink", ports), skipped, parser.failures + advice)


class _Parser:
    def __init__(self) -> None:
        self.calls: list[tuple[str, Fields]] = []
        self.failures: list[str] = []
        self._namer = PortNamer()
        self._fields: Fields | None = None

    def take(self, line: str) -> bool:
        if _COMMAND.search(line):
            device, port = _DEVICE.search(line), _PORT.search(line)
            name = device and f"{device[1].rsplit('/', 1)[-1]}/{port[1] if port else 1}"
            self._namer.announced, self._fields = name or "", None
            return True
        if _TITLE.fullmatch(line):
            if self._fields is None or line == "Operational Info":
                self._fields = {}
                self.calls.append((self._namer.next_name(), self._fields))
            return True
        label, colon, value = line.partition(":")
        # mlxlink pads its labels. A label that repeats with a new value is from another tool.
        if self._fields is not None and colon and label.endswith((" ", "]")):
            return self._fields.setdefault(label.strip(), value.strip()) == value.strip()
        return self._fields is not None and not line.strip("-")

    def take_json(self, document: Any) -> bool:
        if not (isinstance(document, dict) and document.keys() & {"result", "status"}):
            return False
        name, self._fields = self._namer.next_name(), None
        try:
            fields = document_fields(document)
        except MlxlinkError as error:
            self.failures.append(str(error))
        else:
            self.calls.append((name, fields))
        return True


def _describe(name: str, fields: Fields) -> PortReading:
    port = port_from_fields(fields, name)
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
