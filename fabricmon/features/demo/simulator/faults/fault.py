"""The definition of a fault, and the ports and devices that it can strike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fabricmon.features.demo.simulator.conditions import Conditions, FaultAge
from fabricmon.features.demo.simulator.names import PodNames
from fabricmon.features.demo.simulator.wiring import Ints, Wiring
from fabricmon.model.reading import LinkLayer

TargetKind = Literal["link", "nic", "uplink", "twin", "host", "leaf", "switch", "device", "manager"]
Effect = Callable[[Conditions, FaultAge], None]


@dataclass(frozen=True)
class FaultSite:
    """Where a fault strikes. A fault of a whole device gets that device's first port."""

    wiring: Wiring
    port: int
    random: np.random.Generator  # so that no two faults have quite the same shape

    @property
    def device(self) -> int:
        return int(self.wiring.device[self.port])

    @property
    def peer(self) -> int:
        return int(self.wiring.peer[self.port])

    @property
    def link(self) -> Ints:
        return np.array([self.port, self.peer])


@dataclass(frozen=True)
class FaultInstance:
    """One fault at one site, and what an alert may rightly blame for it."""

    effect: Effect
    ports: Ints | tuple[()] = ()
    devices: tuple[int, ...] = ()


@dataclass(frozen=True)
class SimulatedFault:
    name: str
    description: str
    kinds: tuple[str, ...]  # it should raise one alert, of one of these; empty if it is harmless
    target: TargetKind
    build: Callable[[FaultSite], FaultInstance]
    link_layer: LinkLayer | None = None  # the only one that it can happen on
    needs_rich: bool = False  # lean readings would not show it
    needs_traffic: bool = False  # its jobs keep running on every rail while it lasts
    duration: float | None = None  # seconds, for what ends by itself


_NOUNS: dict[TargetKind, str] = {
    "link": "a cabled port",
    "nic": "a host's NIC on a rail",
    "uplink": "a leaf's uplink",
    "twin": "a switch port that shares its module",
    "host": "a whole host",
    "leaf": "a whole leaf",
    "switch": "a whole switch",
    "device": "a whole device",
    "manager": "the switch that runs the master subnet manager",
}


def whole_device(target: TargetKind) -> bool:
    return target not in ("link", "nic", "uplink", "twin")


def candidate_ports(
    wiring: Wiring, names: PodNames, target: TargetKind, device: str | None, port: str | None
) -> Ints:
    """Return the targets with the given names. A whole device is given as its first port."""
    ports = _all_candidates(wiring, target)
    where = wiring.pod.fabric
    if device is not None:
        ports = ports[wiring.device[ports] == names.devices.index(device)]
        where = device
    if port is not None:
        if port not in (names.ports[n] for n in wiring.ports_of(names.devices.index(where))):
            raise ValueError(f"{device} has no port {port!r}")
        named = [n for n in ports if names.ports[n] == port and not whole_device(target)]
        ports, where = np.array(named, int), f"{device} {port}"
    if not len(ports):
        raise ValueError(f"this fault needs {_NOUNS[target]}, and {where} offers none")
    return ports


def _all_candidates(wiring: Wiring, target: TargetKind) -> Ints:
    cabled = np.flatnonzero(wiring.cabled)
    first = wiring.first_port[:-1]
    candidates: dict[TargetKind, Ints] = {
        "link": cabled,
        "nic": wiring.nics.ravel(),
        "uplink": wiring.uplinks[wiring.device[wiring.uplinks] <= wiring.leaves[-1]],
        "twin": cabled[np.bincount(wiring.module[cabled])[wiring.module[cabled]] == 2],
        "host": first[wiring.hosts],
        "leaf": first[wiring.leaves],
        "switch": first[wiring.pod.hosts :],
        "device": first,
        "manager": first[[wiring.managers[0]]],
    }
    return candidates[target]
