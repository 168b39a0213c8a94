"""Record what a hub has sent but not yet committed, and take such a record up in another process.

Its alerts then go on under their ids, and are followed to their end. After a restart, the record is
the latest word on all that it holds. It is *late* if another hub has been active since. That hub's
word then stands, and the record adds only what that hub could not know.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa
from msgspec import Struct

from fabricmon.detect.active import Update, port_ids_of, renumbered
from fabricmon.detect.alert import Alert
from fabricmon.fabric.names import Place
from fabricmon.fabric.state import Fabric
from fabricmon.features.notify import digest
from fabricmon.features.notify.incidents import Incident, digest_of
from fabricmon.features.notify.manager import NotificationManager
from fabricmon.features.notify.notification import ENDINGS, Notification
from fabricmon.features.notify.outbox import Delivery
from fabricmon.features.notify.pipeline import is_more_severe
from fabricmon.storage.alerts import LoggedChange, decode_alert
from fabricmon.storage.sql import in_batches
from fabricmon.storage.tables import alerts, outbox


class OutageRecord(Struct, kw_only=True):
    """The uncommitted alerts and notifications of one fabric.

    It is stored, so a new field needs a default, here and in the types that it holds.
    """

    v: int = 1
    writer: str
    number: int  # a writer's later record replaces its earlier ones
    fabric: str
    saved_at: float
    due_until: float  # an uncommitted notification that was made after this has not been sent
    alerts: list[Update] = []
    changes: list[LoggedChange] = []
    # A port that was first seen in the outage gets another id in the next process.
    ports: dict[int, Place] = {}
    incidents: list[Incident] = []
    dropped_incidents: list[Incident] = []
    deliveries: list[Delivery] = []

    def may_have_sent(self, delivery: Delivery) -> bool:
        return delivery.stored or delivery.notification.time <= self.due_until


def capture(
    manager: NotificationManager, writer: str, number: int, now: float
) -> Iterable[OutageRecord]:
    """Return a record for each fabric that has uncommitted changes. They share live objects."""
    engine, buffer = manager.core.engine, manager.core.history.alerts
    due_until = manager.overdue(now) if manager.settings.wait_for_database else 0.0
    records: dict[str, OutageRecord] = {}

    def of(fabric: str) -> OutageRecord:
        if fabric not in records:
            records[fabric] = OutageRecord(
                writer=writer, number=number, fabric=fabric, saved_at=now, due_until=due_until
            )
        return records[fabric]

    changes = defaultdict(list)
    for logged in buffer.uncommitted_changes():
        changes[logged.alert_id].append(logged)
    for update in buffer.uncommitted():
        record = of(update.alert.fabric)
        record.alerts.append(update)
        record.changes += changes[update.alert.id]
        by_id = engine.watched[record.fabric].fabric.ports.by_id
        record.ports |= {n: by_id[n].place for n in port_ids_of(update.tracking) if n in by_id}
    for incident, is_open in manager.pipeline.incidents.uncommitted():
        record = of(incident.fabric)
        (record.incidents if is_open else record.dropped_incidents).append(incident)
    for delivery in manager.outbox.uncommitted():
        of(delivery.notification.fabric).deliveries.append(delivery)
    return records.values()


@dataclass(frozen=True)
class PendingRecord:
    """A record, and what the database already has of it."""

    record: OutageRecord
    stored_alerts: dict[str, Alert]
    stored_notifications: set[str]

    @classmethod
    def read(cls, connection: sa.Connection, record: OutageRecord) -> "PendingRecord":
        ids = {each.alert.id for each in record.alerts} | {t.subject for t in record.incidents}
        bodies = in_batches(connection, alerts.c.body, alerts.c.id, ids)
        notifications = {delivery.notification.id for delivery in record.deliveries}
        return cls(
            record,
            {alert.id: alert for alert in map(decode_alert, bodies)},
            set(in_batches(connection, outbox.c.id, outbox.c.id, notifications)),
        )


def recover(manager: NotificationManager, pending: PendingRecord, now: float, late: bool) -> None:
    """Put a record into a hub's memory. Its next commit then stores it."""
    record, buffer = pending.record, manager.core.history.alerts
    known = pending.stored_alerts | {u.alert.id: u.alert for u in buffer.uncommitted()}
    if late:
        _keep_only_what_was_sent(record)
        record.alerts = [each for each in record.alerts if each.alert.id not in known]
    _take_alerts(manager, record, known, late, now)
    for incident in [] if late else record.dropped_incidents:
        if own := manager.pipeline.incidents.get(incident.receiver, incident.subject):
            manager.pipeline.incidents.drop(own)
    for incident in record.incidents:
        _take_incident(manager, incident, late, now)
        if late and (alert := known.get(incident.subject)) and alert.state == "resolved":
            manager.close_later(alert)
    for delivery in sorted(record.deliveries, key=lambda delivery: delivery.sequence):
        notification = delivery.notification
        # This hub ends its own alerts, so a former hub's ending is only put on record.
        overruled = late and notification.alert_id in known and notification.event in ENDINGS
        if not (overruled and delivery.state == "pending"):
            stored = notification.id in pending.stored_notifications
            manager.recover(delivery, stored, repeat=not overruled)
        if overruled and delivery.state == "sent" and notification.event == "resolved":
            _reopen(manager, notification)


