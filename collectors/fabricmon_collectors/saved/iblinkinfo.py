"""`iblinkinfo`: in blocks, or with `-l` a line for each port."""

import re

from fabricmon.model.saved import Parsed
from fabricmon_collectors.ib_fabric.discovery import reports_failure
from fabricmon_collectors.ib_fabric.topology import NodeKind, group_by_device
from fabricmon_collectors.saved.ib_links import GUID, LINK, Sketch
from fabricmon_collectors.saved.lines import walk

_HEADER = re.compile(rf"(?:Switch:? (?P<guid>{GUID})|(?P<kind>CA|Router):) ?(?P<name>.{{0,200}}):")
_ROW = re.compile(rf'(?:(?P<guid>{GUID}) (?:"(?P<name>.{{0,200}}?)" )?)?{LINK}')
_MARK = re.compile(r"^(?![ \t]*Link info:).{0,300}\] ==\(", re.MULTILINE)


def recognise(text: str) -> bool:
    return "] ==(" in text and _MARK.search(text) is not None


def parse(text: str) -> Parsed:
    parser = _Parser()
    skipped = walk(text, parser.take)
    ports = ((port.node, reading) for port, reading in parser.sketch.describe().items())
    parsed = Parsed(group_by_device(ports, "iblinkinfo", 0), skipped)
    if any(reports_failure(line[:1000]) for _, line in skipped):
        parsed.warnings.append("the discovery is partial: some nodes did not answer")
    return parsed


class _Parser:
    def __init__(self) -> None:
        self.sketch = Sketch()
        self._header: re.Match[str] | None = None
        self._last_port = -1

    def take(self, line: str) -> bool:
        line = " ".join(line.split())
        if line.startswith(("Switch", "CA:", "Router:")):
            self._header, self._last_port = _HEADER.fullmatch(line), -1
            return self._header is not None
        row = _ROW.fullmatch(line)
        owner = row and self._owner(row)
        if not row or not owner:
            return False
        guid, description, kind = owner
        port = self.sketch.port(int(guid, 16), description, int(row["port"]), kind)
        self.sketch.link(port, row)
        return True

    def _owner(self, row: re.Match[str]) -> tuple[str, str, NodeKind | None] | None:
        if row["name"] is not None:
            return row["guid"], row["name"], None
        # Ports rise within a block. If they fall, the next node's header has been lost.
        if int(row["port"]) <= self._last_port:
            self._header = None
        header, self._last_port = self._header, int(row["port"])
        if header is None or bool(header["guid"]) == bool(row["guid"]):
            return None
        if header["guid"]:
            return header["guid"], header["name"], "switch"
        return row["guid"], header["name"], "adapter" if header["kind"] == "CA" else "router"
