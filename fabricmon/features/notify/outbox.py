"""Hold notifications until they are sent. Each change is committed with its alert."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from fabricmon.features.notify.notification import Notification
from fabricmon.features.notify.notifiers.alertmanager import RESEND_ENDED_FOR, PostedAlerts
from fabricmon.storage.sql import upsert
from fabricmon.storage.store import Write
from fabricmon.storage.tables import notified, outbox

log = logging.getLogger(__name__)

MAX_WAITING = 10_000  # for one receiver; beyond it the oldest is dropped
MAX_UNSAVED = 10_000  # records of finished notifications, while the database is away
DEFER_AFTER = 5  # errors for one notification, after which those of other alerts go first

State = Literal["pending", "sent", "shadow", "refused", "dropped"]


@dataclass(eq=False)
class Delivery:
    """A notification, and how far it has got."""

    notification: Notification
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
            | {name: getattr(self.notification, name) for name in its}
            | {"body": msgspec.json.encode(self.notification).decode()}
        )


class Queue:
    """The deliveries of one receiver."""

    def __init__(self) -> None:
        self.waiting: dict[str, Delivery] = {}  # by id, oldest first
        self.posted = PostedAlerts()
        self.finished: Counter[State] = Counter()
        self.wake = asyncio.Event()
        # By key, a delivery that is not yet on record. Were the next one to pass it, a crash
        # could have the two repeated, and a resolved incident would open again.
        self.unrecorded: dict[str, Delivery] = {}

    def next(self, overdue: float) -> Delivery | None:
        """Return what to send next. It must be stored, or be older than `overdue`."""
        held = {key for key, sent in self.unrecorded.items() if (sent.finished_at or 0) > overdue}
        ready = []
        for delivery in self.waiting.values():
            if delivery.notification.key not in held and (
                delivery.stored or delivery.notification.time <= overdue
            ):
                if delivery.errors < DEFER_AFTER:
                    return delivery
                ready.append(delivery)
            held.add(delivery.notification.key)
        return min(ready, key=lambda delivery: delivery.errors, default=None)


class Outbox:
    def __init__(self, commit_soon: Callable[[], None]) -> None:
        self.queues: dict[str, Queue] = defaultdict(Queue)
        self._commit_soon = commit_soon
        self._unsaved: dict[Delivery, None] = {}
        self._committing: dict[Delivery, State] = {}
        self._sequence = 0

    def add(self, notification: Notification, shadow: bool, budget: str | None = None) -> None:
        self._sequence = max(self._sequence + 1, int(notification.time * 1e6))
        delivery = Delivery(notification, self._sequence, budget)
        queue = self.queues[notification.receiver]
        if shadow:
            self.finish(delivery, "shadow", notification.time)
            return
        queue.waiting[notification.id] = delivery
        self.save(delivery)
        self._commit_soon()
        if len(queue.waiting) > MAX_WAITING:
            oldest = next(iter(queue.waiting.values()))
            self.finish(oldest, "dropped", notification.time, f"over {MAX_WAITING:,} were waiting")

    def save(self, delivery: Delivery) -> None:
        if delivery.state == "pending" or delivery.stored or len(self._unsaved) < MAX_UNSAVED:
            self._unsaved[delivery] = None

    def finish(
        self, delivery: Delivery, state: State, now: float, error: str | None = None
    ) -> None:
        notification, queue = delivery.notification, self.queues[delivery.notification.receiver]
        delivery.state, delivery.finished_at, delivery.error = state, now, error
        queue.waiting.pop(notification.id, None)
        queue.finished[state] += 1
        if state == "sent":
            queue.unrecorded[notification.key] = delivery
        elif error:
            log.error(
                "%s was not told %r: %s", notification.receiver, notification.message.title, error
            )
        self.save(delivery)
        self._commit_soon()

    def expire(self, now: float, keep: float) -> None:
        for queue in self.queues.values():
            for delivery in [e for e in queue.waiting.values() if now - e.notification.time > keep]:
                self.finish(delivery, "dropped", now, "it has waited for longer than `notify.keep`")

    def uncommitted(self) -> list[Delivery]:
        return list(dict.fromkeys([*self._committing, *self._unsaved]))

    def recover(self, delivery: Delivery, stored: bool, repeating: bool) -> None:
        """Take a delivery from an outage record. `stored` says that the database has its row."""
        notification, queue = delivery.notification, self.queues[delivery.notification.receiver]
        if stored and (notification.id not in queue.waiting or delivery.state == "pending"):
            return  # the database knows as much, or more
        delivery.stored, self._sequence = stored, max(self._sequence, delivery.sequence)
        queue.waiting.pop(notification.id, None)
        if delivery.state == "pending":
            queue.waiting[notification.id] = delivery
        elif repeating and delivery.state in ("sent", "refused"):
            queue.posted.add(notification, delivery.finished_at or notification.time)
        self._unsaved[delivery] = None

    def drain(self) -> Write | None:
        self._committing = states = {delivery: delivery.state for delivery in self._unsaved}
        rows, self._unsaved = [delivery.row() for delivery in states], {}

        def done() -> None:
            self._committing = {}
            for delivery, state in states.items():
                delivery.stored, queue = True, self.queues[delivery.notification.receiver]
                if state == "sent" and queue.unrecorded.get(delivery.notification.key) is delivery:
                    del queue.unrecorded[delivery.notification.key]
                queue.wake.set()

        return Write(lambda connection: upsert(connection, outbox, rows), done) if rows else None

    def restore(
        self, connection: sa.Connection, fabrics: Collection[str], repeating: set[str], now: float
    ) -> None:
        """Load what waits, and what the `repeating` receivers must be sent again."""
        own = outbox.c.fabric.in_(fabrics)
        self._sequence = connection.scalar(sa.select(sa.func.max(outbox.c.sequence))) or 0
        pending = outbox.c.state == "pending"
        recent = sa.select(outbox.c.key).where(
            pending | (outbox.c.finished_at >= now - RESEND_ENDED_FOR)
        )
        to_repeat = sa.and_(
            outbox.c.state.in_(["sent", "refused"]),
            outbox.c.receiver.in_(repeating),
            outbox.c.key.in_(sa.union(sa.select(notified.c.key), recent)),
        )
        query = outbox.select().where(own, pending | to_repeat).order_by(outbox.c.sequence)
        for row in connection.execute(query):
            notification = msgspec.json.decode(row.body, type=Notification)
            queue = self.queues[row.receiver]
            if row.state == "pending":
                queue.waiting[row.id] = Delivery(
                    notification, row.sequence, row.budget, attempts=row.attempts, stored=True
                )
            else:
                queue.posted.add(notification, row.finished_at)


def prune(connection: sa.Connection, before: float) -> None:
    """Delete old notifications. Those of open incidents stay, to refill Alertmanager."""
    connection.execute(
        outbox.delete().where(
            outbox.c.sequence < int(before * 1e6),
            outbox.c.state != "pending",
            outbox.c.key.not_in(sa.select(notified.c.key)),
        )
    )
