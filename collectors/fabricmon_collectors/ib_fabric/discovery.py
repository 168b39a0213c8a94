"""Runs `ibnetdiscover`, and parses its full output and its `-p` output."""

import asyncio
import calendar
import contextlib
import os
import re
import time
from collections.abc import Iterator

from fabricmon.model.collector import CollectorError
from fabricmon.model.reading import PortState
from fabricmon.model.saved import Parsed
from fabricmon.util.tools import ToolError, find_tool, run_tool
from fabricmon_collectors.ib_fabric.channel import LocalPort
from fabricmon_collectors.ib_fabric.naming import is_factory_name, name_nodes
from fabricmon_collectors.ib_fabric.topology import (
    IbNode,
    IbPort,
    NodeKind,
    Topology,
    describe_port,
    group_by_device,
    is_unicast,
)

DEADLINE_SECONDS = 300.0

SOURCE = "ibnetdiscover"
_MAX_LINE = 1000
_KINDS: dict[str, NodeKind] = {"S": "switch", "H": "adapter", "C": "adapter", "R": "router"}

# Terminals drop tabs or turn them into spaces, so no pattern depends on one.
_GUID = r"([0-9a-fA-F]{1,16})"
_LID = r"(\d{1,5})"
_NUMBER = r"(\d{1,3})"
_TEXT = r"(.{0,200})"
_NODE_ID = rf'"([SHR])-{_GUID}"'
_SOCKET = rf"\[{_NUMBER}\](?:\[ext \d+\])?\s*(?:\({_GUID}\)\s*)?"
_RATE = r"(?:(1|2|4|8|12)[xX]|\?\?)\s*([\w?]+)"
_HEADER = re.compile(
    rf'(?:Switch|Ca|Rt)\s*{_NUMBER}\s*{_NODE_ID}\s*#\s*"{_TEXT}"(?:\s*\w+ port 0 lid {_LID})?'
)
_CABLE = re.compile(
    rf'{_SOCKET}{_NODE_ID}{_SOCKET}#\s*(?:lid {_LID} lmc \d+\s*)?"{_TEXT}"\s*lid {_LID}\s+{_RATE}'
)
_END = rf"(SW|CA|RT)\s+{_LID}\s+{_NUMBER}\s+0x{_GUID}"
_LINKED_ROW = re.compile(rf"{_END}\s+{_RATE}\s+-\s+{_END}\s+\(\s*'{_TEXT}'\s+-\s+'{_TEXT}'\s*\)")
_UNLINKED_ROW = re.compile(rf"{_END}\s+{_RATE}\s+'{_TEXT}'$")
_BLOCK_START = re.compile(r"(vendid|devid|sysimgguid|switchguid|caguid|rtguid)=0x")
_DEVICE_ID = re.compile(r"devid=0x([0-9a-fA-F]{1,4})")
_GROUPING = re.compile(r"Chassis \d|Non-Chassis Nodes|Hostname: ")
_DATE = re.compile(r"# Topology file: generated on (.{24})")
_FAILED_QUERY = re.compile(r"bad status|timed out|Query remote node.*failed|recv failed")


async def discover(port: LocalPort, key: int) -> Topology:
    if find_tool("ibnetdiscover") is None:
        raise CollectorError("ibnetdiscover is not installed", "Install infiniband-diags.")
    try:
        with _key_arguments(key) as arguments:
            smi = port.smi
            command = ["ibnetdiscover", *arguments, "-C", smi.device, "-P", str(smi.number)]
            output = await run_tool(command, DEADLINE_SECONDS)
    except ToolError as error:
        raise CollectorError(f"{port}: {error}") from None
    topology, skipped = await asyncio.to_thread(parse_topology, output.stdout)
    if not any(found.far for found in topology.ports()):
        last_line = (output.stderr.strip() or output.stdout.strip()).rpartition("\n")[2]
        raise CollectorError(
            f"{port}: ibnetdiscover found nothing beyond this port: {last_line[:200]}",
            "Check the link and its switch. If the subnet has a management key, set m_key.",
        )
    topology.partial |= bool(output.status or skipped) or reports_failure(output.stderr)
    return topology


@contextlib.contextmanager
def _key_arguments(key: int) -> Iterator[list[str]]:
    """Pass the management key in an in-memory file, since anyone can read a command line."""
    if not key:
        yield []
        return
    with os.fdopen(os.memfd_create("ibdiag.conf"), "w") as config:
        config.write(f"m_key={key:#x}\n")
        config.flush()
        yield ["--config", f"/proc/{os.getpid()}/fd/{config.fileno()}"]


def recognise(text: str) -> bool:
    start = (line.strip() for line in text[:200_000].splitlines() if len(line) <= _MAX_LINE)
    patterns = (_HEADER, _LINKED_ROW, _UNLINKED_ROW)
    return any(pattern.match(line) for line in start for pattern in patterns)


def reports_failure(text: str) -> bool:
    """Return whether the text warns of a failed query. The tool exits with 0 even then."""
    return _FAILED_QUERY.search(text) is not None


