"""Sort switches into leaves, spines and the tiers above, from the cabling alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.util.selector import DeviceSelector

SAME_NEIGHBOURS = 0.75


@dataclass
class Tiers:
    levels: list[list[Device]] = field(default_factory=list)  # the leaves first
    number: dict[Device, int] = field(default_factory=dict)  # 1 for a leaf
    service: set[Device] = field(default_factory=set)  # leaves with no compute NIC

    def uplinks(self, switch: Device) -> list[Port]:
        """Return a switch's uplinks, including those that are down but have a known far end."""
        above = self.number[switch] + 1
        return [p for p in switch.ports if p.peer and self.number.get(p.peer.device) == above]

    def downlinks(self, switch: Device) -> list[Port]:
        if (own := self.number[switch]) > 1:
            return [p for p in switch.ports if p.peer and self.number.get(p.peer.device) == own - 1]
        # A host that runs no LLDP leaves its switch port without a far end.
        return [
            port
            for port in switch.ports
            if "role" not in port.info
            and (port.peer.device.kind == "host" if port.peer else port.state == "up")
        ]


def find_tiers(fabric: Fabric, leaf_names: Sequence[str]) -> Tiers:
    switches = [device for device in fabric.ports.devices if device.kind != "host"]
    far = {s: [p.peer for p in s.ports if p.peer and "role" not in p.info] for s in switches}
    neighbours = {s: {p.device for p in far[s] if p.device.kind != "host"} - {s} for s in switches}
    nics = {s: sum(port.device.kind == "host" for port in far[s]) for s in switches}
    # A spine may have a manager's host on it, but then most of its neighbours have more hosts.
    named = DeviceSelector(leaf_names)
    leaves = [
        s
        for s in switches
        if nics[s] and 2 * sum(nics[n] > nics[s] for n in neighbours[s]) <= len(neighbours[s])
    ] or [s for s in switches if named.matches(s.name)]
    compute = [s for s in leaves if any(port in fabric.rails.cells for port in far[s])] or leaves
    tiers = Tiers([leaves], dict.fromkeys(leaves, 1), set(leaves) - set(compute))
    level, aside = compute, _side_neighbours(compute, neighbours)
    while level:
        above = {n for s in level for n in neighbours[s] if n not in tiers.number} - aside
        if len(tiers.levels) == 2:
            for leaf in _empty_leaves(above, compute, neighbours):
                above.remove(leaf)
                tiers.levels[0].append(leaf)
                tiers.number[leaf] = 1
                tiers.service.add(leaf)
        # What hangs off a few of the top switches, such as a storage wing, is no further tier.
        climbing = sum(not above.isdisjoint(neighbours[s]) for s in level)
        if not above or (len(tiers.levels) > 1 and 2 * climbing <= len(level)):
            break
        level = [s for s in switches if s in above]
        tiers.levels.append(level)
        tiers.number.update(dict.fromkeys(level, len(tiers.levels)))
    return tiers if leaves else Tiers()


def _side_neighbours(leaves: list[Device], neighbours: dict[Device, set[Device]]) -> set[Device]:
    """Return the neighbours of leaves that reach too few leaves to be spines, as routers do."""
    reach = Counter(switch for leaf in leaves for switch in neighbours[leaf])
    spines: set[Device] = set()
    for leaf in leaves:
        most = max((reach[switch] for switch in neighbours[leaf]), default=0)
        spines.update(switch for switch in neighbours[leaf] if 3 * reach[switch] > most)
    return reach.keys() - spines


def _empty_leaves(
    candidates: set[Device], leaves: list[Device], neighbours: dict[Device, set[Device]]
) -> list[Device]:
    """Return the candidates that reach the spines of only one pod. A core switch joins pods."""
    under: dict[Device, Device] = {spine: leaf for leaf in leaves for spine in neighbours[leaf]}
    return sorted(
        (
            switch
            for switch in candidates
            if any(
                len(neighbours[switch] & neighbours[under[spine]])
                >= SAME_NEIGHBOURS * len(neighbours[switch])
                for spine in neighbours[switch] & under.keys()
            )
        ),
        key=lambda switch: switch.name,
    )
