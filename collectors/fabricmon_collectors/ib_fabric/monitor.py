"""Schedules the discoveries and sweeps of one subnet, and turns their results into readings."""

import asyncio
import math

from fabricmon.model.collector import Collection, CollectorError, Context, Note
from fabricmon.model.reading import Reading, Subnet, SubnetManager
from fabricmon.util.tasks import stop_tasks
from fabricmon_collectors.host.collector import is_due
from fabricmon_collectors.ib_fabric.channel import LocalPort
from fabricmon_collectors.ib_fabric.client import MadClient, SilentNodes
from fabricmon_collectors.ib_fabric.discovery import discover
from fabricmon_collectors.ib_fabric.inventory import read_details, read_firmware
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from fabricmon_collectors.ib_fabric.subnet import KnownSubnet
from fabricmon_collectors.ib_fabric.sweep import SubnetSweep, read_managers
from fabricmon_collectors.ib_fabric.topology import (
    IbPort,
    Topology,
    device_reading,
    group_by_device,
)
from fabricmon_collectors.ib_fabric.vendor_tools import VendorTools

SOURCE = "ib_fabric"
# Data that is read less often needs its own source, or the pauses would count as gaps.
FEC_SOURCE, CABLE_SOURCE = "ib_fabric-fec", "ib_fabric-cables"
_REMEMBER_LOST_SECONDS = 86400.0
_DISCOVERY_SHARE = 0.1  # discoveries run for at most this share of the time


