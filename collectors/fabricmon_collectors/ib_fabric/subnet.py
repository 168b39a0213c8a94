"""Remembers the nodes and ports of one subnet between sweeps."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from fabricmon.model.reading import PortReading, PortState, Values
from fabricmon_collectors.ib_fabric.attributes import IbPortStatus, PortFeatures
from fabricmon_collectors.ib_fabric.counters import PerfCapabilities
from fabricmon_collectors.ib_fabric.naming import is_factory_name
from fabricmon_collectors.ib_fabric.topology import (
    IbNode,
    IbPort,
    Topology,
    describe_port,
    is_unicast,
)
from fabricmon_collectors.ib_fabric.worker import MadRoute

DOWN = ("down", "admin_down")

MAX_HOPS = 63


@dataclass(slots=True, eq=False)
class PortRecord:
    """Holds what is remembered about one port between sweeps."""

    port: IbPort
    state: PortState | None = None
    cabled: bool = False  # it has been seen with a link
    status_due: bool = True  # its state is unknown until PortInfo is read
    fec_due: bool = True
    link_downs: int | None = None
    packets: int | None = None
    idle: bool = False  # nothing arrived since the last sweep
    values: Values = field(default_factory=dict)
    saturated: tuple[str, ...] = ()
    info: dict[str, str] = field(default_factory=dict)  # change it with `set_info`
    _description: PortReading | None = None

    def take_counters(self, values: Values, saturated: tuple[str, ...]) -> bool:
        """Store the counters, and return whether they show that the link went down."""
        self.values, self.saturated = values, saturated
        packets = values.get("rx_packets")
        self.idle, self.packets = packets == self.packets, packets
        before, self.link_downs = self.link_downs, values.get("link_downs", self.link_downs)
        return before is not None and before != self.link_downs

    def take_status(self, status: IbPortStatus) -> bool:
        """Store the status, and return whether it changed since the last read."""
        port = self.port
        self.status_due = False
        if status.mtu:
            self.set_info("mtu", str(status.mtu))
        if (status.state, status.width, status.speed) == (self.state, port.width, port.speed):
            return False
        known = self.state is not None
        self.state, port.width, port.speed = status.state, status.width, status.speed
        self.cabled |= status.state not in DOWN
        self.invalidate()
        return known

    def set_info(self, key: str, text: str) -> None:
        if self.info.get(key) != text:
            self.info[key] = text
            self.invalidate()

    def invalidate(self) -> None:
        self._description = None

    def reading(self) -> PortReading:
        """Return a reading and clear the counters. The rest is cached, as it is slow to build."""
        if self._description is None:
            self._description = describe_port(self.port, self.state)
            self._description.info |= self.info
        reading = replace(self._description, values=self.values, saturated=self.saturated)
        self.values, self.saturated = {}, ()
        if self.status_due:
            reading.state = None
        return reading


@dataclass(slots=True, eq=False)
class Endport:
    """An endport is what has one LID: a whole switch, or one port of an adapter."""

    node: IbNode
    records: list[PortRecord]
    skipped: bool = False
    lid_moved: bool = False  # another node answered at its LID
    route: MadRoute | None = None  # how it answered in this sweep, if it did
    unresponsive: bool = False  # it did not answer in the last sweep
    read_at: float = 0.0
    features: PortFeatures = field(default_factory=PortFeatures)
    capabilities: PerfCapabilities | None = None
    pkey_capacity: int = 0
    inventory_due: bool = True
    firmware: dict[str, str] = field(default_factory=dict)  # keys of `DEVICE_INFO`
    firmware_asked_at: float = -math.inf

    @property
    def is_switch(self) -> bool:
        return self.node.kind == "switch"

    @property
    def port(self) -> IbPort:
        """Return the first port. All ports of a switch share its LID and GUID."""
        return self.records[0].port

    @property
    def lid(self) -> int | None:
        lid = self.port.lid
        return lid if is_unicast(lid) and not self.lid_moved else None

    @property
    def is_unplugged(self) -> bool:
        return not self.is_switch and self.records[0].state in DOWN

    @property
    def own_port_number(self) -> int:
        """Return the number of the port whose PortInfo describes the whole endport."""
        return 0 if self.is_switch else self.port.number


class KnownSubnet:
    """Holds one subnet's topology, which discoveries and sweeps keep up to date."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.topology = Topology()
        self.endports: list[Endport] = []  # switches first, and the adapters of a host together
        self.records: dict[IbPort, PortRecord] = {}
        self.endport_of: dict[IbPort, Endport] = {}
        self.by_guid: dict[int, Endport] = {}
        self.master: str | None = None
        self.outdated = False  # a sweep saw a change, so a new discovery is needed

    def merge(self, found: Topology) -> list[IbNode]:
        """Merge a discovery, and return the nodes that have left.

        A node that a partial discovery missed is kept while it has a link.
        """
        for node in found.nodes.values():
            self._merge_node(node)
        for port in self.topology.ports():
            listed = found.nodes.get(port.node.guid)
            same = listed.ports.get(port.number) if listed else None
            if same and same.far:
                self._link(port, self.topology.nodes[same.far.node.guid].ports[same.far.number])
            elif not found.partial:
                self.cut(port)
        self.topology.partial = found.partial
        taken = {port.lid for port in found.ports() if is_unicast(port.lid)}
        missed = [node for guid, node in self.topology.nodes.items() if guid not in found.nodes]
        gone = [node for node in missed if not _should_keep(node, taken)]
        for node in gone:
            for port in self.topology.nodes.pop(node.guid).ports.values():
                self.cut(port)
        return gone

    def _merge_node(self, found: IbNode) -> None:
        node = self.topology.nodes.setdefault(found.guid, IbNode(found.kind, found.guid, ""))
        # An adapter has its factory name again while its host boots.
        if is_factory_name(node.description) or not is_factory_name(found.description):
            node.description = found.description
        node.port_count, node.device_id = found.port_count, found.device_id
        is_switch = node.kind == "switch"
        numbers = {*found.ports, *node.ports, *range(1, found.port_count + 1)}
        for number in sorted(numbers if is_switch else found.ports):
            template = found.ports.get(number) or next(iter(found.ports.values()), None)
            if template:
                port = node.port(number)
                port.guid, port.lid = template.guid, template.lid

    def _link(self, port: IbPort, far: IbPort) -> None:
        if port.far is not far:
            self.cut(port)
            self.cut(far)
            port.far, far.far = far, port
            self._mark_changed(port, far)

    def cut(self, port: IbPort) -> None:
        """Forget a port's peer, because the cable may be moved before the link returns."""
        if far := port.far:
            port.far = far.far = None
            self._mark_changed(port, far)

    def _mark_changed(self, *ports: IbPort) -> None:
        for port in ports:
            if record := self.records.get(port):
                record.status_due = True
                record.invalidate()

    def index(self, is_skipped: Callable[[IbNode], bool]) -> None:
        """Rebuild the endports. Call it after `merge`, once the nodes are named."""
        records, endport_of = self.records, self.endport_of
        self.endports, self.records, self.endport_of = [], {}, {}
        nodes = [node for node in self.topology.nodes.values() if node.kind != "aggregation"]
        for node in sorted(nodes, key=lambda n: (n.kind != "switch", n.device, n.adapter)):
            ports = list(node.ports.values())
            for group in [ports] if ports and node.kind == "switch" else [[p] for p in ports]:
                endport = endport_of.get(group[0]) or Endport(node, [])
                endport.records = [records.get(port) or PortRecord(port) for port in group]
                endport.skipped, endport.lid_moved = endport.is_switch and is_skipped(node), False
                self.endports.append(endport)
                for record in endport.records:
                    record.cabled |= record.port.far is not None
                    record.invalidate()
                    self.records[record.port], self.endport_of[record.port] = record, endport
        # The planes of a port share its GUID. Queries leave by the first.
        self.by_guid = {endport.port.guid: endport for endport in reversed(self.endports)}

    def far_record(self, record: PortRecord) -> PortRecord | None:
        return self.records.get(record.port.far) if record.port.far else None

    def has_unexplained_link(self) -> bool:
        """Return whether a switch port has a link whose peer is not yet discovered."""
        return any(
            port.far is None and record.state in ("up", "init") and port.node.kind == "switch"
            for port, record in self.records.items()
        )

    def directed_routes(self, origin: Endport, wanted: list[Endport]) -> dict[Endport, MadRoute]:
        """Return the shortest route to each of `wanted`, avoiding silent or skipped switches."""
        routes = {origin: b""}
        queue = deque([origin] if wanted else [])
        while queue:
            endport = queue.popleft()
            for record in endport.records:
                far = self.endport_of.get(record.port.far) if record.port.far else None
                if far and far not in routes:
                    route = routes[far] = routes[endport] + bytes([record.port.number])
                    forwards = far.is_switch and not (far.unresponsive or far.skipped)
                    if forwards and len(route) < MAX_HOPS:
                        queue.append(far)
        return {endport: routes[endport] for endport in wanted if endport in routes}


def _should_keep(node: IbNode, taken_lids: set[int]) -> bool:
    ports = node.ports.values()
    return any(port.far for port in ports) and not any(port.lid in taken_lids for port in ports)
