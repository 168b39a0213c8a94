"""Decide what each receiver is told of each alert that has changed, and queue it in the outbox.

A firing alert passes through `Pipeline.stages` once for each receiver. A resolved alert skips
them, and closes its incidents.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Severity
from fabricmon.features.notify import messages
from fabricmon.features.notify.budget import Budget
from fabricmon.features.notify.incidents import Incident, Incidents
from fabricmon.features.notify.messages import Site
from fabricmon.features.notify.notification import (
    Event,
    Labels,
    Notification,
    NotificationText,
    Topic,
)
from fabricmon.features.notify.outbox import Outbox
from fabricmon.features.notify.receivers import Receiver
from fabricmon.features.oncall.condition import badness
from fabricmon.features.oncall.manager import AlertStatus
from fabricmon.util.ids import new_id

log = logging.getLogger(__name__)

# An alert is reported as milder only after this long, as a value may hover at its limit.
EASED_FOR = 300.0


def is_more_severe(one: Severity, other: Severity) -> bool:
    return SEVERITY_ORDER[one] > SEVERITY_ORDER[other]


def _labels(alert: Alert, severity: Severity) -> Labels:
    return Labels(severity, alert.kind, alert.culprit.device, alert.culprit.port, alert.rail)


def _diagnosis(alert: Alert) -> str:
    """Name the fault. This text is stored and compared, so its form must never change."""
    return " ".join(filter(None, (alert.kind, alert.culprit.device, alert.culprit.port)))


def _grew_at(alert: Alert) -> float:
    return max((change.time for change in alert.timeline if change.event == "grew"), default=0.0)


@contextmanager
def _isolated(status: AlertStatus) -> Iterator[None]:
    """Log an error about one alert, so that the others still page."""
    try:
        yield
    except Exception:
        log.exception("Cannot notify of alert %s", status.alert.id)


class Pipeline:
    def __init__(self, outbox: Outbox, site: Site) -> None:
        self.outbox, self.site = outbox, site
        self.receivers: dict[str, Receiver] = {}
        self.incidents, self.budget = Incidents(), Budget()
        # Each returns whether the alert goes on to the next.
        self.stages = (
            self._reset,  # forget an incident that no longer counts
            self._deduplicate,  # a receiver that knows the alert is only told what has changed
            self._keep_in_digest,  # an alert in a digest stays there until it worsens
            self._mute,  # by a silence, a maintenance window or a known issue
            self._route,  # by the receiver's severities, kinds, fabrics and devices
            self._limit,  # past the receiver's budget, the alert goes into a digest
            self._open,
        )

    def review(
        self, changed: Iterable[AlertStatus], firing: Mapping[str, AlertStatus], now: float
    ) -> None:
        ended, ongoing = list[AlertStatus](), list[AlertStatus]()
        for status in changed:
            (ongoing if status.alert.state == "firing" else ended).append(status)
        for name in list(self.incidents.by_receiver):
            for status in ended:
                with _isolated(status):
                    self._close(name, status, firing, now)
        if self.receivers:
            ongoing.sort(key=lambda status: badness(status.alert), reverse=True)
        for receiver in self.receivers.values():
            for status in ongoing:  # the worst get the budget first
                with _isolated(status):
                    for stage in self.stages:
                        if not stage(receiver, status, now):
                            break

    def _reset(self, receiver: Receiver, status: AlertStatus, now: float) -> bool:
        if incident := self.incidents.get(receiver.name, status.alert.id):
            never_sent = incident.shadow and not receiver.shadow
            muted_in_digest = incident.notified_at is None and status.muted_by
            if never_sent or muted_in_digest:
                self.incidents.drop(incident)
        return True

    def _deduplicate(self, receiver: Receiver, status: AlertStatus, now: float) -> bool:
        incident = self.incidents.get(receiver.name, status.alert.id)
        if not incident or incident.notified_at is None:
            return True
        while event := self._next_event(receiver, incident, status, now):
            self._update(receiver, incident, status, event, now)
        return False

    def _keep_in_digest(self, receiver: Receiver, status: AlertStatus, now: float) -> bool:
        alert = status.alert
        return (
            not (held := self.incidents.get(receiver.name, alert.id))
            or is_more_severe(alert.current_severity, held.severity)
            or _grew_at(alert) > held.grew_at
        )

    def _mute(self, receiver: Receiver, status: AlertStatus, now: float) -> bool:
        return not status.muted_by

    def _route(self, receiver: Receiver, status: AlertStatus, now: float) -> bool:
        return receiver.wants(status)

    def _limit(self, receiver: Receiver, status: AlertStatus, now: float) -> bool:
        if self.budget.allows(receiver, status.alert, now):
            return True
        self.incidents.save(replace(_new_incident(receiver, status), held_at=now))
        return False

    def _open(self, receiver: Receiver, status: AlertStatus, now: float) -> bool:
        incident = replace(_new_incident(receiver, status), notified_at=now)
        account = self.budget.charge(receiver, status.alert, now)
        self._notify(receiver, incident, status, "opened", now, budget=account)
        self.incidents.save(incident)
        return True

    def _close(
        self, name: str, status: AlertStatus, firing: Mapping[str, AlertStatus], now: float
    ) -> None:
        alert, receiver = status.alert, self.receivers.get(name)
        if not (incident := self.incidents.get(name, alert.id)):
            return
        self.incidents.drop(incident)
        if not receiver or incident.notified_at is None:
            return
        surviving = firing.get(alert.superseded_by or "")
        if not (surviving and self._hand_over(receiver, incident, surviving, status, now)):
            self._notify(receiver, incident, status, "superseded" if surviving else "resolved", now)

    def _hand_over(
        self,
        receiver: Receiver,
        incident: Incident,
        surviving: AlertStatus,
        merged: AlertStatus,
        now: float,
    ) -> bool:
        """Give a merged alert's incident to the surviving alert, if it was the one that paged."""
        own = self.incidents.get(receiver.name, surviving.alert.id)
        notified = own if own and own.notified_at is not None else None
        if not receiver.notifier.pages or incident.muted:
            return False
        if notified and not is_more_severe(incident.labels.severity, notified.labels.severity):
            return False
        if notified:
            self._notify(receiver, notified, merged, "superseded", now)
        incident.subject = surviving.alert.id
        self.incidents.save(incident)
        self._notify(receiver, incident, surviving, "updated", now)
        return True

    def _next_event(
        self, receiver: Receiver, incident: Incident, status: AlertStatus, now: float
    ) -> Event | None:
        alert = status.alert
        if status.muted_by:
            return None if incident.muted else "muted"
        if incident.muted:
            return "unmuted" if receiver.wants(status) else None
        milder = is_more_severe(incident.severity, alert.current_severity)
        incident.milder_since = (incident.milder_since or now) if milder else None
        if is_more_severe(alert.current_severity, incident.severity):
            return "escalated"
        if _diagnosis(alert) != incident.diagnosis:
            return "sharpened"
        if _grew_at(alert) > incident.grew_at:
            return "grew"
        if incident.milder_since and now - incident.milder_since >= EASED_FOR:
            return "eased"
        return "acknowledged" if status.acknowledged and not incident.acknowledged else None

    def _update(
        self, receiver: Receiver, incident: Incident, status: AlertStatus, event: Event, now: float
    ) -> None:
        alert, former = status.alert, incident.labels
        if event in ("escalated", "eased", "unmuted"):
            incident.severity = alert.current_severity
        if event == "unmuted" or is_more_severe(incident.severity, former.severity):
            incident.labels = _labels(alert, incident.severity)
        elif event in ("sharpened", "escalated", "grew") and former.severity != "critical":
            # Alertmanager only passes on new labels. A critical alert's would page again.
            affected = alert.affected_count if event == "grew" else former.affected
            incident.labels = replace(_labels(alert, former.severity), affected=affected)
        if event in ("grew", "unmuted"):
            incident.grew_at = _grew_at(alert)
        incident.diagnosis, incident.muted = _diagnosis(alert), event == "muted"
        incident.acknowledged |= event == "acknowledged"
        self.incidents.save(incident)
        replaces = former if incident.labels != former else None
        # An escalation is never held back, but it leaves less for alerts that are new.
        pages = is_more_severe(incident.labels.severity, former.severity)
        account = self.budget.charge(receiver, alert, now) if pages else None
        self._notify(receiver, incident, status, event, now, replaces=replaces, budget=account)

    def _notify(
        self,
        receiver: Receiver,
        incident: Incident,
        status: AlertStatus,
        event: Event,
        now: float,
        **more: Any,
    ) -> None:
        message, data = messages.of_alert(status, event, self.site), messages.status_json(status)
        self.queue(receiver, incident, "alert", event, message, data, now, **more)

    def queue(
        self,
        receiver: Receiver,
        incident: Incident,
        topic: Topic,
        event: Event,
        message: NotificationText,
        data: dict[str, Any],
        now: float,
        replaces: Labels | None = None,
        budget: str | None = None,
    ) -> None:
        notification = Notification(
            id=new_id(now),
            time=now,
            fabric=incident.fabric,
            receiver=receiver.name,
            key=incident.key,
            topic=topic,
            event=event,
            alert_id=data["id"] if topic == "alert" else None,
            labels=incident.labels,
            replaces=replaces,
            began_at=incident.began_at,
            message=message,
            data=data,
        )
        if notification.type not in receiver.notifier.skips:
            self.outbox.add(notification, incident.shadow, budget)


def _new_incident(receiver: Receiver, status: AlertStatus) -> Incident:
    alert, labels = status.alert, _labels(status.alert, status.alert.current_severity)
    incident = receiver.new_incident(alert.id, alert.fabric, labels, alert.began_at)
    incident.diagnosis, incident.grew_at = _diagnosis(alert), _grew_at(alert)
    incident.acknowledged = bool(status.acknowledged)
    return incident
