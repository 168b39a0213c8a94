"""Infer rails from the cabling.

Hosts with the same PCI addresses, or else the same adapter names, are built alike. Within such a
build a *slot* is one adapter position, and on a rail-optimised fabric most NICs on a leaf come
from one slot. Names are never compared across builds: those are joined through their leaves.
"""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.rails import Misplaced, Rails, RailSettings
from fabricmon.fabric.state import Fabric

Slots = dict[str, Port]
ENOUGH_HOSTS = 3  # fewer make no majority
CONFORMING_SHARE = 0.7  # of NICs on a leaf of their own slot, below which there are no rails
MAX_RAILS = 64
_DECLARED = "rail "


@dataclass
class Build:
    """The hosts that are built alike, with what their cabling shows."""

    hosts: dict[Device, Slots]
    slots: list[str] = field(default_factory=list)  # those that are rails, in rail order
    accepted: dict[Device, set[str]] = field(default_factory=dict)  # the slots that each leaf takes
    optimised: bool | None = None
    partial: set[Device] = field(default_factory=set)  # hosts of which a NIC is not known

    @property
    def size(self) -> int:
        return sum(map(len, self.hosts.values()))


def infer_rails(fabric: Fabric, settings: RailSettings) -> Rails:
    builds = _builds(fabric, settings)
    islands = _islands(fabric)
    for build in builds:
        build.slots = _compute_slots(fabric, build, islands)
        _survey_leaves(build, settings)
    # A storage server on the same leaves has few NICs, and is on no rail.
    widest = len(builds[0].slots) if builds else 0
    builds = [build for build in builds if 2 * len(build.slots) >= widest]
    rails = Rails(optimised=builds[0].optimised if builds else None)
    leaf_rails: dict[Device, str] = {}
    rail_of: dict[Port, str] = {}
    numbers = []
    for number, build in enumerate(builds):
        names = _name_rails(build, leaf_rails)
        for host, slots in build.hosts.items():
            rail_of.update({slots[slot]: names[slot] for slot in build.slots if slot in slots})
            if build.optimised and 2 * len(build.slots) > widest:
                rails.misplaced += _misplaced(build, host, names)
        rails.hosts += build.hosts
        numbers += [number] * len(build.hosts)
    rails.builds = np.array(numbers, np.intp)
    _fill_grid(rails, rail_of)
    return rails


def _builds(fabric: Fabric, settings: RailSettings) -> list[Build]:
    """Group the hosts by build, largest first."""
    groups: dict[frozenset[str], dict[Device, Slots]] = defaultdict(dict)
    for device in fabric.ports.devices:
        if device.kind == "host" and (slots := _slots(fabric, device, settings)):
            groups[frozenset(slots)][device] = slots
    builds: dict[frozenset[str], Build] = {}
    common: list[frozenset[str]] = []
    for signature, hosts in sorted(groups.items(), key=lambda g: -len(g[0]) * len(g[1])):
        whole = next(
            (s for s in common if signature < s and 4 * len(signature) >= 3 * len(s)), None
        )
        if whole and len(hosts) < len(groups[whole]):
            builds[whole].hosts.update(hosts)
            builds[whole].partial.update(hosts)
            continue
        builds[signature] = Build(dict(hosts))
        if len(hosts) >= ENOUGH_HOSTS:
            common.append(signature)
    return list(builds.values())


def _slots(fabric: Fabric, host: Device, settings: RailSettings) -> Slots:
    nics = [
        port
        for port in host.ports
        if (port.peer or fabric.table.seen_up[port.row])
        and "role" not in port.info
        and not settings.excludes(port)
    ]
    declared = {port: _declared_rail(port, settings) for port in nics}
    if any(declared.values()):
        return {_DECLARED + rail: port for port, rail in declared.items() if rail}
    if all("pci_address" in port.info for port in nics):
        by_address = {f"{p.info['pci_address']}/{p.name.partition('/')[2]}": p for p in nics}
        if len(by_address) == len(nics):
            return by_address
    return {port.name: port for port in nics}


def _declared_rail(port: Port, settings: RailSettings) -> str | None:
    configured = settings.rail_of(port)
    return port.declared_rail if configured is None else configured


def _islands(fabric: Fabric) -> dict[Device, Device]:
    """Map each switch with a known uplink to one switch that stands for all that it reaches."""
    islands: dict[Device, Device] = {}
    for start in fabric.ports.devices:
        frontier = [start] if start.kind != "host" and start not in islands else []
        while frontier:
            for port in frontier.pop().ports:
                far = port.peer.device if port.peer else None
                if far and far.kind != "host" and far not in islands:
                    islands[far] = start
                    frontier.append(far)
    return islands


