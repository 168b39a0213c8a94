"""Reads a switch's cables and adaptive routing state, which only NVIDIA's tools can do."""

import asyncio
import re
from collections.abc import Callable

from fabricmon.model.collector import Note
from fabricmon.model.reading import PortReading
from fabricmon.util.tools import ToolError, find_tool, run_tool
from fabricmon_collectors.ib_fabric.channel import LocalPort
from fabricmon_collectors.ib_fabric.subnet import Endport, KnownSubnet
from fabricmon_collectors.ib_fabric.topology import IbNode, IbPort, guid_text
from fabricmon_collectors.optics import mlxlink

DEADLINE_SECONDS = 30.0
_QUANTUM, _QUANTUM_2 = 0xD2F0, 0xD2F2
# The sweep reads these too, and mlxlink counts them from a different starting point.
_SWEPT = ("link_downs", "link_recoveries", "symbol_errors")
_ADAPTIVE_ROUTING = re.compile(r"^AR Status\.*\s*(Enabled|Disabled)", re.MULTILINE)


def panel_label(node: IbNode, number: int) -> str | None:
    """Return the port's front-panel label, which mlxlink takes instead of its number."""
    if node.device_id == _QUANTUM and node.port_count > 41:  # 40 cages, each split in two
        return f"{(number + 1) // 2}" + ("" if number % 2 else "/2")
    if node.device_id == _QUANTUM_2:  # 32 cages of two ports, which may be split again
        split = node.port_count > 65
        port = (number + 1) // 2 if split else number
        return f"{(port + 1) // 2}/{2 - port % 2}" + ("/2" if split and number % 2 == 0 else "")
    # A wrong guess for a newer chip would blame the wrong cable.
    return None if node.device_id > _QUANTUM_2 else str(number)


class VendorTools:
    """Runs the tools in the background, on a few ports and switches after each sweep."""

    def __init__(self, subnet: KnownSubnet, clock: Callable[[], float]) -> None:
        self.adaptive_routing: dict[int, str] = {}  # by switch GUID
        self.cables: list[tuple[IbNode, PortReading, float]] = []  # for the collector to take
        self.notes: list[Note] = []
        self.cable_count = 0
        self._subnet = subnet
        self._clock = clock
        self._ports: list[IbPort] = []  # the next is last
        self._switches: list[Endport] = []
        self._task: asyncio.Task[None] | None = None

    def start(self, via: LocalPort, count: int, changed: list[IbPort]) -> None:
        """Start the next reads. Changed ports go first, as their cables may be new or failing."""
        if urgent := [port for port in changed if _has_cable(port)]:
            self._ports = list(dict.fromkeys([*urgent, *reversed(self._ports)]))[::-1]
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work(via, count))

    def review_routing(self) -> None:
        self._switches = self._switches or [e for e in self._subnet.endports if e.is_switch]

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=2)

    async def _work(self, via: LocalPort, count: int) -> None:
        ports = self._next_ports(count) if (tool := mlxlink.find_mlxlink()) and count else []
        batch: list[Endport] = []
        if self._switches and find_tool("smparquery"):
            batch, self._switches = self._switches[:8], self._switches[8:]
        # The next sweep clears the routes, so take them before the first wait.
        switches = [(e.node, e.route) for e in batch if isinstance(e.route, int)]
        for port, lid, label in ports:
            device = f"lid-{lid:#x},{via.device},{via.number}"
            await self._read_cable(str(tool), port, device, label)
        for node, lid in switches:
            await self._read_routing(node, lid, via)

    def _next_ports(self, count: int) -> list[tuple[IbPort, int, str]]:
        if not self._ports:
            cabled = [port for port, record in self._subnet.records.items() if record.cabled]
            self._ports = [port for port in reversed(cabled) if _has_cable(port)]
            self.cable_count = len(self._ports)
        chosen: list[tuple[IbPort, int, str]] = []
        while self._ports and len(chosen) < count:
            port = self._ports.pop()
            endport, label = self._subnet.endport_of.get(port), panel_label(port.node, port.number)
            if endport and isinstance(endport.route, int) and label:
                chosen.append((port, endport.route, label))
        return chosen

    async def _read_cable(self, tool: str, port: IbPort, device: str, label: str) -> None:
        try:
            command = [tool, "-d", device, "-p", label, *mlxlink.ARGUMENTS]
            output = await run_tool(command, DEADLINE_SECONDS)
            reading = mlxlink.parse_mlxlink(output.stdout, port.name)
        except (ToolError, mlxlink.MlxlinkError) as error:
            self.notes.append(Note("warning", f"cables of {port.node.device}: {error}"))
            return
        reading.link_layer, reading.guid = "infiniband", guid_text(port.guid)
        reading.values = {k: v for k, v in reading.values.items() if k not in _SWEPT}
        self.cables.append((port.node, reading, self._clock()))

    async def _read_routing(self, node: IbNode, lid: int, via: LocalPort) -> None:
        command = ["smparquery", "-C", via.device, "-P", str(via.number), "ARInfo", str(lid)]
        try:
            output = await run_tool(command, DEADLINE_SECONDS)
        except ToolError as error:
            self.notes.append(Note("warning", f"adaptive routing is not read: {error}"))
            return
        if status := _ADAPTIVE_ROUTING.search(output.stdout):
            self.adaptive_routing[node.guid] = "on" if status[1] == "Enabled" else "off"


def _has_cable(port: IbPort) -> bool:
    return port.node.kind == "switch" and not (port.far and port.far.node.kind == "aggregation")
