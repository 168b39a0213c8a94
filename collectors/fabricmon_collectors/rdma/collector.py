"""Reads every port of every device in /sys/class/infiniband, and reports what it cannot read."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from fabricmon.model.collector import Collection, Context, Note
from fabricmon.model.reading import PortReading
from fabricmon.model.settings import Seconds
from fabricmon.util.selector import Selector
from fabricmon_collectors.host.adapters import Adapter, Scan
from fabricmon_collectors.host.collector import HostCollector, HostSettings, record_failures
from fabricmon_collectors.host.sysfs import LIVE_ROOT
from fabricmon_collectors.rdma.device import RdmaDevice
from fabricmon_collectors.rdma.gpus import PciLocation, find_gpus
from fabricmon_collectors.site_counters import SiteCounters, site_notes

if TYPE_CHECKING:
    from fabricmon_collectors.ib_fabric.own_ports import OwnPorts

_LOST_FIX = "Unless it was removed or moved on purpose, look for it in `dmesg` and `lspci`."
_NAMESPACE_FIX = (
    "If a pod has it, watch the switch's end of the link. Otherwise run fabricmon in the host's "
    "network namespace (hostNetwork in Kubernetes)."
)
# By the value of `other_namespace`.
_IN_OTHER_NAMESPACE = {
    "netdev": "its network interface is in another namespace, so PFC, CRC errors and short flaps "
    "are not monitored",
    "device": "exclusive RDMA mode has given it to another namespace, so it is not monitored",
}


class RdmaSettings(HostSettings):
    info_interval: Seconds = 300.0
    """Time between reads of what changes rarely: firmware, partition keys and ECN settings."""
    extended_counters: bool = True
    """Also query this host's InfiniBand ports for 64-bit counters, if permissions allow it."""
    counters: SiteCounters = Field(default_factory=dict)
    """Further files of `counters/` or `hw_counters/`, each with the signal that it counts."""


