"""On-call: notifications, acknowledgements, silences, known links and verifications."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.detect.active import Update
from fabricmon.fabric.names import Place
from fabricmon.features.notify import outbox
from fabricmon.features.notify.courier import Courier
from fabricmon.features.notify.desk import Desk, Wishes
from fabricmon.features.notify.health import Health, health_metrics, health_of
from fabricmon.features.notify.outage import OutageLog
from fabricmon.features.notify.receiver import receivers
from fabricmon.features.notify.routes import notification_routes
from fabricmon.features.notify.settings import NotifyConfig
from fabricmon.features.notify.site import site_of
from fabricmon.features.notify.trial import Trial, send_tests
from fabricmon.features.oncall import remarks
from fabricmon.features.oncall.cover import Cover, applies_to
from fabricmon.features.oncall.links import Link, locate
from fabricmon.features.oncall.routes.backend import Backend
from fabricmon.features.oncall.routes.remarks import remark_routes
from fabricmon.features.oncall.routes.repairs import repair_routes
from fabricmon.features.oncall.routes.silences import Reach, silence_routes
from fabricmon.features.oncall.routes.verifications import verification_routes
from fabricmon.features.oncall.silences import Silence
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.model.errors import InputError
from fabricmon.storage import log
from fabricmon.storage.fence import DeposedError
from fabricmon.storage.outage_file import OutageFile
from fabricmon.storage.store import Write
from fabricmon.util.metrics import metric_family
from fabricmon.util.tasks import stop_tasks

LOOK_EVERY = 2.0  # for what people have asked of other hubs
DATABASE_PATIENCE = 5.0
# A hub that was frozen for longer must first learn whether another has taken over.
TRUSTED_FOR = 15.0
PRUNE_EVERY = 3600.0
MADE_UP_PAST = 30.0  # the rules lag this far behind the clock only while the demo plays its history


class OnCall(Component[NotifyConfig]):
    label = "OnCall"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.desk = Desk(core.engine, core.commit_soon)
        file = OutageFile(core.config.data_dir)
        ledger = core.history.alerts
        self.outage = OutageLog(file, core.engine, core.store, ledger, self.desk, core.owns)
        core.store.buffers.append(self.outage)
        self.couriers: dict[str, Courier] = {}
        self._reads_begun = self._read_loaded = 0
        self._trusted_until = 0.0
        self._configure()

    def check(self, config: NotifyConfig) -> None:
        for receiver in receivers(config.notify).values():
            _ = receiver.tls

    def reconfigure(self, before: NotifyConfig) -> None:
        self._configure()

    def _configure(self) -> None:
        config, desk = self.config, self.desk
        current = receivers(config.notify)
        site = site_of(config.notify, config.listen, config.host, bool(config.api.tls))
        desk.configure(config.notify, current, site)
        self.couriers = {
            name: self.couriers.get(name) or Courier(each, desk, self.outage, self.core.clock)
            for name, each in current.items()
        }
        for name, courier in self.couriers.items():
            courier.receiver = current[name]

    def routers(self) -> Sequence[APIRouter]:
        backend = Backend(self.core.query, self.core.clock, self._act_at_once)
        return (
            remark_routes(backend),
            silence_routes(backend, self._reach),
            repair_routes(backend, self._locate),
            verification_routes(backend, self._locate),
            notification_routes(backend, self._healths, self._send_test),
        )

    def restore(self, connection: sa.Connection) -> None:
        self.desk.restore(connection, self.core.clock())
        self.outage.restore(connection, self.core.clock())

    def evaluated(self, updates: list[Update]) -> None:
        self.desk.take(updates)
        if not self.core.ready and self.core.engine.now < self.core.clock() - MADE_UP_PAST:
            self.desk.forget_ended()
        else:
            self.desk.review(self.core.clock())

    def drain(self) -> Write | None:
        return self.desk.drain()

    def annotate(self, connection: sa.Connection, alerts: list[dict[str, Any]]) -> None:
        remarks.annotate(connection, alerts)

    def muted_by(self, alert_id: str) -> str | None:
        status = self.desk.firing.get(alert_id)
        return status.muted_by if status else None

    def other_devices(self) -> dict[str, set[str]]:
        """By firing alert, those that are at fault beside its culprit."""
        firing = self.desk.firing if self.core.active else {}
        return {key: status.other_devices for key, status in firing.items()}

    async def run(self) -> None:
        tasks: dict[Courier, asyncio.Task[None]] = {}
        looking, now = asyncio.create_task(self._keep_looking()), asyncio.get_running_loop().time
        try:
            while not looking.done():
                for courier in self.couriers.values():
                    if courier not in tasks:
                        running = courier.run(lambda: now() < self._trusted_until)
                        tasks[courier] = asyncio.create_task(running)
                await stop_tasks(
                    *(tasks.pop(each) for each in tasks.keys() - self.couriers.values())
                )
                await asyncio.wait([looking], timeout=LOOK_EVERY)
            looking.result()
        finally:
            await stop_tasks(looking, *tasks.values())

    async def _keep_looking(self) -> None:
        """A database that is away stops no delivery. One that names another hub does."""
        now = asyncio.get_running_loop().time
        prune_at = now() + LOOK_EVERY
        while True:
            began, reading = now(), asyncio.create_task(self._look(prune=now() >= prune_at))
            prune_at = now() + PRUNE_EVERY if now() >= prune_at else prune_at
            try:
                while not (await asyncio.wait([reading], timeout=DATABASE_PATIENCE))[0]:
                    self._trusted_until, began = began + TRUSTED_FOR, now()
            finally:
                reading.cancel()
            self._trusted_until = began + TRUSTED_FOR if reading.result() else 0.0
            await asyncio.sleep(LOOK_EVERY)

    async def _look(self, prune: bool) -> bool:
        """Return False if this hub is deposed."""
        now, keep = self.core.clock(), self.config.notify.keep
        try:
            await self.read_wishes()
            await self.read_outages()
            if prune:
                self.desk.outbox.expire(now, keep)
                await self.core.query(lambda connection: outbox.prune(connection, now - keep))
        except sa.exc.SQLAlchemyError as error:  # the store logs the trouble
            return not isinstance(error, DeposedError)
        return True

    async def read_wishes(self) -> None:
        number = self._reads_begun = self._reads_begun + 1
        marks, now = self.desk.muting.marks, self.core.clock()
        wishes = await self.core.query(lambda connection: Wishes.read(connection, marks, now))
        if number > self._read_loaded:
            self._read_loaded = number
            self.desk.load(wishes)

    async def read_outages(self) -> None:
        """Take up what a former hub has handed over since this one became active."""
        for found in await self.core.query(self.outage.find):
            self.outage.take_up(found, self.core.clock(), late=True)
            self.core.publish([])
            self.core.commit_soon()

    async def _act_at_once(self) -> None:
        """The request is stored, so trouble here only delays it."""
        if self.core.active:
            with suppress(sa.exc.SQLAlchemyError, TimeoutError):
                async with asyncio.timeout(DATABASE_PATIENCE):
                    await self.read_wishes()
                    self.core.publish([])
                    await self.core.commit()

    def _reach(self, silence: Silence) -> Reach:
        core = self.core
        if not core.active or (core.fabrics and silence.fabric not in core.fabrics):
            return Reach(ports=None, partly_covered=[])
        covers = [Cover(silence, f) for f in core.engine.fabrics if applies_to(silence, f.name)]
        return Reach(
            ports=sum(len(cover.rows) for cover in covers),
            partly_covered=[key for cover in covers for key in self.desk.partly_covered(cover)],
        )

    def _locate(self, fabric: str | None, place: Place) -> Link:
        """A link of another hub is taken as it is named."""
        if self.core.active and (fabric is None or self.core.owns(fabric)):
            return locate(self.core.engine.fabrics, fabric, place)
        if fabric is None:
            raise InputError("fabric: this hub is a standby, so it needs to be told the fabric")
        return Link(fabric, place)

    def _healths(self) -> list[Health]:
        """Until the hub is active, another thread may be restoring the desk."""
        couriers = self.couriers.values() if self.core.active else ()
        return [health_of(courier, self.desk.dispatcher) for courier in couriers]

    async def _send_test(self, trial: Trial) -> dict[str, str | None]:
        core, dispatcher = self.core, self.desk.dispatcher
        errors = await send_tests(trial, dispatcher.receivers.values(), dispatcher.site, core.clock)
        if core.active:
            entry = (core.clock(), trial.sender, "notification.tested", trial.receiver or "all")
            self.desk.journal.add(lambda connection: log.append(connection, *entry, errors=errors))
        return errors

    def metrics(self) -> list[Metric]:
        if not self.core.active:
            return []
        now, muting = self.core.clock(), self.desk.muting
        active = Counter(
            each.maintenance for each in muting.silences if each.state(now) == "active"
        )
        types = [({"type": "silence"}, active[False]), ({"type": "maintenance"}, active[True])]
        marks = [mark for mark in muting.active_marks(now) if self.core.owns(mark.fabric)]
        return [
            *health_metrics(self._healths()),
            metric_family("fabricmon_silences_active", "Silences and windows in force", types),
            metric_family("fabricmon_known_links", "Links marked as known", [({}, len(marks))]),
        ]
