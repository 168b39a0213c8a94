"""What each receiver has been told of each open alert. It is why a restart pages nobody again."""

import copy
from collections import defaultdict
from collections.abc import Collection

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from fabricmon.detect.alert import Severity
from fabricmon.features.notify.notice import Identity
from fabricmon.storage.sql import upsert
from fabricmon.storage.store import Write
from fabricmon.storage.tables.oncall import threads


class Thread(Struct, kw_only=True):
    """It is stored, so a new field needs a default."""

    v: int = 1
    receiver: str
    subject: str  # an alert's id, or `digest_of` a fabric
    fabric: str
    key: str
    identity: Identity
    severity: Severity  # as last told
    diagnosis: str = ""
    began_at: float
    shadow: bool
    told_at: float | None = None  # None while it waits in a digest, or is a digest not yet sent
    held_at: float | None = None
    grew_at: float = 0.0  # the alert's latest growth that the receiver knows of
    milder_since: float | None = None
    acknowledged: bool = False
    muted: bool = False


def digest_of(fabric: str) -> str:
    return f"digest {fabric}"


class Threads:
    def __init__(self) -> None:
        self.by_receiver: dict[str, dict[str, Thread]] = defaultdict(dict)
        self._changed: dict[tuple[str, str], Thread] = {}  # a copy, for one that was dropped
        self._committing: dict[tuple[str, str], Thread] = {}

    def get(self, receiver: str, subject: str) -> Thread | None:
        return self.by_receiver[receiver].get(subject)

    def open_keys(self, receiver: str) -> set[str]:
        return {each.key for each in self.by_receiver[receiver].values() if not each.muted}

    def save(self, thread: Thread) -> None:
        self.by_receiver[thread.receiver][thread.subject] = thread
        self._changed[thread.receiver, thread.subject] = thread

    def drop(self, thread: Thread) -> None:
        del self.by_receiver[thread.receiver][thread.subject]
        self._changed[thread.receiver, thread.subject] = copy.copy(thread)

    def uncommitted(self) -> list[tuple[Thread, bool]]:
        """Return the threads that changed since the last commit, and whether each is still open."""
        return [(t, self._is_open(t)) for t in (self._committing | self._changed).values()]

    def _is_open(self, thread: Thread) -> bool:
        return self.get(thread.receiver, thread.subject) is thread

    def drain(self) -> Write | None:
        changed, self._changed = self._changed, {}
        self._committing = changed
        gone = [{"to": to, "about": about} for (to, about) in changed if not self.get(to, about)]
        rows = [
            {name: getattr(thread, name) for name in ("receiver", "subject", "fabric", "key")}
            | {"body": msgspec.json.encode(thread).decode()}
            for thread in changed.values()
            if self._is_open(thread)
        ]

        def apply(connection: sa.Connection) -> None:
            upsert(connection, threads, rows)
            if gone:
                one = threads.c.receiver == sa.bindparam("to")
                one &= threads.c.subject == sa.bindparam("about")
                connection.execute(threads.delete().where(one), gone)

        def done() -> None:
            self._committing = {}

        return Write(apply, done) if changed else None

    def restore(self, connection: sa.Connection, fabrics: Collection[str]) -> None:
        query = sa.select(threads.c.body).where(threads.c.fabric.in_(fabrics))
        for body in connection.scalars(query):
            thread = msgspec.json.decode(body, type=Thread)
            self.by_receiver[thread.receiver][thread.subject] = thread
