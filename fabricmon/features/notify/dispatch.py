"""Compare each alert with what each receiver has been told, and queue the difference."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Severity
from fabricmon.features.notify import wording
from fabricmon.features.notify.budget import Budget
from fabricmon.features.notify.notice import Event, Identity, Message, Notice, Topic
from fabricmon.features.notify.outbox import Outbox
from fabricmon.features.notify.receiver import Receiver
from fabricmon.features.notify.site import Site
from fabricmon.features.notify.threads import Thread, Threads
from fabricmon.features.oncall.condition import badness
from fabricmon.features.oncall.remarks import Acknowledgement
from fabricmon.util.ids import new_id
from fabricmon.util.times import rfc3339

log = logging.getLogger(__name__)

# A value that hovers at its limit would otherwise be told as worse again and again.
EASED_FOR = 300.0


@dataclass
class Status:
    """An alert, and what people have said of it."""

    alert: Alert
    muted_by: str | None = None
    acknowledged: Acknowledgement | None = None
    other_devices: set[str] = field(default_factory=set)  # at fault beside the culprit's

    @property
    def notes(self) -> list[str]:
        seen = self.acknowledged
        notes = [f"Acknowledged by {seen.by} at {rfc3339(int(seen.at))}."] if seen else []
        return notes + ([f"Muted by {self.muted_by}"] if self.muted_by else [])


def above(one: Severity, other: Severity) -> bool:
    return SEVERITY_ORDER[one] > SEVERITY_ORDER[other]


def _identity(alert: Alert, severity: Severity) -> Identity:
    return Identity(severity, alert.kind, alert.culprit.device, alert.culprit.port, alert.rail)


def _diagnosis(alert: Alert) -> str:
    return f"{alert.kind} {alert.culprit}"


def _grew_at(alert: Alert) -> float:
    return max((change.time for change in alert.timeline if change.event == "grew"), default=0.0)


@contextmanager
def _isolated(status: Status) -> Iterator[None]:
    """An alert that can't be put into words costs no other its page."""
    try:
        yield
    except Exception:
        log.exception("Cannot notify of alert %s", status.alert.id)


