"""The route behind the page's search box."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from fabricmon.detect.engine import Watched
from fabricmon.fabric.ports import Device, Port
from fabricmon.fabric.state import Fabric
from fabricmon.features.console.alert_search import AlertFinder, Search
from fabricmon.features.console.live.blame import Involvement, blame_of
from fabricmon.features.console.live.search import Found, find_exactly, find_loosely, unwrap
from fabricmon.features.console.routes.state import live_fabrics
from fabricmon.fleet.hub.core import Core
from fabricmon.storage.confinement import Confinement
from fabricmon.storage.jobs import confine_runs, read_runs
from fabricmon.web.access import TenantViewer
from fabricmon.web.alert_models import AffectedJob, Place

MAX_PLACES = 50
MAX_IDS = 8
_ALERT_ID = re.compile(r"\b[0-7][0-9A-HJKMNP-TV-Z]{25}\b", re.IGNORECASE)
# As in `job 4711`, `JobId=4711`, `SLURM_JOB_ID: 4711` and `slurm-4711.out`.
_JOB_ID = re.compile(r"(?:job(?:[ _]?id)?[\s=:#/]+|slurm-)(\w[\w/+-]*)", re.IGNORECASE)

Match = tuple[Watched, Device | Port, str]


class FoundPlace(Place):
    fabric: str
    matched: str = Field(description="The serial, label or address, if it was not the name")
    alert: Involvement | None


class FoundAlert(BaseModel):
    id: str
    summary: str


class Results(BaseModel):
    exact: bool = Field(description="False if only a part of a name or serial matched")
    places: list[FoundPlace] = Field(description=f"The first {MAX_PLACES} devices and ports")
    places_matching: int
    alerts: list[FoundAlert]
    jobs: list[AffectedJob]
    incomplete: bool = Field(description="The database is away, so jobs and alerts may be missing")


def search_routes(core: Core, finder: AlertFinder) -> APIRouter:
    router = APIRouter(tags=["live state"])

    @router.get("/api/v1/search", summary="Find a host, switch, port, serial, job or alert")
    async def search(caller: TenantViewer, q: Annotated[str, Query(max_length=2000)]) -> Results:
        text, alerts, jobs, incomplete = unwrap(q), list[FoundAlert](), list[AffectedJob](), False
        within, fabrics = caller.confinement, live_fabrics(core.engine, caller)
        places = _find_places(fabrics, text, find_exactly)
        # The name of a device is no job's id, so finding it never waits for the database.
        job_ids = _JOB_ID.findall(text)[:MAX_IDS] + ([] if places else [text])
        try:
            for alert_id in _ALERT_ID.findall(text)[:MAX_IDS]:
                stored = await finder.find(Search(within=within, id=alert_id.upper(), brief=True))
                alerts += map(FoundAlert.model_validate, stored.alerts)
            jobs = await _find_jobs(core, job_ids, within) if job_ids else []
        except (sa.exc.SQLAlchemyError, HTTPException):
            incomplete = True
        if not (exact := bool(places or alerts or jobs)):
            places = _find_places(fabrics, text, find_loosely)
        return Results(
            exact=exact,
            places=[_shown(*each) for each in places[:MAX_PLACES]],
            places_matching=len(places),
            alerts=alerts,
            jobs=jobs,
            incomplete=incomplete,
        )

    return router


async def _find_jobs(core: Core, ids: list[str], within: Confinement) -> list[AffectedJob]:
    now = core.clock()
    runs = await core.query(lambda db: confine_runs(db, read_runs(db, now, ids), within))
    jobs = {run.job.id: run.job for run in runs}
    return [AffectedJob.model_validate(job, from_attributes=True) for job in jobs.values()]


def _find_places(
    fabrics: dict[str, Watched], text: str, find: Callable[[Fabric, str], Iterator[Found]]
) -> list[Match]:
    return [
        (watched, subject, matched)
        for _, watched in sorted(fabrics.items() if text else ())
        for subject, matched in dict(find(watched.fabric, text)).items()
    ]


def _shown(watched: Watched, subject: Device | Port, matched: str) -> FoundPlace:
    blame, place = blame_of(watched), subject.place
    alert = blame.at(subject) if isinstance(subject, Port) else next(iter(blame.of(subject)), None)
    return FoundPlace(
        device=place.device,
        port=place.port,
        fabric=watched.fabric.name,
        matched=matched,
        alert=alert,
    )
