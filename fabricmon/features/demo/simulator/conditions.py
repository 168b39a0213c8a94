"""The state of a pod over one interval. It starts healthy, and each fault changes it.

It is built anew for each interval, so a fault that has ended leaves nothing to undo.
"""

from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from fabricmon.features.demo.simulator.wiring import LANES, Ints, Wiring


@dataclass(frozen=True)
class FaultAge:
    """An interval, in seconds since a fault began."""

    before: float
    after: float

    def includes(self, moment: float) -> bool:
        return self.before <= moment < self.after

    def share(self, start: float, end: float = inf) -> float:
        """Return the share of this interval that lies between two ages."""
        overlap = min(self.after, end) - max(self.before, start)
        return max(0.0, overlap) / (self.after - self.before)

    def occurrences(self, period: float) -> int:
        """Count the times in this interval of an event that repeats every `period` from age 0."""
        return ceil(self.after / period) - ceil(self.before / period)

    def ramp(self, seconds: float) -> float:
        return min(1.0, self.after / seconds)


class Conditions:
    def __init__(self, wiring: Wiring) -> None:
        ports = wiring.ports
        self._wiring = wiring
        self.peer = wiring.peer.copy()

        self.up = wiring.cabled.copy()  # at the end of the interval
        self.up_share = wiring.cabled.astype(float)
        self.shut = np.zeros(ports, bool)
        self.inactive = np.zeros(ports, bool)  # linked, but left in InfiniBand's Init
        self.lanes = np.full(ports, LANES)
        self.lane_speed = np.ones(ports)  # as a share of the best
        self.pcie_width = np.ones(ports)  # as a share of the best
        self.pcie_stall = np.zeros(ports)

        self.held = np.zeros(ports)  # the share of time that the peer keeps this port from sending
        self.flood = np.zeros(ports)  # the least share of its capacity that a port tries to send
        self.unused = np.zeros(ports, bool)  # NICs that their job sends nothing through
        self.busy_jobs = np.zeros(wiring.jobs, bool)  # must run on every rail, so a fault shows

        self.min_ber = np.zeros(ports)
        self.bad_frames = np.zeros(ports)  # received, each second
        self.light_lost = np.zeros((ports, LANES))  # dB, on the way to this port
        self.laser_wear = np.zeros((ports, LANES))  # from 0 to 1
        self.heat = np.zeros(ports)

        self.events: list[tuple[str, Ints | int, int]] = []  # signal, ports, increase
        self.cleared = np.zeros(ports, bool)
        self.swapped = np.zeros(ports, bool)
        self.info: dict[int, dict[str, str]] = {}

        self.off = np.zeros(wiring.devices, bool)
        self.restarted = np.zeros(wiring.devices, bool)
        self.unwatched = np.zeros(wiring.devices, bool)
        self.subnet_managed = True

    def both_ends(self, ports: Ints | int) -> Ints:
        return np.union1d(ports, self.peer[ports])

    def count(self, signal: str, ports: Ints | int, increase: int) -> None:
        self.events.append((signal, ports, increase))

    def hold(self, ports: Ints | int, share: float) -> None:
        self.held[ports] = np.maximum(self.held[ports], share)

    def outage(self, ports: Ints | int, age: FaultAge, start: float, end: float = inf) -> None:
        """Take these ports' links down from one age to another."""
        ends = self.both_ends(ports)
        self.up_share[ends] = np.maximum(0, self.up_share[ends] - age.share(start, end))
        if start < age.after <= end:
            self.up[ends] = False
        if age.includes(start):
            self.count("link_downs", ends[~self.cleared[ends]], 1)
        if age.includes(end):  # a link that trains sees a burst of errors
            for signal in ("symbol_errors", "fec_uncorrectable_blocks"):
                self.count(signal, ends, 7)

    def power_off(self, device: int, age: FaultAge, end: float = inf) -> None:
        if age.includes(0):
            self.restarted[device] = True
            self.cleared[self._wiring.ports_of(device)] = True
        self.off[device] = age.after <= end
        self.outage(self._wiring.cabled_ports_of(device), age, 0, end)
