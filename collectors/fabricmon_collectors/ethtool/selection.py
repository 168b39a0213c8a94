"""Chooses which interfaces to monitor, and the port name of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fabricmon.util.selector import Selector
from fabricmon_collectors.ethtool.links import ETHERNET, INFINIBAND, Netdev
from fabricmon_collectors.host.adapters import Adapter, is_virtual
from fabricmon_collectors.host.ports import find_ports, is_representor
from fabricmon_collectors.host.sysfs import read_attr


@dataclass(frozen=True)
class RdmaPort:
    name: str
    adapter: Adapter


@dataclass(frozen=True)
class NetdevPort:
    index: int
    interface: str
    rdma: RdmaPort | None
    virtual: bool
    bond: str

    @property
    def name(self) -> str:
        return self.rdma.name if self.rdma else self.interface


def ports_by_netdev(adapter: Adapter) -> dict[str, RdmaPort]:
    return {
        netdev: RdmaPort(f"{adapter.name}/{number}", adapter)
        # If planes share a netdev, the first wins.
        for number, netdev in reversed(find_ports(adapter).netdevs.items())
        if netdev
    }


def is_in_tree(link: Netdev, root: Path) -> bool:
    """Return whether sysfs at `root` shows this interface, and not another host's `eth0`."""
    folder = root / "class/net" / link.name
    same_index = read_attr(folder / "ifindex") in ("", str(link.index))
    return bool(link.address) and read_attr(folder / "address") == link.address and same_index


def describe(
    links: Sequence[Netdev], rdma_ports: Mapping[str, RdmaPort], root: Path
) -> list[tuple[Netdev, NetdevPort]]:
    names = {link.index: link.name for link in links}
    described = []
    for link in links:
        rdma = rdma_ports.get(link.name)
        folder = root / "class/net" / link.name
        virtual = is_virtual(folder / "device") or is_representor(folder)
        if (rdma or virtual) and not is_in_tree(link, root):
            rdma, virtual = None, False
        bond = names.get(link.bond or 0, "")
        described.append((link, NetdevPort(link.index, link.name, rdma, virtual, bond)))
    return described


def select(
    described: Sequence[tuple[Netdev, NetdevPort]],
    patterns: Sequence[str] | None,
    has_rdma: bool,
    root: Path,
) -> list[NetdevPort]:
    """Return the interfaces that match `patterns`, else the RDMA ports, else the wired NICs."""
    if patterns is not None:
        wanted = Selector(patterns, shell=True)
        return [
            nic
            for link, nic in described
            # An IPoIB interface is not a link, so it is read only as part of its RDMA port.
            if wanted.matches(link.name) and (link.hardware != INFINIBAND or nic.rdma)
        ]
    if not has_rdma:
        return [nic for link, nic in described if not nic.virtual and _is_wired_nic(link, root)]
    chosen = [nic for _, nic in described if nic.rdma and not nic.virtual]
    bonds = {nic.interface for nic in chosen}  # their members have the cables
    return chosen + [nic for _, nic in described if nic.bond in bonds and not nic.rdma]


def _is_wired_nic(link: Netdev, root: Path) -> bool:
    folder = root / "class/net" / link.name
    wired = (folder / "device").exists() and not (folder / "phy80211").exists()
    return link.hardware == ETHERNET and wired and is_in_tree(link, root)


def without(nics: Sequence[NetdevPort], patterns: Sequence[str]) -> list[NetdevPort]:
    """Remove the interfaces whose own name, RDMA device or bond matches a pattern."""
    unwanted = Selector(patterns, shell=True)
    excluded = {
        nic.interface
        for nic in nics
        if unwanted.matches(nic.interface) or (nic.rdma and unwanted.matches(nic.rdma.adapter.name))
    }
    return [nic for nic in nics if not {nic.interface, nic.bond} & excluded]
