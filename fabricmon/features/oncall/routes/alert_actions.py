"""Acknowledge an alert, comment on it, and close it."""

from typing import Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter
from pydantic import BaseModel, Field

from fabricmon.detect.alert import Resolution
from fabricmon.features.oncall import alert_actions
from fabricmon.features.oncall.manager import OnCallManager
from fabricmon.features.oncall.records import get_row
from fabricmon.features.oncall.routes.common import Body, Words, require_row
from fabricmon.storage.alerts import decode_alert
from fabricmon.storage.tables import alerts
from fabricmon.web.access import FabricOperator
from fabricmon.web.alert_models import Acknowledged, AlertComment


class Acknowledgement(Body):
    comment: Words | None = None


class NewComment(Body):
    text: Words


class NewClosure(Body):
    reason: Words


class Closed(BaseModel):
    id: str
    state: Literal["firing", "resolved"] = Field(
        description="Still `firing` if another hub has the alert; it acts within seconds"
    )
    resolution: Resolution | None


class Remarks(BaseModel):
    id: str
    acknowledged: Acknowledged | None
    comments: list[AlertComment]
    muted_by: str | None


class AcknowledgedRemarks(Remarks):
    first: bool = Field(description="False if it was acknowledged already")


def _remarks(connection: sa.Connection, alert_id: str) -> Remarks:
    shown: dict[str, Any] = {"id": alert_id}
    alert_actions.annotate(connection, [shown])
    return Remarks(**shown)


def alert_action_routes(manager: OnCallManager) -> APIRouter:
    router, core = APIRouter(tags=["on-call"]), manager.core

    @router.post("/api/v1/alerts/{id}/acknowledge", summary="Say that you are on it")
    async def acknowledge(
        caller: FabricOperator, id: str, body: Acknowledgement | None = None
    ) -> AcknowledgedRemarks:
        """Acknowledge an alert. If it is acknowledged already, only the comment is added."""
        await require_row(core, caller, alerts, id, "alert")
        now = core.clock()

        def work(connection: sa.Connection) -> AcknowledgedRemarks:
            first = alert_actions.acknowledge(connection, id, caller.name, now)
            if body and body.comment:
                alert_actions.comment(connection, id, body.comment, caller.name, now)
            return AcknowledgedRemarks(first=first, **dict(_remarks(connection, id)))

        return await manager.write(work)

    @router.post("/api/v1/alerts/{id}/comments", summary="Comment on an alert", status_code=201)
    async def comment(caller: FabricOperator, id: str, body: NewComment) -> Remarks:
        await require_row(core, caller, alerts, id, "alert")
        now = core.clock()

        def work(connection: sa.Connection) -> Remarks:
            alert_actions.comment(connection, id, body.text, caller.name, now)
            return _remarks(connection, id)

        return await core.query(work)

    @router.post("/api/v1/alerts/{id}/close", summary="Close an alert by hand, with a reason")
    async def close(caller: FabricOperator, id: str, body: NewClosure) -> Closed:
        """Close an alert. If fresh data still shows the fault, a new alert opens."""
        await require_row(core, caller, alerts, id, "alert")
        now = core.clock()
        await manager.write(
            lambda c: alert_actions.request_closure(c, id, body.reason, caller.name, now)
        )
        alert = decode_alert((await core.query(lambda c: get_row(c, alerts, id, "alert"))).body)
        return Closed(id=id, state=alert.state, resolution=alert.resolution)

    return router
