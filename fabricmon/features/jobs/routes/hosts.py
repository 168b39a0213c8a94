"""Routes for a scheduler: whether a host is fit for jobs, and which hosts are worth draining."""

from collections.abc import Callable

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from fabricmon.features.jobs.verdicts import BriefAlert, Candidate, HostVerdict, Verdicts, briefly
from fabricmon.util.times import rfc3339
from fabricmon.web.access import Viewer, ViewerOrAgent


class HostToDrain(BaseModel):
    host: str
    since: str
    reason: str
    alerts: list[BriefAlert]


class DrainList(BaseModel):
    hosts: list[HostToDrain] = Field(description="The oldest faults first")
    fleet: int = Field(description="How many hosts this hub knows")
    limit: int = Field(description="How many may be listed")
    withheld: int = Field(description="Culprits that the limit keeps off the list")
    maintenance: list[HostToDrain] = Field(
        description="Culprits that a maintenance window names. The limit does not count them"
    )


def host_routes(current: Callable[[], Verdicts | None], clock: Callable[[], float]) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["hosts"])

    def verdicts() -> Verdicts:
        if (found := current()) is None:
            raise HTTPException(503, "this hub is starting, or is a standby")
        return found

    @router.get("/hosts/{name}/verdict", summary="Whether a host's links are fit for jobs")
    async def host_verdict(name: str, caller: ViewerOrAgent) -> HostVerdict:
        if not caller.grant.covers_host(name):
            raise HTTPException(403, "this token is for other hosts")
        verdict = verdicts().of(name, clock(), caller.confinement)
        if verdict and caller.role == "ingest":  # a prolog must hear of all the host's fabrics
            verdict = verdicts().of(name, clock())
        if verdict is None:
            raise HTTPException(404, f"no host is called {name[:255]}")
        return verdict

    @router.get("/drain", summary="The hosts worth draining: culprits, never victims")
    async def drain_list(_: Viewer) -> DrainList:
        found = verdicts()
        return DrainList(
            hosts=[_to_drain(each) for each in found.listed],
            fleet=found.fleet,
            limit=found.limit,
            withheld=len(found.withheld),
            maintenance=[_to_drain(each) for each in found.under_maintenance],
        )

    return router


def _to_drain(candidate: Candidate) -> HostToDrain:
    return HostToDrain(
        host=candidate.host,
        since=rfc3339(candidate.since),
        reason=candidate.alerts[0].alert.summary,
        alerts=briefly(candidate.alerts),
    )
