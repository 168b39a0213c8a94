"""Verify a link under traffic, after its repair."""

from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter
from pydantic import BaseModel, Field

from fabricmon.features.oncall import verifications
from fabricmon.features.oncall.link_tests import Verdict
from fabricmon.features.oncall.manager import OnCallManager
from fabricmon.features.oncall.records import Timestamp
from fabricmon.features.oncall.routes.common import Name, PageSize, newest_first, require_row
from fabricmon.features.oncall.routes.repairs import NamedLink
from fabricmon.model.settings import Seconds, Share
from fabricmon.storage.tables import verifications as table
from fabricmon.util.ids import new_id
from fabricmon.web.access import FabricOperator, FabricViewer
from fabricmon.web.params import Cursor


class NewVerification(NamedLink):
    port: Name = Field(description="Either end")
    duration: Annotated[Seconds, Field(le=86400)] = Field(600, description="Seconds, or as `30m`")
    least_load: Share = Field(
        0.05, description="The share of its line rate that it must carry each way, on average"
    )


class Verification(BaseModel):
    id: str
    state: Literal["running", "ended"]
    fabric: str
    device: str
    port: str
    duration: float
    least_load: float
    created_at: Timestamp
    created_by: str
    ended_at: Timestamp | None
    verdict: Verdict | None = None
    reasons: list[str] = []
    watched_seconds: float | None = None
    rx_bytes: int | None = Field(None, description="At the named end")
    tx_bytes: int | None = None
    errors: dict[str, int] = Field({}, description="By signal, at both ends together")


class VerificationPage(BaseModel):
    verifications: list[Verification]
    next: str | None


def shown_verification(each: verifications.Verification, now: float) -> Verification:
    result = each.outcome(now)
    state = {"state": "ended" if result else "running"}
    return Verification.model_validate(vars(each) | msgspec.to_builtins(result or {}) | state)


def verification_routes(manager: OnCallManager) -> APIRouter:
    router, core = APIRouter(tags=["on-call"]), manager.core

    @router.post("/api/v1/verifications", summary="Begin to verify a link", status_code=201)
    async def start_verification(caller: FabricOperator, new: NewVerification) -> Verification:
        """fabricmon only watches: the traffic is yours to run."""
        now, link = core.clock(), new.locate(core, caller)
        started = verifications.Verification(
            id=new_id(now),
            fabric=link.fabric,
            device=link.end.device,
            port=link.end.port or new.port,
            duration=new.duration,
            least_load=new.least_load,
            created_at=now,
            created_by=caller.name,
        )
        await manager.write(lambda connection: verifications.create(connection, started))
        return shown_verification(started, now)

    @router.get("/api/v1/verifications", summary="List verifications, newest first")
    async def list_verifications(
        caller: FabricViewer, limit: PageSize = 200, cursor: Cursor = None
    ) -> VerificationPage:
        rows, following = await core.query(
            lambda c: newest_first(c, table.select(), cursor, limit, caller.confinement)
        )
        shown = [shown_verification(verifications.decode(row), core.clock()) for row in rows]
        return VerificationPage(verifications=shown, next=following)

    @router.get("/api/v1/verifications/{id}", summary="One verification, with its verdict")
    async def show_verification(caller: FabricViewer, id: str) -> Verification:
        await require_row(core, caller, table, id, "verification")
        return shown_verification(
            await core.query(lambda c: verifications.get(c, id)), core.clock()
        )

    return router
