"""Firing alerts, with their causes and their victims apart."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from fabricmon.detect.alert import SEVERITY_ORDER, Alert, Member
from fabricmon.detect.registry import KINDS
from fabricmon.fabric.names import Place
from fabricmon.features.metrics.text_format import Family, Sample

MAX_ALERTS = 2000
MAX_MEMBERS_OF_ONE = 50
MAX_MEMBERS = 2000
MAX_JOBS = 5000

_ID = ("fabric", "alert_id")
COUNT = Family("fabricmon_alerts", "Alerts that are firing", ("fabric", "kind", "severity"))
FIRING = Family(
    "fabricmon_alert_firing",
    "1 for each firing alert, with its culprit and the highest severity that it has reached",
    (*_ID, "kind", "severity", "device", "port", "peer_device", "peer_port", "rail"),
)
INFO = Family(
    "fabricmon_alert_info",
    "What the alert said when it last changed, and the next step; always 1",
    (*_ID, "summary", "action"),
)
BEGAN = Family("fabricmon_alert_began_timestamp_seconds", "When the fault began", _ID)
STALE = Family("fabricmon_alert_stale", "1 while the data behind the alert has stopped", _ID)
MUTED = Family("fabricmon_alert_muted", "1 while a silence covers the alert", _ID)
VICTIMS = Family("fabricmon_alert_victims", "Ports that suffer from the fault", _ID)
VICTIM = Family(
    "fabricmon_alert_victim",
    f"1 for each of an alert's first {MAX_MEMBERS_OF_ONE} victims",
    (*_ID, "kind", "device", "port"),
)
CAUSE = Family(
    "fabricmon_alert_cause",
    f"1 for each of the first {MAX_MEMBERS_OF_ONE} ports or devices that an alert finds at fault",
    (*_ID, "kind", "device", "port"),
)
JOB = Family(
    "fabricmon_alert_job",
    "1 for each job that has run on one of the alert's hosts while it fired",
    (*_ID, "job_id", "tenant"),
)
FAMILIES = (COUNT, FIRING, INFO, BEGAN, STALE, MUTED, CAUSE, VICTIMS, VICTIM, JOB)


def urgency(alert: Alert) -> tuple[int, float]:
    return -SEVERITY_ORDER[alert.severity], alert.opened_at


def render_alerts(
    fabrics: Sequence[str], firing: Sequence[Alert], muted: Callable[[str], object]
) -> Iterator[bytes]:
    counts = Counter((alert.fabric, alert.kind, alert.severity) for alert in firing)
    known = ((f, kind, severity) for f in fabrics for kind in KINDS for severity in SEVERITY_ORDER)
    yield COUNT.text((dict.fromkeys(known, 0) | counts).items())

    # Prometheus can send only what is listed here, so muted alerts are the first to be left out.
    alerts = sorted(firing, key=lambda a: (bool(muted(a.id)), urgency(a)))[:MAX_ALERTS]
    yield FIRING.text((_firing(alert), 1) for alert in alerts)
    yield INFO.text(((a.fabric, a.id, _latest_change(a), a.action), 1) for a in alerts)
    yield BEGAN.text(((a.fabric, a.id), float(a.began_at)) for a in alerts)
    yield STALE.text(((a.fabric, a.id), a.stale) for a in alerts)
    yield MUTED.text(((a.fabric, a.id), bool(muted(a.id))) for a in alerts)
    yield CAUSE.text(_members((a, a.with_role("cause")) for a in alerts))
    victims = [(alert, _victims(alert)) for alert in alerts]
    yield VICTIMS.text(
        ((a.fabric, a.id), sum(m.more_ports or 1 for m in its)) for a, its in victims
    )
    yield VICTIM.text(_members(victims))
    jobs = ((a.fabric, a.id, j.id, j.tenant) for a in alerts if a.impact for j in a.impact.jobs)
    yield JOB.text((labels, 1) for labels in islice(jobs, MAX_JOBS))


def _names(place: Place | None) -> tuple[str, str]:
    return (place.device, place.port or "") if place else ("", "")


def _firing(alert: Alert) -> tuple[str, ...]:
    ends = (*_names(alert.culprit), *_names(alert.far_end))
    return (alert.fabric, alert.id, alert.kind, alert.severity, *ends, alert.rail or "")


def _latest_change(alert: Alert) -> str:
    """Return the latest change's text. The summary's figures move, which would churn series."""
    return alert.timeline[-1].text if alert.timeline else alert.summary


def _victims(alert: Alert) -> list[Member]:
    """Return the victims beyond the link that `fabricmon_alert_firing` names."""
    return [m for m in alert.with_role("victim") if m.place not in (alert.culprit, alert.far_end)]


def _members(members: Iterable[tuple[Alert, list[Member]]]) -> Iterator[Sample]:
    samples = (
        ((alert.fabric, alert.id, alert.kind, *_names(place)), 1)
        for alert, its in members
        for place in dict.fromkeys(each.place for each in its[:MAX_MEMBERS_OF_ONE])
    )
    return islice(samples, MAX_MEMBERS)
