"""The notification state of one hub: what each receiver has been told, and what waits to go."""

import math

import sqlalchemy as sa

from fabricmon.detect.alert import Alert
from fabricmon.features.notify import digest, messages
from fabricmon.features.notify.messages import Site
from fabricmon.features.notify.notification import Labels, Notification, NotificationText
from fabricmon.features.notify.outbox import Delivery, Outbox
from fabricmon.features.notify.pipeline import Pipeline
from fabricmon.features.notify.receivers import receivers
from fabricmon.features.notify.settings import NotifyConfig
from fabricmon.features.oncall.maintenance import ClosedWindow
from fabricmon.features.oncall.manager import AlertStatus, OnCallManager
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.store import Write
from fabricmon.storage.tables import alerts


class NotificationManager:
    def __init__(self, oncall: OnCallManager, config: NotifyConfig) -> None:
        self.oncall, self.core = oncall, oncall.core
        self.outbox = Outbox(self.core.commit_soon)
        self.pipeline = Pipeline(self.outbox, Site.of(config))
        self._windows_notified: set[tuple[str, str]] = set()  # in an outage, by id and fabric
        self.configure(config)

    def configure(self, config: NotifyConfig) -> None:
        self.settings = config.notify
        self.pipeline.receivers, self.pipeline.site = receivers(config.notify), Site.of(config)
        self.pipeline.budget.period = config.notify.budget_period
        self.oncall.changed |= self.oncall.firing

    def restore(self, connection: sa.Connection, now: float) -> None:
        """Load the state of this hub's fabrics, which are those that the engine has restored."""
        fabrics, incidents = list(self.core.engine.watched), self.pipeline.incidents
        self.outbox.restore(connection, fabrics, self._repeating(), now)
        incidents.restore(connection, fabrics)
        self.pipeline.budget.restore(connection, fabrics, now)
        # An alert may have ended with no daemon running, in a replay into this history.
        ended = alerts.c.id.in_(incidents.subjects() - self.oncall.firing.keys())
        for alert in map(decode_alert, connection.scalars(sa.select(alerts.c.body).where(ended))):
            self.close_later(alert)

    def _repeating(self) -> set[str]:
        """Return the receivers that are sent the same alerts again and again."""
        every = self.pipeline.receivers.values()
        return {each.name for each in every if each.settings.service == "alertmanager"}

    def close_later(self, resolved: Alert) -> None:
        """Have the next review close an alert at every receiver that still has it open."""
        self.oncall.changed[resolved.id] = AlertStatus(resolved)

    def recover(self, delivery: Delivery, stored: bool, repeat: bool) -> None:
        """Take a notification from an outage record. With `repeat`, Alertmanager hears it again."""
        its = delivery.notification
        self.outbox.recover(delivery, stored, repeat and its.receiver in self._repeating())
        if delivery.budget and not stored:
            self.pipeline.budget.recall(its.receiver, its.fabric, delivery.budget, its.time)
        if its.topic == "maintenance":
            self._windows_notified.add((its.key, its.fabric))

    def overdue(self, now: float) -> float:
        """Return the time up to which notifications have waited long enough for the database."""
        return now - (self.settings.wait_for_database or math.inf)

    def review(self, now: float) -> None:
        """Queue notifications for all that has changed since the last review."""
        oncall = self.oncall
        if oncall.in_simulated_past:  # nobody needs to hear of alerts that came and went in it
            kept = self.pipeline.incidents.subjects() | oncall.firing.keys()
            oncall.changed = {key: status for key, status in oncall.changed.items() if key in kept}
            return
        changed, oncall.changed = oncall.changed, {}
        windows, oncall.closed_windows = oncall.closed_windows, []
        try:
            for window in windows:
                if (window.silence.id, window.fabric) not in self._windows_notified:
                    self._announce(window, now)
        finally:  # an error in that must cost no page
            self.pipeline.review(changed.values(), oncall.firing, now)
            digest.review(self.pipeline, oncall.firing, self.settings, now)

    def _announce(self, window: ClosedWindow, now: float) -> None:
        """Say that a maintenance window has closed. This is for channels, and pages nobody."""
        silence, fabric, check = window.silence, window.fabric, window.post_check
        message, data = messages.of_window(window, self.pipeline.site), messages.window_json(window)
        severity, labels = "warning" if check.problems else "info", Labels("info", "maintenance")
        devices = {end.device for each in check.problems for end in (each.end, each.far_end) if end}
        devices.update(silence.devices.globs or [""])
        for receiver in self.pipeline.receivers.values():
            wanted = severity in receiver.settings.severities and not receiver.settings.kinds
            if wanted and receiver.fabrics.allows(fabric) and receiver.devices.allows(*devices):
                incident = receiver.new_incident(silence.id, fabric, labels, silence.starts_at)
                self.pipeline.queue(receiver, incident, "maintenance", "closed", message, data, now)

    def current_message(self, notification: Notification) -> NotificationText | None:
        """Describe the notification's alert as it is now, if it still fires."""
        status = self.oncall.firing.get(notification.alert_id or "")
        return messages.of_alert(status, "updated", self.pipeline.site) if status else None

    def drain(self) -> Write | None:
        writes = list(filter(None, (self.outbox.drain(), self.pipeline.incidents.drain())))

        def apply(connection: sa.Connection) -> None:
            for write in writes:
                write.apply(connection)

        def done() -> None:
            for write in writes:
                write.done()

        # What can never be stored is still sent.
        return Write(apply, done, lost=done) if writes else None
