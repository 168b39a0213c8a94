"""Inject faults into the demo's simulated fabric, and clear them. No other daemon has these."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from fabricmon.features.demo.simulator import FAULTS, Injected, Simulation
from fabricmon.model.reading import LinkLayer
from fabricmon.model.settings import Seconds
from fabricmon.util.times import rfc3339, shown_time
from fabricmon.web.access import Operator, Viewer
from fabricmon.web.alert_models import Place

Name = Annotated[str, Field(max_length=255)]


class FaultKind(BaseModel):
    name: str
    description: str
    raises: list[str] = Field(description="One alert of these kinds; empty for a harmless event")
    link_layer: LinkLayer | None = Field(description="The only one on which it can happen")


class ActiveFault(BaseModel):
    id: int
    name: str
    fabric: str
    culprit: Place | None
    started_at: str
    ends_at: str | None


class Faults(BaseModel):
    kinds: list[FaultKind]
    active: list[ActiveFault]


class NewFault(BaseModel):
    """Whatever part of the target is left out is picked at random."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[Name, Field(json_schema_extra={"enum": list(FAULTS)})]
    fabric: Name | None = None
    device: Name | None = None
    port: Name | None = None
    duration: Annotated[Seconds, Field(le=30 * 86400)] | None = None


def demo_routes(simulation: Simulation, started: Callable[[], bool]) -> APIRouter:
    router = APIRouter(tags=["demo"])

    @router.get(
        "/api/v1/demo/faults", summary="The faults that can be injected, and the active ones"
    )
    async def list_faults(_: Viewer) -> Faults:
        kinds = [
            FaultKind(
                name=f.name,
                description=f.description,
                raises=list(f.kinds),
                link_layer=f.link_layer,
            )
            for f in FAULTS.values()
        ]
        return Faults(kinds=kinds, active=[_shown(each) for each in simulation.active])

    @router.post("/api/v1/demo/faults", summary="Inject a fault", status_code=201)
    async def inject_fault(_: Operator, new: NewFault) -> ActiveFault:
        if not started():
            raise HTTPException(409, "the demo is still playing its history; try again")
        try:
            injected = simulation.inject(new.name, new.fabric, new.device, new.port, new.duration)
        except ValueError as refusal:
            raise HTTPException(400, str(refusal)) from None
        return _shown(injected)

    @router.delete("/api/v1/demo/faults/{id}", summary="Clear a fault", status_code=204)
    async def clear_fault(_: Operator, id: int) -> None:
        injected = next((each for each in simulation.active if each.id == id), None)
        if injected is None:
            raise HTTPException(404, "no active fault has that id")
        simulation.clear(injected)

    return router


def _shown(injected: Injected) -> ActiveFault:
    culprits = (Place(device=device, port=port) for device, port in injected.culprits)
    return ActiveFault(
        id=injected.id,
        name=injected.name,
        fabric=injected.fabric,
        culprit=next(culprits, None),
        started_at=rfc3339(injected.start),
        ends_at=shown_time(injected.end),
    )
