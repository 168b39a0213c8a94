"""Take up an outage record, so that its alerts go on under their ids and are followed to their end.

After a restart the record is the latest word on all that it holds. It is *late* if another hub has
been active since. That hub's word then stands, and the record adds only what it could not know.
"""

from dataclasses import dataclass

import sqlalchemy as sa

from fabricmon.detect.active import Update
from fabricmon.detect.alert import Alert
from fabricmon.detect.engine import Engine
from fabricmon.detect.port_ids import port_ids_of, renumbered
from fabricmon.fabric.names import Place
from fabricmon.fabric.state import Fabric
from fabricmon.features.notify import digest
from fabricmon.features.notify.desk import Desk
from fabricmon.features.notify.dispatch import above
from fabricmon.features.notify.notice import ENDINGS, Notice
from fabricmon.features.notify.outage_record import OutageRecord
from fabricmon.features.notify.threads import Thread, digest_of
from fabricmon.storage.alerts import AlertBuffer, decode_alert
from fabricmon.storage.sql import in_batches
from fabricmon.storage.tables.alerts import alerts
from fabricmon.storage.tables.oncall import outbox


@dataclass(frozen=True)
class Found:
    """A record, and what the database already has of it."""

    record: OutageRecord
    stored_alerts: dict[str, Alert]
    stored_notices: set[str]

    @classmethod
    def read(cls, connection: sa.Connection, record: OutageRecord) -> "Found":
        ids = {each.alert.id for each in record.alerts} | {t.subject for t in record.threads}
        bodies = in_batches(connection, alerts.c.body, alerts.c.id, ids)
        notices = {entry.notice.id for entry in record.entries}
        return cls(
            record,
            {alert.id: alert for alert in map(decode_alert, bodies)},
            set(in_batches(connection, outbox.c.id, outbox.c.id, notices)),
        )


class Recovery:
    """Puts outage records into a hub's memory. Its next commit then stores them."""

    def __init__(self, engine: Engine, ledger: AlertBuffer, desk: Desk) -> None:
        self._engine, self._ledger, self._desk = engine, ledger, desk

    def take_up(self, found: Found, now: float, late: bool) -> None:
        record, desk = found.record, self._desk
        known = found.stored_alerts | {u.alert.id: u.alert for u in self._ledger.uncommitted()}
        if late:
            _keep_only_what_was_sent(record)
            record.alerts = [each for each in record.alerts if each.alert.id not in known]
        self._take_alerts(record, known, late, now)
        for thread in [] if late else record.dropped_threads:
            if own := desk.dispatcher.threads.get(thread.receiver, thread.subject):
                desk.dispatcher.threads.drop(own)
        for thread in record.threads:
            self._take_thread(thread, late, now)
            if late and (alert := known.get(thread.subject)) and alert.state == "resolved":
                desk.reconsider(alert)
        for entry in sorted(record.entries, key=lambda entry: entry.sequence):
            # This hub ends its own alerts, so a former hub's ending is only put on record.
            overruled = late and entry.notice.alert_id in known and entry.notice.event in ENDINGS
            if not (overruled and entry.state == "pending"):
                desk.recover(entry, entry.notice.id in found.stored_notices, stands=not overruled)
            if overruled and entry.state == "sent" and entry.notice.event == "resolved":
                self._reopen(entry.notice)

    def _reopen(self, ending: Notice) -> None:
        """Tell of a fault anew if the former hub resolved it, but this hub finds it again."""
        threads, key = self._desk.dispatcher.threads, ending.alert_id or ""
        active = self._engine.watched[ending.fabric].tracker.active.get(key)
        found = active and not active.alert.stale and active.tracking.quiet_since is None
        if active and found and (thread := threads.get(ending.receiver, key)):
            threads.drop(thread)
            self._desk.take([Update(active.alert, active.tracking, None)])

    def _take_alerts(
        self, record: OutageRecord, known: dict[str, Alert], late: bool, now: float
    ) -> None:
        watched = self._engine.watch(record.fabric)
        taken = {update.alert.id for update in record.alerts}
        self._ledger.add_changes(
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
            if alert.kind == "link_flap":  # the drops behind it may have died with the process
                limits = getattr(self._engine.settings.rules, alert.kind)
                hold = min(limits.critical_hold, limits.warning_window)
                tracking.clear_after = max(0.0, alert.updated_at + hold - now)
            updates.append(watched.tracker.adopt(Update(alert, tracking, None), now, late))
        self._ledger.add(updates)
        self._desk.take(updates)

    def _take_thread(self, thread: Thread, late: bool, now: float) -> None:
        dispatcher = self._desk.dispatcher
        own = dispatcher.threads.get(thread.receiver, thread.subject)
        if not late or not own or own.told_at is None:
            dispatcher.threads.save(thread)
        elif thread.subject == digest_of(thread.fabric) and thread.key != own.key:
            digest.close(dispatcher, thread, now)
            dispatcher.threads.save(own)
        elif above(thread.identity.severity, own.identity.severity):
            dispatcher.threads.save(thread)  # the escalation opened an incident, which must end


def _keep_only_what_was_sent(record: OutageRecord) -> None:
    """Remove the alerts that nobody has heard of. The hub that took over has judged for itself."""
    if not any(map(record.may_have_sent, record.entries)):
        record.threads = []
    unsent = {
        (entry.notice.receiver, entry.notice.key)
        for entry in record.entries
        if entry.notice.event in ("opened", "closed") and not record.may_have_sent(entry)
    }
    record.entries = [e for e in record.entries if (e.notice.receiver, e.notice.key) not in unsent]
    record.threads = [each for each in record.threads if (each.receiver, each.key) not in unsent]
    told = {each.subject for each in record.threads} | {e.notice.alert_id for e in record.entries}
    record.alerts = [each for each in record.alerts if each.alert.id in told]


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
