"""Take one receiver's notices to it. Each has a courier of its own, so none holds up another."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from fabricmon.features.notify import retry
from fabricmon.features.notify.alertmanager import AlertmanagerNotifier
from fabricmon.features.notify.desk import Desk
from fabricmon.features.notify.notice import Notice
from fabricmon.features.notify.outage import OutageLog
from fabricmon.features.notify.outbox import Entry
from fabricmon.features.notify.receiver import Answer, Receiver

log = logging.getLogger(__name__)

LOOK_EVERY = 1.0


class Courier:
    def __init__(
        self, receiver: Receiver, desk: Desk, outage: OutageLog, clock: Callable[[], float]
    ) -> None:
        self.receiver, self.queue = receiver, desk.outbox.queues[receiver.name]
        self._desk, self._outage, self._clock = desk, outage, clock
        self.trouble: str | None = None  # why the latest request failed
        self.failures = 0
        self.last_success: float | None = None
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
                self._note(Answer(None, "an error in fabricmon; see its log"))
            pause = self._not_before - self._clock()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(pause, LOOK_EVERY) if pause > 0 else LOOK_EVERY):
                    await self.queue.wake.wait()

    async def step(self) -> bool:
        """Send the next thing that is due. Return whether there was one."""
        now, notifier = self._clock(), self.receiver.notifier
        rested = now >= self._not_before
        if rested and (entry := self.queue.next(self._desk.overdue(now))):
            await self._outage.before_sending(entry, self.queue, now)
            await self._deliver(entry, now)
            return True
        await self._outage.after_sending(self.queue, now)
        if rested and isinstance(notifier, AlertmanagerNotifier) and now >= self._repeat_at:
            await self._repeat(notifier, now)
            return True
        return False

    async def _deliver(self, entry: Entry, now: float) -> None:
        notifier = self.receiver.notifier
        entry.attempts += 1
        entry.errors += 1  # until it proves otherwise, so that even a crash blocks no other alert
        answer = await self._send(entry.notice, now)
        entry.errors -= answer.status != 500
        self._note(answer)
        if entry.state != "pending":
            return
        if answer.failed:
            entry.error = answer.error
            self._desk.outbox.save(entry)
            return
        now = self._clock()
        if isinstance(notifier, AlertmanagerNotifier):  # its 400 can be a partial success
            self.queue.standing.add(entry.notice, now)
        self._desk.outbox.finish(entry, "refused" if answer.error else "sent", now, answer.error)

    async def _send(self, notice: Notice, now: float) -> Answer:
        notifier = self.receiver.notifier
        if withdrawal := notifier.withdrawal(notice):
            answer = await self.receiver.send(withdrawal)
            if answer.failed:
                return answer
            await asyncio.sleep(notifier.spacing)
        return await self.receiver.send(notifier.request(notice, now))

    async def _repeat(self, notifier: AlertmanagerNotifier, now: float) -> None:
        keys = self._desk.dispatcher.threads.open_keys(self.receiver.name)
        keys.update(entry.notice.key for entry in self.queue.waiting.values())
        for request in notifier.repeats(self.queue.standing.at(now, keys), self._desk.fresh, now):
            self._note(await self.receiver.send(request))
            if self._failures_in_a_row:
                return
        self._repeat_at = now + notifier.resend

    def _note(self, answer: Answer) -> None:
        now, name = self._clock(), self.receiver.name
        self._not_before = now + self.receiver.notifier.spacing
        if answer.failed:
            if not self._failures_in_a_row:
                log.warning("Cannot notify %s, and will keep trying: %s", name, answer.error)
            self._failures_in_a_row += 1
            pause = retry.pause(self._failures_in_a_row, answer.retry_after, now)
            self._not_before = max(self._not_before, now + pause)
        elif self._failures_in_a_row:
            log.info("%s answers again", name)
            self._failures_in_a_row, self._repeat_at = 0, 0.0  # it may have restarted
        self.trouble = answer.error
        self.failures += bool(answer.error)
        self.last_success = self.last_success if answer.error else now
