"""The web page, and the routes for the alerts and the live state that it shows."""

from collections.abc import Sequence

from fastapi import APIRouter

from fabricmon.features.console.alert_search import AlertFinder
from fabricmon.features.console.routes.alerts import alert_routes
from fabricmon.features.console.routes.history import history_routes
from fabricmon.features.console.routes.page import page_routes
from fabricmon.features.console.routes.search import search_routes
from fabricmon.features.console.routes.state import state_routes
from fabricmon.fleet.hub.core import Component
from fabricmon.fleet.hub.settings import HubConfig


class Page(Component[HubConfig]):
    label = "Page"

    def routers(self) -> Sequence[APIRouter]:
        core, finder = self.core, AlertFinder(self.core)
        return [
            alert_routes(finder),
            history_routes(core),
            page_routes(),
            state_routes(core),
            search_routes(core, finder),
        ]
