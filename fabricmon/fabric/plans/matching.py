"""Compare a plan with a fabric, and sort its links into right, wrong, missing and unclear."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fabricmon.fabric import words
from fabricmon.fabric.intent import Cabling, Located, Miswired, PlannedLink
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.spelling import LooseFinder, PortMatch
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.util.selector import DeviceSelector


def match_plan(
    fabric: Fabric, finder: LooseFinder, links: list[PlannedLink], ignore: Sequence[str] = ()
) -> Cabling:
    wanted_out, is_retired = DeviceSelector(ignore), finder.one_of(fabric.retired)
    ignored = cache(lambda name: wanted_out.matches(name) or is_retired(name))
    matcher = _Matcher(fabric, finder)
    for link in links:
        left_out = ignored(link.a.device) or (link.b and ignored(link.b.device))
        if link.fabric in ("", fabric.name) and not left_out:
            matcher.add(link)
    cabling, is_cable = matcher.cabling, fabric.table.is_cable
    for port in fabric.ports:
        far = port.peer
        if not far or port in matcher.claimed or far in matcher.claimed:
            continue
        # A plan may cover a part of the fabric. A host alone does not bring a switch into it.
        in_scope = any(e.device in matcher.devices and e.device.kind != "host" for e in port.ends)
        wanted = all(is_cable[end.row] and not ignored(end.device.name) for end in port.ends)
        if in_scope and wanted and words.near_end(port) is port:
            cabling.unplanned.append(port)
    return cabling


def mark_planned(fabric: Fabric, cabling: Cabling | None) -> None:
    """Tell the rules which links should be up, and at what speed."""
    table = fabric.table
    table.planned[:], table.planned_speed_bps[:] = False, np.nan
    if cabling is None:
        return
    located = [
        (port, each.link) for each in cabling.matched + cabling.unlinked for port in each.ports
    ]
    located += [(each.port, each.link) for each in cabling.miswired]
    rows = [port.row for port, _ in located]
    table.planned[rows] = True
    table.planned_speed_bps[rows] = [link.speed_bps or np.nan for _, link in located]
    for ends in (each.ports for each in cabling.unlinked if len(each.ports) == 2):
        # Two dark ports are one missing link, whose far end only the plan can tell.
        if ends[0].peer is not ends[1] and all(_never_up(fabric, end) for end in ends):
            fabric.connect(*ends)
    for each in cabling.miswired:
        # Its cable is known to be elsewhere, which is one fault and not a lost link as well.
        if (vacated := each.wanted_port) and not vacated.peer and vacated.state == "down":
            table.seen_up[vacated.row] = False


def _never_up(fabric: Fabric, port: Port) -> bool:
    return port.state in ("down", "admin_down") and not fabric.table.seen_up[port.row]


class _Matcher:
    def __init__(self, fabric: Fabric, finder: LooseFinder) -> None:
        self._fabric = fabric
        self.cabling = Cabling()
        self.claimed: dict[Port, PlannedLink] = {}
        self.devices: set[Device | None] = set()
        self._finder = finder

    def add(self, link: PlannedLink) -> None:
        ends = [(place, self._finder.find(place)) for place in (link.a, link.b) if place]
        ends.sort(key=lambda end: not (end[1].device and end[1].device.kind == "host"))
        ports = tuple(port for _, match in ends for port in match.ports)
        earlier = [self.claimed.get(port) for port in ports]
        if len(ports) == 2 and earlier[0] and earlier[0] is earlier[1]:
            return  # the same cable, spelt another way
        self.cabling.size += 1
        self.devices.update(match.device for _, match in ends)
        reason = self._ambiguity(ends)
        for port in ports:
            self.claimed.setdefault(port, link)
        if reason := reason or self._classify(link, ends, ports):
            self.cabling.unclear.append((link, reason))

    def _ambiguity(self, ends: list[tuple[Place, PortMatch]]) -> str | None:
        for place, match in ends:
            if len(match.ports) > 1:
                return f"{place} could be {' or '.join(port.name for port in match.ports)}"
            if match.ports and (other := self.claimed.get(match.ports[0])):
                return (
                    f"{place} is {match.ports[0]}, which already has a cable on line {other.line}"
                )
        return None

    def _classify(
        self, link: PlannedLink, ends: list[tuple[Place, PortMatch]], ports: tuple[Port, ...]
    ) -> str | None:
        """Add the link to its list in `cabling`, or return why it cannot be judged."""
        cabled = next((port for port in ports if port.peer and not self._presumed(port)), None)
        if cabled is None or cabled.peer is None:
            # A full listing of a switch leaves out the ports that have no link.
            switches = [m.device for _, m in ends if m.absent and m.device and m.device.observed]
            if ports or any(device.kind != "host" for device in switches):
                self.cabling.unlinked.append(Located(link, ports))
                return None
            return _why_unknown(*max(ends, key=lambda end: bool(end[1].device)))
        if link.b is None or cabled.peer in ports:
            self.cabling.matched.append(Located(link, ports))
            return None
        place, match = next(end for end in ends if cabled not in end[1].ports)
        if not match.ports and not match.absent and self._may_be(cabled.peer, match):
            return f"{cabled} leads to {cabled.peer}; {_why_unknown(place, match)}"
        wanted = match.ports[0] if match.ports else None
        self.cabling.miswired.append(
            Miswired(cabled, wanted.place if wanted else place, wanted, link)
        )
        return None

    def _presumed(self, port: Port) -> bool:
        """Return whether only a plan has joined its ends; see `mark_planned`."""
        return all(_never_up(self._fabric, end) for end in port.ends)

    def _may_be(self, actual: Port, planned: PortMatch) -> bool:
        """Return whether the far end may be the planned one under another name."""
        if planned.device:
            return planned.device is actual.device
        # An adapter that nobody has named goes by its GUID, and a silent neighbour by its MAC.
        name = actual.device.name
        return " 0x" in name or name.count(":") == 5


def _why_unknown(place: Place, match: PortMatch) -> str:
    if match.device is None:
        return f"no device is known as {place.device}"
    return f"no port of {match.device.name} is known as {place.port}"
