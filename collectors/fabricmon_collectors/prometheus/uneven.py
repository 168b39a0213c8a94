"""Finds the steps in which a NIC sent less than its host's others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from fabricmon_collectors.prometheus.naming import Place
from fabricmon_collectors.prometheus.ports import PortRows
from fabricmon_collectors.prometheus.series import Floats

UNEVEN, IDLE = 0.9, 0.01  # of what the host's other NICs send
BUSY = 0.02  # of the line rate, which those others must reach
LEAST_NICS = LEAST_HOSTS = 3


def find_slow_nics(
    devices: Iterable[list[PortRows]], edges: Floats
) -> Iterator[tuple[Place, Floats]]:
    """Yield each slow NIC with the starts of its steps.

    A NIC that is as slow on every host, such as one for storage, has another job.
    """
    shares: dict[str, list[tuple[Place, Floats]]] = defaultdict(list)
    for ports in devices:
        if len(ports) >= LEAST_NICS and ports[0].place.kind == "host":
            rates = np.array([_sent(port, edges) for port in ports])
            usual = np.sort(rates, axis=0)[len(ports) // 2]
            busy = 8 * usual > BUSY * max(port.memory.speed_bps for port in ports)
            for port, own in zip(ports, rates, strict=True):
                share = np.divide(own, usual, out=np.full(len(own), np.nan), where=busy)
                shares[port.place.port].append((port.place, share))
    for namesakes in shares.values():
        table = np.array([share for _, share in namesakes])
        seen = table[~np.isnan(table)]
        usual_share = min(np.median(seen), 1) if len(namesakes) >= LEAST_HOSTS and len(seen) else 1
        slow = (table < UNEVEN * usual_share) & (table > IDLE)
        for row in np.flatnonzero(slow.any(1)):
            yield namesakes[row][0], edges[:-1][slow[row]]


def _sent(port: PortRows, edges: Floats) -> Floats:
    """Return the bytes that a port has sent a second, in each step."""
    if (sent := port.column("tx_bytes")) is None:
        return np.zeros(len(edges) - 1)
    return np.nan_to_num(np.diff(np.interp(edges, port.table.times, sent)) / np.diff(edges))
