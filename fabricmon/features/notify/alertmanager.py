"""Alertmanager's v2 API. It keeps alerts only in memory, so they are sent again and again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from fabricmon.features.notify.notice import ENDINGS, Identity, Message, Notice
from fabricmon.features.notify.notifier import Notifier, Request
from fabricmon.features.notify.settings import AlertmanagerSettings
from fabricmon.features.notify.wording import line
from fabricmon.util.times import rfc3339

PATH = "/api/v2/alerts"
# Were an alert to lapse while fabricmon restarts or fails over, it would page a second time.
LIFETIME = 3600.0
TEST_LIFETIME = 120.0  # longer than the usual `group_wait`
RESEND_ENDED_FOR = 300.0
BATCH = 100


@dataclass(frozen=True)
class Posted:
    notice: Notice
    identity: Identity
    ended: bool
    delivered_at: float


class AlertmanagerNotifier(Notifier):
    skips = frozenset({"maintenance.closed"})

    def __init__(self, settings: AlertmanagerSettings) -> None:
        super().__init__(settings)
        parts = urlsplit(self.url)
        self.url = parts._replace(path=parts.path.rstrip("/").removesuffix(PATH) + PATH).geturl()
        self.resend = settings.resend

    def request(self, notice: Notice, now: float) -> Request:
        return self.post([_alert(each, notice.message, now) for each in posted(notice, now)])

    def repeats(
        self, alerts: list[Posted], fresh: Callable[[Notice], Message | None], now: float
    ) -> Iterator[Request]:
        """`fresh` gives the present words of an alert that is firing."""
        for start in range(0, len(alerts), BATCH):
            yield self.post(
                [
                    _alert(
                        each, (not each.ended and fresh(each.notice)) or each.notice.message, now
                    )
                    for each in alerts[start : start + BATCH]
                ]
            )


class Standing:
    """What one Alertmanager should hold, going by what has been delivered to it."""

    def __init__(self) -> None:
        self._alerts: dict[tuple[str, Identity], Posted] = {}

    def add(self, notice: Notice, delivered_at: float) -> None:
        for each in posted(notice, delivered_at):
            self._alerts[notice.key, each.identity] = each

    def at(self, now: float, open_keys: set[str]) -> list[Posted]:
        """What is no longer open ends, even if the notice of its end was never delivered."""
        for key, each in self._alerts.items():
            if not each.ended and each.notice.key not in open_keys:
                self._alerts[key] = replace(each, ended=True, delivered_at=now)
        self._alerts = {
            key: each
            for key, each in self._alerts.items()
            if not each.ended or now - each.delivered_at <= RESEND_ENDED_FOR
        }
        return list(self._alerts.values())


def posted(notice: Notice, now: float) -> list[Posted]:
    former = [Posted(notice, notice.replaces, True, now)] if notice.replaces else []
    return [*former, Posted(notice, notice.identity, notice.event in ENDINGS, now)]


def _alert(each: Posted, message: Message, now: float) -> dict[str, Any]:
    notice, identity = each.notice, each.identity
    labels = {
        "alertname": "Fabric" + identity.kind.title().replace("_", ""),
        "alert_id": notice.key,
        "fabric": notice.fabric,
        "severity": identity.severity,
        "kind": identity.kind,
        "device": identity.device,
        "port": identity.port,
        "rail": identity.rail,
        "affected": str(identity.affected or ""),
    }
    annotations = {
        "summary": message.title,
        "description": "\n".join(message.body),
        "impact": message.impact,
        "action": message.action,
        **message.facts,
        **{f"{name}_url": url for name, url in message.links.items()},
    }
    lifetime = TEST_LIFETIME if notice.topic == "test" else LIFETIME
    ends_at = notice.time if each.ended else now + lifetime
    return {
        "labels": {name: line(value) for name, value in labels.items() if value},
        "annotations": {name: value for name, value in annotations.items() if value},
        "startsAt": rfc3339(min(notice.began_at, notice.time)),
        "endsAt": rfc3339(ends_at),
        "generatorURL": next(iter(message.links.values())),
    }
