"""The daemon's component that answers `fabricmon doctor` about its fleet."""

from collections.abc import Sequence

from fastapi import APIRouter

from fabricmon.features.doctor.fleet import FleetSight, examine_fleet
from fabricmon.fleet.hub.core import Component
from fabricmon.fleet.hub.settings import HubConfig
from fabricmon.web.access import FabricViewer


class Examining(Component[HubConfig]):
    label = "Examining"

    def routers(self) -> Sequence[APIRouter]:
        router, core = APIRouter(tags=["agents"]), self.core

        @router.get("/api/v1/blind-spots", summary="Which rules lack data, and on which devices")
        async def blind_spots(caller: FabricViewer) -> FleetSight:
            core.require_active()
            within = caller.confinement
            fabrics = [each for each in core.engine.fabrics if within.has_fabric(each.name)]
            sight = examine_fleet(fabrics, core.engine.settings, core.clock())
            if within:  # an override may name any fabric's devices
                sight.overrides = []
            return sight

        return [router]