def parse_topology(text: str) -> tuple[Topology, list[tuple[int, str]]]:
    """Return the topology, with its nodes not yet named, and the lines not understood."""
    parser = _Parser()
    skipped = []
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if line and (len(line) > _MAX_LINE or not parser.take(line)):
            skipped.append((number, line))
    parser.topology.partial = any(reports_failure(line[:_MAX_LINE]) for _, line in skipped)
    return parser.topology, skipped


def parse_saved(text: str) -> Parsed:
    """Parse saved output. Its time is the file's date, read as UTC, or 0 if it has none."""
    topology, skipped = parse_topology(text)
    name_nodes(topology.nodes.values())
    ports = (
        (node, describe_port(port, _apparent_state(port)))
        for node in topology.nodes.values()
        if node.kind != "aggregation"
        for _, port in sorted(node.ports.items())
        if port.listed
    )
    parsed = Parsed(group_by_device(ports, SOURCE, _generated_at(text)), skipped)
    if topology.partial:
        parsed.unread.append("the discovery is partial: some nodes did not answer")
    if unlisted := sum(not p.listed and p.node.kind != "aggregation" for p in topology.ports()):
        parsed.unread.append(
            f"the file is incomplete: peer ports with no line of their own: {unlisted}"
        )
    return parsed


def _apparent_state(port: IbPort) -> PortState:
    """Infer the state, which the tool omits. An active link needs a LID at both ends."""
    if port.far is None:
        return "down"
    return "up" if is_unicast(port.lid) and is_unicast(port.far.lid) else "init"


def _generated_at(text: str) -> float:
    if match := _DATE.search(text):
        with contextlib.suppress(ValueError):
            seconds = calendar.timegm(time.strptime(match[1]))
            return float(seconds) if 0 <= seconds < 2**35 else 0.0
    return 0.0


class _Parser:
    def __init__(self) -> None:
        self.topology = Topology()
        self._block: IbNode | None = None  # the node whose ports the next lines list
        self._block_lid = 0
        self._device_id = 0

    def take(self, line: str) -> bool:
        """Parse one line, and return whether it was understood."""
        if line[0] == "[":
            return self._take_cable(line)
        if line[0] == "#":
            return True
        if _BLOCK_START.match(line) or _GROUPING.match(line):
            self._block = None
            if device_id := _DEVICE_ID.match(line):
                self._device_id = int(device_id[1], 16)
            return True
        if line.startswith(("Switch", "Ca", "Rt")):
            return self._take_header(line)
        return self._take_row(line)

    def _take_header(self, line: str) -> bool:
        self._block = None  # the ports under a damaged header must not go to the node before it
        if not (match := _HEADER.match(line)):
            return False
        port_count, kind, guid, description, lid = match.groups()
        node = self._block = self._node(kind, guid, description)
        node.port_count, node.device_id = int(port_count), self._device_id
        # The tool applies a node-name-map to mentions of an adapter, but not to its header.
        if not is_factory_name(description.strip()):
            node.description = description.strip()
        self._block_lid = int(lid or 0)
        return True

    def _take_cable(self, line: str) -> bool:
        match = _CABLE.match(line)
        if not match or not self._block:
            return False
        number, guid, kind, far_node, far_number, far_guid = match.groups()[:6]
        lid, description, far_lid, width, speed = match.groups()[6:]
        near = self._block.port(int(number), _guid(guid), int(lid or self._block_lid))
        peer = self._node(kind, far_node, description)
        far = peer.port(int(far_number), _guid(far_guid), int(far_lid))
        _connect(near, far, width, speed)
        return True

    def _take_row(self, line: str) -> bool:
        if match := _LINKED_ROW.match(line):
            near = self._row_port(match[1], match[2], match[3], match[4], match[11])
            far = self._row_port(match[7], match[8], match[9], match[10], match[12])
            _connect(near, far, match[5], match[6])
        elif match := _UNLINKED_ROW.match(line):
            port = self._row_port(match[1], match[2], match[3], match[4], match[7])
            port.listed, port.far = True, None
        return match is not None

    def _row_port(self, kind: str, lid: str, number: str, guid: str, description: str) -> IbPort:
        """Return a port of `-p` output. That has no node GUIDs, so each adapter port is a node."""
        return self._node(kind[0], guid, description).port(int(number), lid=int(lid))

    def _node(self, kind: str, guid_digits: str, description: str) -> IbNode:
        guid = int(guid_digits, 16)
        node = self.topology.nodes.get(guid)
        if node is None:
            node = self.topology.nodes[guid] = IbNode(_KINDS[kind], guid, description.strip())
            if node.kind == "adapter" and "Aggregation Node" in description:
                node.kind = "aggregation"
        elif node.kind == "adapter" and is_factory_name(node.description):
            node.description = description.strip()
        return node


def _guid(digits: str | None) -> int | None:
    return int(digits, 16) if digits else None


def _connect(near: IbPort, far: IbPort, width: str | None, speed: str) -> None:
    near.listed, near.far = True, far
    near.width, near.speed = int(width) if width else None, speed.upper()
