"""Follow who holds whom back, across the switches, to where it starts.

A host never passes traffic on, so a host that holds its link back is a source. A switch that
holds a link back is only passing it on, if one of its own ways out is held back or full.
"""

from collections import deque
from dataclasses import dataclass, field
from itertools import compress
from operator import attrgetter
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
        self._felt = ((pressure.share >= weak) | pressure.strong) & view.up
        self._share, self._load = np.fmax(pressure.share, 0), np.fmax(pressure.load, 0)
        self._holds: dict[tuple[int, int], Hold] = {}
        self._ways: dict[tuple[Device, int], list[Hold]] = {}
        self._surveys: dict[Device, tuple[list[Hold], bool]] = {}

    def holds(self, mask: Array | bool = True) -> list[Hold]:
        """Return the holds that the mask selects, each of them once."""
        chosen, view = self._felt & mask, self.view
        return [
            *(self.hold(port, OUT) for port in view.ports(chosen[OUT])),
            *(self.hold(port, IN) for port in view.ports(chosen[IN] & (view.table.peer == 0))),
        ]

    def ways(self, device: Device, way: int) -> list[Hold]:
        """Return the holds on a device's ways out or in, the worst first."""
        if (device, way) not in self._ways:
            felt = self._felt[way, [port.row for port in device.ports]].tolist()
            holds = [self.hold(port, way) for port in compress(device.ports, felt)]
            self._ways[device, way] = sorted(holds, key=attrgetter("share"), reverse=True)
        return self._ways[device, way]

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
        queue = deque(self.holds(self.pressure.strong))
        seen, roots = set(queue), []
        while queue:
            hold = queue.popleft()
            if root := self._ends_at(hold):
                roots.append(root)
                continue
            assert hold.holder
            if cause := self._cause(hold, hold.holder):
                if cause not in seen:
                    seen.add(cause)
                    queue.append(cause)
            else:
                roots += self._root_in(hold.holder.device, hold, seen)
        return roots

    def _ends_at(self, hold: Hold) -> Root | None:
        """Return the root, if the hold cannot have been passed on by a known switch."""
        if hold.holder is None:
            return Root("blind", hold)
        return Root("host", hold) if hold.by_host else None

    def _cause(self, hold: Hold, holder: Port) -> Hold | None:
        """Return the switch's worst way out, if that is bad enough to explain this hold."""
        needed = FROZEN_NEEDS if hold.frozen else hold.share / AMPLIFICATION
        for out in self.ways(holder.device, OUT):
            full = not hold.frozen and out.share + out.load >= FULL
            if out.waiter is not holder and (out.share >= needed or full):
                return out
        return None

    def _root_in(self, switch: Device, hold: Hold, seen: set[Hold]) -> list[Root]:
        if switch not in self._surveys:
            self._surveys[switch] = self._survey(switch)
        full, known = self._surveys[switch]
        if full and not hold.frozen:
            new = [each for each in full if each not in seen]
            seen.update(new)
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
        queue: deque[tuple[Root, Hold, Port | None]] = deque((r, hold, None) for r, hold in seeds)
        reached: set[Device] = set()
        while queue:
            root, hold, next_hop = queue.popleft()
            if (port := hold.waiter) is None:
                continue
            root.victims.setdefault(port, next_hop)
            if port.device.kind != "host" and port.device not in reached:
                reached.add(port.device)
                queue.extend((root, each, port) for each in self.ways(port.device, IN))
