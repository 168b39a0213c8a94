"""The daemon's component for on-call."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter
from prometheus_client import Metric

from fabricmon.detect.active import Update
from fabricmon.features.oncall import alert_actions
from fabricmon.features.oncall.manager import OnCallManager
from fabricmon.features.oncall.routes.alert_actions import alert_action_routes
from fabricmon.features.oncall.routes.alert_work import alert_work_routes
from fabricmon.features.oncall.routes.repairs import repair_routes
from fabricmon.features.oncall.routes.silences import silence_routes
from fabricmon.features.oncall.routes.verifications import verification_routes
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.storage.store import Write
from fabricmon.util.metrics import metric_family

POLL_SECONDS = 2.0  # for what people have asked of other hubs


class OnCall(Component[HubConfig]):
    label = "OnCall"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.manager = OnCallManager(core)

    def routers(self) -> Sequence[APIRouter]:
        makers = (
            alert_action_routes,
            alert_work_routes,
            silence_routes,
            repair_routes,
            verification_routes,
        )
        return [make(self.manager) for make in makers]

    def restore(self, connection: sa.Connection) -> None:
        self.manager.restore(connection)

    async def run(self) -> None:
        while True:
            with suppress(sa.exc.SQLAlchemyError):  # the store logs the error
                await self.manager.refresh()
            await asyncio.sleep(POLL_SECONDS)

    def evaluated(self, updates: list[Update]) -> None:
        self.manager.add_updates(updates)
        if not self.manager.in_simulated_past:
            self.manager.review(self.core.clock())

    def drain(self) -> Write | None:
        return self.manager.journal.drain()

    def annotate(self, connection: sa.Connection, alerts: list[dict[str, Any]]) -> None:
        alert_actions.annotate(connection, alerts)

    def muted_by(self, alert_id: str) -> str | None:
        status = self.manager.firing.get(alert_id)
        return status.muted_by if status else None

    def metrics(self) -> list[Metric]:
        if not self.core.active:
            return []
        now, muting = self.core.clock(), self.manager.muting
        active = Counter(
            each.maintenance for each in muting.silences if each.state_at(now) == "active"
        )
        types = [({"type": "silence"}, active[False]), ({"type": "maintenance"}, active[True])]
        known = sum(self.core.owns(issue.fabric) for issue in muting.active_issues(now))
        return [
            metric_family("fabricmon_silences_active", "Silences and windows in force", types),
            metric_family("fabricmon_known_links", "Links marked as known", [({}, known)]),
        ]
