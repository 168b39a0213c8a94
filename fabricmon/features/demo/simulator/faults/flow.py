"""Faults in how traffic flows: storms, stalls, congestion and uneven rails."""

import numpy as np

from fabricmon.features.demo.simulator.conditions import Conditions, FaultAge
from fabricmon.features.demo.simulator.faults.fault import (
    Effect,
    FaultInstance,
    FaultSite,
    SimulatedFault,
)
from fabricmon.features.demo.simulator.wiring import Ints

_HOP_SECONDS = 1.0


def feeders(site: FaultSite, nic: int) -> list[Ints]:
    """Return the ports that send toward a NIC, hop by hop, for its job and rail."""
    wiring = site.wiring
    host, leaf = wiring.device[nic], int(wiring.device[wiring.peer[nic]])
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
    """Hold back each hop in turn. Buffers absorb some of a partial hold, but not of a total one."""
    kept = 0.6 + 0.39 * share

    def effect(conditions: Conditions, age: FaultAge) -> None:
        for hop, ports in enumerate(hops):
            conditions.hold(ports, share * kept**hop * age.share(hop * _HOP_SECONDS))

    return effect


def slow_nic(site: FaultSite, nic: int, share: float) -> Effect:
    """Make a NIC unable to empty its buffer into its host for this share of the time."""
    backlog = spread(feeders(site, nic), share)

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.pcie_stall[nic] = share
        if share > 0.3:  # the NIC counts the seconds in which it stalls for longer than this
            conditions.count("pcie_stall_events", nic, age.occurrences(1))
        backlog(conditions, age)

    return effect


def _stuck_nic(site: FaultSite) -> FaultInstance:
    backlog = slow_nic(site, site.port, site.random.uniform(0.96, 0.998))

    def effect(conditions: Conditions, age: FaultAge) -> None:
        backlog(conditions, age)
        conditions.count("pfc_storm_warnings", site.port, age.occurrences(8))
        conditions.count("pfc_watchdog_events", site.peer, age.occurrences(30))

    return FaultInstance(effect, site.link[:1])


def _storm_bursts(site: FaultSite) -> FaultInstance:
    """The watchdogs cut each burst short, so pause time stays low and packets are dropped."""
    period = site.random.uniform(8, 15)
    backlog = slow_nic(site, site.port, 0.3 / period)

    def effect(conditions: Conditions, age: FaultAge) -> None:
        backlog(conditions, age)
        bursts = age.occurrences(period)
        for signal in ("pfc_storm_warnings", "pfc_storm_events"):
            conditions.count(signal, site.port, bursts)
        conditions.count("pfc_watchdog_events", site.peer, bursts)
        for signal in ("tx_discards", "tx_queue_discards"):
            conditions.count(signal, site.peer, 4000 * bursts)

    return FaultInstance(effect, site.link[:1])


def _deadlock(site: FaultSite) -> FaultInstance:
    wiring, leaf = site.wiring, site.device
    if len(wiring.leaves) < 2 or len(wiring.spines) < 2:
        raise ValueError("pfc_deadlock needs two leaves and two spines or more")
    other = int(site.random.choice(wiring.leaves[wiring.leaves != leaf]))
    out, back = site.random.choice(wiring.spines, 2, replace=False).tolist()
    ring = (leaf, out, other, back)
    cycle = np.array([wiring.ports_between(ring[n - 1], ring[n])[0] for n in range(len(ring))])
    nics = np.concatenate((wiring.nics_under(leaf), wiring.nics_under(other)))
    jobs = wiring.job[wiring.device[nics]]
    victims = nics[jobs == site.random.choice(jobs)]

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.hold(cycle, 1)
        conditions.hold(victims, age.share(1))

    return FaultInstance(effect, np.concatenate((cycle, wiring.peer[cycle])), ring)


