"""Parses `iblinkinfo`, with or without `-l`. `ibqueryerrors` prints the same link lines."""

import re

from fabricmon.model.reading import PortReading, PortState
from fabricmon.model.saved import Parsed
from fabricmon_collectors.ib_fabric.discovery import reports_failure
from fabricmon_collectors.ib_fabric.naming import is_factory_name, name_nodes
from fabricmon_collectors.ib_fabric.topology import (
    IbNode,
    IbPort,
    NodeKind,
    describe_port,
    group_by_device,
    guid_text,
)
from fabricmon_collectors.saved.lines import walk

GUID = r"0x[0-9a-fA-F]{1,16}"
LINK = (
    r"(?P<lid>\d{1,5}) +(?P<port>\d{1,3})\[[ \d]{0,4}\] ==\("
    r" *(?:(?P<width>1|2|4|8|12)X +(?P<gbps>[\d.]{1,10}) Gbps(?P<fdr10> \(FDR10\))? +)?"
    r"(?:undefined.{0,60} )?(?P<state>\w{1,12})/ *(?P<physical>[\w ]{1,40})\)"
    r"(?: \(HOQ.{0,30}\))?==>"
    rf" *(?:(?:(?P<far_guid>{GUID}) +)?(?P<far_lid>\d{{1,5}}) +(?P<far_port>\d{{1,3}}))?"
    r'(?:\[[ \d]{0,4}\] )?"(?P<far_name>.{0,200})"(?: \((?P<hint>.{0,100})\))?'
)
"""The pattern of a link line, after each run of white space is replaced by one space."""

_LANE_SPEEDS = {
    "2.5": "SDR",
    "5.0": "DDR",
    "10.0": "QDR",
    "14.0625": "FDR",
    "25.78125": "EDR",
    "53.125": "HDR",
    "106.25": "NDR",
    "212.5": "XDR",
}
_SWITCH_NAME = re.compile(r"^MF\d+;|Quantum|Switch(IB|X)|Infiniscale", re.IGNORECASE)
_MAX_ADAPTER_PORTS = 2
# No adapter is wider than 4X, so ignore "Could be" 8X or 12X.
_COULD_BE = re.compile(r"Could be ([24]X|[\d.]+ Gbps)")
_NO_GUID = 0

_HEADER = re.compile(rf"(?:Switch:? (?P<guid>{GUID})|(?P<kind>CA|Router):) ?(?P<name>.{{0,200}}):")
_ROW = re.compile(rf'(?:(?P<guid>{GUID}) (?:"(?P<name>.{{0,200}}?)" )?)?{LINK}')
_SIGNATURE = re.compile(r"^(?![ \t]*Link info:).{0,300}\] ==\(", re.MULTILINE)


def link_state(logical: str, physical: str) -> PortState | None:
    """Return the port state for the words that any InfiniBand tool prints."""
    logical = logical.lower()
    if logical.startswith("active"):
        return "up"
    if logical.startswith(("init", "armed")):
        return "init"
    if logical.startswith("down"):
        return "admin_down" if "disabled" in physical.lower() else "down"
    return None


