"""Guess which NIC holds the others back, where nobody counts what it withholds.

An InfiniBand NIC has no counter for the credit that it refuses, so without the switches only its
victims are in sight. But the source stands out among them: it works on their rail, and in step
with them, yet it does not wait.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from fabricmon.detect import backpressure
from fabricmon.detect.backpressure import STILL
from fabricmon.detect.tracing import Hold, Pressure, Trace
from fabricmon.detect.view import View
from fabricmon.fabric.count.windows import MINUTES_KEPT
from fabricmon.fabric.health.traffic import IN, OUT
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import Array

CALM = 0.1  # of the share that the victims wait
IN_STEP = 1.3  # the hosts of one job carry the same traffic, to within this factor


@dataclass
class Suspect:
    """One host's NICs that would explain the waiting on their rails."""

    nics: list[Port] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)


def suspects(view: View, trace: Trace, blind: list[Hold]) -> list[Suspect]:
    waiters: dict[int, list[Port]] = defaultdict(list)
    # Routine waiting says nothing about who has stopped altogether.
    waiting = trace.pressure.frozen if blind[0].frozen else True
    for hold in trace.holds(view.table.on_host & waiting):
        if hold.waiter and hold.waiter in view.rails.cells:
            waiters[view.rails.cells[hold.waiter][1]].append(hold.waiter)
    by_rail: dict[int | None, list[Hold]] = defaultdict(list)
    for hold in blind:
        cell = view.rails.cells.get(hold.waiter) if hold.waiter else None
        by_rail[cell[1] if cell else None].append(hold)
    by_host: dict[Device, Suspect] = defaultdict(Suspect)
    for rail, holds in by_rail.items():
        nic = None if rail is None else _on_rail(view, trace.pressure, rail, waiters[rail])
        if nic:
            by_host[nic.device].nics.append(nic)
            by_host[nic.device].holds += holds
    return list(by_host.values())


def _on_rail(view: View, pressure: Pressure, rail: int, waiters: list[Port]) -> Port | None:
    if len(waiters) < 2:
        return None
    waiting, rows = [port.row for port in waiters], view.rails.grid[:, rail]
    calm = pressure.share[OUT, rows] < CALM * np.median(pressure.share[OUT, waiting])
    if pressure.frozen[OUT, waiting].all():
        calm = ~pressure.strong[OUT, rows] & (pressure.share[OUT, rows] >= 0)
    rows = rows[calm & np.isnan(pressure.share[IN, rows]) & view.up[rows]]
    past = view.once(backpressure.load, MINUTES_KEPT)[IN]
    now, theirs = pressure.load[IN, rows], np.median(pressure.load[IN, waiting])
    worked = (past[rows] >= STILL) | (pressure.load[:, rows] > 0).any(0)
    # Each test is stricter than the last. The first that leaves exactly one NIC decides.
    for clue in (
        worked,
        worked & (now <= IN_STEP * theirs),
        worked & (now <= IN_STEP * theirs) & _alike(past[rows], np.median(past[waiting])),
    ):
        if clue.sum() == 1:
            [suspect] = view.fabric.ports.at(rows[clue])
            return None if _on_another_leaf(suspect, waiters) else suspect
    return None


def _alike(loads: Array, other: float) -> Array:
    return (loads <= IN_STEP * other) & (IN_STEP * loads >= other)


def _on_another_leaf(suspect: Port, waiters: list[Port]) -> bool:
    """Return whether the NICs that wait are all on one other leaf, which is the likelier cause."""
    leaves = {port.peer.device if port.peer else None for port in waiters}
    return len(leaves) == 1 and suspect.peer is not None and suspect.peer.device not in leaves
