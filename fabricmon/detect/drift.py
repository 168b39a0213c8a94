"""Find settings that differ from the intent, from most comparable ports, or across a link.

Only the compute fabric is held to the intent and to a majority. Storage and management ports are
set up in many ways on purpose, and need only agree with their far end.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np

from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.rails import is_a_whole_set
from fabricmon.fabric.state import Fabric
from fabricmon.util.group_by import group_by

SETTINGS = {
    "pfc_priorities": "PFC priorities",
    "trust": "trust mode",
    "dscp_map": "DSCP map",
    "ecn_priorities": "ECN priorities",
    "dcqcn": "DCQCN settings",
    "global_pause": "global pause",
    "mtu": "MTU",
    "fec": "FEC",
}
MAJORITY = 0.8
MIN_MAJORITY_PORTS = 4
# Switches count headers into the MTU each in their own way, and leave room for tunnels.
MTU_SLACK = 256
_PAIRS = {"dscp_map": ":", "dcqcn": "="}

Against = Literal["the intent", "the majority", "the far end"]


@dataclass(frozen=True)
class Drift:
    """One setting that is wrong in one way, on one port or many."""

    setting: str
    expected: str
    actual: str
    against: Against
    ports: list[Port]


@dataclass(frozen=True)
class Comparison:
    drifts: list[Drift]
    compared: set[Port]  # ports whose PFC priorities had something to be compared with


def compare_settings(fabric: Fabric) -> Comparison:
    """Compare every port's settings. To save time, one port of each setup is looked at first."""
    seen_up, is_cable = fabric.table.seen_up.tolist(), fabric.table.is_cable.tolist()
    ports = [p for p in fabric.ports if p.info and seen_up[p.row] and is_cable[p.row]]
    numbers: dict[Hashable, int] = {}
    setups = {p: numbers.setdefault(tuple(map(p.info.get, SETTINGS)), len(numbers)) for p in ports}
    groups = [
        (group, [*{setups[p]: p for p in group}.values()])
        for group in _comparable_ports(fabric, ports)
    ]
    links = _comparable_links(fabric, setups)
    found: dict[tuple[str, str, str, Against], list[Port]] = defaultdict(list)
    compared: set[Port] = set()
    for setting in SETTINGS:
        wrong: set[Port] = set()
        # PFC is compared on every port, because the audit must know which ports had a reference.
        pfc = setting == "pfc_priorities"
        doubtful = [
            group for group, samples in groups if pfc or _may_drift(fabric, samples, setting)
        ]
        for against, expected, members in _expectations(fabric, doubtful, setting):
            compared.update(members if pfc else ())
            for port in _deviants(members, setting, expected, against):
                wrong.add(port)
                found[setting, *_difference(setting, expected, port, against), against].append(port)
        for alike in links:
            first, far = alike[0]
            if setting not in first.info or setting not in far.info:
                continue
            compared.update(chain.from_iterable(alike) if pfc else ())
            if _clash(fabric, setting, first, far):
                texts = _difference(setting, far.info[setting], first, "the far end")
                found[setting, *texts, "the far end"] += [
                    e[0] for e in alike if wrong.isdisjoint(e)
                ]
    return Comparison([Drift(*key, odd) for key, odd in found.items() if odd], compared)


def _may_drift(fabric: Fabric, samples: list[Port], setting: str) -> bool:
    values = {port.info[setting] for port in samples if setting in port.info}
    intended = {fabric.intent.settings[setting]} if setting in fabric.intent.settings else set()
    return len(values | intended) > 1


def priorities(text: str) -> set[int]:
    return {int(word) for word in text.split(",") if word.strip() in tuple("01234567")}


def pairs(setting: str, text: str) -> dict[str, str]:
    split = (item.partition(_PAIRS[setting]) for item in text.split(","))
    return {key.strip(): value.strip() for key, _, value in split}


def _comparable_ports(fabric: Fabric, ports: list[Port]) -> list[list[Port]]:
    """Group the compute fabric's ports by their hardware and their place in it."""
    rail_nics = fabric.rails.cells
    places: dict[Device, str] = {}
    for device in fabric.ports.devices:
        nics = [p.peer for p in device.ports if p.peer and p.peer.device.kind == "host"]
        on_rails = any(nic in rail_nics for nic in nics)
        # A router or a management switch is seen from a link or two, and is not watched.
        known = device.observed or len({p.peer.device for p in device.ports if p.peer}) > 2
        places[device] = "leaf" if on_rails else "spine" if known and not nics else "other"
    groups: dict[Hashable, list[Port]] = defaultdict(list)
    for port in ports:
        far = port.peer
        if port in rail_nics:
            groups["nic", port.link_layer, port.info.get("model")].append(port)
        elif far and port.device.kind != "host" and "role" not in port.info:
            trunk = far.device.kind != "host"
            place = places[port.device], places[far.device] if trunk else "nic"
            if far in rail_nics or (trunk and "other" not in place):
                groups[place, port.link_layer, port.device.info.get("model")].append(port)
    return list(groups.values())


def _expectations(
    fabric: Fabric, groups: list[list[Port]], setting: str
) -> Iterator[tuple[Against, str, list[Port]]]:
    """Yield each expected value, with the ports that should have it."""
    for group in groups:
        members = [port for port in group if setting in port.info]
        if setting in fabric.intent.settings and group[0].link_layer != "infiniband":
            yield "the intent", fabric.intent.settings[setting], members
            continue
        for alike in _by_signalling(fabric, members) if setting == "fec" else [members]:
            counts = Counter(port.info[setting] for port in alike)
            for value, count in counts.most_common(1):
                # A majority counts only once half of the group has reported the setting.
                enough_known = 2 * len(members) >= len(group)
                if enough_known and count >= max(MIN_MAJORITY_PORTS, MAJORITY * len(alike)):
                    yield "the majority", value, alike


