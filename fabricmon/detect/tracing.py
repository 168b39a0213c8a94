"""Follow who holds whom back, across the switches, to where it starts.

A host never passes traffic on, so a host that holds its link back is a source. A switch that
holds a link back is only passing it on, if one of its own ways out is held back or full.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fabricmon.detect.alert import Evidence
from fabricmon.detect.view import View
from fabricmon.fabric.health.traffic import IN, OUT
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.table import Array

FULL = 0.8  # of the line rate, used or held back
# Many senders share one way out, so each may wait several times longer than it does.
AMPLIFICATION = 4
FROZEN_NEEDS = 0.5  # but only a way out that is mostly shut can stop a sender altogether
NOISE = 0.1  # a shorter share explains no storm
MOSTLY_KNOWN = 0.75

Cells = tuple[Array, Array]
"""The directions and port rows of many holds. See `Hold.cell`."""


@dataclass(frozen=True)
class Pressure:
    """Back-pressure by port. Row `OUT` is about what each sends, `IN` about what it receives."""

    share: Array  # of the time that it is held back
    strong: Array  # enough to raise an alert
    frozen: Array  # nothing moves at all
    load: Array  # traffic, as a share of the line rate


@dataclass(eq=False, slots=True)
class Hold:
    """One direction of a link that is held back. An end is None where the cabling is unknown."""

    waiter: Port | None
    holder: Port | None
    share: float
    strong: bool
    frozen: bool
    load: float
    cell: tuple[int, int] = field(init=False)  # its place in the arrays of a `Pressure`

    def __post_init__(self) -> None:
        self.cell = (OUT, self.waiter.row) if self.waiter else (IN, self.port.row)

    @property
    def by_host(self) -> bool:
        return self.holder is not None and self.holder.device.kind == "host"

    @property
    def port(self) -> Port:
        """The end to name: the holder, if anyone watches it or it is a NIC of a named host."""
        if self.holder and self.holder.device.kind == "host" and not self.holder.device.nameless:
            return self.holder
        ends = [end for end in (self.holder, self.waiter) if end]
        return next((end for end in ends if end.observed), ends[0])


@dataclass(eq=False)
class Root:
    """Where back-pressure starts.

    `host`: a NIC. `full`: a switch port that sends at the line rate. `stuck`: one that
    discards what it should send. `switch`: a switch that nothing holds back. `blind`: something
    that nobody watches.
    """

    type: Literal["host", "full", "stuck", "switch", "blind"]
    hold: Hold
    victims: dict[Port, Port | None] = field(default_factory=dict)  # each with its next hop

    @property
    def source(self) -> Port | None:
        """The port at fault, if it is known: a way out, or else the one that holds back."""
        return self.hold.waiter if self.type in ("full", "stuck") else self.hold.holder

    def path(self) -> list[Evidence]:
        """Return the path from the furthest victim to this root, if it crosses a switch."""
        hosts = [port for port in self.victims if port.device.kind == "host"]
        port = next(reversed(hosts or self.victims), None)
        hops: list[Port] = []
        while port:
            hops += port.ends
            port = self.victims.get(port)
        if len(hops) <= 2:
            return []
        devices = dict.fromkeys(hop.device.name for hop in hops)
        text = "Held back along " + " → ".join(devices)
        return [Evidence(type="path", text=text, path=[hop.place for hop in hops])]


class Trace:
    """The holds of a fabric. They are made on demand, since a busy fabric has one on every link."""

    def __init__(self, view: View, pressure: Pressure, weak: float) -> None:
        """Holds below the share `weak` are noise."""
        self.view, self.pressure = view, pressure
        self.felt = ((pressure.share >= weak) | pressure.strong) & view.up
        self._share, self._load = np.fmax(pressure.share, 0), np.fmax(pressure.load, 0)
        self._holds: dict[tuple[int, int], Hold] = {}
        self._surveys: dict[Device, tuple[list[Hold], bool]] = {}

    def holds(self, mask: Array | bool = True) -> list[Hold]:
        """Return the holds that the mask selects, each of them once."""
        chosen = self._select(mask)
        return [self.hold(port, way) for way in (OUT, IN) for port in self.view.ports(chosen[way])]

    def _select(self, mask: Array | bool) -> Array:
        """Select the cell of each hold in the mask. That is the sender's, if it is known."""
        chosen = self.view.in_scope(self.felt & mask)
        chosen[IN] &= self.view.table.peer == 0
        return chosen

    def hold(self, port: Port, way: int) -> Hold:
        waiter, holder = (port, port.peer) if way == OUT else (port.peer, port)
        cell = (OUT, waiter.row) if waiter else (IN, port.row)
        if cell not in self._holds:
            pressure = self.pressure
            share, load = self._share.item(cell), self._load.item(cell)
            strong, frozen = pressure.strong.item(cell), pressure.frozen.item(cell)
            self._holds[cell] = Hold(waiter, holder, share, strong, frozen, load)
        return self._holds[cell]

    def roots(self) -> list[Root]:
        """Follow each strong hold to where it starts. A circle has no root."""
        seen = self._select(self.pressure.strong)
        if not seen.any():
            return []
        causes, roots = self._causes(), []
        # A hold that another strong one explains leads to the same root. In a storm, most do.
        queue = deque(self.holds(seen & ~seen[OUT, causes]))
        while queue:
            hold = queue.popleft()
            if root := self._ends_at(hold):
                roots.append(root)
            elif cause := self.view.fabric.ports.by_row[causes[hold.cell]]:
                if not seen[OUT, cause.row]:
                    seen[OUT, cause.row] = True
                    queue.append(self.hold(cause, OUT))
            else:
                assert hold.holder
                roots += self._root_in(hold.holder.device, hold, seen)
        return roots

    def _ends_at(self, hold: Hold) -> Root | None:
        """Return the root, if the hold cannot have been passed on by a known switch."""
        if hold.holder is None:
            return Root("blind", hold)
        return Root("host", hold) if hold.by_host else None

    def _passed_on(self) -> Array:
        """Select the holds that a switch may only have passed on."""
        passed_on: Array = self.felt & ~self.view.to_host
        passed_on[OUT] &= self.view.table.peer > 0
        passed_on[IN] &= self.view.table.peer == 0
        return passed_on

    def _causes(self) -> Array:
        """Return for each hold the row of its switch's worst way out that explains it, or 0."""
        view, switch = self.view, self.view.device_row
        outs = _rows_by_device(view)
        outs = outs[self.felt[OUT, outs]]
        outs = outs[np.lexsort([*(-key for key in reversed(self._rank(outs))), switch[outs]])]
        ways, rows = np.nonzero(self._passed_on())
        holders = np.where(ways == OUT, view.table.peer[rows], rows)
        counts = np.bincount(switch[outs], minlength=view.size)
        end = counts.cumsum()[switch[holders]]
        at = end - counts[switch[holders]]
        causes = np.zeros(self.felt.shape, np.intp)
        # Each round tries the next way out, for all the holds that are still unexplained.
        left = np.flatnonzero(at < end)
        while left.size:
            out, cells = outs[at[left]], (ways[left], rows[left])
            found = (out != holders[left]) & self._explains(out, cells)
            causes[cells] = out * found
            at[left] += 1
            left = left[~found & (at[left] < end[left])]
        return causes

    def _rank(self, outs: Array) -> list[Array]:
        """Return the figures by which ways out are compared, the one that counts most first."""
        return [self._share[OUT, outs]]

    def _explains(self, outs: Array, holds: Cells) -> Array:
        """Return whether each way out is bad enough to explain its hold."""
        share, frozen = self._share[OUT, outs].astype(float), self.pressure.frozen[holds]
        needed = np.where(frozen, FROZEN_NEEDS, self._share[holds] / AMPLIFICATION)
        full = ~frozen & (share + self._load[OUT, outs] >= FULL)
        explains: Array = (share >= needed) | full
        return explains

    def _root_in(self, switch: Device, hold: Hold, seen: Array) -> list[Root]:
        if switch not in self._surveys:
            self._surveys[switch] = self._survey(switch)
        full, known = self._surveys[switch]
        if full and not hold.frozen:
            new = [each for each in full if not seen[each.cell]]
            seen[OUT, [each.cell[1] for each in new]] = True
            return [Root("full", each) for each in new]
        return [Root("switch" if known else "blind", hold)]

    def _survey(self, switch: Device) -> tuple[list[Hold], bool]:
        """Return the switch's full ways out, and whether its other ports' holds would be seen."""
        ports = [port for port in switch.ports if self.view.up[port.row]]
        rows = [port.row for port in ports]
        full = self._full_ways_out(ports)
        known = (~np.isnan(self.pressure.share[OUT, rows])).sum() >= MOSTLY_KNOWN * len(rows)
        watched = any(self.view.fresh[rows])
        return [self.hold(port, OUT) for port in full], bool(known and watched)

    def _full_ways_out(self, ports: list[Port]) -> list[Port]:
        return [port for port in ports if self.pressure.load[OUT, port.row] >= FULL]

    def find_victims(self, seeds: list[tuple[Root, Hold]]) -> None:
        """Spread from each hold against the traffic. A victim goes to the nearest root."""
        queue: deque[tuple[Root, list[Port], Port | None]]
        queue = deque((root, [hold.waiter], None) for root, hold in seeds if hold.waiter)
        reached: set[Device] = set()
        while queue:
            root, waiters, next_hop = queue.popleft()
            for port in waiters:
                root.victims.setdefault(port, next_hop)
                if port.device.kind != "host" and port.device not in reached:
                    reached.add(port.device)
                    queue.append((root, self._waiting_for(port.device), port))

    def _waiting_for(self, switch: Device) -> list[Port]:
        """Return the ports that the switch holds back, the worst first."""
        rows = np.array([port.row for port in switch.ports])
        waiters = self.view.table.peer[rows[self.felt[IN, rows]]]
        worst_first = np.argsort(-self._share[OUT, waiters], kind="stable")
        return self.view.fabric.ports.at(waiters[worst_first].tolist())


def _rows_by_device(view: View) -> Array:
    """Return the rows of all ports, in the order in which their devices list them."""
    fabric = view.fabric
    rows = (port.row for device in fabric.ports.devices for port in device.ports)
    version = fabric.layout, view.size
    return fabric.cached("rows by device", version, lambda: np.fromiter(rows, np.intp))
