"""The daemon's component for retired devices."""

from collections.abc import Sequence

import sqlalchemy as sa
from fastapi import APIRouter

from fabricmon.detect.active import Update
from fabricmon.features.retire.retirements import Retirements
from fabricmon.features.retire.routes import retirement_routes
from fabricmon.fleet.hub.component import Hub
from fabricmon.fleet.hub.core import Component, Core
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.storage.store import Write


class Retiring(Component[HubConfig]):
    label = "Retiring"

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.retirements = Retirements(core)

    def routers(self) -> Sequence[APIRouter]:
        return [retirement_routes(self.retirements)]

    def restore(self, connection: sa.Connection) -> None:
        self.retirements.restore(connection)

    def evaluated(self, updates: list[Update]) -> None:
        now, ingester = self.core.clock(), self.core.component(Hub).ingester
        self.retirements.review(now)
        for fabric in self.core.engine.fabrics:
            agents = (ingester.registry.agents.get((fabric.name, name)) for name in fabric.retired)
            gone = [a.host for a in agents if a and a.status(now) not in ("online", "catching_up")]
            ingester.forget(fabric.name, gone)

    def drain(self) -> Write | None:
        return self.retirements.journal.drain()
