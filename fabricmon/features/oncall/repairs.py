"""The repair list: links with an alert, and those whose alerts come and go, worst first."""

from dataclasses import dataclass, field

import msgspec
import sqlalchemy as sa

from fabricmon.detect.active import Tracking
from fabricmon.detect.alert import Alert
from fabricmon.fabric.names import Place
from fabricmon.features.oncall.condition import LINK_KINDS, badness
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.database import selected
from fabricmon.storage.tables.alerts import alerts
from fabricmon.util.selector import Selector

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


def bad_links(connection: sa.Connection, fabrics: Selector, now: float) -> list[BadLink]:
    """Every link that has had an alert lately."""
    query = sa.select(alerts.c.body, alerts.c.tracking).where(alerts.c.kind.in_(LINK_KINDS))
    query = query.where(selected(connection, alerts.c.fabric, fabrics))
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
            link = next((by_end[end] for end in ends if end in by_end), None)
            if link is None:
                links.append(link := BadLink([]))
            link.alerts.append(alert)
            if alert.state == "firing":
                link.port_ids.update(msgspec.json.decode(tracking, type=Tracking).port_ids)
            by_end.update(dict.fromkeys(ends, link))
    return links


def ranked(links: list[BadLink]) -> list[BadLink]:
    def order(link: BadLink) -> tuple[object, ...]:
        return link.firing, 0 if link.firing else len(link.alerts), badness(link.latest)

    worth_a_visit = [link for link in links if link.firing or len(link.alerts) > 1]
    return sorted(worth_a_visit, key=order, reverse=True)
