"""Finds the ports of an RDMA device that have a cable, and the network interface of each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fabricmon_collectors.host import rdma_netlink
from fabricmon_collectors.host.adapters import Adapter, card_of
from fabricmon_collectors.host.sysfs import LIVE_ROOT, link_name, read_attr

# The kernel's `phys_port_name` for a wire, and for a function's port on the NIC's own switch:
# `pf0vf3`, `pf0sf1`, `c1pf0`, `pf0hpf`, or `pf0vfr3` from older ice drivers.
_UPLINK = re.compile(r"p\d+(s\d+)?")
_REPRESENTOR = re.compile(r"(c\d+)?pf\d+.*")


@dataclass(frozen=True)
class AdapterPorts:
    netdevs: dict[int, str]  # by port number; "" if the port has none in this namespace
    switchdev: bool = False  # these are the uplinks, and the other ports are representors


def find_ports(adapter: Adapter) -> AdapterPorts:
    """Return the device's ports. An unreadable list raises, so it is not taken for empty."""
    names = (entry.name for entry in (adapter.path / "ports").iterdir())
    numbers = sorted(int(name) for name in names if name.isdecimal())
    if not numbers or read_attr(adapter.path, f"ports/{numbers[0]}/link_layer") != "Ethernet":
        return AdapterPorts({number: _netdev(adapter, number, None) for number in numbers})
    # A host may have hundreds of virtual functions, and sysfs is clear enough about those.
    ask = not adapter.virtual and _is_on_this_host(adapter)
    from_kernel = rdma_netlink.port_netdevs(adapter.name) if ask else None
    if _is_switchdev(adapter, numbers):
        return AdapterPorts(_uplinks(adapter, numbers, from_kernel), switchdev=True)
    return AdapterPorts({number: _netdev(adapter, number, from_kernel) for number in numbers})


def is_representor(netdev: Path) -> bool:
    return bool(_REPRESENTOR.fullmatch(read_attr(netdev, "phys_port_name")))


def bond_members(netdev: Path) -> list[Path]:
    return [netdev.parent / name for name in read_attr(netdev, "bonding/slaves").split()]


def _is_on_this_host(adapter: Adapter) -> bool:
    """Return whether this kernel has the device. Its sysfs may be a copy of another host's."""
    guid = read_attr(LIVE_ROOT / "class/infiniband" / adapter.name / "node_guid")
    return bool(guid) and guid == read_attr(adapter.path, "node_guid")


def _is_switchdev(adapter: Adapter, numbers: Sequence[int]) -> bool:
    """Return whether mlx5 lists a port for each function, even for those that do not exist yet.

    Such ports have no GID table. Other drivers keep their representors out of the RDMA device.
    """
    device = adapter.path / "device"
    if len(numbers) == 1 or link_name(device / "driver") != "mlx5_core":
        return False
    has_gids = all((adapter.path / f"ports/{number}/gids/0").exists() for number in numbers)
    return not has_gids or any(is_representor(device / "net" / n) for n in adapter.netdevs())


def _uplinks(
    adapter: Adapter, numbers: Sequence[int], from_kernel: Mapping[int, str] | None
) -> dict[int, str]:
    """Return a switchdev device's uplinks. There are several if its switch spans several wires."""
    named = from_kernel or {number: _gid_netdev(adapter, number) for number in numbers}
    uplinks = {
        number: name
        for number, name in named.items()
        if name and _UPLINK.fullmatch(read_attr(adapter.net_class / name, "phys_port_name"))
    }
    # sysfs alone does not tie a port to its interface, but Linux lists the uplink last.
    uplinks = uplinks or {numbers[-1]: _netdev_by_dev_port(adapter, 1)}
    if len(uplinks) > 1:
        return uplinks
    return {number: _hardware_bond(adapter, name) or name for number, name in uplinks.items()}


def _hardware_bond(adapter: Adapter, uplink: str) -> str:
    """Return the bond that has merged this card's RDMA devices into one (VF LAG), or ""."""
    bond = link_name(adapter.net_class / uplink / "master")
    for member in bond_members(adapter.net_class / bond):
        if _is_on_card(member / "device", adapter) and not (member / "device/infiniband").exists():
            return bond
    return ""


def _netdev(adapter: Adapter, port: int, from_kernel: Mapping[int, str] | None) -> str:
    """Return the port's interface, or "" if it has none in this namespace.

    Only the GID table names a bond. But it names an interface in whichever namespace that is, so
    it may give a pod's `net1`, or a pod's `eth1` while this host has an `eth1` of its own.
    """
    name = _gid_netdev(adapter, port)
    if from_kernel is None:
        trusted = bool(name) and _may_be_own(adapter, name)
    else:
        members = {each.name for each in bond_members(adapter.net_class / name)}
        trusted = not members.isdisjoint([*adapter.netdevs(), *from_kernel.values()])
    if trusted:
        return name
    return (from_kernel or {}).get(port) or _netdev_by_dev_port(adapter, port)


def _gid_netdev(adapter: Adapter, port: int) -> str:
    return read_attr(adapter.path, f"ports/{port}/gid_attrs/ndevs/0")


def _may_be_own(adapter: Adapter, name: str) -> bool:
    """Return False if sysfs shows that the interface is not here, or is on another card."""
    netdev = adapter.net_class / name
    if not netdev.exists():
        return not adapter.net_class.is_dir()  # some captures hold only the RDMA devices
    function = netdev / "device"
    return not (adapter.pci_address and function.exists()) or _is_on_card(function, adapter)


def _is_on_card(function: Path, adapter: Adapter) -> bool:
    return card_of(function.resolve().name) == card_of(adapter.pci_address)


def _netdev_by_dev_port(adapter: Adapter, port: int) -> str:
    for name in adapter.netdevs():  # shortest first: `ib0` before its child `ib0.8001`
        netdev = adapter.path / "device/net" / name
        if (read_attr(netdev, "dev_port") or "0") == str(port - 1) and not is_representor(netdev):
            return name
    return ""
