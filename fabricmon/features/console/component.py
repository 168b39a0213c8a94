"""The web page, and the routes for the alerts and the live state that it shows."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import APIRouter

from fabricmon.features.console.alert_search import AlertFinder
from fabricmon.features.console.routes.alerts import alert_routes
from fabricmon.features.console.routes.page import page_routes
from fabricmon.features.console.routes.state import CollectorStatus, DaemonStatus, state_routes
from fabricmon.features.demo.component import Simulating
from fabricmon.features.demo.routes import demo_routes
from fabricmon.fleet.hub.collecting import Collecting
from fabricmon.fleet.hub.core import Component
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.util.times import rfc3339

VERSION = version("fabricmon")


class Page(Component[HubConfig]):
    label = "Page"

    def routers(self) -> Sequence[APIRouter]:
        core = self.core
        routers = [
            alert_routes(AlertFinder(core)),
            page_routes(),
            state_routes(lambda: core.engine, core.clock, self._status),
        ]
        for part in core.components:
            if isinstance(part, Simulating):
                routers.append(demo_routes(part.simulation, lambda: core.ready))
        return routers

    def _status(self) -> DaemonStatus:
        core = self.core
        return DaemonStatus(
            version=VERSION,
            now=rfc3339(core.clock()),
            interval=core.config.interval,
            simulated=any(isinstance(part, Simulating) for part in core.components),
            active=core.active,
            ready=core.ready,
            history_trouble=core.store.error,
            collectors=[
                CollectorStatus(
                    name=name,
                    up=health.success,
                    succeeded_at=rfc3339(health.last_success) if health.last_success else None,
                )
                for part in core.components
                if isinstance(part, Collecting)
                for name, health in part.health.items()
            ],
        )
