"""One notification to one receiver. It is stored, so a new field needs a default."""

from typing import Any, Literal

from msgspec import Struct, field

from fabricmon.detect.alert import Severity
from fabricmon.util.text import printable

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


class Labels(Struct, frozen=True):
    """What a receiver files an alert under. To Alertmanager, other labels are another alert."""

    severity: Severity
    kind: str
    device: str | None = None
    port: str | None = None
    rail: str | None = None
    affected: int | None = None  # how many ports, once the alert has grown


class NotificationText(Struct, kw_only=True, omit_defaults=True):
    """What a person reads, as plain text. Every string is one printable line."""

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


class Notification(Struct, kw_only=True):
    v: int = 1
    id: str
    time: float
    fabric: str
    receiver: str
    key: str  # the same for all notifications that a receiver must take as one incident
    topic: Topic
    event: Event
    alert_id: str | None = None
    labels: Labels = field(name="identity")
    replaces: Labels | None = None
    began_at: float
    message: NotificationText
    data: dict[str, Any] = {}  # the alert, digest or window, as the webhook shows it

    @property
    def type(self) -> str:
        return f"{self.topic}.{self.event}"


MAX_LINE = 1000


def line(text: str, longest: int = MAX_LINE) -> str:
    """Cut text to one printable line."""
    text = printable(text[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"
