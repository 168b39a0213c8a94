"""Write messages: what broke and where, the impact, the next step, and links."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args
from urllib.parse import quote, urlencode

import msgspec

from fabricmon.detect.alert import Alert, Resolution, Role, Severity, alert_json
from fabricmon.fabric import words
from fabricmon.features.notify.notification import Event, NotificationText, line
from fabricmon.features.notify.settings import NotifyConfig
from fabricmon.features.oncall.maintenance import ClosedWindow
from fabricmon.features.oncall.manager import AlertStatus
from fabricmon.model.duration import format_duration
from fabricmon.util.addresses import split_address
from fabricmon.util.selector import shorten
from fabricmon.util.text import counted
from fabricmon.util.times import rfc3339

MAX_LINES = 10
MAX_LISTED = 100  # in the JSON of a webhook

_HEADINGS: dict[Event, str] = {
    "escalated": "NOW {}",
    "sharpened": "{}, new diagnosis",
    "grew": "{}, has GROWN",
    "eased": "EASED to {}",
    "unmuted": "{}, still firing",
    "acknowledged": "ACKNOWLEDGED",
    "muted": "MUTED",
    "resolved": "RESOLVED",
    "superseded": "MERGED",
}
# Nobody saw these faults mended, so their headings must not say "resolved".
_UNMENDED: dict[Resolution | None, str] = {"manual": "CLOSED", "expired": "EXPIRED"}
_OUTCOMES = {"down": "did not come back", "worse": "came back worse", "unknown": "can't be seen"}


@dataclass(frozen=True)
class Site:
    """Where the links in a message lead."""

    url: str
    grafana: str | None = None

    @classmethod
    def of(cls, config: NotifyConfig) -> "Site":
        host, port = split_address(config.listen)
        address = f"{config.host}:{port}" if host in ("", "0.0.0.0", "::") else config.listen
        guess = f"{'https' if config.api.tls else 'http'}://{address}"
        return cls(config.notify.external_url or guess, config.notify.grafana_url)

    def links(self, alert: Alert) -> dict[str, str]:
        return {
            "alert": f"{self.url}/#/alerts/{alert.id}",
            "runbook": f"{self.url}/runbooks/{alert.kind}",
            "dashboard": self.dashboard(alert.fabric, alert.culprit.device, alert.culprit.port),
        }

    def dashboard(self, fabric: str, device: str = "", port: str | None = None) -> str:
        if self.grafana and port:
            query = urlencode({"var-fabric": fabric, "var-device": device, "var-port": port})
            return f"{self.grafana}/d/fabricmon-link?{query}"
        if self.grafana:
            return f"{self.grafana}/d/fabricmon-overview?{urlencode({'var-fabric': fabric})}"
        if port:
            path = "/".join(quote(part, safe="") for part in (fabric, device, port))
            return f"{self.url}/#/ports/{path}"
        return f"{self.url}/"


def heading(event: Event, severity: Severity) -> str:
    return _HEADINGS.get(event, "{}").format(severity.upper())


def of_alert(status: AlertStatus, event: Event, site: Site) -> NotificationText:
    alert, ack = status.alert, status.acknowledged
    where = "" if alert.culprit.device in alert.summary else f", at {alert.culprit}"
    lead = _UNMENDED.get(alert.resolution) or heading(event, alert.current_severity)
    title = f"{lead}: {alert.summary}{where} [{alert.fabric}]"
    details = [f"Acknowledged by {ack.by} at {rfc3339(int(ack.at))}."] if ack else []
    details += [f"Muted by {status.muted_by}"] if status.muted_by else []
    if alert.superseded_by:
        details.append(f"It is the same fault as alert {alert.superseded_by}, which goes on.")
    elif alert.resolution in _UNMENDED:
        details += [change.text for change in alert.timeline[-1:]]
    elif alert.resolved_at:
        details.append(f"It lasted {format_duration(alert.resolved_at - alert.began_at)}.")
    else:
        details += ["Its data has stopped, so it stays open."] if alert.stale else []
        growth = [change.text + "." for change in alert.timeline if change.event == "grew"]
        details += growth[-1:] if event == "grew" else []
        details.append(f"Since {rfc3339(int(alert.began_at))}.")
        details += [e.text for e in alert.evidence if e.type in ("measure", "path")][:4]
        details += [e.text for e in alert.evidence if e.type == "end"]
    facts = {
        "id": alert.id,
        "kind": alert.kind,
        "culprit": line(f"{alert.culprit.device} {alert.culprit.port or ''}".strip()),
        "current_severity": alert.current_severity,
    }
    facts |= {"resolution": alert.resolution} if alert.resolution else {}
    return NotificationText(
        title=line(title),
        impact=line(_impact(alert)),
        action="" if alert.resolved_at else line(alert.action),
        details=[line(text) for text in details],
        links=site.links(alert),
        facts=facts,
    )


def _impact(alert: Alert) -> str:
    parts = []
    if alert.impact and alert.impact.jobs:
        jobs = [f"{job.id} {job.name}".strip() for job in alert.impact.jobs]
        tenants = f" of {words.some(alert.impact.tenants)}" if alert.impact.tenants else ""
        parts.append(f"{counted(len(jobs), 'job')} ({words.some(jobs)}){tenants}")
        if alert.impact.gpu_hours >= 0.05:
            parts.append(f"{alert.impact.gpu_hours:,.1f} GPU-hours so far")
    if alert.hosts:
        parts.append(f"{counted(len(alert.hosts), 'host')} ({words.some(alert.hosts, 5)})")
        if alert.impact and not alert.impact.jobs:
            parts.append("no job is known to run there")
    if alert.affected_count:
        parts.append(counted(alert.affected_count, "other port"))
    if alert.rail and parts:
        parts.append(f"rail {alert.rail}")
    return "; ".join(parts or ["no host is known to be affected"]) + "."


def status_json(status: AlertStatus) -> dict[str, Any]:
    """Return an alert as the API shows it, without its charts and with long lists cut."""
    alert, ack = status.alert, status.acknowledged
    brief = msgspec.structs.replace(
        alert,
        evidence=[item for item in alert.evidence if item.type != "series"],
        members=[m for role in get_args(Role) for m in alert.with_role(role)[:MAX_LISTED]],
        affected=alert.affected[:MAX_LISTED],
        timeline=alert.timeline[-MAX_LINES:],
    )
    acknowledged = ack and {"by": ack.by, "at": rfc3339(ack.at)}
    return alert_json(brief) | {"muted_by": status.muted_by, "acknowledged": acknowledged}


def listed(lines: Sequence[str], total: int) -> list[str]:
    rest = [f"And {total - MAX_LINES:,} more."] if total > MAX_LINES else []
    return [line(text, 250) for text in lines[:MAX_LINES]] + rest


def of_digest(
    fabric: str, worst_first: Sequence[Alert], event: Event, severity: Severity, site: Site
) -> NotificationText:
    links = {"alerts": f"{site.url}/", "dashboard": site.dashboard(fabric)}
    if not worst_first:
        title = f"RESOLVED: no alert is left in the digest [{fabric}]"
        return NotificationText(title=line(title), links=links)
    kinds = Counter(alert.kind for alert in worst_first).most_common()
    hosts = sorted({host for alert in worst_first for host in alert.hosts})
    total = len(worst_first)
    return NotificationText(
        title=line(
            f"{heading(event, severity)}: digest of {counted(total, 'alert')} over the page "
            f"budget: {', '.join(f'{count} {kind}' for kind, count in kinds)} [{fabric}]"
        ),
        impact=line(f"{counted(len(hosts), 'host')} ({words.some(hosts, 5)})." * bool(hosts)),
        action="See them all with `fabricmon alerts`. Work down `fabricmon repair list`, and mark "
        "the links that must wait as known.",
        details=listed([f"{a.current_severity}: {a.summary}" for a in worst_first], total),
        links=links,
    )


def of_window(window: ClosedWindow, site: Site) -> NotificationText:
    silence, check = window.silence, window.post_check
    found = [f"{count} {_OUTCOMES[outcome]}" for outcome, count in check.counts.items() if count]
    where = ", ".join(f"{name} {shorten(value)}" for name, value in silence.selectors.items())
    return NotificationText(
        title=line(
            f"MAINTENANCE CLOSED on {where}: of {counted(check.links, 'link')}, "
            f"{', '.join(found) or 'all are back as they were'} [{window.fabric}]"
        ),
        action=f"See them all with `fabricmon silence show {silence.id}`." if found else "",
        details=listed(list(map(str, check.problems)), sum(check.counts.values())),
        links={"dashboard": site.dashboard(window.fabric)},
    )


def window_json(window: ClosedWindow) -> dict[str, Any]:
    data: dict[str, Any] = msgspec.to_builtins(window.post_check)
    del data["v"]
    return data | {
        "id": window.silence.id,
        "fabric": window.fabric,
        "comment": window.silence.comment,
        "closed_at": rfc3339(window.post_check.closed_at),
    }
