"""Parses `ethtool -S` and `ethtool -m`. The interface's name comes from the command line."""

import re

from fabricmon.model.reading import PortReading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.ethtool.stats import guess_driver, known_names, translate
from fabricmon_collectors.optics.eeprom import (
    Rows,
    is_unknown_measurement,
    port_from_rows,
    split_row,
)
from fabricmon_collectors.saved.lines import COUNT, PortNamer, counter, undated, walk

Counts = list[tuple[str, int]]

_COMMAND = re.compile(
    r"(?:^|[\s/;'\"])ethtool +(?:(?P<option>-[\w-]+) +)?(?P<name>\w[\w.@-]{0,63})?"
)

_STATISTICS_HEADER = re.compile(r"^[ \t]*NIC statistics:[ \t]*$", re.MULTILINE | re.IGNORECASE)
# Up to the last colon: bnxt prints `[0]: rx_ucast_packets: 1`.
_STATISTIC = re.compile(rf"(\S.{{0,99}}):\s*({COUNT})")
_OTHER_TOOL = re.compile(r"[#$] |CA '|Infiniband device |Identifier |Operational Info")
_TRAFFIC_ROW = re.compile(rf"^[ \t]*([rt]x_\w{{1,60}}): *{COUNT}[ \t]*$", re.MULTILINE)
_LATER = re.compile(r"\b(after|afterwards|later|again)\b", re.IGNORECASE)  # between two samples
_STATISTICS_OPTIONS = ("-S", "--statistics")
_STATISTICS_COMMAND = re.compile(r"\bethtool +(-S|--statistics) ")
_MODULE_OPTIONS = ("-m", "--module-info", "--dump-module-eeprom")
# Packets for which the host had posted no buffer, best first: mlx5, bnxt twice, and most others.
# RDMA does not use these buffers, so the daemon takes `out_of_buffer` from the RDMA counters alone.
_NO_BUFFER = (
    "rx_out_of_buffer",
    "rx_total_ring_discards",
    "rx_total_discard_pkts",
    "rx_no_dma_resources",
    "rx_missed_errors",
)
_RING_NO_BUFFER = re.compile(r"\[\d+\]: rx_(discards|drops)")  # bnxt, where grep lost the total
# A name with a digit is one queue's or priority's share of a total. mlx5 counts the frames that
# are for another host as `rx_steer_missed_packets`.
_OTHER_ERROR = re.compile(
    r"(?!.*(\d|steer_missed))[\w.-]*(err|drop|discard|crc|fcs|missed|no_buf|overrun|timeout)[\w.-]*"
)
_MAX_OTHER_ERRORS = 20
_IDENTIFIER = re.compile(r"^[ \t]*Identifier[ \t]*: *0x[0-9a-f]{2}\b", re.MULTILINE | re.IGNORECASE)
_LIGHT_ROW = re.compile(r": *[\d.]{1,10} mW / \S{1,10} dBm")
_MODULE_LABEL = re.compile(
    r"(active|alarm|attenuation|br|cable|cdb|clei|connector|date|encoding|extended|high|identifier"
    r"|inactive|laser|length|lowpwr|max|module|optical|option|passive|power|rate|rcvr|receiver"
    r"|revision|rx|transceiver|transmit|transmitter|tx|vendor)(\W|[a-z]*request|$)"
)


def recognise_statistics(text: str) -> bool:
    """Look for the header, traffic rows or the command, since grep may have removed the rest."""
    signs = (_STATISTICS_HEADER, _TRAFFIC_ROW, _STATISTICS_COMMAND)
    return any(sign.search(text) for sign in signs)


def parse_statistics(text: str) -> Parsed:
    parser = _Statistics()
    parsed = Parsed(skipped=walk(text, parser.take))
    samples = [(name, rows) for name, rows in parser.samples if rows]
    parsed.readings = undated("ethtool", [_describe(name, rows) for name, rows in samples])
    known = {name for name, rows in samples if guess_driver([row[0] for row in rows])}
    parsed.warnings = [
        f"{name}: the driver is unknown, so only common names are read"
        for name in dict(samples)
        if name not in known
    ]
    return parsed


def _describe(name: str, rows: Counts) -> PortReading:
    port = PortReading(name=name, link_layer="ethernet", values=translate(rows))
    counts = dict(rows)
    rings = [count for label, count in counts.items() if _RING_NO_BUFFER.fullmatch(label)]
    total = next((label for label in _NO_BUFFER if label in counts), "")
    if total or rings:
        port.values["out_of_buffer"] = counts[total] if total else sum(rings)
    read = {total, *known_names(list(counts))}
    others = [
        f"{label}={count}"
        for label, count in counts.items()
        if count and label not in read and _OTHER_ERROR.fullmatch(label)
    ]
    if others:
        port.info["error_details"] = ",".join(others[:_MAX_OTHER_ERRORS])
    return port


def recognise_module(text: str) -> bool:
    return bool(_IDENTIFIER.search(text) or _LIGHT_ROW.search(text))


def parse_module(text: str) -> Parsed:
    parser = _Modules()
    skipped = walk(text, parser.take)
    ports = [port_from_rows(rows, name) for name, rows in parser.ports.items()]
    return Parsed(undated("ethtool", ports), skipped)


def _interfaces(line: str, options: tuple[str, ...]) -> list[str]:
    """Return the interface of each call with one of these options. It is "" if it is unknown."""
    return [call["name"] or "" for call in _COMMAND.finditer(line) if call["option"] in options]


class _Statistics:
    def __init__(self) -> None:
        self.samples: list[tuple[str, Counts]] = []
        self._namer = PortNamer()
        self._rows: Counts | None = None

    def take(self, line: str) -> bool:
        if _COMMAND.search(line):
            self._namer.announce(names := _interfaces(line, _STATISTICS_OPTIONS), line)
            self._rows = None
            return bool(names)
        if _STATISTICS_HEADER.match(line):
            self._start()
            return True
        if _OTHER_TOOL.match(line):
            self._rows = None
        row = _STATISTIC.fullmatch(line)
        if not row or (count := counter(row[2])) is None:
            if self._rows and _LATER.search(line):
                self._namer.announce_again()
                self._rows = None
            return False
        label, rows = row[1].strip(), self._rows
        if rows is None and not (self._namer.has_name or _TRAFFIC_ROW.match(line)):
            return False
        # With no header of its own, the next sample begins when the first row comes again.
        # But vmxnet3 begins each queue's rows with the same one.
        if rows is None or (rows and label == rows[0][0] and not label.endswith("#")):
            rows = self._start()
        rows.append((label, count))
        return True

    def _start(self) -> Counts:
        self._rows = []
        self.samples.append((self._namer.next_name(), self._rows))
        return self._rows


class _Modules:
    def __init__(self) -> None:
        self.ports: dict[str, Rows] = {}
        self._namer = PortNamer()
        self._rows: Rows | None = None

    def take(self, line: str) -> bool:
        if _COMMAND.search(line):
            self._namer.announce(names := _interfaces(line, _MODULE_OPTIONS), line)
            self._rows = None
            return bool(names)
        row = split_row(line)
        if row and row[0] == "identifier" and not _IDENTIFIER.match(line):
            self._rows = None  # mlxlink has rows of the same names
            return False
        if not row or not _MODULE_LABEL.match(row[0]) or is_unknown_measurement(*row):
            return False
        starts = self._rows is None and (self._namer.has_name or _LIGHT_ROW.search(line))
        if starts or row[0] == "identifier":
            self._rows = self.ports[self._namer.next_name()] = {}
        if self._rows is not None:
            self._rows[row[0]] = row[1]
        return self._rows is not None
