"""Send notifications, and retry them. Each receiver has its own worker, so none delays another."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from prometheus_client import Metric

from fabricmon.features.notify import digest
from fabricmon.features.notify.manager import NotificationManager
from fabricmon.features.notify.notification import Notification
from fabricmon.features.notify.notifiers.alertmanager import AlertmanagerNotifier
from fabricmon.features.notify.outage import OutageLog
from fabricmon.features.notify.outbox import Delivery, State
from fabricmon.features.notify.receivers import Receiver, Reply
from fabricmon.util.backoff import backoff
from fabricmon.util.metrics import metric_family

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
FIRST_PAUSE, LAST_PAUSE = 1.0, 30.0
MAX_RETRY_AFTER = 3600.0
_OUTCOMES: tuple[State, ...] = ("sent", "shadow", "refused", "dropped")


class DeliveryWorker:
    def __init__(self, receiver: Receiver, manager: NotificationManager, outage: OutageLog) -> None:
        self.receiver, self.queue = receiver, manager.outbox.queues[receiver.name]
        self._manager, self._outage, self._clock = manager, outage, manager.core.clock
        self._error: str | None = None  # why the latest request failed
        self._failures = 0
        self._last_success: float | None = None
        self._failures_in_a_row = 0
        self._not_before = self._repeat_at = 0.0

    async def run(self, may_send: Callable[[], bool]) -> None:
        while True:
            self.queue.wake.clear()
            try:
                if may_send() and await self.step():
                    await asyncio.sleep(0)
                    continue
            except Exception:
                log.exception("Notifying %s failed", self.receiver.name)
                self._record(Reply(None, "an error in fabricmon; see its log"))
            pause = self._not_before - self._clock()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(pause, POLL_SECONDS) if pause > 0 else POLL_SECONDS):
                    await self.queue.wake.wait()

    async def step(self) -> bool:
        """Send the next thing that is due. Return whether there was one."""
        now, notifier = self._clock(), self.receiver.notifier
        may_try = now >= self._not_before
        if may_try and (delivery := self.queue.next(self._manager.overdue(now))):
            await self._outage.before_sending(delivery, self.queue, now)
            await self._deliver(delivery, now)
            return True
        await self._outage.after_sending(self.queue, now)
        if may_try and isinstance(notifier, AlertmanagerNotifier) and now >= self._repeat_at:
            await self._repeat(notifier, now)
            return True
        return False

    async def _deliver(self, delivery: Delivery, now: float) -> None:
        notifier, outbox = self.receiver.notifier, self._manager.outbox
        delivery.attempts += 1
        delivery.errors += 1  # counted in advance, so that even a crash blocks no other alert
        reply = await self._send(delivery.notification, now)
        delivery.errors -= reply.status != 500
        self._record(reply)
        if delivery.state != "pending":
            return
        if reply.failed:
            delivery.error = reply.error
            outbox.save(delivery)
            return
        now = self._clock()
        if isinstance(notifier, AlertmanagerNotifier):  # its 400 can be a partial success
            self.queue.posted.add(delivery.notification, now)
        outbox.finish(delivery, "refused" if reply.error else "sent", now, reply.error)

    async def _send(self, notification: Notification, now: float) -> Reply:
        notifier = self.receiver.notifier
        if withdrawal := notifier.withdrawal(notification):
            reply = await self.receiver.send(withdrawal)
            if reply.failed:
                return reply
            await asyncio.sleep(notifier.spacing)
        return await self.receiver.send(notifier.request(notification, now))

    async def _repeat(self, notifier: AlertmanagerNotifier, now: float) -> None:
        keys = self._manager.pipeline.incidents.open_keys(self.receiver.name)
        keys.update(delivery.notification.key for delivery in self.queue.waiting.values())
        posted = self.queue.posted.at(now, keys)
        for request in notifier.repeats(posted, self._manager.current_message, now):
            self._record(await self.receiver.send(request))
            if self._failures_in_a_row:
                return
        self._repeat_at = now + notifier.resend

    def health(self) -> dict[str, Any]:
        """Return the figures that the API and the metrics show of this receiver."""
        receiver, waiting = self.receiver, self.queue.waiting.values()
        return {
            "name": receiver.name,
            "service": receiver.settings.service,
            "shadow": receiver.shadow,
            "up": self._error is None,
            "trouble": self._error,
            "failures": self._failures,
            "last_success": self._last_success,
            "waiting": len(waiting),
            "unstored": sum(not delivery.stored for delivery in waiting),
            "oldest": next((delivery.notification.time for delivery in waiting), None),
            "in_digest": sum(map(len, digest.held(self._manager.pipeline, receiver.name).values())),
        }

    def _record(self, reply: Reply) -> None:
        now, name = self._clock(), self.receiver.name
        self._not_before = now + self.receiver.notifier.spacing
        if reply.failed:
            if not self._failures_in_a_row:
                log.warning("Cannot notify %s, and will keep trying: %s", name, reply.error)
            self._failures_in_a_row += 1
            pause = retry_pause(self._failures_in_a_row, reply.retry_after, now)
            self._not_before = max(self._not_before, now + pause)
        elif self._failures_in_a_row:
            log.info("%s answers again", name)
            self._failures_in_a_row, self._repeat_at = 0, 0.0  # it may have restarted
        self._error = reply.error
        self._failures += bool(reply.error)
        self._last_success = self._last_success if reply.error else now


def retry_pause(failures: int, retry_after: str | None, now: float) -> float:
    """Return how long to wait after so many failures in a row."""
    asked = min(_seconds(retry_after or "", now), MAX_RETRY_AFTER)
    return max(asked, backoff(failures, FIRST_PAUSE, LAST_PAUSE))


def _seconds(retry_after: str, now: float) -> float:
    """Parse `Retry-After`, which is a number of seconds or a date."""
    try:
        return max(0.0, float(retry_after))
    except ValueError:
        pass
    try:
        date = parsedate_to_datetime(retry_after)
        return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp() - now
    except (ValueError, OverflowError):
        return 0.0


_FAMILIES = (
    ("notifier_up", "up", "0 while the latest request to the receiver has failed"),
    ("notifier_shadow", "shadow", "1 while the receiver is in shadow mode"),
    ("notifier_failures_total", "failures", "Requests to the receiver that failed"),
    ("notifier_last_success_timestamp_seconds", "last_success", "When it last took a request"),
    ("notifications_waiting", "waiting", "Notifications that are not yet delivered"),
    ("notifications_unstored", "unstored", "Those of them that are not yet in the database"),
    ("notifications_oldest_timestamp_seconds", "oldest", "When the oldest waiting one was made"),
    ("notifications_in_digest", "in_digest", "Firing alerts that went over the page budget"),
)


def delivery_metrics(workers: Collection[DeliveryWorker]) -> Iterator[Metric]:
    healths = [worker.health() for worker in workers]
    for name, key, text in _FAMILIES:
        known = [({"receiver": h["name"]}, h[key]) for h in healths if h[key] is not None]
        yield metric_family(f"fabricmon_{name}", text, known)
    finished = [
        ({"receiver": worker.receiver.name, "outcome": outcome}, worker.queue.finished[outcome])
        for worker in workers
        for outcome in _OUTCOMES
    ]
    text = "Notifications, by what became of them"
    yield metric_family("fabricmon_notifications_total", text, finished)
