"""Send one message for all the alerts of a fabric that went over a receiver's budget."""

from collections import defaultdict
from collections.abc import Mapping

from fabricmon.detect.alert import SEVERITY_ORDER, Alert
from fabricmon.features.notify import messages
from fabricmon.features.notify.incidents import Incident, digest_of
from fabricmon.features.notify.notification import Event, Labels
from fabricmon.features.notify.pipeline import Pipeline, is_more_severe
from fabricmon.features.notify.receivers import Receiver
from fabricmon.features.notify.settings import NotifySettings
from fabricmon.features.oncall.condition import badness
from fabricmon.features.oncall.manager import AlertStatus
from fabricmon.util.ids import new_id


def held(pipeline: Pipeline, receiver: str) -> dict[str, list[Incident]]:
    """Return the incidents in each fabric's digest. An open digest is listed even when empty."""
    by_fabric: dict[str, list[Incident]] = defaultdict(list)
    for incident in pipeline.incidents.by_receiver[receiver].values():
        if incident.held_at is not None:
            by_fabric[incident.fabric].append(incident)
        elif incident.subject == digest_of(incident.fabric):
            by_fabric.setdefault(incident.fabric, [])
    return by_fabric


def review(
    pipeline: Pipeline, firing: Mapping[str, AlertStatus], settings: NotifySettings, now: float
) -> None:
    for name in pipeline.incidents.by_receiver.keys() - pipeline.receivers.keys():
        for fabric, members in held(pipeline, name).items():  # of a receiver that was removed
            if not members and (digest := pipeline.incidents.get(name, digest_of(fabric))):
                pipeline.incidents.drop(digest)
    for receiver in pipeline.receivers.values():
        for fabric, members in held(pipeline, receiver.name).items():
            digest = pipeline.incidents.get(receiver.name, digest_of(fabric))
            if digest and digest.shadow and not receiver.shadow:
                pipeline.incidents.drop(digest)
            elif event := _next_event(digest, members, settings, now):
                alerts = [firing[each.subject].alert for each in members if each.subject in firing]
                digest = digest or _new_digest(receiver, fabric, now)
                _notify(pipeline, receiver, digest, members, alerts, event, now)


def close(pipeline: Pipeline, digest: Incident, now: float) -> None:
    """Resolve a second digest of one fabric, which another hub has sent."""
    if receiver := pipeline.receivers.get(digest.receiver):
        _notify(pipeline, receiver, digest, [], [], "resolved", now)


def _next_event(
    digest: Incident | None, members: list[Incident], settings: NotifySettings, now: float
) -> Event | None:
    if not members:
        return "resolved"
    notified_at = digest.notified_at if digest and digest.notified_at else 0.0
    new = [each for each in members if (each.held_at or 0) > notified_at]
    if not new or now - min(each.held_at or 0 for each in new) < settings.digest_wait:
        return None
    if not digest:
        return "opened"
    if any(is_more_severe(each.severity, digest.severity) for each in new):
        return "escalated"
    return "updated" if now - notified_at >= settings.digest_every else None


def _new_digest(receiver: Receiver, fabric: str, now: float) -> Incident:
    digest = receiver.new_incident(digest_of(fabric), fabric, Labels("info", "digest"), now)
    digest.key = new_id(now)
    return digest


def _notify(
    pipeline: Pipeline,
    receiver: Receiver,
    digest: Incident,
    members: list[Incident],
    alerts: list[Alert],
    event: Event,
    now: float,
) -> None:
    former = digest.labels
    severities = [digest.severity, *(each.severity for each in members)]
    digest.severity = max(severities, key=SEVERITY_ORDER.__getitem__)
    digest.labels, digest.notified_at = Labels(digest.severity, "digest"), now
    (pipeline.incidents.drop if event == "resolved" else pipeline.incidents.save)(digest)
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
            for alert in alerts[: 10 * messages.MAX_LISTED]
        ],
    }
    message = messages.of_digest(digest.fabric, alerts, event, digest.severity, pipeline.site)
    replaces = former if event == "escalated" else None
    pipeline.queue(receiver, digest, "digest", event, message, data, now, replaces)
