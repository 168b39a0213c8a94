"""Find the link that a person has named."""

from collections.abc import Iterable
from dataclasses import dataclass

from fabricmon.fabric.names import Place
from fabricmon.fabric.state import Fabric
from fabricmon.features.oncall.cover import find_ports
from fabricmon.features.oncall.errors import NotFoundError
from fabricmon.model.errors import InputError
from fabricmon.util.selector import PortSelector, Selector


@dataclass(frozen=True)
class Link:
    fabric: str
    end: Place
    far_end: Place | None = None

    @property
    def ends(self) -> set[Place]:
        return {self.end, self.far_end or self.end}


def locate(fabrics: Iterable[Fabric], name: str | None, place: Place) -> Link:
    """With no port, it stands for the links of a device that share one alert."""
    found, wanted = [], Selector(name)
    for fabric in fabrics:
        device = fabric.ports.find_device(place.device) if wanted.allows(fabric.name) else None
        if device and place.port is None:
            found.append(Link(fabric.name, device.place))
        elif device and place.port:
            ports = find_ports(device, PortSelector(place.port))
            found += [Link(fabric.name, p.place, p.peer.place if p.peer else None) for p in ports]
    if not found:
        where = f"fabric {name}" if name else "any fabric of this hub"
        raise NotFoundError(f"{place} is not in {where}")
    if len(names := sorted({link.fabric for link in found})) > 1:
        raise InputError(f"fabric: {place} is in {' and '.join(names)}; say which")
    if len(found) > 1:
        raise InputError(f"port: {place} matches {len(found)} ports; name one")
    return found[0]
