"""Finds the other names of a host's RDMA ports, so that one link is not watched as two."""

import re
from collections import defaultdict
from collections.abc import Iterable

from fabricmon_collectors.prometheus.series import Labels, Series

_NUMBERED = re.compile(r"(mlx5_|bnxt_re|irdma|ionic_)(\d+)")
_DRIVERS = {"mlx5_": "mlx5_core", "bnxt_re": "bnxt_en", "irdma": "ice", "ionic_": "ionic"}
_BY_ADDRESS = re.compile(r"(?:roce|ib)(?:P(\d+))?p(\d+)s(\d+)(?:f(\d+))?")


class Netdevs:
    """rdma_exporter names each port's netdev. node_exporter gives only the netdev's PCI address."""

    METRICS = ("rdma_port_info", "node_infiniband_info", "node_ethtool_info")

    def __init__(self) -> None:
        self._ports: dict[tuple[str, str], str] = {}  # by host and netdev
        self._described: dict[tuple[str, str], str] = {}  # by host and port

    def learn(self, found: Iterable[tuple[str, Series]]) -> None:
        """Learn from series of `METRICS` or of RDMA ports, each with the name of its host."""
        adapters: dict[str, set[str]] = defaultdict(set)
        netdevs: dict[str, list[Labels]] = defaultdict(list)
        named = {}
        for host, series in found:
            labels: Labels = defaultdict(str, series.labels)
            if series.metric == "node_ethtool_info":
                netdevs[host].append(labels)
            else:
                adapters[host].add(labels["device"])
            if labels["netdev"]:
                named[host, labels["netdev"]] = f"{labels['device']}/{labels['port']}"
        for host, own in netdevs.items():
            at_address = _addresses(adapters[host], own)
            for labels in own:
                if adapter := at_address.get(labels["bus_info"]):
                    self._ports[host, labels["device"]] = f"{adapter}/1"
        self._ports |= named
        for host, own_adapters in adapters.items():
            in_order = [f"mlx5_{number}" for number in range(len(own_adapters))]
            if sorted(own_adapters) == in_order:
                self._described |= {
                    (host, f"{name}/1"): f"HCA-{n}/1" for n, name in enumerate(in_order, 1)
                }

    def aliases(self, host: str, port: str) -> tuple[str, ...]:
        """Return the name that the fabric may have for a port, where there is no doubt about it.

        MLNX_OFED describes a host's adapters as `HCA-1` and up, in the order of their names.
        """
        return (self._described[host, port],) if (host, port) in self._described else ()

    def port_of(self, host: str, netdev: str) -> str:
        return self._ports.get((host, netdev), netdev)


def _addresses(adapters: set[str], netdevs: list[Labels]) -> dict[str, str]:
    """Return the adapters by PCI address, where that can be told.

    A name such as `rocep24s0` holds the address. A driver numbers the others in the order of their
    addresses, which shows which is which only if each has a netdev.
    """
    found = {}
    for match in filter(None, map(_BY_ADDRESS.fullmatch, adapters)):
        domain, bus, slot, function = (int(part or 0) for part in match.groups())
        found[f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"] = match[0]
    numbered = [match for match in map(_NUMBERED.fullmatch, adapters) if match]
    for prefix, driver in _DRIVERS.items():
        names = sorted((int(match[2]), match[0]) for match in numbered if match[1] == prefix)
        own = {each["bus_info"] for each in netdevs if each["driver"].partition("[")[0] == driver}
        if len(addresses := sorted(own - {""})) == len(names):
            found |= {address: name for address, (_, name) in zip(addresses, names, strict=True)}
    return found
