"""The link line that `iblinkinfo` and `ibqueryerrors --report-port` share, and its topology."""

import re

from fabricmon.model.reading import PortReading, PortState
from fabricmon_collectors.ib_fabric.naming import is_factory_name, name_nodes
from fabricmon_collectors.ib_fabric.topology import (
    IbNode,
    IbPort,
    NodeKind,
    describe_port,
    guid_text,
)

GUID = r"0x[0-9a-fA-F]{1,16}"
LINK = (
    r"(?P<lid>\d{1,5}) +(?P<port>\d{1,3})\[[ \d]{0,4}\] ==\("
    r" *(?:(?P<width>1|2|4|8|12)X +(?P<gbps>[\d.]{1,10}) Gbps(?P<fdr10> \(FDR10\))? +)?"
    r"(?:undefined.{0,60} )?(?P<state>\w{1,12})/ *(?P<physical>[\w ]{1,40})\)"
    r"(?: \(HOQ.{0,30}\))?==>"
    rf" *(?:(?:(?P<far_guid>{GUID}) +)?(?P<far_lid>\d{{1,5}}) +(?P<far_port>\d{{1,3}}))?"
    r'(?:\[[ \d]{0,4}\] )?"(?P<far_name>.{0,200})"(?: \((?P<hint>.{0,100})\))?'
)
"""It expects runs of white space to have been made single spaces."""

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
_MOST_ADAPTER_PORTS = 2
# No adapter is wider than 4X, so an offer of 8X or 12X is not one.
_COULD_BE = re.compile(r"Could be ([24]X|[\d.]+ Gbps)")
_NO_GUID = 0


def link_state(logical: str, physical: str) -> PortState | None:
    """From the words of any of the InfiniBand tools."""
    logical = logical.lower()
    if logical.startswith("active"):
        return "up"
    if logical.startswith(("init", "armed")):
        return "init"
    if logical.startswith("down"):
        return "admin_down" if "disabled" in physical.lower() else "down"
    return None


class Sketch:
    """A topology from tools that do not always say what a node is, or give a far end's GUID."""

    def __init__(self) -> None:
        self.nodes: dict[int, IbNode] = {}
        self._links: dict[IbPort, re.Match[str]] = {}
        self._strangers: dict[tuple[str, int], IbNode] = {}  # far ends known only by name and LID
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
        port = _port_of(node, number)
        port.guid = max(port.guid, guid)
        return port

    def _same_adapter(self, guid: int, description: str, number: int) -> IbNode | None:
        """`ibqueryerrors --counters` gives a node's GUID; a port's may be that plus its number."""
        if number > _MOST_ADAPTER_PORTS or is_factory_name(description):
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
        """Every port that had a line of its own, but for those of SHARP aggregation nodes."""
        self._find_far_ends()
        for node in (*self.nodes.values(), *self._strangers.values()):
            self._settle_kind(node)
        name_nodes(self.nodes.values())
        for (_, lid), node in self._strangers.items():
            _name_stranger(node, lid)
        return {
            port: self._describe(port)
            for node in self.nodes.values()
            if node.kind != "aggregation"
            for _, port in sorted(node.ports.items())
            if port.listed
        }

    def _find_far_ends(self) -> None:
        """Names and LIDs can both repeat, so a far end must also point back."""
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
                node = self._strangers.setdefault((name, lid), IbNode("adapter", _NO_GUID, name))
                self._guessed.add(node)
                port.far = _port_of(node, number)

    def _settle_kind(self, node: IbNode) -> None:
        """Each port of an adapter has its own GUID, and is listed only while it is linked."""
        if "Aggregation Node" in node.description:
            node.kind = "aggregation"
        elif node in self._guessed and (
            (len(node.ports) > 1 and len({port.guid for port in node.ports.values()}) == 1)
            or max(node.ports) > _MOST_ADAPTER_PORTS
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


def _port_of(node: IbNode, number: int) -> IbPort:
    if number not in node.ports:
        node.ports[number] = IbPort(node, number, node.guid, lid=0)
    return node.ports[number]


def _near_key(port: IbPort) -> tuple[str, int, int]:
    return port.node.description, port.lid, port.number


def _far_key(line: re.Match[str]) -> tuple[str, int, int]:
    return line["far_name"].strip(), int(line["far_lid"]), int(line["far_port"])


def _name_stranger(node: IbNode, lid: int) -> None:
    """Its LID stands in where a name would need its GUID."""
    name_nodes([node])
    node.device = node.device.replace(guid_text(_NO_GUID), f"lid-{lid}")
    node.adapter = node.adapter.replace(guid_text(_NO_GUID), f"lid-{lid}")