def _compute_slots(fabric: Fabric, build: Build, islands: dict[Device, Device]) -> list[str]:
    """Return the slots that carry compute traffic. One unlike most is for storage or management."""
    ports: dict[str, list[Port]] = defaultdict(list)
    for slots in build.hosts.values():
        for slot, port in slots.items():
            ports[slot].append(port)
    by_name = [slot for slot in ports if ":" not in slot]
    order = sorted(ports, key=natural_order) if by_name else sorted(ports)
    if order[0].startswith(_DECLARED):
        return order
    speeds = np.nan_to_num(fabric.table.best_speed_bps)
    traits = [
        lambda port: port.link_layer,
        lambda port: port.info.get("model"),
        lambda port: islands.get(port.peer.device) if port.peer else None,
    ]
    if len(build.hosts) > 1:  # on a lone host, a slower NIC may as well be a degraded one
        traits.append(lambda port: speeds[port.row] or None)
    for trait in traits:
        usual = {slot: statistics.mode(map(trait, ports[slot][:64])) for slot in order}
        commonest, count = Counter(usual.values()).most_common(1)[0]
        if commonest is not None and 2 * count > len(order):
            order = [slot for slot in order if usual[slot] in (commonest, None)]
    return order[:MAX_RAILS]


def _leaf(port: Port) -> Device | None:
    return port.peer.device if port.peer and port.peer.device.kind != "host" else None


def _survey_leaves(build: Build, settings: RailSettings) -> None:
    on_leaf: dict[Device, Counter[str]] = defaultdict(Counter)
    rail_slots = set(build.slots)
    for slots in build.hosts.values():
        for slot, port in slots.items():
            if slot in rail_slots and (leaf := _leaf(port)):
                on_leaf[leaf][slot] += 1
    cabled = conforming = 0
    for leaf, counts in on_leaf.items():
        most = max(counts.values())
        accepted = build.accepted[leaf] = {slot for slot, n in counts.items() if 2 * n >= most}
        cabled += counts.total()
        if most > 1 and 2 * len(accepted) <= len(build.slots):
            conforming += sum(counts[slot] for slot in accepted)
    if settings.optimised != "auto":
        build.optimised = settings.optimised
    elif cabled and len(build.hosts) > 1:
        build.optimised = conforming >= CONFORMING_SHARE * cabled


def _name_rails(build: Build, leaf_rails: dict[Device, str]) -> dict[str, str]:
    """Name each slot's rail: the one that an earlier build gave its leaves, or else its number."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for leaf, slots in build.accepted.items():
        if len(slots) == 1 and leaf in leaf_rails:
            votes[min(slots)][leaf_rails[leaf]] += 1
    names = {slot: str(number) for number, slot in enumerate(build.slots)}
    voted = {slot: counts.most_common(1)[0][0] for slot, counts in votes.items()}
    if build.slots[0].startswith(_DECLARED):
        names = {slot: slot.removeprefix(_DECLARED) for slot in build.slots}
    elif len(set(voted.values())) == len(voted):
        spare = (name for name in names.values() if name not in voted.values())
        names = {slot: voted.get(slot) or next(spare) for slot in build.slots}
    if build.optimised:
        for leaf, slots in build.accepted.items():
            if len(slots) == 1:
                leaf_rails.setdefault(leaf, names[min(slots)])
    return names


def _misplaced(build: Build, host: Device, names: dict[str, str]) -> list[Misplaced]:
    slots = build.hosts[host]
    leaves = {s: leaf for s in build.slots if s in slots and (leaf := _leaf(slots[s]))}
    wrong = [slot for slot, leaf in leaves.items() if slot not in build.accepted[leaf]]
    if not wrong:
        return []
    taken = {slot for each in wrong for slot in build.accepted[leaves[each]]}
    among_themselves = set(wrong) <= taken
    by_name = ":" not in wrong[0] and not wrong[0].startswith(_DECLARED)
    # Nobody crosses most of a host's cables; its adapters are numbered differently.
    renumbered = by_name and among_themselves and len(wrong) > max(2, len(leaves) / 2)
    if renumbered or (by_name and host in build.partial and not among_themselves):
        return []
    right = [leaf for slot, leaf in leaves.items() if slot not in wrong]
    return [
        Misplaced(
            port=slots[slot],
            rail=names[slot],
            leaf_rails=tuple(sorted(names[each] for each in build.accepted[leaves[slot]])),
            belongs_on=_proper_leaf(build, slot, right or list(leaves.values())),
        )
        for slot in wrong
    ]


def _proper_leaf(build: Build, slot: str, own_leaves: list[Device]) -> Device | None:
    neighbours = {port.peer.device for leaf in own_leaves for port in leaf.ports if port.peer}
    ports = (build.hosts[host].get(slot) for host in neighbours if host in build.hosts)
    leaves = [leaf for port in ports if port and (leaf := _leaf(port))]
    fitting = sorted((x for x in leaves if slot in build.accepted[x]), key=lambda leaf: leaf.name)
    return statistics.mode(fitting) if fitting else None


def _fill_grid(rails: Rails, rail_of: dict[Port, str]) -> None:
    rails.names = sorted(set(rail_of.values()), key=natural_order)[:MAX_RAILS]
    across = {name: number for number, name in enumerate(rails.names)}
    down = {host: number for number, host in enumerate(rails.hosts)}
    rails.grid = np.zeros((len(down), len(across)), np.intp)
    for port, name in rail_of.items():
        if name in across:
            cell = rails.cells[port] = down[port.device], across[name]
            rails.grid[cell] = port.row
