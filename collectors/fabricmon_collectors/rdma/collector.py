"""The `rdma` collector: every port of every device in /sys/class/infiniband."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fabricmon.model.collector import Collection, Context, Note
from fabricmon.model.reading import PortReading
from fabricmon.model.settings import Seconds
from fabricmon_collectors.host.adapters import Adapter, Scan
from fabricmon_collectors.host.collector import (
    HostCollector,
    HostSettings,
    is_due,
    record_failures,
)
from fabricmon_collectors.rdma import notes
from fabricmon_collectors.rdma.device import Device
from fabricmon_collectors.rdma.gpus import Place, find_gpus

if TYPE_CHECKING:
    from fabricmon_collectors.ib_fabric.own_ports import OwnPorts

LIVE_ROOT = Path("/sys")


class RdmaSettings(HostSettings):
    info_interval: Seconds = 300.0
    """Time between reads of what changes rarely: firmware, partition keys and ECN settings."""
    extended_counters: bool = True
    """Also ask this host's own InfiniBand ports for 64-bit counters, where that is permitted."""


class RdmaCollector(HostCollector[RdmaSettings]):
    settings_model = RdmaSettings

    def __init__(self, settings: RdmaSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._devices: dict[str, Device] = {}
        self._lost: dict[str, Adapter] = {}
        self._gpus: list[Place] = []
        self._own_ports: OwnPorts | None = None
        self._latest: tuple[Scan, list[PortReading]] | None = None

    async def collect(self) -> Collection:
        scan = await self.finder.scan()
        await self._follow(scan)
        failures = scan.failures | await self._refresh()
        sweep = await self.sweeper.run(
            {name: device.read for name, device in self._devices.items() if name not in failures}
        )
        collection = Collection(targets=dict.fromkeys(self._lost, False))
        collection.notes += map(notes.lost, self._lost)
        record_failures(collection, failures | sweep.failures)
        ports: list[PortReading] = []
        for name, sample in sweep.results.items():
            ports += sample.ports
            collection.targets[name] = any(port.state for port in sample.ports)
            if sample.errors:
                collection.errors += len(sample.errors)
                collection.notes += notes.unreadable(name, sample.errors)
        if ports:
            collection.readings.append(self.reading("rdma", 0, sweep.time, ports))
            await self._add_extended_counters(collection, ports)
        elif scan.empty and not self._lost:
            collection.notes.append(notes.no_devices(self.context.sysfs_root))
        self._latest = scan, ports
        return collection

    async def examine(self) -> list[Note]:
        if self._latest is None:
            await self.collect()
        assert self._latest
        scan, ports = self._latest
        found = list(notes.survey(scan, ports))
        root = self.context.sysfs_root
        if self.settings.extended_counters and root != LIVE_ROOT and _own_infiniband(ports):
            found.append(notes.narrow_counters(root))
        return found

    async def close(self) -> None:
        await super().close()
        self._devices.clear()
        if self._own_ports:
            await self._own_ports.close()

    async def _follow(self, scan: Scan) -> None:
        """Keep up with devices that come and go. For virtual functions that is routine."""
        for name, device in list(self._devices.items()):
            if scan.adapters.get(name) is not device.adapter:
                del self._devices[name]
                if not device.adapter.virtual and name not in scan.skipped:
                    self._lost[name] = device.adapter
        new = [adapter for name, adapter in scan.adapters.items() if name not in self._devices]
        for adapter in new:
            self._devices[adapter.name] = Device(adapter, self.context)
            self._lost = {
                name: old for name, old in self._lost.items() if not _is_same(adapter, old)
            }
        if any(not adapter.virtual for adapter in new):
            bus = await self.sweeper.run({"PCI bus": partial(find_gpus, self.context.sysfs_root)})
            self._gpus = bus.results.get("PCI bus", [])

    async def _refresh(self) -> dict[str, Exception]:
        """Apart from the counters, so that slow facts do not shift the time of their reads."""
        now = self.context.clock()
        due = {
            name: partial(device.refresh, self._gpus)
            for name, device in self._devices.items()
            if is_due(device.refreshed_at, now, self.settings.info_interval)
        }
        return (await self.sweeper.run(due)).failures

    async def _add_extended_counters(
        self, collection: Collection, ports: list[PortReading]
    ) -> None:
        """The error counters in sysfs are narrow, and fill up on just the links that matter."""
        if not self.settings.extended_counters or self.context.sysfs_root != LIVE_ROOT:
            return
        if not (wanted := _own_infiniband(ports)):
            return
        if self._own_ports is None:
            # Imported late: most of it is of no use to a host without InfiniBand.
            from fabricmon_collectors.ib_fabric.own_ports import OwnPorts

            self._own_ports = OwnPorts(self.context)
        if extended := await self._own_ports.read(wanted):
            collection.readings.append(self.reading("rdma-mad", 1, self.context.clock(), extended))
        collection.notes += self._own_ports.notes


def _own_infiniband(ports: list[PortReading]) -> list[tuple[str, int]]:
    """The device and number of each port that may be sent a management datagram."""
    return [
        (device, int(number))
        for port in ports
        if port.link_layer == "infiniband" and port.info.get("role") != "virtual"
        for device, number in [port.name.split("/")]
    ]


def _is_same(new: Adapter, old: Adapter) -> bool:
    """udev renames a device soon after it appears."""
    same_function = bool(new.pci_address) and new.pci_address == old.pci_address
    return same_function or new.name == old.name or new.inode == old.inode
