"""How a full queue spreads: each hop holds back the ports that feed it."""

import numpy as np

from fabricmon.features.demo.simulator.conditions import Age, Conditions
from fabricmon.features.demo.simulator.faults.fault import Effect, Site
from fabricmon.features.demo.simulator.wiring import Ints

_HOP_SECONDS = 1.0


def feeders(site: Site, nic: int) -> list[Ints]:
    """The ports that send toward a NIC, nearest first: its job's traffic on its own rail."""
    wiring = site.wiring
    host, leaf = wiring.device[nic], wiring.leaf_of(nic)
    partners = (wiring.job == wiring.job[host]) & (wiring.hosts != host)
    senders = wiring.nics[partners, wiring.slot[nic]]
    their_leaves = wiring.device[wiring.peer[senders]]
    near, far = senders[their_leaves == leaf], senders[their_leaves != leaf]
    hops = [wiring.peer[[nic]], near]
    if len(far):
        spine = int(site.random.choice(wiring.spines))  # the one that these flows hash to
        hops[1] = np.concatenate((near, wiring.ports_between(spine, leaf)))
        far_leaves = set(their_leaves.tolist()) - {leaf}
        hops += [np.concatenate([wiring.ports_between(other, spine) for other in far_leaves]), far]
    return hops


def spread(hops: list[Ints], share: float) -> Effect:
    """Buffers absorb some of a partial hold at each hop, and next to none of a total one."""
    kept = 0.6 + 0.39 * share

    def effect(conditions: Conditions, age: Age) -> None:
        for hop, ports in enumerate(hops):
            conditions.hold(ports, share * kept**hop * age.share(hop * _HOP_SECONDS))

    return effect


def slow_nic(site: Site, nic: int, share: float) -> Effect:
    """A NIC that can't empty its buffer into its host for this share of the time."""
    backlog = spread(feeders(site, nic), share)

    def effect(conditions: Conditions, age: Age) -> None:
        conditions.pcie_stall[nic] = share
        if share > 0.3:  # the NIC counts the seconds in which it stalls for longer than this
            conditions.count("pcie_stall_events", nic, age.beats(1))
        backlog(conditions, age)

    return effect