class RdmaCollector(HostCollector[RdmaSettings]):
    settings_model = RdmaSettings

    def __init__(self, settings: RdmaSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._excluded = Selector(settings.exclude, shell=True)
        self._devices: dict[str, RdmaDevice] = {}
        self._lost: dict[str, Adapter] = {}
        self._port_names: dict[str, list[str]] = {}  # of the physical devices that have left
        self._gpus: list[PciLocation] = []
        self._own_ports: OwnPorts | None = None
        self._latest: tuple[Scan, list[PortReading]] = Scan(), []

    def excludes_device(self, name: str) -> bool:
        return self._excluded.matches(name)

    async def collect(self) -> Collection:
        scan = await self.finder.scan()
        await self._track_devices(scan)
        failures = scan.failures | await self._refresh()
        reads = await self.watchdog.run(
            {name: device.read for name, device in self._devices.items() if name not in failures}
        )
        lost = [name for name in self._lost if name not in scan.moved]
        collection = Collection(targets=dict.fromkeys(lost, False))
        collection.notes += [Note("warning", f"{n} is no longer in sysfs", _LOST_FIX) for n in lost]
        record_failures(collection, failures | reads.failures)
        ports: list[PortReading] = []
        for name, sample in reads.by_device.items():
            ports += sample.ports
            collection.targets[name] = any(port.state for port in sample.ports)
            if sample.errors:
                collection.errors += len(sample.errors)
                collection.notes += _unreadable_notes(name, sample.errors)
        # With no state, these count as unwatched, but not as NICs that have vanished.
        ports += [
            PortReading(name=port, info={"other_namespace": "device"})
            for name in scan.moved
            for port in self._port_names.get(name) or [f"{name}/1"]
        ]
        collection.notes += _namespace_notes(ports)
        if ports:
            collection.readings.append(self.reading("rdma", 0, reads.time, ports))
            site = {n: v for each in reads.by_device.values() for n, v in each.site_values.items()}
            collection.readings += self.site_readings(
                "rdma", self.settings.counters, reads.time, site
            )
            await self._add_extended_counters(collection, ports)
        elif scan.empty and not self._lost:
            collection.notes.append(_no_devices_note(self.context.sysfs_root))
        self._latest = scan, ports
        return collection

    async def examine(self) -> list[Note]:
        scan, ports = self._latest
        found = list(_doctor_notes(scan, ports))
        layouts = (each for device in self._devices.values() for each in device.site_layouts)
        found += site_notes(self.settings.counters, layouts)
        root = self.context.sysfs_root
        if self.settings.extended_counters and root != LIVE_ROOT and _own_infiniband(ports):
            found.append(_foreign_sysfs_note(root))
        return found

    async def close(self) -> None:
        await super().close()
        self._devices.clear()
        if self._own_ports:
            await self._own_ports.close()

    async def _track_devices(self, scan: Scan) -> None:
        """Track added and removed devices. A virtual function that leaves is not an error."""
        for name, device in list(self._devices.items()):
            if scan.adapters.get(name) is not device.adapter:
                del self._devices[name]
                if not device.adapter.virtual and name not in scan.skipped:
                    self._lost[name] = device.adapter
                    self._port_names[name] = device.port_names
        new = [adapter for name, adapter in scan.adapters.items() if name not in self._devices]
        for adapter in new:
            self._devices[adapter.name] = RdmaDevice(adapter, self.context, self.settings.counters)
            self._lost = {
                name: old for name, old in self._lost.items() if not _is_same(adapter, old)
            }
        if any(not adapter.virtual for adapter in new):
            bus = await self.watchdog.run({"PCI bus": partial(find_gpus, self.context.sysfs_root)})
            self._gpus = bus.by_device.get("PCI bus", [])

    async def _refresh(self) -> dict[str, Exception]:
        """Read the slow facts in a separate pass, so that they do not delay the counters."""
        due = {
            name: partial(device.refresh, self._gpus)
            for name, device in self._devices.items()
            if device.needs_refresh(self.settings.info_interval)
        }
        return (await self.watchdog.run(due)).failures if due else {}

    async def _add_extended_counters(
        self, collection: Collection, ports: list[PortReading]
    ) -> None:
        """Add 64-bit counters, because those in sysfs soon saturate on a bad link."""
        if not self.settings.extended_counters or self.context.sysfs_root != LIVE_ROOT:
            return
        if not (wanted := _own_infiniband(ports)):
            return
        if self._own_ports is None:
            # Imported late, to save memory on a host without InfiniBand.
            from fabricmon_collectors.ib_fabric.own_ports import OwnPorts

            self._own_ports = OwnPorts(self.context)
        if extended := await self._own_ports.read(wanted):
            collection.readings.append(self.reading("rdma-mad", 1, self.context.clock(), extended))
        collection.notes += self._own_ports.notes


def _own_infiniband(ports: list[PortReading]) -> list[tuple[str, int]]:
    """Return the device and number of each physical InfiniBand port."""
    return [
        (device, int(number))
        for port in ports
        if port.link_layer == "infiniband" and port.info.get("role") != "virtual"
        for device, number in [port.name.split("/")]
    ]


def _is_same(new: Adapter, old: Adapter) -> bool:
    """Return whether two adapters are the same device, which udev may have renamed."""
    same_function = bool(new.pci_address) and new.pci_address == old.pci_address
    return same_function or new.name == old.name or new.inode == old.inode


def _no_devices_note(root: Path) -> Note:
    return Note(
        "info",
        f"No RDMA device is in {root}/class/infiniband, so the physical Ethernet ports are "
        "watched instead. `fabricmon demo` shows a simulated fabric with faults.",
        "If this host has an RDMA adapter, load its driver, such as mlx5_ib.",
    )


def _foreign_sysfs_note(root: Path) -> Note:
    return Note(
        "info",
        f"64-bit InfiniBand counters are not read, since {root} may be another machine's sysfs. "
        "Error counters and transmit wait can saturate",
        "If it is this host's, leave sysfs_root at /sys: a container's own /sys lists the ports.",
    )


def _unreadable_notes(device: str, errors: Sequence[tuple[str, str]]) -> Iterator[Note]:
    """Yield one note per cause, because a restricted function refuses dozens of files."""
    for reason in sorted({reason for _, reason in errors}):
        names = sorted({Path(path).name for path, why in errors if why == reason})
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        yield Note(
            "warning",
            f"{device}: cannot read {', '.join(names[:3])}{more}: {reason}",
            f"If {device} carries no fabric traffic, add it to collectors.rdma.exclude.",
        )


def _namespace_notes(ports: Sequence[PortReading]) -> Iterator[Note]:
    """Warn of physical ports that a pod has taken. Virtual functions are meant for pods."""
    for port in ports:
        if (what := port.info.get("other_namespace")) and port.info.get("role") != "virtual":
            yield Note("warning", f"{port.name}: {_IN_OTHER_NAMESPACE[what]}", _NAMESPACE_FIX)


def _doctor_notes(scan: Scan, ports: Sequence[PortReading]) -> Iterator[Note]:
    """Tell `doctor` which ports were found, and what cannot be monitored on them."""
    if ports:
        up = sum(port.state == "up" for port in ports)
        yield Note("ok", f"RDMA ports: {len(ports)}, of which {up} up: {_names(ports)}")
    for name, reason in scan.skipped.items():
        yield Note("info", f"{name} is not read: {reason}")
    physical = [port for port in ports if port.info.get("role") != "virtual"]
    for applies, problem, fix in _LIMITATIONS:
        if found := [port for port in physical if applies(port)]:
            yield Note("warning", f"{_names(found)}: {problem}", fix)
    vpd_files = [adapter.path / "device/vpd" for adapter in scan.adapters.values()]
    if any(path.exists() and not os.access(path, os.R_OK) for path in vpd_files):
        yield Note(
            "info",
            "Functions that manage NVSwitches cannot be recognised: only root may read `vpd`",
            "On HGX B200 or B300, name them in collectors.rdma.exclude, or run as root.",
        )


def _names(ports: Sequence[PortReading]) -> str:
    return ", ".join(port.name for port in ports)


def _is_roce(port: PortReading) -> bool:
    return port.link_layer == "ethernet" and port.state == "up"


_LIMITATIONS: tuple[tuple[Callable[[PortReading], bool], str, str], ...] = (
    (
        lambda port: port.link_layer == "infiniband" and port.state == "init",
        "the link is up, but no subnet manager has made it active",
        "Check the subnet manager with `sminfo`.",
    ),
    (
        lambda port: port.link_layer == "infiniband" and "link_downs" not in port.values,
        "no link-down counter, so a flap between two readings is not seen",
        "Watch the switch's end of the link with the ib_fabric or ufm collector.",
    ),
    (
        lambda port: _is_roce(port) and "cnp_handled" not in port.values,
        "no counters of ECN marks or CNPs",
        "A newer driver or firmware may list them in hw_counters.",
    ),
    (
        lambda port: _is_roce(port) and "netdev" in port.info and "dcqcn" not in port.info,
        "ECN and DCQCN settings are not in sysfs, so they cannot be audited",
        "On ConnectX adapters, NVIDIA's own driver (DOCA-OFED) provides them.",
    ),
)
