"""Make the repair list, and find the link that a person has named."""

from dataclasses import dataclass, field

import msgspec
import sqlalchemy as sa
from fastapi import HTTPException

from fabricmon.detect.active import Tracking
from fabricmon.detect.alert import Alert
from fabricmon.fabric.names import Place
from fabricmon.features.oncall.condition import LINK_KINDS, badness
from fabricmon.features.oncall.silence_matcher import find_ports
from fabricmon.fleet.hub.core import Core
from fabricmon.model.errors import InputError
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.confinement import Confinement
from fabricmon.storage.sql import selected
from fabricmon.storage.tables import alerts, retirements
from fabricmon.util.selector import PortSelector, Selector

LOOK_BACK = 7 * 86400.0
MAX_RESOLVED = 5000  # alerts that are read


@dataclass
class BadLink:
    alerts: list[Alert]  # the firing ones first, then the newest
    port_ids: set[int] = field(default_factory=set)  # of all the links in its firing alerts

    @property
    def latest(self) -> Alert:
        return self.alerts[0]

    @property
    def firing(self) -> bool:
        return self.latest.state == "firing"

    @property
    def ends(self) -> set[Place]:
        return {end for alert in self.alerts for end in (alert.culprit, alert.far_end) if end}


def bad_links(
    connection: sa.Connection, fabrics: Selector, now: float, within: Confinement
) -> list[BadLink]:
    """Return every link that has had an alert lately, unless its device has been retired."""
    retired = {
        *map(tuple, connection.execute(sa.select(retirements.c.fabric, retirements.c.device)))
    }
    query = sa.select(alerts.c.body, alerts.c.tracking).where(alerts.c.kind.in_(LINK_KINDS))
    query = query.where(selected(connection, alerts.c.fabric, fabrics))
    query = query.where(within.condition(connection, alerts.c.fabric))
    query = query.order_by(alerts.c.opened_at.desc())
    resolved = query.where(alerts.c.resolved_at >= now - LOOK_BACK).limit(MAX_RESOLVED)
    by_end: dict[tuple[str, Place | None], BadLink] = {}
    links = []
    for each in (query.where(alerts.c.state == "firing"), resolved):
        for body, tracking in connection.execute(each):
            alert = decode_alert(body)
            if alert.superseded_by:
                continue
            ends = [(alert.fabric, end) for end in (alert.culprit, alert.far_end) if end]
            if alert.state != "firing" and any((f, end.device) in retired for f, end in ends):
                continue
            link = next((by_end[end] for end in ends if end in by_end), None)
            if link is None:
                links.append(link := BadLink([]))
            link.alerts.append(alert)
            if alert.state == "firing":
                link.port_ids.update(msgspec.json.decode(tracking, type=Tracking).port_ids)
            by_end.update(dict.fromkeys(ends, link))
    return links


def ranked(links: list[BadLink]) -> list[BadLink]:
    """Return the links with an alert, and those whose alerts come and go, worst first."""

    def order(link: BadLink) -> tuple[object, ...]:
        return link.firing, 0 if link.firing else len(link.alerts), badness(link.latest)

    worth_a_visit = [link for link in links if link.firing or len(link.alerts) > 1]
    return sorted(worth_a_visit, key=order, reverse=True)


@dataclass(frozen=True)
class RepairLink:
    fabric: str
    end: Place
    far_end: Place | None = None

    @property
    def ends(self) -> set[Place]:
        return {self.end, self.far_end or self.end}


def locate(core: Core, name: str | None, place: Place, within: Confinement) -> RepairLink:
    """Find a link in the fabric of that name, or in any. Another hub's is taken as it is named.

    A place with no port stands for the links of a device that share one alert.
    """
    if name and not within.has_fabric(name):
        raise HTTPException(403, "fabric: this token is for other fabrics")
    if name and not (core.active and core.owns(name)):
        return RepairLink(name, place)
    if not core.active:
        raise InputError("fabric: this hub is a standby, so it needs to be told the fabric")
    found, wanted = [], Selector(name)
    for fabric in (each for each in core.engine.fabrics if within.has_fabric(each.name)):
        device = fabric.ports.find_device(place.device) if wanted.allows(fabric.name) else None
        if device and place.port is None:
            found.append(RepairLink(fabric.name, device.place))
        elif device and place.port:
            ports = find_ports(device, PortSelector(place.port))
            found += [
                RepairLink(fabric.name, p.place, p.peer.place if p.peer else None) for p in ports
            ]
    if not found:
        where = f"fabric {name}" if name else "any fabric of this hub"
        raise HTTPException(404, f"{place} is not in {where}")
    if len(names := sorted({link.fabric for link in found})) > 1:
        raise InputError(f"fabric: {place} is in {' and '.join(names)}; say which")
    if len(found) > 1:
        raise InputError(f"port: {place} matches {len(found)} ports; name one")
    return found[0]
