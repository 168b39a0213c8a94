"""Notices on their way. Memory leads, and each change is committed with the alerts behind it."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from fabricmon.features.notify.alertmanager import RESEND_ENDED_FOR, Standing
from fabricmon.features.notify.notice import Notice
from fabricmon.storage.sql import upsert
from fabricmon.storage.store import Write
from fabricmon.storage.tables.oncall import outbox, threads

log = logging.getLogger(__name__)

MAX_WAITING = 10_000  # for one receiver; beyond it the oldest is dropped
MAX_UNSAVED = 10_000  # records of finished notices, while the database is away
STUBBORN_AFTER = 5  # errors for one notice, after which other alerts' notices go before it

State = Literal["pending", "sent", "shadow", "refused", "dropped"]


@dataclass(eq=False)
class Entry:
    notice: Notice
    sequence: int
    budget: str | None = None
    state: State = "pending"
    attempts: int = 0
    errors: int = 0  # attempts that the receiver answered with an error of its own
    finished_at: float | None = None
    error: str | None = None
    stored: bool = False

    def row(self) -> dict[str, Any]:
        own = ("sequence", "budget", "state", "attempts", "finished_at", "error")
        its = ("id", "time", "fabric", "receiver", "key", "alert_id")
        return (
            {name: getattr(self, name) for name in own}
            | {name: getattr(self.notice, name) for name in its}
            | {"body": msgspec.json.encode(self.notice).decode()}
        )


class Queue:
    """Of one receiver."""

    def __init__(self) -> None:
        self.waiting: dict[str, Entry] = {}  # by id, oldest first
        self.standing = Standing()
        self.finished: Counter[State] = Counter()
        self.wake = asyncio.Event()
        # By key, a delivery that is not yet on record. Were the next one to pass it, a crash
        # could have the two repeated, and a resolved incident would open again.
        self.unrecorded: dict[str, Entry] = {}

    def next(self, overdue: float) -> Entry | None:
        """What has waited for the database since before `overdue` waits no longer."""
        held = {key for key, sent in self.unrecorded.items() if (sent.finished_at or 0) > overdue}
        ready = []
        for entry in self.waiting.values():
            if entry.notice.key not in held and (entry.stored or entry.notice.time <= overdue):
                if entry.errors < STUBBORN_AFTER:
                    return entry
                ready.append(entry)
            held.add(entry.notice.key)
        return min(ready, key=lambda entry: entry.errors, default=None)


class Outbox:
    def __init__(self, commit_soon: Callable[[], None]) -> None:
        self.queues: dict[str, Queue] = defaultdict(Queue)
        self._commit_soon = commit_soon
        self._unsaved: dict[Entry, None] = {}
        self._committing: dict[Entry, State] = {}
        self._sequence = 0

    def add(self, notice: Notice, shadow: bool, budget: str | None = None) -> None:
        self._sequence = max(self._sequence + 1, int(notice.time * 1e6))
        entry, queue = Entry(notice, self._sequence, budget), self.queues[notice.receiver]
        if shadow:
            self.finish(entry, "shadow", notice.time)
            return
        queue.waiting[notice.id] = entry
        self.save(entry)
        self._commit_soon()
        if len(queue.waiting) > MAX_WAITING:
            oldest = next(iter(queue.waiting.values()))
            self.finish(oldest, "dropped", notice.time, f"over {MAX_WAITING:,} were waiting")

    def save(self, entry: Entry) -> None:
        if entry.state == "pending" or entry.stored or len(self._unsaved) < MAX_UNSAVED:
            self._unsaved[entry] = None

    def finish(self, entry: Entry, state: State, now: float, error: str | None = None) -> None:
        notice, queue = entry.notice, self.queues[entry.notice.receiver]
        entry.state, entry.finished_at, entry.error = state, now, error
        queue.waiting.pop(notice.id, None)
        queue.finished[state] += 1
        if state == "sent":
            queue.unrecorded[notice.key] = entry
        elif error:
            log.error("%s was not told %r: %s", notice.receiver, notice.message.title, error)
        self.save(entry)
        self._commit_soon()

    def expire(self, now: float, keep: float) -> None:
        for queue in self.queues.values():
            for entry in [e for e in queue.waiting.values() if now - e.notice.time > keep]:
                self.finish(entry, "dropped", now, "it has waited for longer than `notify.keep`")

    def uncommitted(self) -> list[Entry]:
        return list(dict.fromkeys([*self._committing, *self._unsaved]))

    def recover(self, entry: Entry, stored: bool, repeating: bool) -> None:
        """Take an entry from an outage record. `stored` says that the database has a row for it."""
        notice, queue = entry.notice, self.queues[entry.notice.receiver]
        if stored and (notice.id not in queue.waiting or entry.state == "pending"):
            return  # the database knows as much, or more
        entry.stored, self._sequence = stored, max(self._sequence, entry.sequence)
        queue.waiting.pop(notice.id, None)
        if entry.state == "pending":
            queue.waiting[notice.id] = entry
        elif repeating and entry.state in ("sent", "refused"):
            queue.standing.add(notice, entry.finished_at or notice.time)
        self._unsaved[entry] = None

    def drain(self) -> Write | None:
        self._committing = states = {entry: entry.state for entry in self._unsaved}
        rows, self._unsaved = [entry.row() for entry in states], {}

        def done() -> None:
            self._committing = {}
            for entry, state in states.items():
                entry.stored, queue = True, self.queues[entry.notice.receiver]
                if state == "sent" and queue.unrecorded.get(entry.notice.key) is entry:
                    del queue.unrecorded[entry.notice.key]
                queue.wake.set()

        return Write(lambda connection: upsert(connection, outbox, rows), done) if rows else None

    def restore(
        self, connection: sa.Connection, fabrics: Collection[str], repeating: set[str], now: float
    ) -> None:
        """`repeating` names the receivers that are told the same again and again."""
        own = outbox.c.fabric.in_(fabrics)
        self._sequence = connection.scalar(sa.select(sa.func.max(outbox.c.sequence))) or 0
        pending = outbox.c.state == "pending"
        recent = sa.select(outbox.c.key).where(
            pending | (outbox.c.finished_at >= now - RESEND_ENDED_FOR)
        )
        standing = sa.and_(
            outbox.c.state.in_(["sent", "refused"]),
            outbox.c.receiver.in_(repeating),
            outbox.c.key.in_(sa.union(sa.select(threads.c.key), recent)),
        )
        query = outbox.select().where(own, pending | standing).order_by(outbox.c.sequence)
        for row in connection.execute(query):
            notice, queue = msgspec.json.decode(row.body, type=Notice), self.queues[row.receiver]
            if row.state == "pending":
                queue.waiting[row.id] = Entry(
                    notice, row.sequence, row.budget, attempts=row.attempts, stored=True
                )
            else:
                queue.standing.add(notice, row.finished_at)


def prune(connection: sa.Connection, before: float) -> None:
    """Notices of what is still open stay, as a restart takes Alertmanager's alerts from them."""
    connection.execute(
        outbox.delete().where(
            outbox.c.sequence < int(before * 1e6),
            outbox.c.state != "pending",
            outbox.c.key.not_in(sa.select(threads.c.key)),
        )
    )
