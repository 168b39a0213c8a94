"""Remember what each receiver knows of each open alert, so that a restart pages nobody again."""

import copy
from collections import defaultdict
from collections.abc import Collection

import msgspec
import sqlalchemy as sa
from msgspec import Struct, field

from fabricmon.detect.alert import Severity
from fabricmon.features.notify.notification import Labels
from fabricmon.storage.sql import upsert
from fabricmon.storage.store import Write
from fabricmon.storage.tables import notified


class Incident(Struct, kw_only=True):
    """What one receiver knows of an alert. It is stored, so a new field needs a default."""

    v: int = 1
    receiver: str
    subject: str  # an alert's id, or `digest_of` a fabric
    fabric: str
    key: str
    labels: Labels = field(name="identity")
    severity: Severity  # as last notified
    diagnosis: str = ""
    began_at: float
    shadow: bool
    notified_at: float | None = field(default=None, name="told_at")  # None while in a digest
    held_at: float | None = None  # when it went into a digest
    grew_at: float = 0.0  # the alert's latest growth that the receiver knows of
    milder_since: float | None = None
    acknowledged: bool = False
    muted: bool = False


def digest_of(fabric: str) -> str:
    return f"digest {fabric}"


class Incidents:
    def __init__(self) -> None:
        self.by_receiver: dict[str, dict[str, Incident]] = defaultdict(dict)
        self._changed: dict[tuple[str, str], Incident] = {}  # a copy, for one that was dropped
        self._committing: dict[tuple[str, str], Incident] = {}

    def get(self, receiver: str, subject: str) -> Incident | None:
        return self.by_receiver[receiver].get(subject)

    def subjects(self) -> set[str]:
        return {subject for each in self.by_receiver.values() for subject in each}

    def open_keys(self, receiver: str) -> set[str]:
        return {each.key for each in self.by_receiver[receiver].values() if not each.muted}

    def save(self, incident: Incident) -> None:
        self.by_receiver[incident.receiver][incident.subject] = incident
        self._changed[incident.receiver, incident.subject] = incident

    def drop(self, incident: Incident) -> None:
        del self.by_receiver[incident.receiver][incident.subject]
        self._changed[incident.receiver, incident.subject] = copy.copy(incident)

    def uncommitted(self) -> list[tuple[Incident, bool]]:
        """Return the incidents that changed since the last commit, and whether each is open."""
        return [(t, self._is_open(t)) for t in (self._committing | self._changed).values()]

    def _is_open(self, incident: Incident) -> bool:
        return self.get(incident.receiver, incident.subject) is incident

    def drain(self) -> Write | None:
        changed, self._changed = self._changed, {}
        self._committing = changed
        gone = [{"to": to, "about": about} for (to, about) in changed if not self.get(to, about)]
        rows = [
            {name: getattr(incident, name) for name in ("receiver", "subject", "fabric", "key")}
            | {"body": msgspec.json.encode(incident).decode()}
            for incident in changed.values()
            if self._is_open(incident)
        ]

        def apply(connection: sa.Connection) -> None:
            upsert(connection, notified, rows)
            if gone:
                one = notified.c.receiver == sa.bindparam("to")
                one &= notified.c.subject == sa.bindparam("about")
                connection.execute(notified.delete().where(one), gone)

        def done() -> None:
            self._committing = {}

        return Write(apply, done) if changed else None

    def restore(self, connection: sa.Connection, fabrics: Collection[str]) -> None:
        query = sa.select(notified.c.body).where(notified.c.fabric.in_(fabrics))
        for body in connection.scalars(query):
            incident = msgspec.json.decode(body, type=Incident)
            self.by_receiver[incident.receiver][incident.subject] = incident
