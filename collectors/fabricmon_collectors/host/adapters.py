"""Finds the RDMA devices in sysfs, and decides which of them to skip."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fabricmon.model.collector import CollectorError
from fabricmon_collectors.host.sysfs import list_names, natural_key, read_attr
from fabricmon_collectors.host.watchdog import Watchdog

PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_REPRESENTOR = re.compile(r"(c\d+)?pf\d+(vf|sf)\d+")
_SUBNET_MANAGEMENT = re.compile(r"smi\d+")


@dataclass(frozen=True)
class Adapter:
    name: str
    path: Path
    inode: int  # differs from that of an earlier device with the same name
    pci_address: str  # "" for a software device, and in some captures
    virtual: bool  # an SR-IOV function seen from its host; False inside a guest
    manages_nvswitch: bool

    def port_numbers(self) -> list[int]:
        """Return the port numbers. An unreadable list raises, so it is not taken for empty."""
        names = (entry.name for entry in (self.path / "ports").iterdir())
        return sorted(int(name) for name in names if name.isdecimal())

    def netdev(self, port: int) -> str:
        """Return the port's network interface, or "" if it has none in this namespace."""
        # Only the GID table names the interface of a bond or a software device.
        if name := read_attr(self.path / f"ports/{port}/gid_attrs/ndevs/0"):
            return name
        folder = self.path / "device/net"
        for name in list_names(folder):  # shortest first: `ib0` before its child `ib0.8001`
            on_this_port = (read_attr(folder / name / "dev_port") or "0") == str(port - 1)
            if on_this_port and not _REPRESENTOR.match(read_attr(folder / name / "phys_port_name")):
                return name
        return ""


@dataclass
class Scan:
    adapters: dict[str, Adapter] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # with the reason
    failures: dict[str, Exception] = field(default_factory=dict)

    @property
    def empty(self) -> bool:
        return not (self.adapters or self.skipped or self.failures)


class AdapterFinder:
    def __init__(self, root: Path, watchdog: Watchdog, excluded: Callable[[str], bool]) -> None:
        self._root = root
        self._folder = root / "class/infiniband"
        self._sweeper = watchdog
        self._excluded = excluded
        self._known: dict[str, Adapter] = {}

    async def scan(self) -> Scan:
        """List the devices. It opens files only of new devices that are not excluded."""
        inodes = self._list()
        scan = Scan(skipped={name: "it is excluded" for name in inodes if self._excluded(name)})
        self._known = {
            name: each for name, each in self._known.items() if inodes.get(name) == each.inode
        }
        new = await self._sweeper.run(
            {
                name: partial(_identify, self._folder / name, inode)
                for name, inode in inodes.items()
                if name not in self._known and name not in scan.skipped
            }
        )
        self._known |= new.by_device
        scan.failures = new.failures
        # Only some functions of an NVSwitch management card are marked, so skip the whole card.
        cards = {_card(each) for each in self._known.values() if each.manages_nvswitch}
        for name in sorted(self._known, key=natural_key):
            if cards and _card(self._known[name]) in cards:
                scan.skipped[name] = "it manages the NVSwitches"
            elif _SUBNET_MANAGEMENT.fullmatch(name):
                scan.skipped[name] = "it repeats the planes of another device's port"
            else:
                scan.adapters[name] = self._known[name]
        return scan

    def _list(self) -> dict[str, int]:
        """Return each device's inode by name. This calls no driver, so it cannot hang."""
        try:
            with os.scandir(self._folder) as entries:
                return {e.name: e.inode() for e in entries if e.is_symlink() or e.is_dir()}
        except OSError as error:
            if isinstance(error, FileNotFoundError) and self._root.is_dir():
                return {}
            raise CollectorError(
                f"cannot list {self._folder}: {error.strerror}",
                "Give --sysfs-root a readable folder that holds class/infiniband.",
            ) from None


def _identify(path: Path, inode: int) -> Adapter:
    device = path / "device"
    address = device.resolve().name
    virtual = os.path.lexists(device / "physfn")
    return Adapter(
        name=path.name,
        path=path,
        inode=inode,
        pci_address=address if PCI_ADDRESS.fullmatch(address) else "",
        virtual=virtual,
        manages_nvswitch=not virtual and "SW_MNG" in read_attr(device / "vpd"),
    )


def _card(adapter: Adapter) -> str:
    return adapter.pci_address.rpartition(".")[0] or adapter.name