def _reopen(manager: NotificationManager, ending: Notification) -> None:
    """Tell of a fault anew if the former hub resolved it, but this hub finds it again."""
    incidents, key = manager.pipeline.incidents, ending.alert_id or ""
    active = manager.core.engine.watched[ending.fabric].tracker.active.get(key)
    found = active and not active.alert.stale and active.tracking.quiet_since is None
    if active and found and (incident := incidents.get(ending.receiver, key)):
        incidents.drop(incident)
        manager.oncall.add_updates([Update(active.alert, active.tracking, None)])


def _take_alerts(
    manager: NotificationManager,
    record: OutageRecord,
    known: dict[str, Alert],
    late: bool,
    now: float,
) -> None:
    engine, buffer = manager.core.engine, manager.core.history.alerts
    watched = engine.watch(record.fabric)
    taken = {update.alert.id for update in record.alerts}
    buffer.add_changes(
        each
        for each in record.changes
        if each.alert_id in taken
        and not (each.alert_id in known and each.change in known[each.alert_id].timeline)
    )
    updates = []
    for update in sorted(record.alerts, key=lambda each: each.alert.opened_at):
        alert, firing = update.alert, update.alert.state == "firing"
        new_ids = {
            number: _port_id(watched.fabric, record.ports.get(number), add=firing)
            for number in port_ids_of(update.tracking)
        }
        tracking = renumbered(update.tracking, new_ids)
        updates += engine.adopt(alert, tracking, now, late)
    buffer.add(updates)
    manager.oncall.add_updates(updates)


def _take_incident(
    manager: NotificationManager, incident: Incident, late: bool, now: float
) -> None:
    pipeline = manager.pipeline
    own = pipeline.incidents.get(incident.receiver, incident.subject)
    if not late or not own or own.notified_at is None:
        pipeline.incidents.save(incident)
    elif incident.subject == digest_of(incident.fabric) and incident.key != own.key:
        digest.close(pipeline, incident, now)
        pipeline.incidents.save(own)
    elif is_more_severe(incident.labels.severity, own.labels.severity):
        pipeline.incidents.save(incident)  # the escalation opened an incident, which must end


def _keep_only_what_was_sent(record: OutageRecord) -> None:
    """Remove the alerts that nobody has heard of. The hub that took over has judged for itself."""
    if not any(map(record.may_have_sent, record.deliveries)):
        record.incidents = []
    sent_to = {d: (d.notification.receiver, d.notification.key) for d in record.deliveries}
    unsent = {
        sent_to[each]
        for each in record.deliveries
        if each.notification.event in ("opened", "closed") and not record.may_have_sent(each)
    }
    record.deliveries = [each for each in record.deliveries if sent_to[each] not in unsent]
    record.incidents = [i for i in record.incidents if (i.receiver, i.key) not in unsent]
    notified = {each.notification.alert_id for each in record.deliveries}
    notified.update(each.subject for each in record.incidents)
    record.alerts = [each for each in record.alerts if each.alert.id in notified]


def _port_id(fabric: Fabric, place: Place | None, add: bool) -> int:
    """Return the id that a port has here, or 0. With `add`, an unknown port is added by name.

    It then waits for its first reading, as one does that only a neighbour has named.
    """
    if place is None:  # it had left the fabric
        return 0
    ports, name = fabric.ports, place.port or ""
    port = ports.find_port(place.device, name)
    if add and not port:
        port = ports.add_port(ports.device(place.device), name)
        fabric.layout += 1
    return port.id if port else 0