class SubnetMonitor:
    def __init__(
        self, via: LocalPort, via_guid: int, settings: IbFabricSettings, context: Context
    ) -> None:
        self.via, self.via_guid = via, via_guid
        self.settings, self.context = settings, context
        self.subnet = KnownSubnet(f"{context.host} {via}")
        self.tools = VendorTools(self.subnet, context.clock)
        self.silent = SilentNodes()
        self.queries = 0  # in the last sweep
        self._changed: list[IbPort] = []
        self._lost: dict[str, float] = {}  # switches that left, and when
        self._discovery: asyncio.Task[Topology] | None = None
        self._discovery_seconds = 0.0
        self._discovered_at = self._status_at = self._inventory_at = -math.inf

    def discovery(self) -> asyncio.Task[Topology]:
        """Return the current discovery task, and start one if there is none."""
        if self._discovery is None:
            self.subnet.outdated = False
            self._discovery = asyncio.create_task(self._discover())
        return self._discovery

    async def _discover(self) -> Topology:
        started = self.context.clock()
        try:
            return await discover(self.via, self.settings.key)
        except CollectorError:
            self.subnet.outdated = True
            raise
        finally:
            self._discovered_at = self.context.clock()
            self._discovery_seconds = self._discovered_at - started

    def take_discovery(self) -> Topology | None:
        """Return a finished discovery's topology, or raise its error. None if none finished."""
        if self._discovery is None or not self._discovery.done():
            return None
        task, self._discovery = self._discovery, None
        return task.result()

    def merge(self, found: Topology) -> None:
        gone = [node for node in self.subnet.merge(found) if node.kind == "switch"]
        self._lost |= {node.device: self.context.clock() for node in gone}

    def follow_up(self) -> None:
        """Start the background work that runs between sweeps."""
        if not self.via.plane:  # the tools send subnet queries by LID
            self.tools.start(self.via, self.settings.cables_per_sweep, self._changed)
        period = self.settings.topology_interval
        pause = self._discovery_seconds / _DISCOVERY_SHARE
        if self.subnet.outdated:
            period = min(period, max(pause, 2 * self.context.interval))
        elif self.subnet.topology.partial or self.subnet.has_unexplained_link():
            period = min(period, max(pause, 6 * self.context.interval))
        origin = self.subnet.by_guid.get(self.via_guid)
        is_down = origin is not None and origin.is_unplugged
        if is_due(self._discovered_at, self.context.clock(), period) and not is_down:
            self.discovery()

    def sweep(self, client: MadClient, collection: Collection) -> None:
        """Sweep the subnet and add the results to `collection`. This call blocks."""
        subnet, origin = self.subnet, self.subnet.by_guid.get(self.via_guid)
        if origin is None:
            subnet.outdated = True
            raise CollectorError(f"{self.via} is missing from its own subnet's discovery")
        self._mark_what_is_due()
        sweep = SubnetSweep(subnet, origin, client, self.context.clock)
        sweep.run()
        fec = group_by_device(
            read_details(subnet.endports, client), FEC_SOURCE, self.context.clock()
        )
        read_firmware(subnet.endports, client, self.settings, self.context.clock())
        readings = self._readings()
        # If no other node answers, the managers are unknown. Do not report that there are none.
        if origin.route is not None and any(
            e.route is not None and e is not origin for e in subnet.endports
        ):
            managers = read_managers(subnet, origin, sweep.manager_lid, client)
            # The master may run on another plane, and must not be reported missing.
            if not self.via.plane or any(manager.state == "master" for manager in managers):
                readings[origin.node.device].subnet = self._report(managers, client.overdue)
        else:
            message = f"nothing answers beyond {self.via}, so its subnet is not watched"
            collection.notes.append(Note("error", message, "Check that link and its switch."))
        collection.readings += readings.values()
        slower = self.settings.status_interval + self.context.interval
        collection.readings += [self._stamp(reading, slower) for reading in fec]
        collection.targets |= self._answers()
        collection.errors += client.unanswered
        self._changed, self.queries = sweep.changed, client.queries

    def _mark_what_is_due(self) -> None:
        now = self.context.clock()
        if is_due(self._status_at, now, self.settings.status_interval):
            self._status_at = now
            for record in self.subnet.records.values():
                record.status_due = record.fec_due = True
        if is_due(self._inventory_at, now, self.settings.topology_interval):
            self._inventory_at = now
            self.tools.review_routing()
            for endport in self.subnet.endports:
                endport.inventory_due = True

    def _readings(self) -> dict[str, Reading]:
        readings: dict[str, Reading] = {}
        for endport in (each for each in self.subnet.endports if each.route is not None):
            node = endport.node
            if node.device not in readings:
                reading = device_reading(node, SOURCE, endport.read_at)
                reading.info |= endport.firmware
                if routing := self.tools.adaptive_routing.get(node.guid):
                    reading.info["adaptive_routing"] = routing
                readings[node.device] = self._stamp(reading, self.context.interval)
            ports = [record.reading() for record in endport.records]
            if self.via.plane and not endport.is_switch:
                # The port's GUID is that of all planes together, whose speed this is not.
                ports[0].speed_bps = ports[0].width = None
            readings[node.device].ports += ports
        return readings

    def _stamp(self, reading: Reading, interval: float) -> Reading:
        reading.fabric, reading.interval = self.context.fabric, min(interval, 86400)
        return reading

    def take_cables(self, collection: Collection) -> None:
        tools = self.tools
        turns = math.ceil(max(tools.cable_count, 1) / max(self.settings.cables_per_sweep, 1))
        for node, port, time in tools.cables:
            reading = device_reading(node, CABLE_SOURCE, time)
            reading.ports, reading.rank = [port], -2  # below UFM, which reads cables more often
            collection.readings.append(self._stamp(reading, turns * self.context.interval))
        collection.notes += tools.notes
        collection.errors += len(tools.notes)
        tools.cables, tools.notes = [], []

    def _report(self, managers: tuple[SubnetManager, ...], overdue: bool) -> Subnet:
        subnet = self.subnet
        master = next((manager.guid for manager in managers if manager.state == "master"), None)
        if master and master != subnet.master:
            subnet.outdated |= subnet.master is not None  # a new master may reassign LIDs
            subnet.master = master
        unresponsive = any(
            endport.is_switch and endport.unresponsive for endport in subnet.endports
        )
        partial = subnet.topology.partial or unresponsive or overdue
        return Subnet(name=subnet.name, managers=managers, partial=partial)

    def _answers(self) -> dict[str, bool]:
        switches = [endport for endport in self.subnet.endports if endport.is_switch]
        present = {endport.node.device for endport in switches}
        oldest = self.context.clock() - _REMEMBER_LOST_SECONDS
        self._lost = {n: at for n, at in self._lost.items() if at > oldest and n not in present}
        answers = {e.node.device: e.route is not None for e in switches if not e.skipped}
        return dict.fromkeys(self._lost, False) | answers

    async def close(self) -> None:
        if self._discovery:
            await stop_tasks(self._discovery)
        await self.tools.close()
