"""One message for all the alerts of a fabric that went over a receiver's budget."""

from collections import defaultdict
from collections.abc import Mapping

from fabricmon.detect.alert import SEVERITY_ORDER, Alert
from fabricmon.features.notify import wording
from fabricmon.features.notify.dispatch import Dispatcher, Status, above
from fabricmon.features.notify.notice import Event, Identity
from fabricmon.features.notify.receiver import Receiver
from fabricmon.features.notify.settings import NotifySettings
from fabricmon.features.notify.threads import Thread, digest_of
from fabricmon.features.oncall.condition import badness
from fabricmon.util.ids import new_id


def held(dispatcher: Dispatcher, receiver: str) -> dict[str, list[Thread]]:
    """By fabric. A fabric with an open digest is there even if nothing is left in it."""
    by_fabric: dict[str, list[Thread]] = defaultdict(list)
    for thread in dispatcher.threads.by_receiver[receiver].values():
        if thread.held_at is not None:
            by_fabric[thread.fabric].append(thread)
        elif thread.subject == digest_of(thread.fabric):
            by_fabric.setdefault(thread.fabric, [])
    return by_fabric


def review(
    dispatcher: Dispatcher, firing: Mapping[str, Status], settings: NotifySettings, now: float
) -> None:
    for name in dispatcher.threads.by_receiver.keys() - dispatcher.receivers.keys():
        for fabric, members in held(dispatcher, name).items():  # of a receiver that was removed
            if not members and (digest := dispatcher.threads.get(name, digest_of(fabric))):
                dispatcher.threads.drop(digest)
    for receiver in dispatcher.receivers.values():
        for fabric, members in held(dispatcher, receiver.name).items():
            digest = dispatcher.threads.get(receiver.name, digest_of(fabric))
            if digest and digest.shadow and not receiver.shadow:
                dispatcher.threads.drop(digest)
            elif event := _news(digest, members, settings, now):
                alerts = [firing[each.subject].alert for each in members if each.subject in firing]
                digest = digest or _new_digest(receiver, fabric, now)
                _tell(dispatcher, receiver, digest, members, alerts, event, now)


def close(dispatcher: Dispatcher, digest: Thread, now: float) -> None:
    """Resolve a second digest of one fabric, which another hub has sent."""
    if receiver := dispatcher.receivers.get(digest.receiver):
        _tell(dispatcher, receiver, digest, [], [], "resolved", now)


def _news(
    digest: Thread | None, members: list[Thread], settings: NotifySettings, now: float
) -> Event | None:
    if not members:
        return "resolved"
    told_at = digest.told_at if digest and digest.told_at else 0.0
    new = [each for each in members if (each.held_at or 0) > told_at]
    if not new or now - min(each.held_at or 0 for each in new) < settings.digest_wait:
        return None
    if not digest:
        return "opened"
    if any(above(each.severity, digest.severity) for each in new):
        return "escalated"
    return "updated" if now - told_at >= settings.digest_every else None


def _new_digest(receiver: Receiver, fabric: str, now: float) -> Thread:
    return Thread(
        receiver=receiver.name,
        subject=digest_of(fabric),
        fabric=fabric,
        key=new_id(now),
        identity=Identity("info", "digest"),
        severity="info",
        began_at=now,
        shadow=receiver.shadow,
    )


def _tell(
    dispatcher: Dispatcher,
    receiver: Receiver,
    digest: Thread,
    members: list[Thread],
    alerts: list[Alert],
    event: Event,
    now: float,
) -> None:
    former = digest.identity
    severities = [digest.severity, *(each.severity for each in members)]
    digest.severity = max(severities, key=SEVERITY_ORDER.__getitem__)
    digest.identity, digest.told_at = Identity(digest.severity, "digest"), now
    (dispatcher.threads.drop if event == "resolved" else dispatcher.threads.save)(digest)
    alerts.sort(key=badness, reverse=True)
    data = {
        "id": digest.key,
        "fabric": digest.fabric,
        "severity": digest.severity,
        "state": "resolved" if event == "resolved" else "firing",
        "count": len(alerts),
        "alerts": [
            {
                "id": alert.id,
                "kind": alert.kind,
                "severity": alert.current_severity,
                "culprit": {"device": alert.culprit.device, "port": alert.culprit.port},
                "summary": alert.summary,
            }
            for alert in alerts[: 10 * wording.MAX_LISTED]
        ],
    }
    message = wording.of_digest(digest.fabric, alerts, event, digest.severity, dispatcher.site)
    replaces = former if event == "escalated" else None
    dispatcher.queue(receiver, digest, "digest", event, message, data, now, replaces)
