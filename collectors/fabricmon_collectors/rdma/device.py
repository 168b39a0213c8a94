"""Reads one RDMA device from sysfs. The reads block, so they run on the watchdog's thread."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from fabricmon.model.collector import Context
from fabricmon.model.info import physical_link_info
from fabricmon.model.reading import LinkLayer, PortReading, PortState, Values
from fabricmon_collectors.host.adapters import Adapter
from fabricmon_collectors.host.collector import is_due
from fabricmon_collectors.host.ecn import ecn_info
from fabricmon_collectors.host.ports import AdapterPorts, find_ports
from fabricmon_collectors.host.sysfs import (
    exists,
    link_name,
    list_names,
    non_empty,
    pci_id,
    read_attr,
)
from fabricmon_collectors.rdma.counters import PHYSICAL, layout_of
from fabricmon_collectors.rdma.gpus import PciLocation, gpu_distance
from fabricmon_collectors.rdma.pcie import PciePath
from fabricmon_collectors.rdma.polled_file import PolledFile, PolledFiles, read_counts
from fabricmon_collectors.site_counters import SiteCounters, SiteLayout

_Opener = Callable[[str], PolledFile]
_LINK_LAYERS: dict[str, LinkLayer] = {"InfiniBand": "infiniband", "Ethernet": "ethernet"}

_HEX = re.compile(r"0x[0-9a-f]{1,8}")
_GUID = re.compile(r"[0-9a-f]{16}")
_MAC = re.compile(r"([0-9a-f]{2}:){5}[0-9a-f]{2}")
_UNICAST_LIDS = range(1, 0xC000)

_STATE_NUMBERS: dict[bytes, PortState] = {
    b"1": "down",
    b"2": "init",
    b"3": "init",  # armed
    b"4": "up",
    b"5": "up",  # active, with an error deferred
}
# Some captures have the name without its number.
_STATE_NAMES: dict[bytes, PortState] = {b"DOWN": "down", b"INIT": "init", b"ACTIVE": "up"}
_RATE = re.compile(rb"(\d{1,5}(?:\.\d+)?) Gb/sec(?: \((1|2|4|8|12)X)?")


# These parsers are cached, because a host's status files hold few distinct texts.
@lru_cache(maxsize=64)
def parse_state(text: bytes) -> PortState | None:
    """Parse a port state such as `4: ACTIVE`."""
    head = text.partition(b":")[0].strip()
    return _STATE_NUMBERS.get(head) or _STATE_NAMES.get(head)


@lru_cache(maxsize=64)
def parse_rate(text: bytes) -> tuple[float | None, int | None]:
    """Parse `400 Gb/sec (4X NDR)` into bits per second and lanes."""
    match = _RATE.match(text)
    if not match or not float(match[1]):
        return None, None
    return float(match[1]) * 1e9, int(match[2]) if match[2] else None


@dataclass(frozen=True)
class RdmaSample:
    ports: list[PortReading]
    errors: list[tuple[str, str]]  # the path of each file that failed, and why
    site_values: dict[str, Values]  # by port


class _Port:
    def __init__(
        self, adapter: Adapter, number: int, ports: AdapterPorts, file: _Opener, site: SiteCounters
    ) -> None:
        folder = adapter.path / f"ports/{number}"
        netdev, only_port = ports.netdevs[number], len(ports.netdevs) == 1
        self.name = f"{adapter.name}/{number}"
        self.info = non_empty(netdev=netdev)
        self._aliases = (netdev,) if netdev else ()
        self._link_layer = _LINK_LAYERS.get(read_attr(folder, "link_layer"))
        self._guid = self._mac = self._ethernet = None
        if self._link_layer == "infiniband":
            self._guid = read_guid(folder, "gids/0")
            self.info |= infiniband_info(folder)
        elif netdev:
            self._ethernet = adapter.net_class / netdev
            self._mac = own_mac(self._ethernet)
            self.info |= non_empty(mtu=read_attr(self._ethernet, "mtu")) | ecn_info(self._ethernet)
        elif self._link_layer == "ethernet" and adapter.net_class.is_dir():
            self.info["other_namespace"] = "netdev"  # every RoCE port has one somewhere
        # The device's own GUID and counters belong to a port only if it has no other port.
        if only_port and not self._guid:
            self._guid = read_guid(adapter.path, "node_guid")
        places = [f"{adapter.path}/hw_counters"] if only_port else []
        if not ports.switchdev:  # an uplink's own `hw_counters` are never filled in
            places.append(f"{folder}/hw_counters")
        places += [f"{folder}/counters", f"{folder}/counters_ext"]
        place_of = {name: place for place in places for name in list_names(place)}
        hidden = PHYSICAL if adapter.virtual else ()
        names = tuple(name for name in place_of if name not in hidden)
        self._layout, self.site = (
            layout_of(names),
            SiteLayout(() if adapter.virtual else names, site),
        )
        self._site_files = {
            at: file(f"{place_of[names[at]]}/{names[at]}") for at in self.site.positions
        }
        self._counters = [file(f"{place_of[name]}/{name}") for name in self._layout.names]
        self._state = file(f"{folder}/state")
        self._folder = folder
        self._rate = file(f"{folder}/rate") if exists(f"{folder}/rate") else None

    def read(self, pcie: Values, pcie_info: dict[str, str]) -> PortReading:
        state = self._read_state()
        # A port with no link still shows a rate, which means nothing.
        linked = self._rate if state in ("up", "init") else None
        speed, width = parse_rate(linked.read()) if linked else (None, None)
        counts = read_counts(self._counters)
        info = self.info | pcie_info
        if state == "down" and self._link_layer == "infiniband":
            info |= physical_link_info(read_attr(self._folder, "phys_state"))
        return PortReading(
            name=self.name,
            link_layer=self._link_layer,
            state=state,
            speed_bps=speed,
            width=width,
            guid=self._guid,
            mac=self._mac,
            aliases=self._aliases,
            values=self._layout.values(counts) | pcie,
            saturated=self._layout.saturated(counts),
            wraps=self._layout.wraps,
            info=info,
        )

    def site_values(self) -> Values:
        return self.site.values(lambda position: self._site_files[position].count())

    def _read_state(self) -> PortState | None:
        """Read the state. `Disabled` is no sign of intent: mlx5 shows it after any link loss."""
        state = parse_state(self._state.read())
        if state == "down" and self._ethernet and is_admin_down(self._ethernet):
            return "admin_down"
        return state


class RdmaDevice:
    def __init__(self, adapter: Adapter, context: Context, site: SiteCounters) -> None:
        self.adapter = adapter
        self._site = site
        self._refreshed_at: float | None = None
        self._netdevs: list[str] = []
        self._context = context
        self._errors: list[tuple[str, str]] = []
        self._files = PolledFiles(self._errors.append)
        self._ports: list[_Port] = []
        self._pcie: PciePath | None = None
        self._states: list[PortState | None] | None = None

    @property
    def port_names(self) -> list[str]:
        return [port.name for port in self._ports]

    @property
    def site_layouts(self) -> list[SiteLayout]:
        return [port.site for port in self._ports]

    def needs_refresh(self, period: float) -> bool:
        """Return whether `period` has passed, or an interface has come, gone or been renamed."""
        due = is_due(self._refreshed_at, self._context.clock(), period)
        return due or self.adapter.netdevs() != self._netdevs

    def refresh(self, gpus: list[PciLocation]) -> None:
        """Find the ports and their files, and read the facts that change rarely."""
        adapter, root = self.adapter, self._context.sysfs_root
        device = adapter.function
        info = adapter_info(adapter, root, self._context.proc_root)
        info |= non_empty(gpu_distance=gpu_distance(device, gpus))
        self._netdevs = adapter.netdevs()
        ports = find_ports(adapter)
        self._ports = [
            _Port(adapter, number, ports, self._files.get, self._site) for number in ports.netdevs
        ]
        for port in self._ports:
            port.info |= info
        if not adapter.virtual:
            self._pcie = PciePath(device, info.get("gpu_distance") == "switch", self._files.get)
        self._refreshed_at = self._context.clock() if self._ports else None

    def read(self) -> RdmaSample:
        self._files.close_replaced()
        pcie, bridge = self._pcie.read() if self._pcie else ({}, "")
        ports = [port.read(pcie, non_empty(pcie_bridge=bridge)) for port in self._ports]
        states = [port.state for port in ports]
        if states != self._states:
            # Refresh again: a link that just came up has a new LID and keys, and a new device may
            # have lacked some of its files.
            self._states, self._refreshed_at = states, None
        site_values = {port.name: port.site_values() for port in self._ports if self._site}
        sample = RdmaSample(ports, self._errors.copy(), site_values)
        self._errors.clear()
        return sample


def adapter_info(adapter: Adapter, root: Path, proc_root: Path) -> dict[str, str]:
    driver = link_name(adapter.function / "driver")
    return non_empty(
        role="virtual" if adapter.virtual else "",
        description=read_attr(adapter.path, "node_desc"),
        model=read_attr(adapter.path, "board_id")
        or read_attr(adapter.path, "hca_type")
        or pci_id(adapter.function),
        firmware=read_attr(adapter.path, "fw_ver"),
        driver=driver,
        driver_version=driver and _driver_version(driver, root, proc_root),
        pci_address=adapter.pci_address,
    )


def _driver_version(driver: str, root: Path, proc_root: Path) -> str:
    """Return the driver's version. As in `ethtool -i`, an in-tree driver has the kernel's."""
    module = root / "module" / driver
    if not module.is_dir():
        return ""
    return read_attr(module, "version") or read_attr(proc_root, "sys/kernel/osrelease")


def infiniband_info(port: Path) -> dict[str, str]:
    lid = _hex(read_attr(port, "lid"))
    keys = {_hex(read_attr(port, f"pkeys/{name}")) for name in list_names(f"{port}/pkeys")}
    return non_empty(
        lid=str(lid) if lid in _UNICAST_LIDS else "",
        # An empty slot is 0, with or without the bit for full membership.
        pkeys=",".join(f"{key:#06x}" for key in sorted(keys) if key & 0x7FFF),
    )


def _hex(text: str) -> int:
    return int(text, 16) if _HEX.fullmatch(text) else 0


def read_guid(folder: Path, name: str) -> str | None:
    """Read a GUID from `node_guid`, or from a GID, which ends with its port's GUID."""
    digits = read_attr(folder, name).replace(":", "")[-16:]
    return f"0x{digits}" if _GUID.fullmatch(digits) and int(digits, 16) else None


def own_mac(netdev: Path) -> str | None:
    """Return the port's own MAC. A bond's MAC is shared, and would merge its members."""
    if (netdev / "bonding").is_dir():
        return None
    mac = read_attr(netdev, "bonding_slave/perm_hwaddr") or read_attr(netdev, "address")
    return mac if _MAC.fullmatch(mac) and mac != "00:00:00:00:00:00" else None


def is_admin_down(netdev: Path) -> bool:
    flags = read_attr(netdev, "flags")
    return bool(flags) and not _hex(flags) & 1  # IFF_UP
