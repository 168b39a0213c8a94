"""An alert: one fault, its culprit, the evidence and the next step. Times are Unix seconds."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from fabricmon.fabric.names import Place
from fabricmon.util.times import rfc3339, shown_time

Severity = Literal["info", "warning", "critical"]
SEVERITY_ORDER: dict[Severity, int] = {"info": 0, "warning": 1, "critical": 2}
# How an alert ended: data showed the fault gone; it was the same fault as another alert; an
# operator closed it; or its data stopped for good.
Resolution = Literal["mended", "superseded", "manual", "expired"]
# A cause is at fault. A victim is measurably held back. An exposed NIC's traffic may cross a cause.
Role = Literal["cause", "victim", "exposed"]
TimelineEvent = Literal[
    "opened", "escalated", "eased", "sharpened", "grew", "resolved", "superseded"
]


class Evidence(Struct, kw_only=True, omit_defaults=True):
    """One piece of evidence. `text` says it in words; the other fields depend on the type."""

    type: Literal["measure", "path", "end", "related", "earlier_alert", "series"]
    text: str
    device: str | None = None
    port: str | None = None
    signal: str | None = None
    value: float | None = None
    threshold: float | None = None
    unit: str | None = None
    path: list[Place] = []  # from a victim to the source
    details: dict[str, str] = {}  # an end's serial and location; an earlier alert's id
    points: list[tuple[float, float]] = []  # time and value


class Change(Struct, kw_only=True):
    """An entry in an alert's timeline."""

    time: float
    event: TimelineEvent
    text: str


class OwnFault(Struct, frozen=True):
    """What is wrong with one link of a shared alert, where that is milder than the alert."""

    kind: str
    severity: Severity
    summary: str
    action: str


class Member(Struct, frozen=True, omit_defaults=True):
    """A port in a fault, or with no port a device."""

    device: str
    port: str | None
    role: Role
    cleared: bool = False  # it had this role earlier, and is now mended or no longer exposed
    more_ports: int = 0  # it stands for so many ports of the device, as the list is too long
    fault: OwnFault | None = None

    @property
    def place(self) -> Place:
        return Place(self.device, self.port)


class Job(Struct, kw_only=True):
    id: str
    name: str = ""
    tenant: str = ""
    gpus: float = 0.0


class Impact(Struct, kw_only=True):
    """The work that has run on an alert's hosts while it fired."""

    jobs: list[Job] = []
    tenants: list[str] = []
    gpu_hours: float = 0.0


class Alert(Struct, kw_only=True):
    id: str
    kind: str
    severity: Severity  # the highest that it has reached
    current_severity: Severity
    state: Literal["firing", "resolved"] = "firing"
    began_at: float
    opened_at: float
    updated_at: float
    resolved_at: float | None = None
    resolution: Resolution | None = None
    superseded_by: str | None = None
    stale: bool = False  # the data behind it has stopped, so it can't resolve
    fabric: str
    culprit: Place
    far_end: Place | None = None
    rail: str | None = None
    summary: str
    action: str
    evidence: list[Evidence] = []
    members: list[Member] = []  # the causes first
    # These three follow from `members`.
    affected: list[Place] = []  # the first of the other ports: victims, then further causes
    affected_count: int = 0
    hosts: list[str] = []  # every host that it has touched, in any role
    impact: Impact | None = None  # None where no scheduler is known
    timeline: list[Change] = []

    def with_role(self, *roles: Role) -> list[Member]:
        """Return the members that still have one of these roles."""
        return [each for each in self.members if each.role in roles and not each.cleared]


def alert_json(alert: Alert) -> dict[str, Any]:
    """Return the alert as users see it, with times in RFC 3339."""
    shown: dict[str, Any] = msgspec.to_builtins(alert)
    for key in ("began_at", "opened_at", "updated_at", "resolved_at"):
        shown[key] = shown_time(shown[key])
    for change in shown["timeline"]:
        change["time"] = rfc3339(change["time"])
    for item in shown["evidence"]:
        if "points" in item:
            item["points"] = [[rfc3339(time), value] for time, value in item["points"]]
    return shown
