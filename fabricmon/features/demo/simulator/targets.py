"""Which ports and devices a fault can strike."""

import numpy as np

from fabricmon.features.demo.simulator.faults.fault import Target
from fabricmon.features.demo.simulator.identity import Identity
from fabricmon.features.demo.simulator.wiring import Ints, Wiring

_NOUNS: dict[Target, str] = {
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


def whole_device(target: Target) -> bool:
    return target not in ("link", "nic", "uplink", "twin")


def fitting_ports(
    wiring: Wiring, identity: Identity, target: Target, device: str | None, port: str | None
) -> Ints:
    """The targets that have the given names. A whole device is given as its first port."""
    ports = _all_fitting(wiring, target)
    where = wiring.pod.fabric
    if device is not None:
        ports = ports[wiring.device[ports] == identity.devices.index(device)]
        where = device
    if port is not None:
        if port not in (identity.ports[n] for n in wiring.ports_of(identity.devices.index(where))):
            raise ValueError(f"{device} has no port {port!r}")
        named = [n for n in ports if identity.ports[n] == port and not whole_device(target)]
        ports, where = np.array(named, int), f"{device} {port}"
    if not len(ports):
        raise ValueError(f"this fault needs {_NOUNS[target]}, and {where} offers none")
    return ports


def _all_fitting(wiring: Wiring, target: Target) -> Ints:
    cabled = np.flatnonzero(wiring.cabled)
    first = wiring.first_port[:-1]
    fitting: dict[Target, Ints] = {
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
    return fitting[target]