class TopologyBuilder:
    """Builds a topology from output that may lack a node's kind or a peer's GUID."""

    def __init__(self) -> None:
        self.nodes: dict[int, IbNode] = {}
        self._links: dict[IbPort, re.Match[str]] = {}
        self._unlisted: dict[tuple[str, int], IbNode] = {}  # peers known only by name and LID
        self._guessed: set[IbNode] = set()

    def port(self, guid: int, description: str, number: int, kind: NodeKind | None) -> IbPort:
        description = description.strip()
        node = self.nodes.get(guid) or self._same_adapter(guid, description, number)
        if node is None:
            node = self.nodes[guid] = IbNode("adapter", guid, description)
            self._guessed.add(node)
        if kind:
            node.kind = kind
            self._guessed.discard(node)
        port = node.port(number)
        port.guid = max(port.guid, guid)
        return port

    def _same_adapter(self, guid: int, description: str, number: int) -> IbNode | None:
        """Find an adapter by its other GUID: a port's is often the node's plus its number."""
        if number > _MAX_ADAPTER_PORTS or is_factory_name(description):
            return None
        near = (self.nodes.get(guid - number), self.nodes.get(guid + number))
        return next(
            (n for n in near if n and n.kind != "switch" and n.description == description), None
        )

    def link(self, port: IbPort, line: re.Match[str]) -> None:
        self._links[port] = line
        port.listed, port.lid = True, int(line["lid"])
        port.width = int(line["width"]) if line["width"] else None
        port.speed = "FDR10" if line["fdr10"] else _LANE_SPEEDS.get(line["gbps"], "")
        port.far = None
        if line["far_guid"]:
            port.far = self.port(
                int(line["far_guid"], 16), line["far_name"], int(line["far_port"]), None
            )

    def describe(self) -> dict[IbPort, PortReading]:
        """Return a reading for each listed port, except those of SHARP aggregation nodes."""
        self._find_far_ends()
        for node in (*self.nodes.values(), *self._unlisted.values()):
            self._guess_kind(node)
        name_nodes(self.nodes.values())
        for (_, lid), node in self._unlisted.items():
            _name_unlisted(node, lid)
        return {
            port: self._describe(port)
            for node in self.nodes.values()
            if node.kind != "aggregation"
            for _, port in sorted(node.ports.items())
            if port.listed
        }

    def _find_far_ends(self) -> None:
        """Match each port to its peer. Names and LIDs can repeat, so the peer must point back."""
        ends: dict[tuple[object, ...], list[IbPort]] = {}
        cabled = {p: line for p, line in self._links.items() if line["far_port"] and not p.far}
        for port, line in cabled.items():
            ends.setdefault((*_near_key(port), *_far_key(line)), []).append(port)
        for port, line in cabled.items():
            matches = ends.get((*_far_key(line), *_near_key(port)), [])
            if len(matches) == 1:
                port.far = matches[0]
            else:
                name, lid, number = _far_key(line)
                node = self._unlisted.setdefault((name, lid), IbNode("adapter", _NO_GUID, name))
                self._guessed.add(node)
                port.far = node.port(number)

    def _guess_kind(self, node: IbNode) -> None:
        """Guess a node's kind. Only a switch shares a GUID among ports, or lists unlinked ones."""
        if "Aggregation Node" in node.description:
            node.kind = "aggregation"
        elif node in self._guessed and (
            (len(node.ports) > 1 and len({port.guid for port in node.ports.values()}) == 1)
            or max(node.ports) > _MAX_ADAPTER_PORTS
            or _SWITCH_NAME.search(node.description)
            or any(port in self._links and not port.far for port in node.ports.values())
        ):
            node.kind = "switch"

    def _describe(self, port: IbPort) -> PortReading:
        line = self._links.get(port)
        reading = describe_port(port, line and link_state(line["state"], line["physical"]))
        if reading.peer and port.far and port.far.guid == _NO_GUID:
            reading.peer.guid = None
        if line and (offers := _COULD_BE.findall(line["hint"] or "")):
            reading.info["could_be"] = " at ".join(offers)
        return reading


def _near_key(port: IbPort) -> tuple[str, int, int]:
    return port.node.description, port.lid, port.number


def _far_key(line: re.Match[str]) -> tuple[str, int, int]:
    return line["far_name"].strip(), int(line["far_lid"]), int(line["far_port"])


def _name_unlisted(node: IbNode, lid: int) -> None:
    """Name a node whose GUID is unknown, using its LID instead."""
    name_nodes([node])
    node.device = node.device.replace(guid_text(_NO_GUID), f"lid-{lid}")
    node.adapter = node.adapter.replace(guid_text(_NO_GUID), f"lid-{lid}")


def recognise(text: str) -> bool:
    return "] ==(" in text and _SIGNATURE.search(text) is not None


def parse(text: str) -> Parsed:
    parser = _Parser()
    skipped = walk(text, parser.take)
    ports = ((port.node, reading) for port, reading in parser.builder.describe().items())
    parsed = Parsed(group_by_device(ports, "iblinkinfo", 0), skipped)
    if any(reports_failure(line[:1000]) for _, line in skipped):
        parsed.unread.append("the discovery is partial: some nodes did not answer")
    return parsed


class _Parser:
    def __init__(self) -> None:
        self.builder = TopologyBuilder()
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
        port = self.builder.port(int(guid, 16), description, int(row["port"]), kind)
        self.builder.link(port, row)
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
