"""Alertmanager's v2 API. It keeps alerts only in memory, so they are sent again and again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field

from fabricmon.features.notify.notification import (
    ENDINGS,
    Labels,
    Notification,
    NotificationText,
    line,
)
from fabricmon.features.notify.notifiers.base import Notifier, ReceiverSettings, Request, SecretUrl
from fabricmon.model.settings import Seconds
from fabricmon.util.times import rfc3339

PATH = "/api/v2/alerts"
# Were an alert to lapse while fabricmon restarts or fails over, it would page a second time.
LIFETIME = 3600.0
TEST_LIFETIME = 120.0  # longer than the usual `group_wait`
RESEND_ENDED_FOR = 300.0
BATCH = 100


@dataclass(frozen=True)
class Posted:
    notification: Notification
    labels: Labels
    ended: bool
    delivered_at: float


class AlertmanagerNotifier(Notifier):
    skips = frozenset({"maintenance.closed"})

    def __init__(self, settings: "AlertmanagerSettings") -> None:
        super().__init__(settings)
        parts = urlsplit(self.url)
        self.url = parts._replace(path=parts.path.rstrip("/").removesuffix(PATH) + PATH).geturl()
        self.resend = settings.resend

    def request(self, notification: Notification, now: float) -> Request:
        return self.post(
            [_alert(each, notification.message, now) for each in posted(notification, now)]
        )

    def repeats(
        self,
        alerts: list[Posted],
        current: Callable[[Notification], NotificationText | None],
        now: float,
    ) -> Iterator[Request]:
        """Yield requests that post the alerts again. `current` describes one as it is now."""
        for start in range(0, len(alerts), BATCH):
            batch = []
            for each in alerts[start : start + BATCH]:
                message = None if each.ended else current(each.notification)
                batch.append(_alert(each, message or each.notification.message, now))
            yield self.post(batch)


class PostedAlerts:
    """What one Alertmanager should hold, going by what has been delivered to it."""

    def __init__(self) -> None:
        self._alerts: dict[tuple[str, Labels], Posted] = {}

    def add(self, notification: Notification, delivered_at: float) -> None:
        for each in posted(notification, delivered_at):
            self._alerts[notification.key, each.labels] = each

    def at(self, now: float, open_keys: set[str]) -> list[Posted]:
        """Return what to post. What is no longer open ends, even if its end was never sent."""
        for key, each in self._alerts.items():
            if not each.ended and each.notification.key not in open_keys:
                self._alerts[key] = replace(each, ended=True, delivered_at=now)
        self._alerts = {
            key: each
            for key, each in self._alerts.items()
            if not each.ended or now - each.delivered_at <= RESEND_ENDED_FOR
        }
        return list(self._alerts.values())


def posted(notification: Notification, now: float) -> list[Posted]:
    own = Posted(notification, notification.labels, notification.event in ENDINGS, now)
    former = notification.replaces
    return [Posted(notification, former, True, now), own] if former else [own]


def _alert(each: Posted, message: NotificationText, now: float) -> dict[str, Any]:
    notification, own = each.notification, each.labels
    labels = {
        "alertname": "Fabric" + own.kind.title().replace("_", ""),
        "alert_id": notification.key,
        "fabric": notification.fabric,
        "severity": own.severity,
        "kind": own.kind,
        "device": own.device,
        "port": own.port,
        "rail": own.rail,
        "affected": str(own.affected or ""),
    }
    annotations = {
        "summary": message.title,
        "description": "\n".join(message.body),
        "impact": message.impact,
        "action": message.action,
        **message.facts,
        **{f"{name}_url": url for name, url in message.links.items()},
    }
    lifetime = TEST_LIFETIME if notification.topic == "test" else LIFETIME
    ends_at = notification.time if each.ended else now + lifetime
    return {
        "labels": {name: line(value) for name, value in labels.items() if value},
        "annotations": {name: value for name, value in annotations.items() if value},
        "startsAt": rfc3339(min(notification.began_at, notification.time)),
        "endsAt": rfc3339(ends_at),
        "generatorURL": next(iter(message.links.values())),
    }


class AlertmanagerSettings(ReceiverSettings):
    service = "alertmanager"
    notifier = AlertmanagerNotifier

    url: SecretUrl
    """One instance, as `http://HOST:9093`. List every instance, and no load balancer."""
    resend: Annotated[Seconds, Field(le=300)] = 15
    """How often alerts are sent again, which refills an Alertmanager that has restarted."""
