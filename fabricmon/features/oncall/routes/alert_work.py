"""What on-call has done about one alert, and can do next."""

import sqlalchemy as sa
from fastapi import APIRouter
from pydantic import BaseModel, Field

from fabricmon.detect.alert import Alert
from fabricmon.features.oncall.alert_scope import covering_selectors, links_to_verify
from fabricmon.features.oncall.alert_work import AlertWork, OnCallEvent, find_work
from fabricmon.features.oncall.manager import OnCallManager
from fabricmon.features.oncall.records import get_row
from fabricmon.features.oncall.routes.repairs import KnownLink, shown_known_link
from fabricmon.features.oncall.routes.silences import Silence, is_within, shown_silences
from fabricmon.features.oncall.routes.verifications import Verification, shown_verification
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.tables import alerts
from fabricmon.web.access import FabricViewer
from fabricmon.web.alert_models import Place


class OnCallWork(BaseModel):
    events: list[OnCallEvent] = Field(description="Mutes, their ends, verifications; oldest first")
    silences: list[Silence] = Field(description="Those that have muted it, and are still in force")
    known_links: list[KnownLink] = Field(description="Likewise")
    verifications: list[Verification] = Field(description="The latest of each of its links")
    selectors: dict[str, str] = Field(description="Of a silence that covers the whole alert")
    links: list[Place] = Field(description="One end of each link that a repair would verify")


def alert_work_routes(manager: OnCallManager) -> APIRouter:
    router, core = APIRouter(tags=["on-call"]), manager.core

    @router.get("/api/v1/alerts/{id}/on-call", summary="Who muted an alert, and who verified it")
    async def show_alert_work(caller: FabricViewer, id: str) -> OnCallWork:
        now = core.clock()

        def read(connection: sa.Connection) -> tuple[Alert, AlertWork, list[Silence]]:
            alert = decode_alert(get_row(connection, alerts, id, "alert", caller.confinement).body)
            work = find_work(connection, alert, now)
            in_force = [each for each in work.silences if each.state_at(now) == "active"]
            in_force = [each for each in in_force if is_within(core, each.fabric, caller)]
            return alert, work, shown_silences(connection, in_force, now, in_full=False)

        alert, work, silences = await core.query(read)
        watched = core.engine.watched.get(alert.fabric) if core.active else None
        fabric = watched.fabric if watched else None
        known = (shown_known_link(each, now) for each in work.known_issues)
        latest = {(each.device, each.port): each for each in work.verifications}
        links = links_to_verify(alert, fabric)
        return OnCallWork(
            events=work.events,
            silences=silences,
            known_links=[each for each in known if each.state == "active"],
            verifications=[shown_verification(each, now) for each in latest.values()],
            selectors=covering_selectors(alert, fabric),
            links=[Place(device=end.device, port=end.port) for end in links],
        )

    return router
