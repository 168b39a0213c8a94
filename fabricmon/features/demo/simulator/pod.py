"""What to simulate: the shape of each pod, and how much of it the monitor gets to see."""

from dataclasses import dataclass, field
from math import ceil
from typing import Literal

from fabricmon.model.reading import LinkLayer
from fabricmon.model.signals import SIGNALS

NicNames = Literal["sequential", "gapped", "pci", "mixed"]
"""`mlx5_0..7`; `mlx5_0..3` and `mlx5_6..9`; `ibp24s0`; or each of those on a third of the hosts."""


@dataclass(frozen=True)
class Pod:
    """One fabric: GPU hosts under two tiers of switches."""

    fabric: str
    link_layer: LinkLayer = "ethernet"
    hosts: int = 16
    rails: int = 8
    hosts_per_leaf: int = 8
    spines: int = 4
    speed_bps: float = 400e9
    rail_optimised: bool = True  # else all of a host's NICs go to one leaf
    storage: bool = False  # one more NIC on each host, on leaves of its own
    spare_ports: int = 2  # uncabled, on each switch
    job_hosts: int = 4
    uneven_jobs: float = 0.0  # the share of jobs that load their NICs unequally, as MoE does
    rare_errors: float = 0.0  # the share of ports that lose about one FEC block in an hour
    host_names: str = "gpu-{:03d}"
    leaf_names: str = "leaf-{:02d}"
    spine_names: str = "spine-{:02d}"
    switch_port_names: str | None = None  # by default `swp1` on Ethernet and `1` on InfiniBand
    nic_names: NicNames = "sequential"
    foreign_peer_names: bool = False  # switches say `HCA-5`, or a full host name and a netdev

    @property
    def infiniband(self) -> bool:
        return self.link_layer == "infiniband"

    @property
    def port_names(self) -> str:
        return self.switch_port_names or ("{}" if self.infiniband else "swp{}")

    @property
    def host_groups(self) -> int:
        """The number of groups of hosts that share their leaves."""
        return ceil(self.hosts / self.hosts_per_leaf)


@dataclass(frozen=True)
class Visibility:
    """What the sources report. It never changes what happens on the fabric."""

    devices: Literal["both", "hosts", "switches"] = "both"
    rich: bool = True  # else about 20 counters a port, and no optics, PCIe gauges or info
    without: frozenset[str] = frozenset()  # signals that no source has
    clock_skew: float = 0.0  # each device's clock is off by up to this many seconds, either way
    poll_phase: float = 0.0  # each device is read up to this share of a step before its end
    loss: float = 0.0  # the share of readings that never arrive
    switch_interval: float = 0.0  # switches are polled only this often, each at its own time
    switch_cache: float = 0.0  # their counters are up to this many seconds old, or one step
    optics_interval: float = 0.0  # modules are read only this often; the values repeat in between

    def __post_init__(self) -> None:
        if unknown := sorted(set(self.without) - SIGNALS.keys()):
            raise ValueError(f"no such signal: {', '.join(unknown)}")


PortName = tuple[str, str]  # the device and the port


@dataclass
class LastSeen:
    """The state in which an earlier run left a pod: its counters, restarts and new modules."""

    # By signal and index, then by port. Whole counts, with time in microseconds.
    counts: dict[tuple[str, int | None], dict[PortName, int]] = field(default_factory=dict)
    boot_ids: dict[str, str] = field(default_factory=dict)
    module_serials: dict[PortName, str] = field(default_factory=dict)
