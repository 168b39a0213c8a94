"""Parses `ibqueryerrors`, also with `--data`, `--details`, `--report-port` and `--counters`."""

import re
from collections import defaultdict

from msgspec.structs import replace

from fabricmon.model.reading import PortReading
from fabricmon.model.saved import Parsed
from fabricmon_collectors.ib_fabric.discovery import reports_failure
from fabricmon_collectors.ib_fabric.topology import IbNode, IbPort, NodeKind, group_by_device
from fabricmon_collectors.saved.iblinkinfo import GUID, LINK, TopologyBuilder
from fabricmon_collectors.saved.lines import COUNT, counter, walk
from fabricmon_collectors.saved.perfquery import PortCounters, sample_for

_HEADER = re.compile(
    rf'(?P<what>Errors|Data Counters) for (?:(?P<guid>{GUID}) )?"(?P<name>.{{0,200}})"'
)
_ROW = re.compile(rf"GUID (?P<guid>{GUID}) port (?P<port>\d{{1,3}}|ALL):")
_COUNTER = re.compile(rf" ?\[(\w{{1,60}}) == ({COUNT})( \([\w.]{{1,20}}\))?\]")
_LINK_INFO = re.compile(rf"Link info: ?{LINK}")
_CHECKED = re.compile(r"##[ \t]+(\d{1,9} ports checked, \d{1,9} ports have errors)")
_SUMMARY = re.compile(r"## (Summary:|Thresholds:|Suppressed:|\d+ (ports checked|PMA query))")
_NOT_READ = re.compile(r"## (\d+ PMA query failures|Suppressed: .+)")

# The tool prints each of these two lists under the other's labels.
_RECEIVE_DETAILS = (
    "PortLocalPhysicalErrors",
    "PortMalformedPktErrors",
    "PortBufferOverrunErrors",
    "PortDLIDMappingErrors",
)
_DISCARD_DETAILS = (
    "PortInactiveDiscards",
    "PortNeighborMTUDiscards",
    "PortSwLifetimeLimitDiscards",
    "PortSwHOQLifetimeLimitDiscards",
)
_TRUE_LABELS = {
    "PortRcvErrors": dict(zip(_DISCARD_DETAILS, _RECEIVE_DETAILS, strict=True)),
    "PortXmitDiscards": dict(zip(_RECEIVE_DETAILS, _DISCARD_DETAILS, strict=True)),
}


def recognise(text: str) -> bool:
    return bool(_ROW.search(text) or _CHECKED.search(text))


def parse(text: str) -> Parsed:
    parser = _Parser()
    skipped = walk(text, parser.take)
    rounds: dict[int, list[tuple[IbNode, PortReading]]] = defaultdict(list)
    for port, reading in parser.builder.describe().items():
        for number, counters in enumerate(parser.samples[port]):
            sample = replace(reading, info=dict(reading.info))
            rounds[number].append((port.node, counters.fill(sample)))
    readings = [r for its in rounds.values() for r in group_by_device(its, "ibqueryerrors", 0)]
    parsed = Parsed(readings, skipped, unread=parser.unread)
    if checked := _CHECKED.search(text):
        parsed.warnings.append(f"the tool's summary: {checked[1]}")
    if any(reports_failure(line[:1000]) for _, line in skipped):
        parsed.unread.append("the sweep is partial: some nodes did not answer")
    return parsed


class _Parser:
    def __init__(self) -> None:
        self.builder = TopologyBuilder()
        self.samples: dict[IbPort, list[PortCounters]] = defaultdict(list)
        self.unread: list[str] = []
        self._header: re.Match[str] | None = None
        self._port: IbPort | None = None

    def take(self, line: str) -> bool:
        line = " ".join(line.split())
        if line.startswith(("Errors for", "Data Counters for")):
            self._header, self._port = _HEADER.fullmatch(line), None
            return self._header is not None
        if row := _ROW.match(line):
            return self._take_row(row, line[row.end() :])
        if (link := _LINK_INFO.fullmatch(line)) and self._port:
            if int(link["port"]) != self._port.number:
                return False
            self.builder.link(self._port, link)
            return True
        if not_read := _NOT_READ.fullmatch(line):
            self.unread.append(f"the tool reports: {not_read[1][:200]}")
        return _SUMMARY.match(line) is not None

    def _take_row(self, row: re.Match[str], rest: str) -> bool:
        self._port = None
        if row["port"] == "ALL":  # the sum of the rows under it
            return True
        guid = int(row["guid"], 16)
        description, kind = self._owner(guid)
        port = self._port = self.builder.port(guid, description, int(row["port"]), kind)
        port.listed = True
        query = self._header["what"] if self._header else "Errors"
        _read_counters(rest, sample_for(self.samples[port], query))
        return not _COUNTER.sub("", rest)  # a truncated line keeps its counters, but is reported

    def _owner(self, guid: int) -> tuple[str, NodeKind | None]:
        """Return the node's description and kind. Both are unknown if grep removed the header."""
        header = self._header
        if header is None or (header["guid"] and int(header["guid"], 16) != guid):
            return "", None
        if header["what"] != "Errors":
            return header["name"], None
        return header["name"], "switch" if header["guid"] else "adapter"


def _read_counters(text: str, counters: PortCounters) -> None:
    true_labels: dict[str, str] = {}
    for name, digits, scaled in _COUNTER.findall(text):
        true_labels = _TRUE_LABELS.get(name, true_labels)
        if (count := counter(digits)) is not None:
            # Only 64-bit counters and traffic get a scaled copy; traffic may still be 32 bits.
            kept = counters.wide if scaled and count != 2**32 - 1 else counters.narrow
            kept[true_labels.get(name, name)] = count