def _hot_uplink(site: FaultSite) -> FaultInstance:
    senders = site.wiring.nics_under(site.device)
    senders = site.random.choice(senders, min(3, len(senders)), replace=False)
    share = site.random.uniform(0.15, 0.3)

    def effect(conditions: Conditions, age: FaultAge) -> None:
        conditions.flood[site.port] = 1
        conditions.hold(site.port, share)
        conditions.hold(senders, share / 2)
        for signal in ("tx_discards", "tx_queue_discards"):
            conditions.count(signal, site.port, 3 * age.occurrences(1))
        conditions.count("retransmits", senders, age.occurrences(1))

    return FaultInstance(effect, site.link)


def _slow_receiver(site: FaultSite) -> FaultInstance:
    return FaultInstance(slow_nic(site, site.port, site.random.uniform(0.25, 0.45)), site.link[:1])


def _idle_nic(site: FaultSite) -> FaultInstance:
    def effect(conditions: Conditions, _: FaultAge) -> None:
        conditions.unused[site.port] = True

    return FaultInstance(effect, site.link[:1])


def _slow_host(site: FaultSite) -> FaultInstance:
    share = site.random.uniform(0.25, 0.4)
    backlogs = [
        slow_nic(site, nic, share * site.random.uniform(0.9, 1.1))
        for nic in site.wiring.nics[site.device]
    ]

    def effect(conditions: Conditions, age: FaultAge) -> None:
        for backlog in backlogs:
            backlog(conditions, age)

    return FaultInstance(effect, devices=(site.device,))


def _slow_leaf(site: FaultSite) -> FaultInstance:
    nics = site.wiring.nics_under(site.device)
    shares = site.random.uniform(0.25, 0.4) * site.random.uniform(0.9, 1.1, len(nics))

    def effect(conditions: Conditions, _: FaultAge) -> None:
        for nic, share in zip(nics, shares, strict=True):
            conditions.hold(nic, share)

    return FaultInstance(effect, devices=(site.device,))


def _black_hole(site: FaultSite) -> FaultInstance:
    counts = {"ack_timeouts": 56, "retries_exceeded": 8, "completion_errors": 8}

    def effect(conditions: Conditions, age: FaultAge) -> None:
        for signal, count in counts.items():
            conditions.count(signal, site.port, count * age.occurrences(240))

    return FaultInstance(effect, site.link[:1])


# fmt: off
FAULTS = (
    SimulatedFault("pause_storm", "A stuck NIC pauses its leaf, and the pauses spread to its job",
                   ("pause_storm",), "nic", _stuck_nic, "ethernet", needs_traffic=True),
    SimulatedFault("pause_storm_bursts", "A NIC storms in bursts that only the watchdogs count",
                   ("pause_storm",), "nic", _storm_bursts, "ethernet", needs_traffic=True),
    SimulatedFault("credit_stall", "A stuck NIC returns no credits, and its whole job waits",
                   ("credit_stall",), "nic", _stuck_nic, "infiniband", needs_traffic=True),
    SimulatedFault("pfc_deadlock", "Two leaves and two spines pause each other in a ring",
                   ("pfc_deadlock",), "leaf", _deadlock, "ethernet", needs_traffic=True),
    SimulatedFault("congestion", "Too many flows hash to one uplink, and stay there",
                   ("congestion",), "uplink", _hot_uplink, needs_traffic=True),
    SimulatedFault("slow_receiver", "One NIC drains slowly and drags its whole job down",
                   ("rail_asymmetry",), "nic", _slow_receiver, needs_traffic=True),
    SimulatedFault("idle_nic", "One NIC carries nothing while its siblings work",
                   ("rail_asymmetry",), "nic", _idle_nic, needs_traffic=True),
    SimulatedFault("slow_host", "Every NIC of one host drains slowly",
                   ("rail_asymmetry",), "host", _slow_host, needs_traffic=True),
    SimulatedFault("slow_leaf", "One leaf holds back every NIC under it",
                   ("rail_asymmetry",), "leaf", _slow_leaf, needs_traffic=True),
    SimulatedFault("retries_exceeded", "One NIC's requests get no answer, and each job on it dies",
                   ("retries_exceeded",), "nic", _black_hole, needs_rich=True),
)
# fmt: on
