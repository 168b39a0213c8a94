"""Faults of one cable or module: the link drops, slows or corrupts."""

import numpy as np

from fabricmon.features.demo.simulator.conditions import Conditions, FaultAge
from fabricmon.features.demo.simulator.faults.fault import FaultInstance, FaultSite, SimulatedFault
from fabricmon.features.demo.simulator.faults.flow import slow_nic
from fabricmon.features.demo.simulator.wiring import LANES

_RETRAIN_SECONDS = 4


def _flap(site: FaultSite) -> FaultInstance:
    period = site.random.uniform(35, 70)
    # A pattern of uneven delays and outages, some short enough to fall between two readings.
    delays = [0, *site.random.uniform(0, 15, 15)]
    outages = site.random.uniform(1.5, 14, len(delays))

    def effect(conditions: Conditions, age: FaultAge) -> None:
        for turn in range(int(age.before // period), int(age.after // period) + 1):
            start = turn * period + delays[turn % len(delays)]
            conditions.outage(site.port, age, start, start + outages[turn % len(delays)])

    return FaultInstance(effect, site.link)


def _cut(site: FaultSite) -> FaultInstance:
    return FaultInstance(lambda conditions, age: conditions.outage(site.port, age, 0), site.link)


def _narrow(site: FaultSite) -> FaultInstance:
    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.outage(site.port, age, 0, _RETRAIN_SECONDS)
        conditions.lanes[site.link] = LANES // 2

    return FaultInstance(effect, site.link)


def _slow(site: FaultSite) -> FaultInstance:
    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.outage(site.port, age, 0, _RETRAIN_SECONDS)
        conditions.lane_speed[site.link] = 0.5

    return FaultInstance(effect, site.link)


def _narrow_pcie(site: FaultSite) -> FaultInstance:
    backlog = slow_nic(site, site.port, site.random.uniform(0.15, 0.3))

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.pcie_width[site.port] = 0.5
        backlog(conditions, age)

    return FaultInstance(effect, site.link[:1])


def _corrupt(site: FaultSite) -> FaultInstance:
    ber = site.random.uniform(1e-4, 3e-4)
    frames = 10 ** site.random.uniform(0, 1.7)

    def effect(conditions: Conditions, _: FaultAge) -> None:
        conditions.min_ber[site.port] = ber
        conditions.bad_frames[site.port] = frames

    return FaultInstance(effect, site.link)


def _never_activated(site: FaultSite) -> FaultInstance:
    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.outage(site.port, age, 0, _RETRAIN_SECONDS)
        conditions.inactive[site.link] = True
        conditions.up_share[site.link] = 0

    return FaultInstance(effect, site.link)


def _twin_module(site: FaultSite) -> FaultInstance:
    ports = site.wiring.module_ports(site.port)
    ends = np.concatenate((ports, site.wiring.peer[ports]))
    return FaultInstance(lambda conditions, age: conditions.outage(ports, age, 0), ends)


def _cross(site: FaultSite) -> FaultInstance:
    wiring = site.wiring
    if not wiring.pod.rail_optimised or wiring.pod.rails < 2:
        raise ValueError("miscabled needs a rail-optimised fabric with two rails or more")
    siblings = wiring.nics[site.device]
    nics = np.array([site.port, site.random.choice(siblings[siblings != site.port])])
    leaf_ports = wiring.peer[nics]

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.peer[nics] = leaf_ports[::-1]
        conditions.peer[leaf_ports] = nics[::-1]
        conditions.outage(nics, age, 0, 2 * _RETRAIN_SECONDS)

    return FaultInstance(effect, np.concatenate((nics, leaf_ports)))


# fmt: off
FAULTS = (
    SimulatedFault("link_flap", "A link drops and comes back about once a minute",
                   ("link_flap",), "link", _flap),
    SimulatedFault("link_down", "A cable is cut",
                   ("link_down",), "link", _cut),
    SimulatedFault("link_narrow", "A link retrains on half of its lanes",
                   ("link_degraded",), "link", _narrow),
    SimulatedFault("link_slow", "A link retrains at half of its lane speed",
                   ("link_degraded",), "link", _slow),
    SimulatedFault("pcie_narrow", "A NIC's PCIe link falls to half width, and traffic backs up",
                   ("link_degraded",), "nic", _narrow_pcie, needs_rich=True, needs_traffic=True),
    SimulatedFault("link_errors", "A link corrupts more than FEC can correct, with normal light",
                   ("link_errors",), "link", _corrupt, needs_traffic=True),
    SimulatedFault("twin_module_failure", "A twin-port module dies and takes both its links down",
                   ("link_down",), "twin", _twin_module, needs_rich=True),
    SimulatedFault("port_init", "A link retrains, and the subnet manager never makes it active",
                   ("port_init",), "link", _never_activated, "infiniband"),
    SimulatedFault("miscabled", "Two cables of one host are crossed between rails",
                   ("miscabled",), "nic", _cross),
)
# fmt: on
