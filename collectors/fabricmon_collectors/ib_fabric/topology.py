"""Models a subnet's nodes and links, and describes them as readings.

A node is identified by its GUID, never by its LID or name.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from fabricmon.model.reading import (
    FORMAT_VERSION,
    DeviceKind,
    Peer,
    PortReading,
    PortState,
    Reading,
)

NodeKind = Literal["switch", "adapter", "router", "aggregation"]

# These match `rate` in sysfs, so that a host's agent and this collector report the same speed.
LANE_BPS = {
    "SDR": 2.5e9,
    "DDR": 5e9,
    "QDR": 10e9,
    "FDR10": 10e9,
    "FDR": 14e9,
    "EDR": 25e9,
    "HDR": 50e9,
    "NDR": 100e9,
    "XDR": 200e9,
}


def guid_text(guid: int) -> str:
    return f"0x{guid:016x}"


def is_unicast(lid: int) -> bool:
    """Return whether the LID is usable. An unconfigured port shows 0 or 65535."""
    return 0 < lid < 0xC000


def link_bps(speed: str, width: int | None) -> float | None:
    return LANE_BPS[speed] * width if width and speed in LANE_BPS else None


@dataclass(slots=True, eq=False)
class IbNode:
    kind: NodeKind
    guid: int
    description: str
    port_count: int = 0
    device_id: int = 0  # the chip's PCI device id
    ports: dict[int, "IbPort"] = field(default_factory=dict)
    device: str = ""  # the switch, or the host that holds this adapter; see `naming`
    adapter: str = ""
    model: str = ""

    def port(self, number: int, guid: int | None = None, lid: int = 0) -> "IbPort":
        """Return a port, and add it if it is new. By default it has the node's GUID."""
        if number not in self.ports:
            self.ports[number] = IbPort(self, number, self.guid if guid is None else guid, lid)
        return self.ports[number]


@dataclass(slots=True, eq=False)
class IbPort:
    node: IbNode = field(repr=False)
    number: int
    guid: int  # on a switch, GUID and LID are the switch's
    lid: int
    listed: bool = False  # the tool printed a line for it, and not only for its peer
    width: int | None = None
    speed: str = ""
    far: "IbPort | None" = field(default=None, repr=False)

    @property
    def name(self) -> str:
        adapter = self.node.adapter
        return f"{adapter}/{self.number}" if adapter else str(self.number)


@dataclass
class Topology:
    nodes: dict[int, IbNode] = field(default_factory=dict)
    partial: bool = False

    def ports(self) -> Iterator[IbPort]:
        for node in self.nodes.values():
            yield from node.ports.values()


def device_kind(node: IbNode) -> DeviceKind:
    return "switch" if node.kind == "switch" else "host"


def describe_port(port: IbPort, state: PortState | None) -> PortReading:
    """Return a port's reading without counters. A link that is down has no speed."""
    reading = PortReading(
        name=port.name, link_layer="infiniband", state=state, guid=guid_text(port.guid)
    )
    if port.node.kind != "switch" and is_unicast(port.lid):
        reading.info["lid"] = str(port.lid)
    far = port.far
    if far and far.node.kind == "aggregation":
        reading.info["role"] = "aggregation"
    if state in ("down", "admin_down"):
        return reading
    reading.speed_bps, reading.width = link_bps(port.speed, port.width), port.width
    if far and far.node.kind != "aggregation":
        reading.peer = Peer(
            device=far.node.device,
            port=far.name,
            kind=device_kind(far.node),
            guid=guid_text(far.guid),
        )
    return reading


def device_reading(node: IbNode, source: str, time: float) -> Reading:
    """Return a reading, without ports, for the switch or for the adapter's host."""
    return Reading(
        v=FORMAT_VERSION,
        time=time,
        source=source,
        device=node.device,
        kind=device_kind(node),
        info={"model": node.model} if node.model else {},
    )


def group_by_device(
    ports: Iterable[tuple[IbNode, PortReading]], source: str, time: float
) -> list[Reading]:
    """Return one reading for each switch, and one for each host with all its adapters."""
    readings: dict[str, Reading] = {}
    for node, port in ports:
        if node.device not in readings:
            readings[node.device] = device_reading(node, source, time)
        readings[node.device].ports.append(port)
    return list(readings.values())
