"""The daemon's component that answers `fabricmon doctor` about its fleet."""

from collections.abc import Sequence

from fastapi import APIRouter

from fabricmon.features.doctor.fleet import FleetSight, examine_fleet
from fabricmon.fleet.hub.core import Component
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.web.access import Viewer


class Examining(Component[HubConfig]):
    label = "Examining"

    def routers(self) -> Sequence[APIRouter]:
        router, core = APIRouter(tags=["agents"]), self.core

        @router.get("/api/v1/blind-spots", summary="Which rules lack data, and on which devices")
        async def blind_spots(_: Viewer) -> FleetSight:
            core.require_active()
            return examine_fleet(core.engine.fabrics, core.engine.settings, core.clock())

        return [router]
