"""PagerDuty's Events API v2.

A trigger under the key of an open incident pages nobody again, and an acknowledged incident stays
silent whatever it is sent. So each severity has a key of its own, and an escalation does page.
"""

from typing import Any

from fabricmon.detect.alert import Severity
from fabricmon.features.notify.notice import ENDINGS, Notice
from fabricmon.features.notify.notifier import Notifier, Request
from fabricmon.features.notify.settings import PagerDutySettings
from fabricmon.features.notify.wording import line
from fabricmon.util.times import rfc3339

LONGEST_SUMMARY = 1024
LONGEST_NAME = 255


class PagerDutyNotifier(Notifier):
    spacing = 0.5
    # Any of these triggers would open again an incident that somebody has resolved by hand.
    skips = frozenset({"alert.eased", "alert.updated", "maintenance.closed"})

    def __init__(self, settings: PagerDutySettings) -> None:
        super().__init__(settings)
        self._routing_key = settings.routing_key.get_secret_value()

    def request(self, notice: Notice, now: float) -> Request:
        event = self._event(notice.key, notice.identity.severity)
        if notice.event in ENDINGS:
            return self.post(event | {"event_action": "resolve"})
        if notice.event == "acknowledged":
            return self.post(event | {"event_action": "acknowledge"})
        return self.post(event | _trigger(notice))

    def withdrawal(self, notice: Notice) -> Request | None:
        former = notice.replaces
        if not former or former.severity == notice.identity.severity:
            return None
        return self.post(self._event(notice.key, former.severity) | {"event_action": "resolve"})

    def blames_config(self, error: str) -> bool:
        """A wrong key gets 400, as a malformed event does."""
        return "routing key" in error.lower().replace("_", " ")

    def _event(self, key: str, severity: Severity) -> dict[str, str]:
        dedup_key = key if severity == "critical" else f"{key}-{severity}"
        return {"routing_key": self._routing_key, "dedup_key": dedup_key}


def _trigger(notice: Notice) -> dict[str, Any]:
    message = notice.message
    culprit = notice.data.get("culprit", {})
    names = {
        "source": culprit.get("device", notice.fabric),
        "component": culprit.get("port"),
        "group": notice.fabric,
        "class": message.facts.get("kind", notice.identity.kind),
    }
    details = {"impact": message.impact, "next_step": message.action, "details": message.details}
    return {
        "event_action": "trigger",
        "client": "fabricmon",
        "client_url": next(iter(message.links.values())),
        "links": [{"href": url, "text": name.capitalize()} for name, url in message.links.items()],
        "payload": {
            "summary": line(message.title, LONGEST_SUMMARY),
            "severity": notice.identity.severity,
            "timestamp": rfc3339(notice.began_at),
            **{key: line(name, LONGEST_NAME) for key, name in names.items() if name},
            "custom_details": details | message.facts,
        },
    }
