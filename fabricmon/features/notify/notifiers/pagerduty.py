"""PagerDuty's Events API v2.

A trigger under the key of an open incident pages nobody again, and an acknowledged incident stays
silent whatever it is sent. So each severity has a key of its own, and an escalation does page.
"""

from typing import Any

from pydantic import SecretStr, field_validator

from fabricmon.detect.alert import Severity
from fabricmon.features.notify.notification import ENDINGS, Notification, line
from fabricmon.features.notify.notifiers.base import (
    PRINTABLE,
    Budget,
    Notifier,
    ReceiverSettings,
    Request,
    SecretUrl,
    Severities,
)
from fabricmon.model.settings import Secret
from fabricmon.util.times import rfc3339

MAX_SUMMARY = 1024
MAX_NAME = 255


class PagerDutyNotifier(Notifier):
    spacing = 0.5
    resolves_tests = True
    # Any of these triggers would open again an incident that somebody has resolved by hand.
    skips = frozenset({"alert.eased", "alert.updated", "maintenance.closed"})

    def __init__(self, settings: "PagerDutySettings") -> None:
        super().__init__(settings)
        self._routing_key = settings.routing_key.get_secret_value()

    def request(self, notification: Notification, now: float) -> Request:
        event = self._event(notification.key, notification.labels.severity)
        if notification.event in ENDINGS:
            return self.post(event | {"event_action": "resolve"})
        if notification.event == "acknowledged":
            return self.post(event | {"event_action": "acknowledge"})
        return self.post(event | _trigger(notification))

    def withdrawal(self, notification: Notification) -> Request | None:
        former = notification.replaces
        if not former or former.severity == notification.labels.severity:
            return None
        return self.post(
            self._event(notification.key, former.severity) | {"event_action": "resolve"}
        )

    def blames_config(self, error: str) -> bool:
        # A wrong key gets 400, as a malformed event does.
        return "routing key" in error.lower().replace("_", " ")

    def _event(self, key: str, severity: Severity) -> dict[str, str]:
        dedup_key = key if severity == "critical" else f"{key}-{severity}"
        return {"routing_key": self._routing_key, "dedup_key": dedup_key}


def _trigger(notification: Notification) -> dict[str, Any]:
    message = notification.message
    culprit = notification.data.get("culprit", {})
    names = {
        "source": culprit.get("device", notification.fabric),
        "component": culprit.get("port"),
        "group": notification.fabric,
        "class": message.facts.get("kind", notification.labels.kind),
    }
    details = {"impact": message.impact, "next_step": message.action, "details": message.details}
    return {
        "event_action": "trigger",
        "client": "fabricmon",
        "client_url": next(iter(message.links.values())),
        "links": [{"href": url, "text": name.capitalize()} for name, url in message.links.items()],
        "payload": {
            "summary": line(message.title, MAX_SUMMARY),
            "severity": notification.labels.severity,
            "timestamp": rfc3339(notification.began_at),
            **{key: line(name, MAX_NAME) for key, name in names.items() if name},
            "custom_details": details | message.facts,
        },
    }


class PagerDutySettings(ReceiverSettings):
    service = "pagerduty"
    notifier = PagerDutyNotifier

    routing_key: Secret
    """The 32-character key of an Events API v2 integration."""
    url: SecretUrl = SecretStr("https://events.pagerduty.com/v2/enqueue")
    """By default `https://events.pagerduty.com/v2/enqueue`."""
    severities: Severities = ("critical",)
    """The severities that it is told of."""
    budget: Budget = 10
    """New alerts in a `budget_period`, as for other receivers."""

    @field_validator("routing_key")
    @classmethod
    def _check_key(cls, key: SecretStr) -> SecretStr:
        if not PRINTABLE.fullmatch(key.get_secret_value()):
            raise ValueError("expected the integration's key, with no spaces")
        return key

    @property
    def destination(self) -> str:
        return self.routing_key.get_secret_value()
