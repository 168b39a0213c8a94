"""Finds a host's transceiver cages, and names them as the `ethtool` collector names ports."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fabricmon.util.selector import Selector
from fabricmon_collectors.ethtool import selection
from fabricmon_collectors.ethtool.links import INFINIBAND, Netdev
from fabricmon_collectors.ethtool.selection import NetdevPort, RdmaPort
from fabricmon_collectors.host.adapters import PCI_ADDRESS, Adapter
from fabricmon_collectors.host.ports import find_ports
from fabricmon_collectors.host.sysfs import link_name, read_attr


@dataclass(frozen=True)
class Cage:
    name: str
    interface: str  # for ethtool; "" where the port has no Ethernet interface
    nvidia_device: str  # for mlxlink; "" on another maker's adapter
    link_up: bool = False
    pci_writable: bool = True  # mlxlink reaches the firmware through PCI configuration space


def rdma_ports(adapter: Adapter) -> dict[str, RdmaPort]:
    """Return the adapter's ports by netdev. Without IPoIB, the one key is the empty string."""
    ports = selection.ports_by_netdev(adapter)
    if not ports and (numbers := list(find_ports(adapter).netdevs)):
        return {"": RdmaPort(f"{adapter.name}/{numbers[0]}", adapter)}
    return ports


def find_cages(
    links: Sequence[Netdev],
    adapters: Sequence[Mapping[str, RdmaPort]] | None,
    root: Path,
    patterns: Sequence[str] | None,
    exclude: Sequence[str],
) -> list[Cage]:
    """Return the cages. `adapters` holds each adapter's `rdma_ports`, or None without RDMA."""
    ports = [item for each in adapters or () for item in each.items()]
    described = selection.describe(links, dict(reversed(ports)), root)
    nics = selection.select(described, patterns, adapters is not None, root)
    up = {link.name for link in links if link.state == "up"}
    bonds = {nic.bond for _, nic in described}  # only their members have cages
    # No IPoIB driver gives its module to ethtool.
    no_ethtool = {link.name for link in links if link.hardware == INFINIBAND}
    cages = [
        Cage(
            nic.name,
            "" if nic.interface in no_ethtool else nic.interface,
            _nvidia_device(nic, root),
            nic.interface in up,
            _is_writable(root / "class/net" / nic.interface / "device"),
        )
        for nic in selection.without(nics, exclude)
        if nic.interface not in bonds
    ]
    if patterns is not None:
        return cages
    # The remaining ports have no interface that this process can see. mlxlink needs none.
    seen = {nic.name for nic in nics}
    present = {link.name for link in links}
    excluded = Selector(exclude, shell=True)
    return cages + [
        Cage(
            port.name,
            "" if netdev in present or _is_infiniband(port) else netdev,
            _rdma_device(port.adapter),
            pci_writable=_is_writable(port.adapter.path / "device"),
        )
        for netdev, port in ports
        if port.name not in seen
        and not port.adapter.virtual
        and not excluded.matches(*filter(None, (port.adapter.name, netdev)))
    ]


def _is_infiniband(port: RdmaPort) -> bool:
    number = port.name.rpartition("/")[2]
    return read_attr(port.adapter.path / f"ports/{number}/link_layer") == "InfiniBand"


def _is_writable(device: Path) -> bool:
    """Return False for any user but root, and where /sys is mounted read-only."""
    config = device / "config"
    return not config.exists() or os.access(config, os.W_OK)


def _nvidia_device(nic: NetdevPort, root: Path) -> str:
    if nic.rdma:
        return _rdma_device(nic.rdma.adapter)
    device = root / "class/net" / nic.interface / "device"
    address = device.resolve().name
    return address if _is_mlx5(device) and PCI_ADDRESS.fullmatch(address) else ""


def _rdma_device(adapter: Adapter) -> str:
    """Return mlxlink's name for the adapter: the PCI address, if udev has renamed it."""
    if adapter.name.startswith("mlx5_"):
        return adapter.name
    return adapter.pci_address if _is_mlx5(adapter.path / "device") else ""


def _is_mlx5(device: Path) -> bool:
    return link_name(device / "driver") == "mlx5_core"
