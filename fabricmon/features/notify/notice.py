"""One notification to one receiver. It is stored, so a new field needs a default."""

from typing import Any, Literal

from msgspec import Struct

from fabricmon.detect.alert import Severity

Topic = Literal["alert", "digest", "maintenance", "test"]
Event = Literal[
    "opened",
    "escalated",
    "sharpened",
    "grew",
    "eased",
    "updated",
    "acknowledged",
    "muted",
    "unmuted",
    "resolved",
    "superseded",
    "closed",  # of a maintenance window
]
ENDINGS: frozenset[Event] = frozenset({"muted", "resolved", "superseded"})
"""After one of these, a receiver that pages must hold nothing open."""


class Identity(Struct, frozen=True):
    """What a receiver files an alert under. To Alertmanager another identity is another alert."""

    severity: Severity
    kind: str
    device: str | None = None
    port: str | None = None
    rail: str | None = None
    affected: int | None = None  # how many ports, once the alert has grown


class Message(Struct, kw_only=True, omit_defaults=True):
    """Plain text. Every string is one printable line."""

    title: str
    impact: str = ""
    action: str = ""
    details: list[str] = []
    links: dict[str, str] = {}  # by what they lead to: alert, runbook, dashboard
    facts: dict[str, str] = {}  # the present diagnosis, for machines

    @property
    def body(self) -> list[str]:
        impact = [f"Impact: {self.impact}"] if self.impact else []
        action = [f"Next step: {self.action}"] if self.action else []
        return [*impact, *action, *self.details]

    @property
    def text(self) -> str:
        links = (f"{name.capitalize()}: {url}" for name, url in self.links.items())
        return "\n".join([self.title, *self.body, *links])


class Notice(Struct, kw_only=True):
    v: int = 1
    id: str
    time: float
    fabric: str
    receiver: str
    key: str  # the same for all notices that a receiver must take as one incident
    topic: Topic
    event: Event
    alert_id: str | None = None
    identity: Identity
    replaces: Identity | None = None
    began_at: float
    message: Message
    data: dict[str, Any] = {}  # the alert, digest or window, as the webhook shows it

    @property
    def type(self) -> str:
        return f"{self.topic}.{self.event}"