def _by_signalling(fabric: Fabric, ports: list[Port]) -> list[list[Port]]:
    """Group ports by speed, lanes and cable, which together decide the right FEC."""
    speed = np.nan_to_num(fabric.table.speed_bps).tolist()
    width = np.nan_to_num(fabric.table.width).tolist()
    groups = group_by(ports, lambda p: (speed[p.row], width[p.row], p.info.get("medium")))
    return list(groups.values())


def _deviants(members: list[Port], setting: str, expected: str, against: Against) -> list[Port]:
    odd = [port for port in members if port.info[setting] != expected]
    if against == "the intent":
        return [port for port in odd if not _meets(setting, expected, port)]
    odd = [port for port in odd if setting != "fec" or not _same_fec(expected, port.info["fec"])]
    if not odd or odd[0].device.kind != "host":
        return odd
    # A NIC that differs in the same way on every host has another job, such as storage.
    if len({port.device for port in members}) == 1:
        return [] if is_a_whole_set(np.array(len(members) - len(odd))) else odd
    namesakes = Counter(port.name for port in members)
    alike = Counter((port.name, port.info[setting]) for port in odd)
    return [
        port
        for port in odd
        if alike[port.name, port.info[setting]] < max(2, MAJORITY * namesakes[port.name])
    ]


def _meets(setting: str, wanted: str, port: Port) -> bool:
    actual, on_switch = port.info[setting], port.device.kind != "host"
    if setting == "dcqcn":  # NICs and switches each have their own parameters
        own = pairs(setting, actual)
        return all(own.get(name, value) == value for name, value in pairs(setting, wanted).items())
    if setting == "dscp_map":
        return pairs(setting, wanted).items() <= pairs(setting, actual).items()
    if setting == "ecn_priorities":  # NICs come with ECN on for every priority, which does no harm
        return bool(priorities(wanted)) and priorities(wanted) <= priorities(actual)
    if setting == "mtu":
        return on_switch and _number(actual) >= _number(wanted)
    return setting == "fec" and _same_fec(wanted, actual)


def _comparable_links(fabric: Fabric, setups: dict[Port, int]) -> list[list[tuple[Port, Port]]]:
    """Group links by the setups of their ends. Each comes once, with a host's end first."""
    groups: dict[Hashable, list[tuple[Port, Port]]] = defaultdict(list)
    for port, setup in setups.items():
        if (far := port.peer) and far in setups:
            here, there = port.device.kind != "host", far.device.kind != "host"
            if (here, port.id) < (there, far.id):
                key = setup, setups[far], here, there, port in fabric.rails.cells, port.link_layer
                groups[key].append((port, far))
    return list(groups.values())


def _clash(fabric: Fabric, setting: str, port: Port, far: Port) -> bool:
    here, there = port.info[setting], far.info[setting]
    if here == there or setting not in _CLASHES:
        return False
    plain_nic = port.device.kind == "host" and port not in fabric.rails.cells
    if plain_nic and setting not in ("mtu", "fec") and not _lossless(port):
        return False  # it carries no lossless traffic, whatever the switch is ready for
    return _CLASHES[setting](port, far, here, there)


def _lossless(port: Port) -> set[int]:
    return priorities(port.info.get("pfc_priorities", ""))


def _mtu_clash(port: Port, far: Port, here: str, there: str) -> bool:
    if port.device.kind == "host" and far.device.kind != "host":
        return _number(here) > _number(there)
    return abs(_number(here) - _number(there)) > MTU_SLACK


def _pfc_clash(port: Port, far: Port, here: str, there: str) -> bool:
    """Return whether the PFC priorities clash. A switch may have more than its host uses."""
    own = priorities(here)
    return not (port.device.kind == "host" and own and own <= priorities(there))


def _dscp_clash(port: Port, far: Port, here: str, there: str) -> bool:
    lossless = {str(priority) for priority in _lossless(port)}
    theirs = pairs("dscp_map", there)
    to_lossless = {d: p for d, p in pairs("dscp_map", here).items() if p in lossless}
    # A NIC maps eight values to each priority, of which a job uses one.
    known = {dscp: priority for dscp, priority in to_lossless.items() if dscp in theirs}
    return bool(known) and all(theirs[dscp] != priority for dscp, priority in known.items())


_CLASHES: dict[str, Callable[[Port, Port, str, str], bool]] = {
    "mtu": _mtu_clash,
    "pfc_priorities": _pfc_clash,
    "dscp_map": _dscp_clash,
    "trust": lambda port, far, here, there: True,
    "fec": lambda port, far, here, there: not _same_fec(here, there),
    "global_pause": lambda port, far, here, there: (
        "off" in (here, there) and bool(_lossless(port) or _lossless(far))
    ),
}


def _same_fec(one: str, other: str) -> bool:
    """Return whether two FEC modes agree. `rs` stands for any Reed-Solomon code."""
    return one == other or ("rs" in (one, other) and one[:2] == other[:2])


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _difference(setting: str, expected: str, port: Port, against: Against) -> tuple[str, str]:
    """Return the expected and the actual value. Of a list of pairs, only those that differ."""
    actual = port.info[setting]
    if setting not in _PAIRS:
        return expected, actual
    wanted, own = pairs(setting, expected), pairs(setting, actual)
    names = wanted if against == "the intent" else wanted | own
    differing = [name for name in names if wanted.get(name) != own.get(name)][:8]
    texts = [
        ",".join(f"{name}{_PAIRS[setting]}{side.get(name, 'unset')}" for name in differing)
        for side in (wanted, own)
    ]
    return texts[0], texts[1]
