"""Finds the RDMA devices in sysfs, and decides which of them to skip."""

import os
import re
from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from fabricmon.model.collector import CollectorError
from fabricmon_collectors.host.sysfs import list_names, natural_key, read_attr
from fabricmon_collectors.host.watchdog import Watchdog

PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_SMI_NAME = re.compile(r"smi[\d_-]")


@dataclass(frozen=True)
class Adapter:
    name: str
    path: Path
    function: Path  # the folder of its PCI function or other parent, with symlinks resolved
    inode: int  # differs from that of an earlier device with the same name
    pci_address: str  # "" for a software device, and in some captures
    virtual: bool  # an SR-IOV function or a subfunction seen from its host; False inside a guest
    manages_nvswitch: bool
    is_smi: bool  # it only carries the subnet queries of a multi-plane port

    @cached_property
    def net_class(self) -> Path:
        """The folder of sysfs that lists every network interface."""
        return self.path.parents[1] / "net"

    def netdevs(self) -> list[str]:
        """Return the function's interfaces in this namespace. This calls no driver."""
        return list_names(f"{self.path}/device/net")


@dataclass
class Scan:
    adapters: dict[str, Adapter] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # with the reason
    failures: dict[str, Exception] = field(default_factory=dict)
    moved: list[str] = field(default_factory=list)  # physical devices in another namespace

    @property
    def empty(self) -> bool:
        return not (self.adapters or self.skipped or self.failures or self.moved)


class AdapterFinder:
    def __init__(self, root: Path, watchdog: Watchdog, excluded: Callable[[str], bool]) -> None:
        self._root = root
        self._folder = root / "class/infiniband"
        self._netns_mode = root / "module/ib_core/parameters/netns_mode"
        self._sweeper = watchdog
        self._excluded = excluded
        self._known: dict[str, Adapter] = {}
        self._functions: dict[str, tuple[str, Path]] = {}  # each name and folder, by PCI address
        self._inodes: dict[str, int] | None = None  # as listed for `_scan`
        self._scan = Scan()

    async def scan(self) -> Scan:
        """List the devices. It opens files only of new devices that are not excluded."""
        inodes = self._list()
        if inodes != self._inodes or self._scan.failures:
            self._inodes = None  # in case this is cancelled
            self._inodes, self._scan = inodes, await self._classify(inodes)
        if (moved := self._moved(inodes.keys())) != self._scan.moved:
            self._scan = replace(self._scan, moved=moved)
        return self._scan

    async def _classify(self, inodes: dict[str, int]) -> Scan:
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
        for each in new.by_device.values():
            if each.pci_address:
                self._functions[each.pci_address] = each.name, each.function
        # Only some functions of an NVSwitch management card are marked, so skip the whole card.
        cards = {_card(each) for each in self._known.values() if each.manages_nvswitch}
        for name in sorted(self._known, key=natural_key):
            if cards and _card(self._known[name]) in cards:
                scan.skipped[name] = "it manages the NVSwitches"
            elif self._known[name].is_smi:
                scan.skipped[name] = "it repeats the planes of another device's port"
            else:
                scan.adapters[name] = self._known[name]
        return scan

    def _moved(self, listed: Set[str]) -> list[str]:
        """Return the physical devices that exclusive mode has given to another namespace.

        sysfs hides such a device. But it still lists its verbs device, and its function keeps the
        folder `infiniband`, which goes when the driver gives up or the card leaves the bus.
        """
        if read_attr(self._netns_mode) != "N":
            return []
        functions = dict(self._functions.values())
        for verbs in (self._root / "class/infiniband_verbs").glob("uverbs*"):
            if name := read_attr(verbs / "ibdev"):
                functions[name] = verbs / "device"
        return [
            name
            for name in sorted(functions.keys() - listed, key=natural_key)
            if (folder := functions[name] / "infiniband").is_dir()
            and listed.isdisjoint(list_names(folder))  # or it has only been renamed
            and not (is_virtual(functions[name]) or self._excluded(name))
        ]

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
    device = (path / "device").resolve()
    address = device.name
    virtual = is_virtual(device)
    return Adapter(
        name=path.name,
        path=path,
        function=device,
        inode=inode,
        pci_address=address if PCI_ADDRESS.fullmatch(address) else "",
        virtual=virtual,
        manages_nvswitch=not virtual and "SW_MNG" in read_attr(device / "vpd"),
        is_smi=is_smi_name(path.name) or _lists_planes(path),
    )


def is_smi_name(name: str) -> bool:
    """Return whether this is a usual name for an SMI device, as `smi0` or `smi-mlx5_0`."""
    return bool(_SMI_NAME.match(name))


def _lists_planes(path: Path) -> bool:
    """Return whether this is an SMI device under any name, since whoever adds one names it.

    It has a port for each plane, and shares its PCI function with another InfiniBand device.
    """
    function = path / "device/infiniband"
    others = (function / name for name in list_names(function) if name != path.name)
    return len(list_names(path / "ports")) > 1 and any(
        read_attr(other / "ports/1/link_layer") == "InfiniBand" for other in others
    )


def card_of(pci_address: str) -> str:
    """Return the part of a PCI address that all functions of one card share."""
    return pci_address.rpartition(".")[0]


def _card(adapter: Adapter) -> str:
    return card_of(adapter.pci_address) or adapter.name


def is_virtual(function: Path) -> bool:
    return os.path.lexists(function / "physfn") or os.path.lexists(function / "sfnum")
