"""Parses `ethtool -S` and `ethtool -m`. The interface's name comes from the command line."""

import re

from fabricmon.model.reading import PortReading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.ethtool.stats import guess_driver, translate
from fabricmon_collectors.optics.eeprom import Rows, port_from_rows, split_row
from fabricmon_collectors.saved.lines import COUNT, PortNamer, counter, undated, walk

_COMMAND = re.compile(r"(?:^|[\s/])ethtool +(?:(?P<option>-[\w-]+) +)?(?P<name>\w[\w.@-]{0,63})?")

_STATISTICS_HEADER = re.compile(r"^[ \t]*NIC statistics:[ \t]*$", re.MULTILINE | re.IGNORECASE)
# Up to the last colon: bnxt prints `[0]: rx_ucast_packets: 1`.
_STATISTIC = re.compile(rf"(\S.{{0,99}}):\s*({COUNT})")
_OTHER_TOOL = re.compile(r"[#$] |CA '|Infiniband device |Identifier |Operational Info")
_TRAFFIC_ROW = re.compile(rf"^[ \t]*([rt]x_\w{{1,60}}): *{COUNT}[ \t]*$", re.MULTILINE)
_IDENTIFIER = re.compile(r"^[ \t]*Identifier[ \t]*: *0x[0-9a-f]{2}\b", re.MULTILINE | re.IGNORECASE)
_LIGHT_ROW = re.compile(r": *[\d.]{1,10} mW / \S{1,10} dBm")
_MODULE_LABEL = re.compile(
    r"(active|alarm|attenuation|br|cable|cdb|clei|connector|date|encoding|extended|high|identifier"
    r"|inactive|laser|length|lowpwr|max|module|optical|option|passive|power|rate|rcvr|receiver"
    r"|revision|rx|transceiver|transmit|transmitter|tx|vendor)(\W|[a-z]*request|$)"
)


def recognise_statistics(text: str) -> bool:
    """Look for the header, or for traffic rows, since grep may have removed the header."""
    return bool(_STATISTICS_HEADER.search(text) or _TRAFFIC_ROW.search(text))


def parse_statistics(text: str) -> Parsed:
    parser = _Statistics()
    parsed = Parsed(skipped=walk(text, parser.take))
    ports = []
    for name, rows in parser.ports.items():
        if not rows:
            continue
        ports.append(PortReading(name=name, link_layer="ethernet", values=translate(rows)))
        if guess_driver([row_name for row_name, _ in rows]) is None:
            parsed.warnings.append(f"{name}: the driver is unknown, so only common names are read")
    parsed.readings = undated("ethtool", ports)
    return parsed


def recognise_module(text: str) -> bool:
    return bool(_IDENTIFIER.search(text) or _LIGHT_ROW.search(text))


def parse_module(text: str) -> Parsed:
    parser = _Modules()
    skipped = walk(text, parser.take)
    ports = [port_from_rows(rows, name) for name, rows in parser.ports.items()]
    return Parsed(undated("ethtool", ports), skipped)


class _Statistics:
    def __init__(self) -> None:
        self.ports: dict[str, list[tuple[str, int]]] = {}
        self._namer = PortNamer()
        self._rows: list[tuple[str, int]] | None = None

    def take(self, line: str) -> bool:
        if command := _COMMAND.search(line):
            ours = command["option"] in ("-S", "--statistics")
            self._namer.announced, self._rows = (command["name"] or "") if ours else "", None
            return ours
        if _STATISTICS_HEADER.match(line):
            self._rows = self.ports[self._namer.next_name()] = []
            return True
        if _OTHER_TOOL.match(line):
            self._rows = None
        row = _STATISTIC.fullmatch(line)
        if not row or (count := counter(row[2])) is None:
            return False
        if self._rows is None:
            if not (self._namer.announced or _TRAFFIC_ROW.match(line)):
                return False
            self._rows = self.ports.setdefault(self._namer.next_name(), [])
        self._rows.append((row[1].strip(), count))
        return True


class _Modules:
    def __init__(self) -> None:
        self.ports: dict[str, Rows] = {}
        self._namer = PortNamer()
        self._rows: Rows | None = None

    def take(self, line: str) -> bool:
        if command := _COMMAND.search(line):
            ours = command["option"] in ("-m", "--module-info", "--dump-module-eeprom")
            self._namer.announced, self._rows = (command["name"] or "") if ours else "", None
            return ours
        row = split_row(line)
        if row and row[0] == "identifier" and not _IDENTIFIER.match(line):
            self._rows = None  # mlxlink has rows of the same names
            return False
        if not row or not _MODULE_LABEL.match(row[0]):
            return False
        starts = self._rows is None and (self._namer.announced or _LIGHT_ROW.search(line))
        if starts or row[0] == "identifier":
            self._rows = self.ports[self._namer.next_name()] = {}
        if self._rows is not None:
            self._rows[row[0]] = row[1]
        return self._rows is not None
