"""The shape of an alert in OpenAPI. A test holds it to what `alert_json` and the parts give."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from fabricmon.detect.alert import Resolution, Role, Severity, TimelineEvent


class Place(BaseModel):
    device: str
    port: str | None = Field(description="Null for a whole device")


class Evidence(BaseModel):
    type: Literal["measure", "path", "end", "related", "earlier_alert", "series"]
    text: str = Field(description="Always says it in words; the other keys depend on `type`")
    device: str | None = None
    port: str | None = None
    signal: str | None = None
    value: float | None = None
    threshold: float | None = None
    unit: str | None = None
    path: list[Place] = Field([], description="From a victim to the source")
    details: dict[str, str] = {}
    points: list[tuple[datetime, float]] = []


class OwnFault(BaseModel):
    kind: str
    severity: Severity
    summary: str
    action: str


class Member(Place):
    role: Role = Field(
        description="`victim`: measurably held back. `exposed`: its traffic may cross the cause"
    )
    cleared: bool = Field(False, description="It is now mended, or no longer exposed")
    more_ports: int = Field(
        0, description="Past 2,000 ports in a role, one member counts the rest for its device"
    )
    fault: OwnFault | None = Field(None, description="Its own fault, if milder than the alert")


class Change(BaseModel):
    time: datetime
    event: TimelineEvent
    text: str


class AffectedJob(BaseModel):
    id: str
    name: str
    tenant: str
    gpus: float


class Impact(BaseModel):
    jobs: list[AffectedJob]
    tenants: list[str]
    gpu_hours: float


class Acknowledged(BaseModel):
    by: str
    at: datetime


class AlertComment(Acknowledged):
    text: str


class Alert(BaseModel):
    id: str
    kind: str
    severity: Severity = Field(description="The highest that it has reached")
    current_severity: Severity
    state: Literal["firing", "resolved"]
    began_at: datetime = Field(description="The fault's onset")
    opened_at: datetime = Field(description="When fabricmon raised the alert")
    updated_at: datetime
    resolved_at: datetime | None
    resolution: Resolution | None = Field(description="How it ended; null while it fires")
    superseded_by: str | None = Field(description="The alert that proved to be the same fault")
    stale: bool = Field(description="The data behind it has stopped, so it cannot resolve")
    fabric: str
    culprit: Place
    far_end: Place | None
    rail: str | None
    summary: str
    action: str = Field(description="The next step")
    evidence: list[Evidence]
    members: list[Member] = Field(description="Each port or device in the fault, causes first")
    affected: list[Place] = Field(description="The first 500 victims and further ports at fault")
    affected_count: int
    hosts: list[str] = Field(description="Every host that it touches")
    impact: Impact | None = Field(description="Null where no scheduler is known")
    timeline: list[Change]
    acknowledged: Acknowledged | None = None
    comments: list[AlertComment] = []
    muted_by: str | None = Field(None, description="Why nobody is notified")
    still_firing_because: str | None = Field(None, description="Set when its fault no longer shows")


class AlertPage(BaseModel):
    alerts: list[Alert]
    next: str | None
    from_memory: bool = Field(
        False,
        description="The database is away: these are this hub's firing alerts, with no "
        "acknowledgements, comments or mutes",
    )
