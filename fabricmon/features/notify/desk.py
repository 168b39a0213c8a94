"""The on-call state of one hub: its firing alerts, what mutes them, and who has been told.

What people ask for is written to the database by whichever hub they reach, and read from there.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from fabricmon.detect.active import Tracking, Update
from fabricmon.detect.alert import Alert
from fabricmon.detect.engine import Engine
from fabricmon.features.notify import digest, windows
from fabricmon.features.notify.dispatch import Dispatcher, Status
from fabricmon.features.notify.notice import Message, Notice
from fabricmon.features.notify.outbox import Entry, Outbox
from fabricmon.features.notify.receiver import Receiver
from fabricmon.features.notify.settings import NotifySettings
from fabricmon.features.notify.site import Site
from fabricmon.features.notify.wording import of_alert
from fabricmon.features.oncall import closures, known, remarks, silences, verifications
from fabricmon.features.oncall.cover import Cover
from fabricmon.features.oncall.grouped import devices_of, others_at_fault
from fabricmon.features.oncall.journal import Journal
from fabricmon.features.oncall.maintenance import Maintenance
from fabricmon.features.oncall.muting import Muting
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.store import Write
from fabricmon.storage.tables.alerts import alerts

# A fault that is already over when its silence ends gets this long to resolve, and pages nobody.
FADING_FOR = 120.0


@dataclass(frozen=True)
class Wishes:
    """All that people have asked for, and that still holds."""

    silences: list[silences.Silence]
    marks: list[known.Mark]
    acknowledged: dict[str, remarks.Acknowledgement]
    verifications: list[verifications.Verification]
    closures: list[closures.Closure]

    @classmethod
    def read(cls, connection: sa.Connection, last_marks: list[known.Mark], now: float) -> "Wishes":
        return cls(
            silences.current(connection, now),
            known.refresh(connection, last_marks, now),
            remarks.of_firing(connection),
            verifications.running(connection, now),
            closures.waiting(connection),
        )


class Desk:
    def __init__(self, engine: Engine, commit_soon: Callable[[], None]) -> None:
        self._engine = engine
        self.settings = NotifySettings()
        self.outbox, self.journal = Outbox(commit_soon), Journal(commit_soon)
        self.dispatcher = Dispatcher(self.outbox, Site(""))
        self.muting, self._maintenance = Muting(self.journal), Maintenance(self.journal)
        self._verifier = verifications.Verifier(self.journal)
        self.firing: dict[str, Status] = {}
        self._changed: dict[str, Status] = {}
        self._unmuting_since: dict[str, float] = {}
        self._closures: list[closures.Closure] = []
        self._windows_told: set[tuple[str, str]] = set()  # in an outage, by id and fabric

    def configure(
        self, settings: NotifySettings, receivers: dict[str, Receiver], site: Site
    ) -> None:
        self.settings = settings
        self.dispatcher.receivers, self.dispatcher.site = receivers, site
        self.dispatcher.budget.period = settings.budget_period
        self._changed |= self.firing

    def restore(self, connection: sa.Connection, now: float) -> None:
        """The fabrics that the engine has been given back are this hub's."""
        fabrics, dispatcher = list(self._engine.watched), self.dispatcher
        self.outbox.restore(connection, fabrics, self._repeating(), now)
        dispatcher.threads.restore(connection, fabrics)
        dispatcher.budget.restore(connection, fabrics, now)
        muted = remarks.muted_now(connection)
        self.firing = {each.id: Status(each, muted.get(each.id)) for each in self._engine.firing}
        self._changed |= self.firing
        # An alert may have ended with no daemon running, in a replay into this history.
        told = {key for each in dispatcher.threads.by_receiver.values() for key in each}
        ended = sa.select(alerts.c.body).where(alerts.c.id.in_(told - self.firing.keys()))
        for alert in map(decode_alert, connection.scalars(ended)):
            self.reconsider(alert)
        self.load(wishes := Wishes.read(connection, [], now))
        self._maintenance.restore(connection, wishes.silences)

    def _repeating(self) -> set[str]:
        receivers = self.dispatcher.receivers.values()
        return {each.name for each in receivers if each.settings.service == "alertmanager"}

    def reconsider(self, resolved: Alert) -> None:
        """Have the next review tell of an alert's end, wherever it is still open."""
        self._changed[resolved.id] = Status(resolved)

    def recover(self, entry: Entry, stored: bool, stands: bool) -> None:
        """Take a notification from an outage record. Alertmanager hears again what `stands`."""
        notice = entry.notice
        self.outbox.recover(entry, stored, stands and notice.receiver in self._repeating())
        if entry.budget and not stored:
            self.dispatcher.budget.recall(notice.receiver, notice.fabric, entry.budget, notice.time)
        if notice.topic == "maintenance":
            self._windows_told.add((notice.key, notice.fabric))

    def overdue(self, now: float) -> float:
        """Return the time up to which notifications have waited long enough for the database."""
        return now - (self.settings.wait_for_database or math.inf)

    def load(self, wishes: Wishes) -> None:
        self.muting.load(wishes.silences, wishes.marks)
        self._verifier.load(wishes.verifications)
        self._closures = wishes.closures
        for key, seen in wishes.acknowledged.items():
            if (status := self.firing.get(key)) and not status.acknowledged:
                status.acknowledged, self._changed[key] = seen, status

    def take(self, updates: Iterable[Update]) -> None:
        for alert in (update.alert for update in updates):
            status = self.firing.setdefault(alert.id, Status(alert))
            status.alert, self._changed[alert.id] = alert, status
            if alert.state != "firing":
                del self.firing[alert.id]
                self._unmuting_since.pop(alert.id, None)

    def forget_ended(self) -> None:
        """Of alerts that came and went in a made-up past, nobody needs to be told."""
        told = self.dispatcher.threads.by_receiver.values()
        self._changed = {
            key: status
            for key, status in self._changed.items()
            if key in self.firing or any(key in each for each in told)
        }

    def review(self, now: float) -> None:
        try:
            self._review_muting(now)
        finally:  # a fault in that must cost no page
            changed, self._changed = self._changed, {}
            self.dispatcher.review(changed.values(), self.firing, now)
            digest.review(self.dispatcher, self.firing, self.settings, now)
        self._verifier.advance(self._engine.watched, now)
        for each in self._closures:
            for watched in self._engine.watched.values():
                watched.close_alert(each.alert_id, f"Closed by {each.by}: {each.reason}", now)

    def _review_muting(self, now: float) -> None:
        watched = self._engine.watched
        fabrics = {name: each.fabric for name, each in watched.items()}
        anew = self.muting.advance(fabrics, self._maintenance.lingers, now)
        for silence, fabric, closing in self._maintenance.advance(self.muting.covers, watched, now):
            if (silence.id, fabric) not in self._windows_told:
                windows.tell(self.dispatcher, silence, fabric, closing, now)
        anew |= self.muting.advance(fabrics, self._maintenance.lingers, now)
        for key in list(self.firing if anew else {*self._changed, *self._unmuting_since}):
            status = self.firing.get(key)
            if status and (active := watched[status.alert.fabric].tracker.active.get(key)):
                self._mute(status, active.tracking, now)

    def _mute(self, status: Status, tracking: Tracking, now: float) -> None:
        alert = status.alert
        others = others_at_fault(self._engine.watched[alert.fabric].fabric, alert)
        status.other_devices = {device.name for each in others for device in devices_of(each)}
        reason = self.muting.reason(alert, others, now)
        fading = status.muted_by and not reason and tracking.quiet_since is not None
        if fading and now - self._unmuting_since.setdefault(alert.id, now) < FADING_FOR:
            return
        self._unmuting_since.pop(alert.id, None)
        if reason != status.muted_by:
            status.muted_by, self._changed[alert.id] = reason, status
            self.muting.record(alert.id, reason, now)

    def partly_covered(self, cover: Cover) -> Iterator[str]:
        """The alerts that stay unmuted, though the silence covers some of what they are about."""
        fabric = cover.fabric
        for key, active in self._engine.watched[fabric.name].tracker.active.items():
            alert, status = active.alert, self.firing.get(key)
            others = others_at_fault(fabric, alert)
            if status and not status.muted_by and others:
                culprit = fabric.ports.find(alert.culprit)
                taken = [cover.takes_culprit(alert, culprit, others)]
                taken += (cover.takes(alert, each) for each in others)
                if any(taken) and not all(taken):
                    yield key

    def fresh(self, notice: Notice) -> Message | None:
        status = self.firing.get(notice.alert_id or "")
        if status is None:
            return None
        return of_alert(status.alert, "updated", self.dispatcher.site, status.notes)

    def drain(self) -> Write | None:
        ledgers = (self.outbox.drain(), self.dispatcher.threads.drain(), self.journal.drain())
        writes = [write for write in ledgers if write]

        def apply(connection: sa.Connection) -> None:
            for write in writes:
                write.apply(connection)

        def done() -> None:
            for write in writes:
                write.done()

        # What can never be stored is still sent.
        return Write(apply, done, lost=done) if writes else None