class Dispatcher:
    def __init__(self, outbox: Outbox, site: Site) -> None:
        self.outbox, self.site = outbox, site
        self.receivers: dict[str, Receiver] = {}
        self.threads, self.budget = Threads(), Budget()

    def review(self, changed: Iterable[Status], firing: Mapping[str, Status], now: float) -> None:
        ended, going = list[Status](), list[Status]()
        for status in changed:
            (going if status.alert.state == "firing" else ended).append(status)
        for name in list(self.threads.by_receiver):
            for status in ended:
                with _isolated(status):
                    self._close(name, status, firing, now)
        if self.receivers:
            going.sort(key=lambda status: badness(status.alert), reverse=True)
        for receiver in self.receivers.values():
            for status in going:  # the worst have the first call on the budget
                with _isolated(status):
                    self._follow(receiver, status, now)

    def _close(self, name: str, status: Status, firing: Mapping[str, Status], now: float) -> None:
        alert, receiver = status.alert, self.receivers.get(name)
        if not (thread := self.threads.get(name, alert.id)):
            return
        self.threads.drop(thread)
        if not receiver or thread.told_at is None:
            return
        heir = firing.get(alert.superseded_by or "")
        if not (heir and self._hand_over(receiver, thread, heir, status, now)):
            self._tell(receiver, thread, status, "superseded" if heir else "resolved", now)

    def _hand_over(
        self, receiver: Receiver, thread: Thread, heir: Status, merged: Status, now: float
    ) -> bool:
        """If it was the merged alert that paged, the one that goes on takes over its incident."""
        own = self.threads.get(receiver.name, heir.alert.id)
        told = own if own and own.told_at is not None else None
        if not receiver.notifier.pages or thread.muted:
            return False
        if told and not above(thread.identity.severity, told.identity.severity):
            return False
        if told:
            self._tell(receiver, told, merged, "superseded", now)
        thread.subject = heir.alert.id
        self.threads.save(thread)
        self._tell(receiver, thread, heir, "updated", now)
        return True

    def _follow(self, receiver: Receiver, status: Status, now: float) -> None:
        alert, thread = status.alert, self.threads.get(receiver.name, status.alert.id)
        if thread and _is_void(thread, receiver, status):
            self.threads.drop(thread)
            thread = None
        if thread and thread.told_at is not None:
            while event := self._news(receiver, thread, status, now):
                self._update(receiver, thread, status, event, now)
            return
        # What is in a digest stays there unless it worsens, or it would page after all.
        is_news = (
            not thread
            or above(alert.current_severity, thread.severity)
            or _grew_at(alert) > thread.grew_at
        )
        if is_news and not status.muted_by and receiver.takes(alert, status.other_devices):
            self._open(receiver, status, now)

    def _open(self, receiver: Receiver, status: Status, now: float) -> None:
        alert = status.alert
        thread = Thread(
            receiver=receiver.name,
            subject=alert.id,
            fabric=alert.fabric,
            key=alert.id,
            identity=_identity(alert, alert.current_severity),
            severity=alert.current_severity,
            diagnosis=_diagnosis(alert),
            began_at=alert.began_at,
            grew_at=_grew_at(alert),
            shadow=receiver.shadow,
            acknowledged=bool(status.acknowledged),
        )
        if self.budget.allows(receiver, alert, now):
            thread.told_at, account = now, self.budget.charge(receiver, alert, now)
            self._tell(receiver, thread, status, "opened", now, budget=account)
        else:
            thread.held_at = now
        self.threads.save(thread)

    def _news(self, receiver: Receiver, thread: Thread, status: Status, now: float) -> Event | None:
        alert = status.alert
        if status.muted_by:
            return None if thread.muted else "muted"
        if thread.muted:
            return "unmuted" if receiver.takes(alert, status.other_devices) else None
        milder = above(thread.severity, alert.current_severity)
        thread.milder_since = (thread.milder_since or now) if milder else None
        if above(alert.current_severity, thread.severity):
            return "escalated"
        if _diagnosis(alert) != thread.diagnosis:
            return "sharpened"
        if _grew_at(alert) > thread.grew_at:
            return "grew"
        if thread.milder_since and now - thread.milder_since >= EASED_FOR:
            return "eased"
        return "acknowledged" if status.acknowledged and not thread.acknowledged else None

    def _update(
        self, receiver: Receiver, thread: Thread, status: Status, event: Event, now: float
    ) -> None:
        alert, former = status.alert, thread.identity
        if event in ("escalated", "eased", "unmuted"):
            thread.severity = alert.current_severity
        if event == "unmuted" or above(thread.severity, former.severity):
            thread.identity = _identity(alert, thread.severity)
        elif event in ("sharpened", "escalated", "grew") and former.severity != "critical":
            # Alertmanager passes on only what has a new identity. A page's would page again.
            affected = alert.affected_count if event == "grew" else former.affected
            thread.identity = replace(_identity(alert, former.severity), affected=affected)
        if event in ("grew", "unmuted"):
            thread.grew_at = _grew_at(alert)
        thread.diagnosis, thread.muted = _diagnosis(alert), event == "muted"
        thread.acknowledged |= event == "acknowledged"
        self.threads.save(thread)
        replaces = former if thread.identity != former else None
        # An escalation is never held back, but it leaves less for alerts that are new.
        pages = above(thread.identity.severity, former.severity)
        account = self.budget.charge(receiver, alert, now) if pages else None
        self._tell(receiver, thread, status, event, now, replaces=replaces, budget=account)

    def _tell(
        self,
        receiver: Receiver,
        thread: Thread,
        status: Status,
        event: Event,
        now: float,
        **more: Any,
    ) -> None:
        alert, seen = status.alert, status.acknowledged
        data = wording.brief_json(alert) | {
            "muted_by": status.muted_by,
            "acknowledged": seen and {"by": seen.by, "at": rfc3339(seen.at)},
        }
        message = wording.of_alert(alert, event, self.site, status.notes)
        self.queue(receiver, thread, "alert", event, message, data, now, **more)

    def queue(
        self,
        receiver: Receiver,
        thread: Thread,
        topic: Topic,
        event: Event,
        message: Message,
        data: dict[str, Any],
        now: float,
        replaces: Identity | None = None,
        budget: str | None = None,
    ) -> None:
        notice = Notice(
            id=new_id(now),
            time=now,
            fabric=thread.fabric,
            receiver=receiver.name,
            key=thread.key,
            topic=topic,
            event=event,
            alert_id=data["id"] if topic == "alert" else None,
            identity=thread.identity,
            replaces=replaces,
            began_at=thread.began_at,
            message=message,
            data=data,
        )
        if notice.type not in receiver.notifier.skips:
            self.outbox.add(notice, thread.shadow, budget)


def _is_void(thread: Thread, receiver: Receiver, status: Status) -> bool:
    """What was told in shadow was never told. A muted alert leaves its digest."""
    left_shadow = thread.shadow and not receiver.shadow
    return left_shadow or (thread.told_at is None and bool(status.muted_by))
