"""A pod's devices, ports and cables as built, in arrays indexed by port."""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from fabricmon.features.demo.simulator.pod import Pod

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

LANES = 4


class Wiring:
    """Numbers a pod's devices: hosts first, then leaves, storage leaves and spines.

    A device's ports are adjacent. An uncabled port is its own peer, so `x[peer]` always works.
    """

    def __init__(self, pod: Pod) -> None:
        self.pod = pod
        compute_leaves = pod.host_groups * (pod.rails if pod.rail_optimised else 1)
        first_spine = pod.hosts + compute_leaves + pod.host_groups * pod.storage
        self.hosts = np.arange(pod.hosts)
        self.leaves = pod.hosts + np.arange(compute_leaves)
        self.spines = first_spine + np.arange(pod.spines)
        self.devices = first_spine + pod.spines
        self.managers = (self.devices - 1, self.devices - 2)  # of an InfiniBand subnet

        used = [0] * self.devices
        cables = np.array([_cable(used, *ends) for ends in self._neighbours()])
        counts = np.array(used)
        counts[pod.hosts :] += pod.spare_ports
        self.first_port: Ints = np.concatenate(([0], np.cumsum(counts)))
        self.ports = int(counts.sum())
        self.device: Ints = np.repeat(np.arange(self.devices), counts)
        self.slot: Ints = np.arange(self.ports) - self.first_port[self.device]

        lower = self.first_port[cables[:, 0]] + cables[:, 1]
        upper = self.first_port[cables[:, 2]] + cables[:, 3]
        self.peer: Ints = np.arange(self.ports)
        self.peer[lower], self.peer[upper] = upper, lower
        self.cabled: Flags = self.peer != np.arange(self.ports)
        self.on_host: Flags = self.device < pod.hosts
        self.uplinks: Ints = lower[~self.on_host[lower]]
        host_ports = np.flatnonzero(self.on_host).reshape(pod.hosts, -1)
        self.nics: Ints = host_ports[:, : pod.rails]  # by host and rail
        self.storage_nics: Ints = host_ports[:, pod.rails :].ravel()

        # Switch ports 1 and 2 share a module, as do 3 and 4. A module is known by its first port.
        second_of_twin = ~self.on_host & (self.slot % 2 == 1)
        self.module: Ints = np.arange(self.ports) - second_of_twin

        # A job has a run of hosts in each half of the pod, so its traffic crosses the spines.
        self.jobs = max(1, pod.hosts // pod.job_hosts)
        self.job: Ints = self.hosts // ceil(pod.job_hosts / 2) % self.jobs

    def _neighbours(self) -> list[tuple[int, int]]:
        """List the lower and upper device of each cable. Leaves are not oversubscribed."""
        pod = self.pod
        pairs = []
        for host in range(pod.hosts):
            group = host // pod.hosts_per_leaf
            for rail in range(pod.rails):
                leaf = group * pod.rails + rail if pod.rail_optimised else group
                pairs.append((host, pod.hosts + leaf))
            if pod.storage:
                pairs.append((host, pod.hosts + len(self.leaves) + group))
        for leaf in range(pod.hosts, int(self.spines[0])):
            whole_hosts = not pod.rail_optimised and leaf <= self.leaves[-1]
            downlinks = min(pod.hosts, pod.hosts_per_leaf) * (pod.rails if whole_hosts else 1)
            for spine in self.spines.tolist():
                pairs += [(leaf, spine)] * ceil(downlinks / pod.spines)
        return pairs

    def ports_of(self, device: int) -> Ints:
        return np.arange(self.first_port[device], self.first_port[device + 1])

    def cabled_ports_of(self, device: int) -> Ints:
        ports = self.ports_of(device)
        return ports[self.cabled[ports]]

    def ports_between(self, device: int, other: int) -> Ints:
        """Return the ports of `device` that lead to `other`."""
        ports = self.cabled_ports_of(device)
        leads_there: Flags = self.device[self.peer[ports]] == other
        return ports[leads_there]

    def nics_under(self, leaf: int) -> Ints:
        peers = self.peer[self.ports_of(leaf)]
        return peers[self.on_host[peers]]

    def module_ports(self, port: int) -> Ints:
        """Return the cabled ports that share this port's module, itself included."""
        return np.flatnonzero((self.module == self.module[port]) & self.cabled)


def _cable(used: list[int], lower: int, upper: int) -> tuple[int, int, int, int]:
    """Take the next free slot on each of two devices."""
    used[lower] += 1
    used[upper] += 1
    return lower, used[lower] - 1, upper, used[upper] - 1
