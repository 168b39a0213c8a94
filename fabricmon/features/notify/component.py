"""The daemon's component for notifications."""

import asyncio
from collections.abc import Sequence

import sqlalchemy as sa
from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.detect.active import Update
from fabricmon.features.notify import outbox
from fabricmon.features.notify.delivery import DeliveryWorker, delivery_metrics
from fabricmon.features.notify.manager import NotificationManager
from fabricmon.features.notify.outage import OutageLog
from fabricmon.features.notify.receivers import receivers
from fabricmon.features.notify.routes import notification_routes
from fabricmon.features.notify.settings import NotifyConfig
from fabricmon.features.oncall.component import OnCall
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.storage.fence import DeposedError
from fabricmon.storage.store import Write
from fabricmon.util.tasks import stop_tasks

POLL_SECONDS = 2.0
DATABASE_TIMEOUT = 5.0
# A hub that was frozen for longer must first learn whether another has taken over.
LEASE_SECONDS = 15.0
PRUNE_EVERY = 3600.0


class Notify(Component[NotifyConfig]):
    """It must come after `OnCall`, which decides what is muted."""

    label = "OnCall"  # the label under which release 0.1 counted its errors

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.manager = NotificationManager(core.component(OnCall).manager, self.config)
        self.outage = OutageLog(self.manager)
        core.store.buffers.append(self.outage)
        self.workers: dict[str, DeliveryWorker] = {}
        self._may_send_until = 0.0
        self._assign_workers()

    def check(self, config: NotifyConfig) -> None:
        for receiver in receivers(config.notify).values():
            _ = receiver.tls

    def reconfigure(self, before: NotifyConfig) -> None:
        self.manager.configure(self.config)
        self._assign_workers()

    def _assign_workers(self) -> None:
        current = self.manager.pipeline.receivers
        self.workers = {
            name: self.workers.get(name) or DeliveryWorker(receiver, self.manager, self.outage)
            for name, receiver in current.items()
        }
        for name, worker in self.workers.items():
            worker.receiver = current[name]

    def routers(self) -> Sequence[APIRouter]:
        return [notification_routes(self.manager, self._active_workers)]

    def restore(self, connection: sa.Connection) -> None:
        self.manager.restore(connection, self.core.clock())
        self.outage.restore(connection, self.core.clock())

    def evaluated(self, updates: list[Update]) -> None:
        self.manager.review(self.core.clock())

    def drain(self) -> Write | None:
        return self.manager.drain()

    async def run(self) -> None:
        tasks: dict[DeliveryWorker, asyncio.Task[None]] = {}
        polling, now = asyncio.create_task(self._poll_forever()), asyncio.get_running_loop().time
        try:
            while not polling.done():
                for worker in self.workers.values():
                    if worker not in tasks:
                        running = worker.run(lambda: now() < self._may_send_until)
                        tasks[worker] = asyncio.create_task(running)
                await stop_tasks(*map(tasks.pop, tasks.keys() - self.workers.values()))
                await asyncio.wait([polling], timeout=POLL_SECONDS)
            polling.result()
        finally:
            await stop_tasks(polling, *tasks.values())

    async def _poll_forever(self) -> None:
        """Renew the right to send, even in an outage, until the database names another hub."""
        now = asyncio.get_running_loop().time
        prune_at = now() + POLL_SECONDS
        while True:
            began = now()
            reading = asyncio.create_task(self._poll(prune=began >= prune_at))
            prune_at = began + PRUNE_EVERY if began >= prune_at else prune_at
            try:
                while not (await asyncio.wait([reading], timeout=DATABASE_TIMEOUT))[0]:
                    self._may_send_until, began = began + LEASE_SECONDS, now()
            finally:
                reading.cancel()
            self._may_send_until = began + LEASE_SECONDS if reading.result() else 0.0
            await asyncio.sleep(POLL_SECONDS)

    async def _poll(self, prune: bool) -> bool:
        """Read the outage records, and perhaps prune the outbox. Return False if deposed."""
        now, keep = self.core.clock(), self.config.notify.keep
        try:
            await self.outage.refresh()
            if prune:
                self.manager.outbox.expire(now, keep)
                await self.core.query(lambda connection: outbox.prune(connection, now - keep))
        except sa.exc.SQLAlchemyError as error:  # the store logs it
            return not isinstance(error, DeposedError)
        return True

    def _active_workers(self) -> list[DeliveryWorker]:
        # Until the hub is active, another thread may be restoring the outbox.
        return list(self.workers.values()) if self.core.active else []

    def metrics(self) -> list[Metric]:
        return list(delivery_metrics(self._active_workers())) if self.core.active else []
