"""The component that serves reports, amends seals, logs thresholds and prunes old history."""

import asyncio
import logging
import socket
from collections.abc import Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.features.reports import seals, thresholds
from fabricmon.features.reports.document_routes import document_routes
from fabricmon.features.reports.report_routes import report_routes
from fabricmon.features.reports.seal_routes import amend, log_routes, seal_routes
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.storage.history import retention
from fabricmon.storage.history.periods import DAY, HOUR
from fabricmon.storage.sql import storable
from fabricmon.storage.store import Write
from fabricmon.util.metrics import metric_family

log = logging.getLogger(__name__)

FIRST_UPKEEP_SECONDS = 60.0
PRUNE_PAUSE_SECONDS = 0.05  # lets a commit in between two steps
WATCHED_SEALS_SECONDS = 7 * DAY  # an older seal is checked for late data when it is asked for
MAX_WATCHED_SEALS = 100


class Reporting(Component[HubConfig]):
    label = "Reporting"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._thresholds: list[tuple[float, str, dict[str, Any]]] = []  # yet to be logged

    def routers(self) -> Sequence[APIRouter]:
        return [
            make(self.core) for make in (report_routes, document_routes, seal_routes, log_routes)
        ]

    def restore(self, connection: sa.Connection) -> None:
        # The rules would wait for a time that a wrong clock, or a recording, has left behind.
        engine = self.core.engine
        engine.now = min(engine.now, self.core.clock())
        self._note_thresholds("start")

    def reconfigure(self, before: HubConfig) -> None:
        if self.core.active:
            self._note_thresholds("reload")
            self.core.commit_soon()

    def _note_thresholds(self, occasion: str) -> None:
        now, actor = self.core.clock(), f"config:{occasion}@{socket.gethostname()}"
        self._thresholds.append((now, actor, thresholds.flatten(self.core.config)))

    def drain(self) -> Write | None:
        noted, self._thresholds = self._thresholds, []
        fabrics = ",".join(sorted(self.core.fabrics)) or "*"

        def apply(connection: sa.Connection) -> None:
            for time, actor, values in noted:
                thresholds.note(connection, time, actor, fabrics, values)

        return Write(apply) if noted else None

    async def run(self) -> None:
        await asyncio.sleep(FIRST_UPKEEP_SECONDS)
        while True:
            try:
                await self.upkeep()
            except sa.exc.SQLAlchemyError as error:
                log.debug("The upkeep of the history waits for the database: %s", error)
            await asyncio.sleep(HOUR)

    async def upkeep(self) -> None:
        core = self.core
        since = core.clock() - WATCHED_SEALS_SECONDS
        for seal in await core.query(lambda c: seals.list_ids(c, "", MAX_WATCHED_SEALS, since)):
            await amend(core, seal)
        prune = partial(retention.prune, retention=core.config.history.retention, now=core.clock())
        for name in list(core.engine.watched):
            while await core.query(partial(prune, fabric=storable(name))):
                await asyncio.sleep(PRUNE_PAUSE_SECONDS)

    def metrics(self) -> list[Metric]:
        history = self.core.history
        events = sum(recorder.events.dropped for recorder in history.recorders.values())
        return [
            metric_family(
                "fabricmon_history_dropped_total",
                "Records that found no room in memory while the database was away",
                [({"record": "event"}, events), ({"record": "alert"}, history.alerts.dropped)],
            )
        ]
