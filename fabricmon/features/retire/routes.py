"""The routes that retire devices, list them, and take them back."""

from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import AfterValidator, BaseModel, Field

from fabricmon.features.oncall.routes.common import (
    MAX_DEVICES_LENGTH,
    Body,
    Devices,
    Duration,
    Name,
    Words,
)
from fabricmon.features.retire.retirements import Retirement, Retirements
from fabricmon.util.selector import check_patterns
from fabricmon.web.access import FabricViewer, Operator
from fabricmon.web.guards import body_limit
from fabricmon.web.params import Cursor, Limit, Pattern, make_cursor, parse_cursor

Names = Annotated[Name, AfterValidator(check_patterns)]
_BODY = body_limit(2 * MAX_DEVICES_LENGTH)


class NewRetirement(Body):
    """A device must match every selector that is given. Each takes a name, glob or host list."""

    fabric: Names | None = None
    device: Devices | None = None
    rack: Names | None = None
    comment: Words
    grace: Duration = Field(86400, description="How long the devices may still run")
    dry_run: bool = Field(False, description="Only say which devices it would retire")


class Return(Body):
    fabric: Names | None = None
    device: Devices


class Changed(BaseModel):
    retirements: list[Retirement]
    ended_alerts: list[str] = []


class RetirementPage(BaseModel):
    retirements: list[Retirement]
    next: str | None


def retirement_routes(retirements: Retirements) -> APIRouter:
    router, core = APIRouter(prefix="/api/v1/retirements", tags=["retirements"]), retirements.core

    @router.get("", summary="List the retired devices of this hub's fabrics")
    async def list_retirements(
        caller: FabricViewer,
        fabric: Pattern = None,
        device: Pattern = None,
        cursor: Cursor = None,
        limit: Limit = 1000,
    ) -> RetirementPage:
        core.require_active()
        start = max(0, parse_cursor(cursor, int)[0]) if cursor else 0
        selected = retirements.select(fabric, device)
        rest = [each for each in selected if caller.confinement.has_fabric(each.fabric)][start:]
        following = make_cursor(start + limit) if len(rest) > limit else None
        return RetirementPage(retirements=rest[:limit], next=following)

    @router.post("", summary="Retire hosts, switches or racks", openapi_extra=_BODY)
    async def retire(caller: Operator, new: NewRetirement) -> Changed:
        """End the devices' alerts, and forget each device once it is off. Its history stays."""
        core.require_active()
        if not (new.device or new.rack):
            raise HTTPException(400, "give a device or a rack")
        now = core.clock()
        records = [
            Retirement(fabric, device, now, caller.name, new.comment, now + new.grace)
            for fabric, device in retirements.find(new.fabric, new.device, new.rack)
        ]
        ended = [] if new.dry_run else await retirements.add(records)
        return Changed(retirements=records, ended_alerts=ended)

    @router.post("/undo", summary="Take retired devices back into service", openapi_extra=_BODY)
    async def undo(caller: Operator, wanted: Return) -> Changed:
        core.require_active()
        if not (records := retirements.select(wanted.fabric, wanted.device)):
            raise HTTPException(404, "no retired device matches")
        await retirements.undo(records, caller.name)
        return Changed(retirements=records)

    return router
