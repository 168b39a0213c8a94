"""Find the NICs that a job left idle, although it used their rail on its other hosts."""

from collections.abc import Iterator

import numpy as np

from fabricmon.fabric.table import Array
from fabricmon.features.explain.clues import Clue, Weight
from fabricmon.features.explain.scope import Scope
from fabricmon.features.explain.traffic import Traffic

IDLE = 0.02  # of the share that the same NIC has on the other hosts
IN_USE = 0.2  # of an even share of a host's traffic


def relative_loads(scope: Scope, traffic: Traffic) -> Array:
    """Return each NIC's share of its host's traffic, over the median share in its rail.

    It is NaN where the job did not use that rail or that host, or where no traffic is counted.
    """
    ports = [scope.ports[nic] for nic in scope.nics.tolist()]
    hosts = np.unique([port.device for port in ports], return_inverse=True)[1]
    rails = np.unique([port.rail or port.port for port in ports], return_inverse=True)[1]
    counted = ~np.isnan(traffic.nic_bytes)
    totals = np.bincount(hosts, np.fmax(traffic.nic_bytes, 0))
    mean = (totals / np.maximum(np.bincount(hosts, counted), 1))[hosts]
    shares = np.divide(traffic.nic_bytes, mean, out=np.full(len(ports), np.nan), where=mean > 0)
    loads = np.full(len(ports), np.nan)
    for rail in range(rails.max(initial=-1) + 1):
        own = (rails == rail) & ~np.isnan(shares)
        # Where over a quarter of the hosts leave a rail idle, that is how they were set up.
        if own.sum() > 1 and np.quantile(shares[own], 0.25, method="higher") >= IN_USE:
            loads[own] = shares[own] / np.quantile(shares[own], 0.5, method="higher")
    return loads


def idle_nics(scope: Scope, traffic: Traffic) -> Iterator[Clue]:
    if not traffic.busy.any():
        return
    watched = scope.watched(scope.nics, scope.start, scope.end) > 0.5
    for nic in scope.nics[watched & (relative_loads(scope, traffic) < IDLE)].tolist():
        place = scope.place(nic)
        text = f"{place} carried nothing, although the job used its rail on other hosts."
        window = scope.start, scope.end
        yield Clue(scope.catalog.fabric, place, *window, Weight.LOSS, text, frozenset([nic]))
