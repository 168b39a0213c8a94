"""Gives an exporter's readings the far ends that a plan has, where it knows no cabling."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from fabricmon.fabric.directory import Directory
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.plan import Plan
from fabricmon.fabric.plans.spelling import LooseFinder
from fabricmon.model.reading import EXPORTER_RANK, Peer, PortReading, Reading
from fabricmon.util.group_by import group_by


class PresumedCabling:
    """Holds the plan of one fabric, and the ports that its readings have shown so far."""

    def __init__(self, fabric: str, plan: Plan) -> None:
        self._links = [link for link in plan.links if link.b and link.fabric in ("", fabric)]
        self._ports = Directory()
        self._seen: dict[tuple[str, str], int] = {}  # the id of each device's port
        self._cabled: set[int] = set()  # a source names the far end
        self._peers: dict[int, Peer] = {}

    def apply(self, readings: Sequence[Reading]) -> None:
        """Set the `peer` of each port whose link no source has described."""
        known = len(self._seen), len(self._cabled)
        for reading in readings:
            for port in reading.ports:
                if (number := self._seen.get((reading.device, port.name))) is None:
                    number = self._add(reading, port.name, port.aliases)
                if port.peer:
                    self._cabled.add(number)
        if known != (len(self._seen), len(self._cabled)):
            self._match()
        for reading in readings if self._peers else ():
            reading.ports = [self._with_peer(reading.device, port) for port in reading.ports]

    def _with_peer(self, device: str, port: PortReading) -> PortReading:
        if port.peer or not (peer := self._peers.get(self._seen[device, port.name])):
            return port
        return replace(port, peer=peer, info=port.info | {"presumed_peer": "yes"})

    def _add(self, reading: Reading, name: str, aliases: Iterable[str]) -> int:
        device = self._ports.device(reading.device)
        device.kind = reading.kind
        port = self._ports.find_port(reading.device, name) or self._ports.add_port(device, name)
        self._ports.add_aliases(device, port, aliases)
        self._seen[reading.device, name] = port.id
        return port.id

    def _match(self) -> None:
        finder, self._peers = LooseFinder(self._ports), {}
        for link in self._links:
            ends = [self._find(finder, place) for place in (link.a, link.b) if place]
            if self._cabled.isdisjoint(number for number, _ in ends):
                (one, near), (other, far) = ends
                self._peers |= {one: far, other: near}
        self._peers.pop(0, None)

    def _find(self, finder: LooseFinder, place: Place) -> tuple[int, Peer]:
        """Return the id of a planned port, or 0 if no reading has it; and the port as a peer."""
        match = finder.find(place)
        device = match.device.name if match.device else place.device
        kind = match.device.kind if match.device else None
        if len(match.ports) != 1:
            return 0, Peer(device=device, port=place.port or "?", kind=kind)
        return match.ports[0].id, Peer(device=device, port=match.ports[0].name, kind=kind)


class PlannedPeers:
    """Presumes the cabling of each fabric that has a plan."""

    def __init__(self, plan_of: Callable[[str], Plan | None]) -> None:
        self._plan_of = plan_of
        self._fabrics: dict[str, PresumedCabling | None] = {}

    def apply(self, readings: Sequence[Reading]) -> None:
        exported = (reading for reading in readings if reading.rank <= EXPORTER_RANK)
        for fabric, own in group_by(exported, lambda reading: reading.fabric).items():
            if fabric not in self._fabrics:
                plan = self._plan_of(fabric)
                self._fabrics[fabric] = PresumedCabling(fabric, plan) if plan else None
            if cabling := self._fabrics[fabric]:
                cabling.apply(own)
