"""Probes for systemd, Kubernetes and load balancers."""

from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from fabricmon.web.access import Public


class Healthy(BaseModel):
    status: Literal["ok"] = "ok"


def health_routes(why_not_ready: Callable[[], str | None]) -> APIRouter:
    router = APIRouter(tags=["health"])

    @router.get("/healthz", summary="200 while the daemon runs")
    async def healthz(_: Public) -> Healthy:
        return Healthy()

    @router.get("/readyz", summary="200 once the first collection has ended")
    async def readyz(_: Public) -> Healthy:
        if why := why_not_ready():
            raise HTTPException(503, why)
        return Healthy()

    return router
